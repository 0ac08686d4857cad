import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale

import mlcore
from mlcore import Classifier, Regressor, nn
from mlcore.estimators import folds, recipes, training
from mlcore.estimators.quantities import Quantities
from mlcore.estimators.run import Run


def shares(model):
    return {one.name: one.share for one in model.summary_.candidates}


def test_auto_leans_on_the_linear_model_only_where_it_fits(plane):
    x, y = plane
    straight = Regressor().fit(x, y)
    assert shares(straight)["linear"] == 1
    np.testing.assert_allclose(straight.predict([[10, 0, 0]]), 20, rtol=0.01)
    crossed = Classifier().fit(x[:150], x[:150, 0] * x[:150, 1] > 0)
    assert shares(crossed)["linear"] == 0
    assert crossed.score(x[150:], x[150:, 0] * x[150:, 1] > 0) >= 0.9


def test_the_linear_model_tells_correlated_columns_apart(rng):
    x = rng.standard_normal((300, 1)) + 0.03 * rng.standard_normal((300, 6))
    y = x[:, 0] - x[:, 1]
    assert Regressor("linear").fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.999


def test_l2_is_scikit_learns_penalty_over_the_rows(plane):
    x, y = scale(plane[0][:16]), plane[1][:16]  # too few to hold any out
    ours = Regressor("linear", l2=0.5, epochs=500).fit(x, y)
    np.testing.assert_allclose(ours.predict(x), Ridge(16 * 0.5 / 2).fit(x, y).predict(x), atol=0.01)
    labels = x.argmax(1)
    chances = Classifier("linear", l2=0.5, epochs=500).fit(x, labels).predict_proba(x)
    np.testing.assert_allclose(
        chances, LogisticRegression(alpha=8).fit(x, labels).predict_proba(x), atol=0.01
    )


@pytest.mark.parametrize(("offset", "unit"), [(1e5, 1e-3), (0, 1e-5), (0, 1e200), (7, 0)])
def test_predictions_are_in_the_users_units(plane, offset, unit):
    x, y = plane[0], plane[1] * unit + offset
    np.testing.assert_allclose(Regressor("linear", l2=0).fit(x, y).predict(x), y, rtol=0, atol=0.01 * unit)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-3, 70], [1.0, 4.0]])
@pytest.mark.parametrize("wrap", [np.array, pd.Series, pd.Categorical, list])
def test_labels_come_back_as_they_went_in(labels, wrap):
    x = [[0], [1], [0], [1]]
    predicted = Classifier("linear").fit(x, wrap(labels * 2)).predict(x).tolist()
    assert (predicted, type(predicted[0])) == (labels * 2, type(labels[0]))


def test_several_targets_with_unknown_labels(plane, rng):
    x, _ = plane
    truth = pd.DataFrame({"sign": np.where(x[:, 0] > 0, "+", "-"), "largest": x.argmax(1)})
    y = truth.mask(rng.random(truth.shape) < 0.3)
    model = Classifier("linear").fit(x, y)
    right = model.predict(x) == truth.to_numpy()
    assert right.mean(0).min() > 0.93
    assert [chances.shape for chances in model.predict_proba(x)] == [(200, 2), (200, 3)]
    assert [classes.tolist() for classes in model.classes_] == [["+", "-"], [0, 1, 2]]
    assert model.summary_.unused_rows == y.isna().all(axis=1).sum()
    expected = np.mean([right[y[name].notna(), i].mean() for i, name in enumerate(y)])
    assert model.score(x, y) == model.score(x, y.iloc[:, ::-1]) == pytest.approx(expected)


def test_several_quantities_with_unknown_values(plane, rng):
    x, _ = plane
    truth = x[:, :2] * [1e4, 1e-4]
    model = Regressor("linear").fit(x, np.where(rng.random(truth.shape) < 0.3, np.nan, truth))
    np.testing.assert_allclose(model.predict(x) / [1e4, 1e-4], x[:, :2], atol=0.02)


