import numpy as np
import pytest
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import mlcore
from mlcore.analysis import intervals

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def ladder(echo, wrong_in):
    def make(*errors, rows=2000, **options):
        sets = [None if error is None else wrong_in(error, rows) for error in errors]
        return mlcore.diagnose(echo, *sets, **options)

    return make


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "_RESAMPLES", 30)


@pytest.mark.parametrize(
    ("errors", "gap"),
    [
        ((0.01, 0.09, 0.10), "variance"),  # the courses' two worked ladders
        ((0.01, 0.015, 0.10), "data mismatch"),
        ((0.10, 0.11, 0.12), "avoidable bias"),
        ((0.01, 0.01, 0.02, 0.08), "dev overfitting"),
        ((0.01, 0.012, 0.014, 0.01), None),
    ],
)
def test_the_largest_gap(ladder, errors, gap):
    found = ladder(*errors, human_error=0.005)
    assert found.largest_gap == gap
    assert [one.value for one in found.errors.values()] == [0.005, *errors]
    assert bool(found.remedies) == (gap is not None)
    assert (f"The largest gap is {gap}" if gap else "No gap stands out") in str(found)
    assert found.notes == []


def test_a_gap_must_be_beyond_chance_and_the_tolerance(ladder):
    assert ladder(0.02, 0.1, rows=50).largest_gap is None
    assert ladder(0.02, 0.028, rows=20_000).largest_gap is None
    assert ladder(0.02, 0.028, rows=20_000, tolerance=0.005).largest_gap == "variance"
    assert ladder(0.02, 0.03, rows=20_000).largest_gap == "variance"


def test_more_gaps_get_wider_intervals(ladder):
    assert ladder(0.1, 0.1, 0.1).gap_confidence == 0.95
    assert ladder(0.1, 0.1, 0.1, 0.1, human_error=0).gap_confidence == 0.975


@pytest.mark.parametrize("errors", [(0.01, None, 0.1), (0.01, None, None, 0.1)])
def test_without_train_dev(ladder, errors):
    found = ladder(*errors)
    assert (found.largest_gap, found.causes) == ("variance", ("variance", "data mismatch"))
    assert "Without a train-dev set, variance and data mismatch can't be told apart" in str(found)
    assert "pass human_error" in str(found)


def test_other_missing_rungs(ladder):
    assert ladder(None, 0.01, None, 0.1).causes == ("data mismatch",)
    assert ladder(None, None, 0.1).gaps == []
    assert "Without a train and a train-dev set" in ladder(None, None, 0.1, human_error=0).notes[0]


def test_an_easier_set_is_no_gap(ladder):
    found = ladder(0.1, 0.1, 0.02, human_error=0.1)
    assert found.largest_gap is None
    assert found.notes == ["The dev set is easier than the train-dev set: they aren't drawn alike."]


def test_faults_planted_in_the_digits():
    train, train_dev, dev, _ = mlcore.data.split(*datasets.load_digits(return_X_y=True), test=0)
    shifted = np.roll(dev[0], 1, 1), dev[1]
    for model, seen, real, gap in [
        (DecisionTreeClassifier(max_depth=2), train, dev, "avoidable bias"),
        (KNeighborsClassifier(1), (train[0][:30], train[1][:30]), dev, "variance"),
        (KNeighborsClassifier(), train, shifted, "data mismatch"),
        (KNeighborsClassifier(), train, dev, None),
    ]:
        assert mlcore.diagnose(model.fit(*seen), seen, train_dev, real, human_error=0.01).largest_gap == gap


def test_regression_does_not_depend_on_the_units(echo, rng):
    y = rng.normal(size=500)
    for unit in 1e-5, 1e5:
        sets = [
            (unit * (y + size * rng.choice([-1, 1], 500))[:, None], unit * y) for size in (0.1, 0.105, 0.3)
        ]
        found = mlcore.diagnose(echo, *sets)
        assert found.errors["dev"].value == pytest.approx(0.3 * unit)
        assert found.tolerance == pytest.approx(0.01 * y.std() * unit)
        assert [gap.stands_out for gap in found.gaps] == [False, True]


