import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mlcore
from mlcore import Classifier, Regressor, nn

# A row of weight 2 and the row twice are shuffled and held out differently.
UNEQUAL = {f"check_sample_weight_equivalence_on_{kind}_data": "random" for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [Classifier, Regressor])
@pytest.mark.parametrize(
    "settings",
    [{"model": "linear", "epochs": 10}, pytest.param({}, marks=pytest.mark.slow)],
    ids=["brief", "defaults"],
)
def test_scikit_learns_checks(kind, settings):
    check_estimator(kind(**settings), expected_failed_checks=UNEQUAL)


def test_a_search_over_a_pipeline_in_two_processes():
    x, y = load_iris(return_X_y=True)  # sorted by class
    pipeline = make_pipeline(StandardScaler(), Classifier("linear", random_state=0))
    search = GridSearchCV(pipeline, {"classifier__l2": [100.0, 0.001]}, cv=2, n_jobs=2).fit(x, y)
    assert search.best_params_ == {"classifier__l2": 0.001}
    assert search.best_score_ > 0.9


def test_cross_validation_on_a_frame(people):
    assert cross_val_score(Regressor("linear", epochs=30), *people, cv=2).min() > 0.98


def test_clones_and_pickles_predict_the_same(people):
    x, y = people
    model = Regressor(epochs=2, random_state=0).fit(x, y)
    for twin in (clone(model).fit(x, y), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(x), model.predict(x))
    assert (clone(model).set_params(random_state=1).fit(x, y).predict(x) != model.predict(x)).any()


def test_a_rows_prediction_is_the_same_in_any_batch(plane):
    x, y = plane
    model = Regressor("mlp", epochs=2).fit(x, y)
    np.testing.assert_array_equal(model.predict(x[[150, 3]]), model.predict(x)[[150, 3]])


def test_a_seeded_fit_leaves_the_generator_alone(plane):
    expected = mlcore.randn(3).numpy()
    mlcore.manual_seed(0)
    Regressor("linear", epochs=1, random_state=5).fit(*plane)
    np.testing.assert_array_equal(mlcore.randn(3).numpy(), expected)


def test_each_fit_starts_from_the_module_passed_in(plane, unchanged):
    x, y = plane
    module = nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 1))
    model = Regressor(module, epochs=40, random_state=0)
    with unchanged(module):
        first = model.fit(x, y).predict(x)
        np.testing.assert_array_equal(model.fit(x, y).predict(x), first)
    assert model.score(x, y) > 0.95


def test_a_failed_fit_changes_nothing(plane):
    x, y = plane
    model = Regressor("mlp", epochs=2).fit(x, y)
    before = model.predict(x)
    with pytest.raises(FloatingPointError, match="learning_rate"):
        model.set_params(learning_rate=1e20).fit(x[:, :2], y)
    np.testing.assert_array_equal(model.predict(x), before)


def test_importing_mlcore_leaves_the_libraries_unloaded():
    code = "import mlcore, sys; mlcore.load; print({'sklearn', 'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"model": "forest"}, ValueError, "model must be .* not 'forest'"),
        ({"model": nn.Linear}, TypeError, "model must be"),
        ({"model": nn.Linear(4, 2)}, ValueError, r"shape \(2, 3\) into one of shape \(2, 2\)"),
        ({"model": nn.Linear(3, 5)}, ValueError, r"gives \(2, 5\)"),
        ({"epochs": 0}, ValueError, "epochs .* not 0"),
        ({"epochs": 2.5}, ValueError, "epochs .* not 2.5"),
        ({"time_limit": "1m"}, ValueError, "time_limit .* not '1m'"),
        ({"model": "linear", "batch_size": 8}, ValueError, "no use for batch_size=8"),
        ({"l2": -1}, ValueError, "l2 .* not -1"),
        ({"random_state": -1}, ValueError, "random_state .* not -1"),
        ({"class_weight": {"maybe": 2}}, ValueError, "class_weight names the label 'maybe'"),
        ({"class_weight": {True: -2}}, ValueError, "class_weight .* -2"),
        ({"class_weight": "even"}, ValueError, "class_weight .* not 'even'"),
    ],
)
def test_bad_settings(plane, settings, error, message):
    with pytest.raises(error, match=message):
        Classifier(**settings).fit(plane[0], plane[1] > 0)


@pytest.mark.parametrize(
    ("x", "y", "weights", "message"),
    [
        ([[0], [1]], [0, 1, 1], None, r"y must have shape \(2,\)"),
        ([[0], [1]], [0.5, 1], None, "0.5. Use mlcore.Regressor"),
        ([[0], [1]], ["a", np.nan], None, "first in row 1"),
        ([[0], [1]], ["a", 1], None, r"\['int', 'str'\]"),
        ([[0], [1]], ["a", "a"], None, "only one class, 'a'"),
        ([[0], [1]], [[0, np.nan], [1, np.nan]], None, "no known label for target 1"),
        ([[0], [1]], [0, 1], [1, -1], "sample_weight .* -1.0 in row 1"),
    ],
)
def test_bad_data(x, y, weights, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(x, y, weights)
