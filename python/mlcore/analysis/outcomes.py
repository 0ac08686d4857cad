"""What any fitted estimator says about some examples, beside the truth."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import is_classifier, is_regressor

from mlcore.creation import Array
from mlcore.data.splits import count_rows
from mlcore.estimators import Classifier
from mlcore.estimators.labels import as_labels
from mlcore.estimators.quantities import as_quantities
from mlcore.estimators.targets import as_columns


@dataclass(frozen=True)
class Outcome:
    """One target, in the n rows where it is known."""

    name: str
    rows: Array  # (n,) places in x
    truth: Array  # (n,)
    predicted: Array  # (n,)
    classes: Array | None = None  # (k,) in order: the estimator's and the truth's. None for a quantity
    scores: Array | None = None  # (n, k), higher for a likelier class
    has_probabilities: bool = False  # whether the scores are
    unseen: tuple[Any, ...] = ()  # the classes that the estimator doesn't know

    def codes(self, labels: Array) -> Array:
        """The labels' places among the classes."""
        assert self.classes is not None
        return np.searchsorted(self.classes, labels)

    def chances(self) -> Array | None:
        """(n, k) rows that sum to 1. A softmax stands in where the estimator only has margins."""
        if self.scores is None or self.has_probabilities:
            return self.scores
        return np.asarray(special.softmax(self.scores, axis=1))

    def at(self, places: Array) -> "Outcome":
        scores = None if self.scores is None else self.scores[places]
        return dataclasses.replace(
            self,
            rows=self.rows[places],
            truth=self.truth[places],
            predicted=self.predicted[places],
            scores=scores,
        )


