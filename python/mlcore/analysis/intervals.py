"""Confidence intervals. They cover the luck of which rows were drawn, and take the rows to be independent."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from mlcore.creation import Array

CONFIDENCE = 0.95
_RESAMPLES = 999
_BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Estimate:
    """A figure with its interval. A format applies to all three numbers.

    >>> f"{Estimate(0.9, 0.824, 0.951):.1%}"
    '90.0% (82.4% to 95.1%)'
    """

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __sub__(self, other: "Estimate") -> "Estimate":
        """For independent figures, by Newcombe's method, which keeps each interval's skew."""
        value = self.value - other.value
        below = math.hypot(self.value - self.low, other.high - other.value)
        above = math.hypot(self.high - self.value, other.value - other.low)
        return Estimate(value, value - below, value + above)

    def at_least_as_wide(self, other: "Estimate", scale: float) -> "Estimate":
        """Reaches each way no less than `scale` times as far as `other` does."""
        low, high = (self.value + scale * (end - other.value) for end in (other.low, other.high))
        return Estimate(self.value, min(self.low, low), max(self.high, high))

    def through(self, function: Callable[[float], float]) -> "Estimate":
        """The estimate of a monotonic function of the figure."""
        return Estimate(function(self.value), *sorted([function(self.low), function(self.high)]))


def proportion(count: int, total: int, confidence: float = CONFIDENCE) -> Estimate:
    """Clopper and Pearson's interval, which keeps its promise even near 0 and 1."""
    low, high = stats.binomtest(int(count), int(total)).proportion_ci(confidence, "exact")
    return Estimate(float(count / total), float(low), float(high))


def ratio(losses: Array, weights: Array | None = None, confidence: float = CONFIDENCE) -> Estimate:
    """sum(losses) / sum(weights), by default the mean, for values by row that aren't negative.

    Losses are skewed, and plain bootstrap intervals fall short for them, so this one is studentised.
    """
    weights = np.ones(len(losses)) if weights is None else weights

    def measure(rows: Array) -> tuple[Array, Array]:
        """(..., n) -> the ratio and its standard error, by the delta method."""
        top, bottom = losses[rows], weights[rows]
        value = top.sum(-1) / bottom.sum(-1)
        return value, np.linalg.norm(top - value[..., None] * bottom, axis=-1) / bottom.sum(-1)

    def student(rows: Array, axis: int) -> Array:
        drawn, spread = measure(rows)
        return np.asarray(np.nan_to_num((drawn - value) / spread).clip(-1e100, 1e100))

    value, error = map(float, measure(np.arange(len(losses))))
    if len(losses) < 2:
        return Estimate(value, 0, math.inf)
    if error <= 1e-12 * value:  # every row has the same loss
        return Estimate(value, value, value)
    with np.errstate(divide="ignore", invalid="ignore"):  # in resamples whose rows are all alike
        low, high = _percentiles(student, len(losses), confidence, vectorized=True)
    return Estimate(value, max(0, value - high * error), value - low * error if low > -1e9 else math.inf)


def bootstrap(statistic: Callable[[Array], float], rows: int, confidence: float = CONFIDENCE) -> Estimate:
    """The percentile interval of any statistic of row numbers."""
    value = statistic(np.arange(rows))
    if rows < 2:
        return Estimate(value, 0, math.inf)
    low, high = _percentiles(statistic, rows, confidence, vectorized=False)
    return Estimate(value, min(low, value), max(high, value))


def _percentiles(
    statistic: Callable[..., object], rows: int, confidence: float, vectorized: bool
) -> tuple[float, float]:
    low, high = stats.bootstrap(
        (np.arange(rows),),
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(1, _BATCH_VALUES // rows),
        vectorized=vectorized,
        confidence_level=confidence,
        method="percentile",
        rng=0,  # the same data gives the same report
    ).confidence_interval
    return float(low), float(high)
