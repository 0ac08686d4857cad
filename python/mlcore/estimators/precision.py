"""Bringing float64 columns within float32's reach. Real scaling is the network's job."""

import numpy as np

from mlcore.creation import Array


def rebasing(values: Array) -> tuple[float, float]:
    """An offset and a unit for a column without gaps: (0, 1), unless float32 would blur or overflow it."""
    if not len(values):
        return 0.0, 1.0
    low, middle, high = np.quantile(values.astype(np.float64), [0.25, 0.5, 0.75], method="lower")
    spread = float(high - low or np.abs(values - middle).max())
    if not spread or (abs(middle) < 1e4 * spread and 1e-15 < spread < 1e15):
        return 0.0, 1.0
    return float(middle), spread


def narrowed(values: Array) -> Array:
    with np.errstate(over="ignore"):  # what overflows becomes infinite, and the network clips it
        return np.asarray(values, np.float32, order="C")