def targets(estimator: Any, x: Any, y: Any) -> pd.DataFrame:
    """`y` as a column for each target, in the estimator's order."""
    if not (rows := count_rows(x)):
        raise ValueError("x has no rows")
    frame = as_columns(y, rows, "the analysis").rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(f"two of y's columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    names = getattr(estimator, "target_names_", None)
    return frame[names] if names and sorted(names) == sorted(frame.columns) else frame


def pair(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise TypeError(f"{name} must be a pair (x, y), not {type(value).__name__}")
    return value[0], value[1]


def observe(estimator: Any, x: Any, y: Any, with_scores: bool = True) -> list[Outcome]:
    """An outcome for each target that is known in some row."""
    if not hasattr(estimator, "predict") or isinstance(estimator, type):
        raise TypeError(f"estimator must be fitted and have a predict method, but is {estimator!r:.100}")
    frame = targets(estimator, x, y)
    count = frame.shape[1]
    predicted, scored = _ask(estimator, x, count, with_scores)
    if predicted.shape != frame.shape:
        raise ValueError(f"y has shape {frame.shape}, but the estimator's predictions have {predicted.shape}")
    has_classes = classifies(estimator, predicted)
    outcomes = []
    for i, name in enumerate(frame.columns):
        if not (rows := np.flatnonzero(frame[name].notna())).size:
            continue
        truth, guess = frame[name].iloc[rows], predicted.iloc[rows, i]
        if guess.isna().any() or guess.isin([np.inf, -np.inf]).any():
            raise ValueError("the estimator predicts NaN or infinity: look for such values in x")
        if has_classes:
            classes, scores = scored[i] if scored else (None, None)
            outcome = Outcome(name, rows, labels(truth), labels(guess))
            outcome = _with_classes(outcome, classes, scores, hasattr(estimator, "predict_proba"))
        else:
            outcome = Outcome(name, rows, as_quantities(truth.to_frame())[:, 0], guess.to_numpy(np.float64))
        outcomes.append(outcome)
    if not outcomes:
        raise ValueError("y has no known value")
    return outcomes


def classifies(estimator: Any, predicted: pd.DataFrame | None = None) -> bool:
    """By scikit-learn's tags or, for an estimator without them, by what it has and what it predicts."""
    if hasattr(estimator, "__sklearn_tags__"):
        if is_classifier(estimator) or is_regressor(estimator):
            return bool(is_classifier(estimator))
        if estimator.__sklearn_tags__().estimator_type is not None:
            raise TypeError(f"estimator must be a classifier or a regressor, not {type(estimator).__name__}")
    has_labels = predicted is not None and any(dtype.kind != "f" for dtype in predicted.dtypes)
    return has_labels or hasattr(estimator, "classes_") or hasattr(estimator, "predict_proba")


def labels(cells: Any) -> Array:
    """Text, booleans or integers: 1.0, which a column with gaps holds, is 1."""
    values = as_labels(pd.Series(cells))
    return values.astype(np.int64) if values.dtype.kind == "f" else values


def _ask(
    estimator: Any, x: Any, count: int, with_scores: bool
) -> tuple[pd.DataFrame, list[tuple[Any, Array | None]]]:
    """The predictions and, by target, the classes with their scores (n, k), if the estimator has those."""
    if type(estimator) is Classifier:  # one pass gives both, and photos are slow to decode
        chances, classes = estimator.predict_proba(x), estimator.classes_
        both = list(zip(classes, chances)) if isinstance(chances, list) else [(classes, chances)]
        return pd.DataFrame({i: names[p.argmax(1)] for i, (names, p) in enumerate(both)}), [*both]
    raw = estimator.predict(x)
    predicted = pd.DataFrame(raw.toarray() if hasattr(raw, "toarray") else np.asarray(raw))
    if (classes := getattr(estimator, "classes_", None)) is None:
        return predicted, []
    is_listed = isinstance(classes, list) and np.ndim(classes[0]) > 0
    names = classes if is_listed else [classes] if count == 1 else [[0, 1]] * count
    method = getattr(estimator, "predict_proba", None) or getattr(estimator, "decision_function", None)
    if method is None or not with_scores:
        return predicted, [(one, None) for one in names]
    scores = method(x)
    if not isinstance(scores, list):  # several yes-or-no targets come as one column each
        scores = [np.asarray(scores)] if count == 1 else list(np.asarray(scores).T)
    is_margin = not hasattr(estimator, "predict_proba")
    scores = [
        np.column_stack([-one if is_margin else 1 - one, one]) if one.ndim == 1 else one for one in scores
    ]
    if count == 1 and is_margin and len(classes) > 2 and _is_pairwise(scores[0], classes, predicted[0]):
        return predicted, [(classes, None)]
    return predicted, list(zip(names, scores))


def _is_pairwise(margins: Array, classes: Any, predicted: "pd.Series[Any]") -> bool:
    """An SVM may give a margin for each pair of classes. With three, only the values show it."""
    if margins.shape[1] != len(classes):
        return True
    return bool(np.mean(np.asarray(classes)[margins.argmax(1)] == predicted) < 0.8)


def _with_classes(outcome: Outcome, own: Any, scores: Array | None, has_probabilities: bool) -> Outcome:
    known = np.unique(outcome.predicted) if own is None else labels(own)
    if (known.dtype.kind == "O") != (outcome.truth.dtype.kind == "O"):
        raise ValueError(
            f"y has labels like {outcome.truth.tolist()[0]!r}, but the estimator's are like "
            f"{known.tolist()[0]!r}: convert y to the labels that it was fitted on"
        )
    classes = np.unique(np.concatenate([known, outcome.truth, outcome.predicted]))
    unseen = () if own is None else tuple(np.setdiff1d(classes, known).tolist())
    if scores is not None:
        if not np.isfinite(scores).all() and (has_probabilities or np.isnan(scores).any()):
            raise ValueError("the estimator's scores hold NaN or infinity: look for such values in x")
        given = np.nan_to_num(scores[outcome.rows].astype(np.float64))
        scores = np.full(
            (len(given), len(classes)), 0 if has_probabilities else given.min() - 1e3, np.float64
        )
        scores[:, np.searchsorted(classes, known)] = given
    return dataclasses.replace(
        outcome,
        truth=outcome.truth.astype(classes.dtype),
        predicted=outcome.predicted.astype(classes.dtype),
        classes=classes,
        scores=scores,
        has_probabilities=has_probabilities and scores is not None,
        unseen=unseen,
    )
