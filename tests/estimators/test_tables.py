import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mlcore import Classifier, Regressor, nn
from mlcore.estimators import matrix, training
from mlcore.estimators.table import Table


def linear(x, y, **settings):
    return Regressor("linear", **{"epochs": 40, "random_state": 0, **settings}).fit(x, y)


def test_the_summary_says_what_became_of_each_column(people):
    model = linear(*people)
    assert model.score(*people) > 0.999
    assert model.summary_.columns == {
        **dict.fromkeys(["size", "member", "age"], "number"),
        "joined": "date",
        "town": "category",
    }
    assert str(model.summary_).splitlines() == [
        "rows: 300",
        "columns: 3 number, 1 date, 1 category",
        "dropped CustomerId: an id",
        "dropped note: an id or free text: most of its values differ",
        "dropped country: constant",
        "dropped fax: empty",
        "model: 100% linear",
    ]
    assert json.loads(json.dumps(dataclasses.asdict(model.summary_)))["rows"] == 300
    assert (list(model.feature_names_in_), model.target_names_) == (list(people[0]), ["price"])


def test_columns_are_matched_by_name(people):
    x, y = people
    model = linear(x, y, epochs=2)
    changed = x.iloc[:, ::-1].drop(columns="note").assign(price=y, joined=x["joined"].astype(str))
    np.testing.assert_array_equal(model.predict(changed), model.predict(x))
    np.testing.assert_array_equal(model.predict(x.to_numpy()), model.predict(x))
    with pytest.raises(ValueError, match=r"lacks .* 'size', 'town'"):
        model.predict(x.drop(columns=["size", "town"]))
    with pytest.raises(ValueError, match="more than one column named 'size'"):
        model.predict(pd.concat([x, x["size"]], axis=1))
    for bad in ("large", np.inf):
        with pytest.raises(ValueError, match=f"column 'size' .* {bad!r} at index 0"):
            model.predict(x.assign(size=bad))


def test_columns_named_by_numbers_are_matched_too(plane):
    x, y = pd.DataFrame(plane[0]), plane[1]
    model = linear(x, y)
    np.testing.assert_array_equal(model.predict(x[[2, 0, 1]]), model.predict(x))
    with pytest.raises(ValueError, match=r"lacks .* '2'"):
        model.predict(x.rename(columns={2: 7}))


def test_new_gaps_and_categories_give_middling_predictions(people):
    x, y = people
    model, row = linear(x, y), x[:1]
    at_mean = model.predict(row.assign(size=x["size"].mean()))
    np.testing.assert_allclose(model.predict(row.assign(size=None)), at_mean, atol=0.1)
    low, new, high = (model.predict(row.assign(town=town)) for town in ("Bø", "Bergen", "Oslo"))
    assert low < new < high
    assert np.isfinite(model.predict(row.assign(size=1e300, joined=np.nan, town=None))).all()


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("a", pd.array([1, None, 3] * 10, "Int64"), "number"),
        ("a", [True, None, False] * 10, "number"),
        ("a", pd.to_timedelta(range(30), "h"), "number"),
        ("a", ["?", *map(str, np.arange(29) / 2)], "number"),
        ("a", ["1", "2", "3"] * 10, "category"),
        ("a", pd.Categorical([1, 2, None] * 10), "category"),
        ("a", ["x", 1, None] * 10, "category"),
        ("a", ["x", None] * 15, "category"),
        ("a", pd.date_range("2020", periods=30, tz="UTC"), "date"),
        ("a", pd.date_range("2020", periods=30).date, "date"),
        ("a", pd.period_range("2020", periods=30, freq="M"), "date"),
        ("a", pd.date_range("2020", periods=30).strftime("%d/%m/%Y"), "date"),
        ("a", pd.date_range("2020", periods=30).strftime("%m/%d/%y"), "date"),
        ("year", range(1990, 2020), "number"),
        ("day", range(30), "number"),
        ("paid", range(100, 400, 10), "number"),
        ("a", range(30), "an id"),
        ("user_id", range(100, 400, 10), "an id"),
    ],
)
def test_what_a_column_is_taken_for(name, cells, expected):
    frame = pd.DataFrame({name: cells, "other": np.arange(30) % 2})
    table = Table.learn(frame, keeps_numbers=False)
    assert {**table.used, **table.dropped}[name] == expected
    assert len(table.encode(frame, "Table")) == 30


