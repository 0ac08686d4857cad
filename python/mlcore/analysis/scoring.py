"""The headline score, accuracy or R², and whether it beats a constant. `mlcore train` prints these too."""

import math
from typing import Any

import numpy as np
from scipy import stats

from mlcore.analysis import intervals
from mlcore.analysis.display import number, shown
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.outcomes import Outcome
from mlcore.creation import Array

_UNDEFINED = Estimate(math.nan, math.nan, math.nan)


def score(outcome: Outcome) -> Estimate:
    """R² is NaN if the truth is constant."""
    if outcome.classes is not None:
        return intervals.proportion(int(np.sum(outcome.truth == outcome.predicted)), len(outcome.rows))
    if not _has_score(outcome):
        return _UNDEFINED
    losses, deviations = _terms(outcome)
    return intervals.ratio(losses, deviations**2).through(lambda left: 1 - left)


def mean_value(outcomes: list[Outcome]) -> float:
    """The mean score of the targets that have one, without the cost of an interval."""
    terms = [_terms(one) for one in outcomes if _has_score(one)]
    left = [losses.sum() / (deviations**2).sum() for losses, deviations in terms]
    return 1 - float(np.mean(left)) if left else math.nan


def mean_score(outcomes: list[Outcome]) -> Estimate:
    """That mean with its interval. A row's mistakes go together, so whole rows are resampled."""
    if len(scored := list(filter(_has_score, outcomes))) < 2:
        return score(scored[0]) if scored else _UNDEFINED
    is_labels, rows = scored[0].classes is not None, np.unique(np.concatenate([one.rows for one in scored]))
    terms = np.zeros((4, len(rows), len(scored)))
    for i, one in enumerate(scored):
        losses, deviations = _terms(one)
        terms[:, np.searchsorted(rows, one.rows), i] = np.ones(len(losses)), losses, deviations, deviations**2

    def error(drawn: Array) -> float:
        count, loss, total, squares = np.bincount(drawn, minlength=len(rows)) @ terms
        scale = count if is_labels else squares - total**2 / count.clip(1)
        return float(np.divide(loss, scale, out=np.ones_like(loss), where=scale > 1e-9 * squares).mean())

    found = intervals.bootstrap(error, len(rows))
    if is_labels:  # resamples of few mistakes, or of none, vary too little
        found = found.at_least_as_wide(intervals.proportion(int(terms[1].sum()), int(terms[0].sum())), 1)
        found = Estimate(found.value, max(0, found.low), min(1, found.high))
    return found.through(lambda left: 1 - left)


def constant(reference: Array, is_labels: bool) -> Any:
    """The commonest label, which of several is the first in sorted order, or the mean."""
    if not is_labels:
        return float(reference.mean())
    labels, counts = np.unique(reference, return_counts=True)
    return labels.tolist()[counts.argmax()]


def doubts(outcome: Outcome, value: Any) -> list[str]:
    """A warning unless the predictions beat always predicting `value`, compared row by row."""
    if outcome.classes is None:
        size = unit(outcome.truth)
        ours, theirs = (((outcome.truth - one) / size) ** 2 for one in (outcome.predicted, value))
        is_better = theirs.any() and intervals.ratio(ours, theirs).high < 1
        metric, name = "RMSE", number(value)
    else:  # McNemar's exact test: only the rows that just one of the two gets right tell them apart
        is_right = outcome.truth == outcome.predicted
        wins = is_right[is_right != (outcome.truth == value)]
        is_better = stats.binom.sf(wins.sum() - 1, len(wins), 0.5) <= (1 - intervals.CONFIDENCE) / 2
        metric, name = "accuracy", shown(value)
    return [] if is_better else [f"The {metric} is not clearly better than that of a constant, {name}."]


def unit(values: Array) -> float:
    """A power of two near the largest. Dividing by it is exact, and keeps squares in range."""
    return float(2.0 ** np.frexp(np.abs(values).max() / 2)[1])


def _has_score(outcome: Outcome) -> bool:
    return outcome.classes is not None or bool(outcome.truth.min() < outcome.truth.max())


def _terms(outcome: Outcome) -> tuple[Array, Array]:
    """By row, a loss and a deviation. The score is 1 - sum(losses) / sum(deviations²)."""
    if outcome.classes is not None:
        return 1.0 * (outcome.truth != outcome.predicted), np.ones(len(outcome.rows))
    size = unit(outcome.truth)
    truth = outcome.truth / size
    return (truth - outcome.predicted / size) ** 2, truth - truth.mean()
