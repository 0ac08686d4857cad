"""A table network's first module, which fills gaps, scales and expands the columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mlcore._tensor import Tensor
from mlcore.creation import Array, as_tensor, tensor
from mlcore.estimators.columns import least_count
from mlcore.nn import Module
from mlcore.ops.copy import cat
from mlcore.ops.elementwise import where

_FARTHEST = 1e6  # spreads from the centre: whatever the input, the outputs stay finite


class Features(Module):
    """(n, numbers + categories) -> (n, numbers + ramps + gap flags + levels). Nothing in it is trained.

    With a `bound`, scaled numbers bend smoothly to stay within it. A ramp rises by 1 across one bin of one number.
    """

    def __init__(self, centre: Array, spread: Array, bound: float = 0.0) -> None:
        self.bound = bound
        self._keep(np.float32, centre=centre, spread=spread)
        for name in ("ramp_columns", "gap_columns", "level_columns"):
            self.register_buffer(name, None)

    def add_ramps(self, edges: Sequence[Array]) -> None:
        """`edges` has each number's, in scaled units."""
        columns = np.repeat(np.arange(len(edges)), [len(one[1:]) for one in edges])
        if len(columns):
            starts, ends = np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])
            self._keep(np.int64, ramp_columns=columns)
            self._keep(np.float32, ramp_middles=(starts + ends) / 2, ramp_widths=ends - starts)

    def add_gap_flags(self, columns: Array) -> None:
        if len(columns):
            self._keep(np.int64, gap_columns=columns)

    def add_levels(self, levels: Sequence[Array]) -> None:
        """`levels` has the codes of each category that get an output."""
        columns = len(self.centre) + np.repeat(np.arange(len(levels)), [len(one) for one in levels])
        if len(columns):
            self._keep(np.int64, level_columns=columns)
            self._keep(np.float32, level_codes=np.concatenate(levels))

    def _keep(self, dtype: Any, **arrays: Array) -> None:
        for name, values in arrays.items():
            self.register_buffer(name, tensor(np.asarray(values, dtype)))

    def forward(self, x: Any) -> Tensor:
        x, parts = as_tensor(x), []
        if count := len(self.centre):
            z = (x[:, :count] - self.centre) / self.spread
            z = where(z.isnan(), 0.0, z).clamp(-_FARTHEST, _FARTHEST)
            parts.append(z / (1 + (z / self.bound) ** 2).sqrt() if self.bound else z)
            if self.ramp_columns is not None:
                parts.append(
                    ((z[:, self.ramp_columns] - self.ramp_middles) / self.ramp_widths).clamp(-0.5, 0.5)
                )
        if self.gap_columns is not None:
            parts.append(x[:, self.gap_columns].isnan().float())
        if self.level_columns is not None:
            parts.append((x[:, self.level_columns] == self.level_codes).float())
        return cat(parts, 1) if parts[1:] else parts[0]


def learn(rows: Any, levels: Sequence[int], robust: bool, bins: int, plain: bool) -> Features:
    """From training rows, whose last columns are categories with these numbers of levels.

    `robust` scales by the median and the quartiles, and bounds the result. `plain` makes the number of outputs
    independent of the rows: one for each number and level.
    """
    if sparse.issparse(rows):  # zeros stay zeros, and a rare column isn't blown up
        largest = np.zeros(rows.shape[1], np.float32)
        np.fmax.at(largest, rows.indices, np.abs(rows.data))
        return Features(np.zeros_like(largest), np.where(largest > 0, largest, np.inf))
    count = rows.shape[1] - len(levels)
    known = [column[np.isfinite(column)].astype(np.float64) for column in rows.T[:count]]
    centre, spread = np.reshape([_scaling(values, robust) for values in known], (count, 2)).T
    features = Features(centre, spread, 3.0 * robust)
    if bins:
        features.add_ramps([_edges((values - c) / s, bins) for values, c, s in zip(known, centre, spread)])
    if not plain:
        features.add_gap_flags(np.flatnonzero([0 < len(values) < len(rows) for values in known]))
    least = 0 if plain else max(1, least_count(len(rows)) // 2)
    counts = [np.bincount(c[c >= 0].astype(int), minlength=n) for c, n in zip(rows.T[count:], levels)]
    # The commonest level always has an output, so that there is at least one.
    features.add_levels([np.union1d(0, np.flatnonzero(one >= least)) for one in counts])
    return features


def _scaling(values: Array, robust: bool) -> tuple[float, float]:
    """A column that never varied has an infinite spread: nothing is known of its effect, so it has none."""
    if not len(values) or np.ptp(values) < 1e-30:
        return 0.0, np.inf
    if not robust:
        return values.mean(), min(values.std(), 1e38)
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    if high - low > 1e-30:
        return middle, high - low
    return middle, np.median(np.abs(values[values != middle] - middle))  # mostly one value: go by the others


def _edges(values: Array, bins: int) -> Array:
    """Quantiles, in which no one value counts for more than a bin: a column of mostly zeros keeps its detail."""
    distinct, counts = np.unique(values.clip(-_FARTHEST, _FARTHEST).round(5), return_counts=True)
    if len(distinct) < 3:
        return distinct[:0]
    running = np.minimum(counts, len(values) / bins).cumsum()
    places = np.searchsorted(running, np.linspace(0, running[-1], bins + 1))
    return np.unique(distinct[places].astype(np.float32))
