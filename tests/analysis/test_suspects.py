import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import mlcore

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def blobs(rng):
    """Three clear classes. Rows 5 and 40 are labelled "a", and should be "c" and "b"."""
    codes = np.arange(90) % 3
    y = np.array(["a", "b", "c"])[codes]
    y[[5, 40]] = "a"
    return 5 * np.eye(3)[codes] + rng.normal(0, 0.3, (90, 3)), y


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (LogisticRegression(class_weight={"a": 2}), sparse.coo_array),
        (LinearSVC(), np.asarray),
        (
            mlcore.Classifier("linear", l2=0.01, random_state=0),
            lambda x: pd.DataFrame(x, np.arange(90)[::-1]),
        ),
    ],
)
def test_wrong_labels_come_first(model, form, blobs):
    found = mlcore.suspect_labels(model, form(blobs[0]), blobs[1])
    assert list(found) == ["row", "label", "suggested_label", "score"]
    assert sorted(found.head(2).to_numpy()[:, :3].tolist()) == [[5, "a", "c"], [40, "a", "b"]]
    assert not hasattr(model, "classes_")


def test_the_score_is_the_held_out_probability(blobs):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(LogisticRegression(), *blobs, cv=folds, method="predict_proba")
    found = mlcore.suspect_labels(LogisticRegression(), *blobs).sort_values("row")
    np.testing.assert_allclose(found["score"], chances[blobs[1][:, None] == ["a", "b", "c"]])


def test_a_label_seen_once_is_a_suspect(blobs):
    x, y = blobs
    y[7] = "B"
    assert mlcore.suspect_labels(LogisticRegression(), x, y).iloc[0].tolist() == [7, "B", "b", 0]


def test_copies_in_a_group_do_not_vouch_for_each_other(blobs):
    x, y = (np.repeat(one, 3, 0) for one in blobs)
    found = mlcore.suspect_labels(KNeighborsClassifier(1), x, y, groups=np.arange(270) // 3)
    assert {15, 16, 17, 120, 121, 122} <= set(found["row"][found["score"] == 0])


def test_several_targets(blobs):
    y = pd.DataFrame({"kind": blobs[1], "is_a": np.where(np.arange(90) < 80, np.arange(90) % 3 == 0, np.nan)})
    found = mlcore.suspect_labels(mlcore.Classifier("linear", l2=0.01, random_state=0), blobs[0], y, folds=2)
    assert len(found) == 170
    assert sorted(found.head(2)[["row", "target"]].to_numpy().tolist()) == [[5, "kind"], [40, "kind"]]


def test_bad_input(blobs):
    with pytest.raises(TypeError, match="not LinearRegression"):
        mlcore.suspect_labels(LinearRegression(), *blobs)
    with pytest.raises(ValueError, match="folds must be from 2"):
        mlcore.suspect_labels(LogisticRegression(), *blobs, folds=1)
