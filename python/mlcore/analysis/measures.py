"""Turning any metric into an error with an interval: 0 is perfect, and more is worse."""

import dataclasses
import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, make_scorer
from sklearn.utils.metaestimators import available_if

from mlcore.analysis import intervals
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.outcomes import Outcome
from mlcore.analysis.report import shown
from mlcore.creation import Array

Metric = str | Callable[..., float] | None
Interval = Callable[[float], Estimate]  # from the confidence
POINT = 0.01
# What a metric wants in place of labels, by scikit-learn's names for its second argument.
_METHODS = {"y_proba": "predict_proba", "y_score": ("predict_proba", "decision_function")}


class Measure:
    """The error rate or the RMSE. Several targets are pooled, over their known values."""

    def __init__(self, sample: list[Outcome]) -> None:
        self.is_share = sample[0].classes is not None
        self.name = "error" if self.is_share else "RMSE"
        self.is_resampled = not self.is_share or len(sample) > 1
        # Where the error has units, a point is a hundredth of a constant's.
        self.point = POINT if self.is_share else POINT * self._error([_constant(one) for one in sample])

    def interval(self, outcomes: list[Outcome]) -> Interval:
        losses, counts = self._by_row(outcomes)
        if not self.is_share:
            return lambda level: intervals.ratio(losses, counts, level).through(math.sqrt)
        if counts.max() == 1:
            return lambda level: intervals.proportion(round(losses.sum()), len(losses), level)

        def pooled(level: float) -> Estimate:
            """A row's mistakes go together, so rows are resampled. With few mistakes, the exact bounds matter."""
            drawn = intervals.ratio(losses, counts, level)
            exact = intervals.proportion(round(losses.sum()), round(counts.sum()), level)
            return Estimate(exact.value, min(drawn.low, exact.low), min(1, max(drawn.high, exact.high)))

        return pooled

    def _error(self, outcomes: list[Outcome]) -> float:
        losses, counts = self._by_row(outcomes)
        return math.sqrt(losses.sum() / counts.sum())

    def _by_row(self, outcomes: list[Outcome]) -> tuple[Array, Array]:
        """Each row's summed loss, and its count of known targets."""
        rows = np.concatenate([one.rows for one in outcomes])
        losses = [
            one.truth != one.predicted if self.is_share else (one.truth - one.predicted) ** 2
            for one in outcomes
        ]
        counts = np.bincount(rows)
        return np.bincount(rows, np.concatenate(losses))[counts > 0], counts[counts > 0]


class Scored(Measure):
    """How far a metric is from what perfect predictions get, so that it may rise or fall with quality.

    Several targets are scored apart, and averaged.
    """

    def __init__(self, metric: str | Callable[..., float], sample: list[Outcome]) -> None:
        if not (isinstance(metric, str) or callable(metric)):
            raise TypeError(
                f"metric must be the name of a scikit-learn scorer, or a function, not {metric!r}"
            )
        self._scorer = get_scorer(metric) if isinstance(metric, str) else _as_scorer(metric)
        try:
            self._best = round(self._score([_perfect(one) for one in sample]), 9)
        except AttributeError as error:
            if all(one.has_probabilities for one in sample):
                raise
            raise ValueError(f"metric={metric!r} needs more than the estimator gives: {error}") from error
        name = shown(metric if isinstance(metric, str) else getattr(metric, "__name__", "metric"))
        self.name = f"{self._best:g} - {name}" if self._best else name.removeprefix("neg_")
        self.is_share, self.is_resampled = self._best == 1, True
        has_units = sample[0].classes is None and not self.is_share
        self.point = POINT * self._error([_constant(one) for one in sample]) if has_units else POINT

    def interval(self, outcomes: list[Outcome]) -> Interval:
        rows = np.unique(np.concatenate([one.rows for one in outcomes]))
        self._error(outcomes)  # with scikit-learn's checks and warnings, which the resamples go without
        pickers = [_picker(one, rows) for one in outcomes]
        known: dict[int, float] = {}  # a second confidence draws the same resamples

        def error(drawn: Array) -> float:
            if (key := hash(drawn.tobytes())) not in known:
                known[key] = self._error([pick(drawn) for pick in pickers])
            return known[key]

        def at(level: float) -> Estimate:
            with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
                return intervals.bootstrap(error, len(rows), level)

        return at

    def _error(self, outcomes: list[Outcome]) -> float:
        return abs(self._best - self._score(outcomes))

    def _score(self, outcomes: list[Outcome]) -> float:
        score = np.mean(
            [self._scorer(Predictions(one), np.arange(len(one.rows)), one.truth) for one in outcomes]
        )
        if not np.isfinite(score):
            raise ValueError(f"metric must give a finite number for every set, but gave {score}")
        return float(score)


def choose(metric: Metric, sample: list[Outcome]) -> Measure:
    if metric is None or (metric == "accuracy" and sample[0].classes is not None):
        return Measure(sample)
    return Scored(metric, sample)


class Predictions(BaseEstimator):  # type: ignore[misc]
    """Gives a scorer the predictions that are already made, so that resampling never runs the model."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.classes_ = outcome, outcome.classes
        self.scores: Any = outcome.scores

    @available_if(lambda self: self.outcome.has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, rows: Array) -> Any:
        return self.scores[rows]

    @available_if(lambda self: self.scores is not None and not self.outcome.has_probabilities)  # type: ignore[untyped-decorator]
    def decision_function(self, rows: Array) -> Any:
        return self.scores[rows, 1] if self.scores.shape[1] == 2 else self.scores[rows]

    def predict(self, rows: Array) -> Array:
        return self.outcome.predicted[rows]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes_ is None else "classifier"
        return tags


def _as_scorer(function: Callable[..., float]) -> Any:
    """A scorer takes (estimator, x, y), and a metric takes (truth, prediction)."""
    parameters = inspect.signature(function).parameters
    if (
        sum(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters.values())
        == 3
    ):
        return function
    wanted = next((_METHODS[name] for name in parameters if name in _METHODS), "predict")
    return make_scorer(function, response_method=wanted)


def _picker(outcome: Outcome, rows: Array) -> Callable[[Array], Outcome]:
    """From places in `rows` to the outcome there. Many metrics fail if a class is lost, so each keeps a row."""
    places = np.where(np.isin(rows, outcome.rows), np.searchsorted(outcome.rows, rows), -1)
    codes = np.zeros(len(outcome.rows), int) if outcome.classes is None else outcome.codes(outcome.truth)
    present, firsts = np.unique(codes, return_index=True)

    def pick(drawn: Array) -> Outcome:
        chosen = places[drawn][places[drawn] >= 0]
        return outcome.at(np.concatenate([chosen, firsts[~np.isin(present, codes[chosen])]]))

    return pick


def _perfect(outcome: Outcome) -> Outcome:
    scores = outcome.scores
    if scores is not None:
        scores = 1.0 * (outcome.codes(outcome.truth)[:, None] == np.arange(scores.shape[1]))
        scores = scores if outcome.has_probabilities else 2 * scores - 1
    return dataclasses.replace(outcome, predicted=outcome.truth, scores=scores)


def _constant(outcome: Outcome) -> Outcome:
    return dataclasses.replace(outcome, predicted=np.full(len(outcome.truth), outcome.truth.mean()))