def test_free_text_with_gaps_counts_by_its_presence():
    x = pd.DataFrame({"complaint": [f"late by {i} days" if i % 2 else None for i in range(60)]})
    model = Classifier("linear").fit(x, np.arange(60) % 2)
    assert model.summary_.columns == {"complaint": "presence"}
    assert model.predict(pd.DataFrame({"complaint": ["broken", None, ""]})).tolist() == [1, 0, 0]


def test_the_day_comes_first_if_any_date_says_so():
    dates = pd.date_range("2020-02-01", periods=20)
    frames = pd.DataFrame({"on": dates.strftime("%d/%m/%Y")}), pd.DataFrame({"on": dates})
    np.testing.assert_array_equal(*(Table.learn(x, False).encode(x, "Table") for x in frames))


def test_a_category_of_numbers_is_the_same_beside_a_gap():
    table = Table.learn(pd.DataFrame({"a": pd.Categorical([1, 1, 2])}), False)
    assert table.encode(pd.DataFrame({"a": [2.0, np.nan, 1.0]}), "Table").tolist() == [[1], [-1], [0]]


def test_a_weekly_pattern_carries_into_the_future():
    x = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=330)})
    weekend = x["day"].dt.day_of_week >= 5
    assert Classifier("linear").fit(x[:300], weekend[:300]).score(x[300:], weekend[300:]) == 1


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e100), (0, 1e-100)])
def test_columns_beyond_float32(plane, wrap, offset, unit):
    x, y = wrap(plane[0] * unit + offset), plane[1]
    assert linear(x, y).score(x, y) > 0.999


def test_a_module_gets_every_column_of_numbers(plane):
    x = pd.DataFrame(plane[0]).assign(zero=0, gaps=[np.nan, 1.0] * 100)
    assert Regressor(nn.Linear(5, 1), learning_rate=0.1, epochs=30).fit(x, plane[1]).score(x, plane[1]) > 0.99


def test_a_narrow_sparse_matrix_is_the_same_as_its_array(plane):
    x, y = plane
    expected = linear(x, y, epochs=2).predict(x)
    np.testing.assert_array_equal(
        linear(sparse.coo_array(x), y, epochs=2).predict(sparse.csc_matrix(x)), expected
    )


def test_a_wide_sparse_matrix_keeps_its_commonest_columns(rng, monkeypatch):
    monkeypatch.setattr(matrix, "MOST_SPARSE_COLUMNS", 50)
    y = rng.integers(0, 2, 300)
    columns = np.column_stack([700_000 + y, rng.integers(0, 1000, 300)]).ravel()
    x = sparse.csr_array((np.ones(600), columns, np.arange(0, 601, 2)), (300, 10**6))
    model = Classifier(epochs=5).fit(x[:200], y[:200])
    assert model.score(x[200:], y[200:]) == 1
    assert model.summary_.dropped == {"999,950 columns": "only the 50 that are least often 0 are used"}


def test_a_table_too_large_to_expand_at_once_gives_the_same_model(people, monkeypatch):
    model = Regressor("mlp", epochs=1, random_state=0)
    expected = model.fit(*people).predict(people[0])
    monkeypatch.setattr(training, "_MOST_KEPT_VALUES", 0)
    np.testing.assert_allclose(model.fit(*people).predict(people[0]), expected, rtol=1e-5)


def test_a_category_with_many_levels():
    x = pd.DataFrame({"shop": [f"shop {i % 40}" for i in range(400)]})
    assert linear(x, np.arange(400) % 40).score(x, np.arange(400) % 40) > 0.999


def test_a_table_with_nothing_to_learn_from(people):
    with pytest.raises(ValueError, match="no column to learn from: 'country' is constant; 'fax' is empty"):
        linear(people[0][["country", "fax"]], people[1])


def test_input_without_rows_and_columns_is_told_how_to_get_them():
    frame = pd.DataFrame({"size": [1, 2], "coat": ["fur", "scales"]})
    model = Classifier("linear").fit(frame, [0, 1])
    for x in (frame.iloc[0], frame["coat"], frame.to_dict("records")):
        with pytest.raises(ValueError, match=r"frame.iloc\[\[i\]\].* pd.DataFrame"):
            model.predict(x)