def test_a_small_set_that_happens_to_lack_the_rare_large_losses_is_no_gap(echo, rng):
    def examples(rows, size):
        return size * rng.uniform(0.9, 1.1, (rows, 1)), np.zeros(rows)

    small, large = examples(30, 1), examples(1000, 1)
    large[0][:20] = 10  # thirty rows miss these more often than not
    assert mlcore.diagnose(echo, small, large).largest_gap is None
    assert mlcore.diagnose(echo, small, examples(1000, 1.2)).largest_gap == "variance"


@pytest.mark.usefixtures("few_resamples")
def test_any_metric_becomes_an_error(rng):
    x = rng.normal(size=(200, 2))
    y = (x[:, 0] + rng.normal(size=200) > 0) * 1
    model = LogisticRegression().fit(x, y)
    predicted, chances = model.predict(x), model.predict_proba(x)[:, 1]
    for metric, name, error in [
        ("f1", "1 - f1", 1 - metrics.f1_score(y, predicted)),
        (metrics.f1_score, "1 - f1_score", 1 - metrics.f1_score(y, predicted)),
        ("roc_auc", "1 - roc_auc", 1 - metrics.roc_auc_score(y, chances)),
        ("neg_log_loss", "log_loss", metrics.log_loss(y, chances)),
        (metrics.log_loss, "log_loss", metrics.log_loss(y, chances)),
        (metrics.roc_auc_score, "1 - roc_auc_score", 1 - metrics.roc_auc_score(y, chances)),
        (metrics.zero_one_loss, "zero_one_loss", 1 - model.score(x, y)),
        (metrics.get_scorer("recall"), "1 - metric", 1 - metrics.recall_score(y, predicted)),
    ]:
        found = mlcore.diagnose(model, (x, y), dev=(-x, y), metric=metric)
        train = found.errors["train"]
        assert (found.metric, train.value, found.largest_gap) == (name, pytest.approx(error), "variance")
        assert train.low < train.value < train.high


@pytest.mark.usefixtures("few_resamples")
def test_a_resample_keeps_a_rare_class(told):
    x = np.column_stack([np.linspace(1, 0, 21), np.linspace(0, 1, 21)])
    found = mlcore.diagnose(told([0, 1]), (x, np.arange(21) == 15), metric="roc_auc")
    assert found.errors["train"].value == pytest.approx(0.25)


@pytest.mark.usefixtures("few_resamples")
def test_several_targets():
    class Same:
        def predict(self, x):
            return x

    x, y = np.zeros((40, 2), int), np.zeros((40, 2))
    y[:10, 0], y[20:, 1] = 1, np.nan
    assert mlcore.diagnose(Same(), (x, y)).errors["train"].value == 10 / 60
    assert mlcore.diagnose(Same(), (x, y), metric=metrics.zero_one_loss).errors["train"].value == 0.125


def test_bad_input(echo, wrong_in, ladder):
    x, y = wrong_in(0.1)
    with pytest.raises(ValueError, match="at least one"):
        mlcore.diagnose(echo)
    with pytest.raises(TypeError, match=r"train must be a pair \(x, y\)"):
        mlcore.diagnose(echo, x, y)
    with pytest.raises(ValueError, match="dev: y must have shape"):
        mlcore.diagnose(echo, (x, y), dev=(x, y[1:]))
    for options, message in [
        ({"human_error": 5}, "0.01 for 1%"),
        ({"tolerance": -1}, "0 or more"),
        ({"metric": "f2"}, "f2"),
        ({"metric": "neg_log_loss"}, "needs more than the estimator gives"),
        ({"metric": lambda truth, predicted: np.nan}, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            ladder(0.1, **options)
