import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, metrics
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import mlcore

pytestmark = pytest.mark.filterwarnings("error")

SPAM = np.array([0.95, 0.85, 0.75, 0.65, 0.45, 0.35, 0.15, 0.15])
LABELS = ["spam", "spam", "ham", "spam", "spam", "ham", "ham", "ham"]


@pytest.fixture
def mail(told):
    return told(["ham", "spam"]), np.column_stack([1 - SPAM, SPAM]), LABELS


def test_figures_worked_by_hand(mail):
    report = mlcore.evaluate(*mail)
    assert report.accuracy.value == 0.75
    assert report.confusion.to_numpy().tolist() == [[3, 1], [1, 3]]
    assert report.per_class.loc["spam", ["precision", "recall", "f1", "rows"]].tolist() == [
        0.75,
        0.75,
        0.75,
        4,
    ]
    assert report.metrics["roc_auc"] == 14 / 16
    assert report.per_class.loc["spam", "average_precision"] == pytest.approx((1 + 1 + 3 / 4 + 4 / 5) / 4)
    assert report.metrics["calibration_error"] == pytest.approx(2.5 / 8)
    assert report.calibration.iloc[0].tolist() == [0.15, 0, 2]
    assert report.baseline == pytest.approx(
        {"accuracy": 0.5, "balanced_accuracy": 0.5, "macro_f1": 1 / 3, "roc_auc": 0.5, "log_loss": np.log(2)}
    )


def test_thresholds(mail):
    report = mlcore.evaluate(*mail)
    for wanted, expected in [
        ({"precision": 1}, (0.85, 1, 0.5)),
        ({"precision": 0.75}, (0.45, 0.8, 1)),
        ({"recall": 0.7}, (0.45, 0.8, 1)),  # better on both counts than 0.65
        ({"precision": 1, "label": "ham"}, (0.65, 1, 0.75)),
    ]:
        found = report.threshold(**wanted)
        assert (found.threshold, found.precision.value, found.recall.value) == pytest.approx(expected)
    assert mlcore.evaluate(*mail, positive="ham").threshold(precision=1).label == "ham"
    with pytest.raises(ValueError, match="either precision= or recall="):
        report.threshold()
    with pytest.raises(ValueError, match="from 0 to 1, not 90"):
        report.threshold(recall=90)
    with pytest.raises(ValueError, match=r"the most is 0\.5"):
        mlcore.evaluate(mail[0], mail[1][:, ::-1], LABELS).threshold(precision=0.9)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(max_iter=500), LinearSVC(), mlcore.Classifier("linear", random_state=0)],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array])
def test_it_agrees_with_scikit_learn(model, form):
    x, codes = datasets.load_iris(return_X_y=True)
    x, y = form(x[:, :2]), np.array(["c", "a", "b"])[codes]
    report, predicted = mlcore.evaluate(model.fit(x, y), x, y), model.predict(x)
    assert report.accuracy.value == model.score(x, y)
    np.testing.assert_equal(report.confusion.to_numpy(), metrics.confusion_matrix(y, predicted))
    np.testing.assert_allclose(report.per_class["f1"], metrics.f1_score(y, predicted, average=None))
    scores = getattr(model, "predict_proba", None) or model.decision_function
    assert report.per_class.loc["b", "roc_auc"] == metrics.roc_auc_score(y == "b", scores(x)[:, 1])
    if hasattr(model, "predict_proba"):
        assert report.metrics["log_loss"] == pytest.approx(metrics.log_loss(y, scores(x)))
    else:
        assert report.calibration is None


def test_margins_for_pairs_of_classes_are_not_taken_for_the_classes():
    x, y = datasets.load_iris(return_X_y=True)
    assert mlcore.evaluate(SVC().fit(x, y), x, y).metrics["roc_auc"] > 0.95
    assert "roc_auc" not in mlcore.evaluate(SVC(decision_function_shape="ovo").fit(x, y), x, y).metrics


def test_raw_text_through_a_pipeline():
    texts, y = ["win cash", "cash now", "see you", "you ok"], [True, True, False, False]
    report = mlcore.evaluate(
        make_pipeline(CountVectorizer(), SVC()).fit(texts, y), texts, y, train=(texts[:1], y[:1])
    )
    assert (report.positive, report.metrics["roc_auc"]) == (True, 1)
    assert "1 of the 4 evaluated rows" in report.notes[-1]


def test_labels_that_only_one_side_has(told):
    report = mlcore.evaluate(told([3, 1, 7]), np.eye(3)[[0, 1, 1, 1]], [3.0, 1.0, 2.0, 1.0])
    assert report.classes == [1, 2, 3, 7]
    assert report.per_class["rows"].tolist() == [2, 1, 1, 0]
    assert report.per_class.loc[3, "roc_auc"] == 1
    assert "not trained on these labels: 2." in report.notes[1]
    json.dumps(report.to_dict(), allow_nan=False)