@pytest.mark.parametrize(
    ("class_weight", "of_ones", "expected"),
    [(None, 1, 0.2), ("balanced", 1, 0.5), ({1: 16}, 1, 0.8), (None, 16, 0.8), ({1: 4}, 4, 0.8)],
)
def test_weights_move_the_odds(class_weight, of_ones, expected):
    x, y = np.zeros((100, 1)), np.arange(100) // 80
    model = Classifier("linear", epochs=10, class_weight=class_weight).fit(x, y, np.where(y, of_ones, 1))
    assert model.predict_proba(x)[0, 1] == pytest.approx(expected, abs=0.02)


def test_one_row_may_outweigh_all_others(plane):
    x, y = plane
    model = Regressor("linear").fit(x, y, np.r_[1e60, np.ones(199)])
    assert np.isfinite(model.predict(x)).all()


def test_rows_of_weight_zero_have_no_effect(plane):
    x, y = plane
    model = Regressor(epochs=2, random_state=0)
    expected = model.fit(x[:50], y[:50]).predict(x)
    kept = np.arange(200) < 50
    model.fit(np.where(kept[:, None], x, 1e9), np.where(kept, y, -1e9), kept)
    np.testing.assert_array_equal(model.predict(x), expected)


def test_folds_are_stratified_and_keep_rare_classes_in_training(rng):
    y = np.repeat([0, 1, 2], [50, 25, 1])
    fold_of = folds.assign(rng.random((76, 2)), y)
    assert [np.bincount(y[fold_of == fold]).tolist() for fold in range(5)] == [[10, 5]] * 5
    assert fold_of[-1] == folds.NEVER
    assert (np.diff(fold_of[:50]) < 0).any()


def test_copies_of_a_row_share_a_fold(rng):
    x = rng.random((150, 2))
    x[0, 0] = np.nan
    first, second = folds.assign(np.vstack([x, x]), np.zeros(300, int)).reshape(2, -1)
    np.testing.assert_array_equal(first, second)


def fit_one(x, y, held_out, model, epochs):
    recipe = recipes.for_table(model, x, [], 1)[-1]
    recipe.epochs = epochs
    data = training.Data(x, y, np.ones_like(y), Quantities([0.0], [1.0]))
    return training.train(recipe, data, held_out, np.inf, lambda done: None, Run())


def test_held_out_rows_teach_a_network_nothing(plane):
    x, y, held_out = plane[0].astype("f"), plane[1].astype("f")[:, None], np.arange(200) < 40
    expected = fit_one(x, y, held_out, "mlp", 1).network.state_dict()
    x[held_out], y[held_out], x[0] = 100, 100, np.nan
    mlcore.manual_seed(0)
    np.testing.assert_equal(fit_one(x, y, held_out, "mlp", 1).network.state_dict(), expected)


def test_the_best_epoch_is_restored(plane):
    x, held_out = plane[0].astype("f"), np.arange(200) < 40
    y = np.where(held_out, -plane[1], plane[1]).astype("f")[:, None]  # learning only does harm
    trained = fit_one(x, y, held_out, "mlp", 30)
    assert trained.best_epoch == 1
    np.testing.assert_allclose(trained.network(x[held_out]).numpy(), trained.predictions, atol=1e-6)
    assert np.abs(trained.predictions).max() < 0.5


def test_a_time_limit_hurries_the_schedule(plane, monkeypatch):
    clock = itertools.count()  # a second passes with each step
    monkeypatch.setattr("mlcore.estimators.run.monotonic", lambda: next(clock))
    model = Regressor(nn.Linear(3, 1), epochs=10**6, learning_rate=0.05, time_limit=1000).fit(*plane)
    assert model.summary_.reached_time_limit
    assert model.score(*plane) > 0.999
    assert len(Regressor(time_limit=1e-3).fit(*plane).summary_.candidates[0].best_epochs) == 1


def test_progress_goes_to_standard_error_if_asked_for(plane, capsys):
    Regressor("linear", epochs=1).fit(*plane)
    assert capsys.readouterr() == ("", "")
    Regressor("linear", epochs=1, verbose=True).fit(*plane)
    out, err = capsys.readouterr()
    assert not out and "100%" in err