def test_the_constant_is_fitted_on_the_training_set(echo):
    report = mlcore.evaluate(echo, [[0], [0], [1]], [0, 0, 1], train=([[5], [6]], [1, 1]))
    assert (report.constant, report.baseline["accuracy"]) == (1, 1 / 3)
    with pytest.raises(ValueError, match="train's y has none of the labels"):
        mlcore.evaluate(echo, [[0]], [0], train=([[5]], ["0"]))


def test_a_model_no_better_than_a_constant_is_said_to_be(rng, echo, wrong_in):
    x, y = rng.random((200, 2)), rng.integers(0, 2, 200)
    for model in DummyClassifier(), DummyRegressor():
        assert "not clearly better" in mlcore.evaluate(model.fit(x, y), x, y).notes[0]
    assert mlcore.evaluate(echo, *wrong_in(0.4)).notes == []


def test_regression_worked_by_hand(echo):
    report = mlcore.evaluate(echo, [[2.0], [2.0], [1.0], [10.0]], [1, 2, 3, 10])
    assert report.metrics == pytest.approx({"mae": 0.75, "rmse": 1.25**0.5, "r2": 0.9})
    assert report.baseline == pytest.approx({"mae": 2.5, "rmse": 12.5**0.5, "r2": 0})
    assert report.residuals["residual"].tolist() == [-1, 0, 2, 0]


@pytest.mark.parametrize("y", [[2.0], [2.0, 2.0, 2.0]])
def test_a_constant_truth_has_no_r2(echo, y):
    report = mlcore.evaluate(echo, np.full((len(y), 1), 3.0), y)
    assert (report.rmse.value, report.to_dict()["r2"]["value"]) == (1, None)
    assert "<img" in report.to_html()


def test_a_column_that_gives_the_target_away(rng):
    x = pd.DataFrame({"age": rng.random(300), "log_wage": rng.normal(size=300)})
    y = np.exp(x["log_wage"])
    for model, target in (LinearRegression(), y), (LogisticRegression(), y > 1):
        (note,) = mlcore.evaluate(model.fit(x, target), x, target).notes
        assert note.startswith("The column log_wage alone")


def test_copies_are_found_whatever_their_type_or_column_order():
    train = pd.DataFrame({"a": [1, 2, 3], "b": ["x", "y", None]})
    x = pd.DataFrame({"b": [None, "x", "x"], "a": [3.0, 1.0, np.nan]})
    report = mlcore.evaluate(DummyClassifier().fit(train, [0, 1, 1]), x, [0, 1, 1], train=(train, [0, 1, 1]))
    assert any("also has 2 of the 3 evaluated rows" in note for note in report.notes)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(max_depth=1), OneVsRestClassifier(LogisticRegression())]
)
def test_several_targets_of_scikit_learn(model, rng):
    x = rng.normal(size=(80, 2))
    y = (x > 0).astype(int)
    report = mlcore.evaluate(model.fit(x, y), x, y)
    assert [one.accuracy.value for one in report.targets.values()] == (model.predict(x) == y).mean(0).tolist()
    assert report.targets["1"].calibration is not None


def test_several_targets_go_by_name_and_may_be_unknown(rng):
    x = rng.normal(size=(80, 2))
    y = pd.DataFrame({"up": np.where(x[:, 0] > 0, "yes", "no"), "side": (x[:, 1] > 0) * 1.0})
    y.loc[:9, "side"] = np.nan
    model = mlcore.Classifier("linear", random_state=0).fit(x, y)
    report = mlcore.evaluate(model, x, y[["side", "up"]])
    assert {name: one.rows for name, one in report.targets.items()} == {"up": 80, "side": 70}
    assert report.metrics["accuracy"] == pytest.approx(model.score(x, y))
    assert "<img" in report.to_html()


def test_bad_input(mail, echo):
    model, x, y = mail
    for given, kind, message in [
        ((model, x, y[:3]), ValueError, r"shape \(8,\)"),
        ((model, x, [0, 1] * 4), ValueError, "labels like 0, but the estimator's are like 'ham'"),
        ((model, x, [None, *y[1:]]), ValueError, "missing in 1 rows"),
        ((model, x[:0], []), ValueError, "no rows"),
        ((model, "dev.csv", y), TypeError, "not 'dev.csv'"),
        ((echo, [[np.nan]], [1.0]), ValueError, "predicts NaN"),
        ((x, x, y), TypeError, "predict method"),
        ((KMeans(2).fit(x), x, y), TypeError, "not KMeans"),
        ((mlcore.Classifier(), x, y), NotFittedError, "not fitted"),
    ]:
        with pytest.raises(kind, match=message):
            mlcore.evaluate(*given)
