"""Targets that are numbers."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlcore import export
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.export import Value, constant, node


@dataclass
class Quantities:
    """The networks work in units near 1. Each starts from its own training rows' mean, whatever the offset."""

    offsets: list[float]
    units: list[float]  # 0 for a target that never varied

    @classmethod
    def learn(cls, values: Array, weights: Array) -> "Quantities":
        known = [column[w > 0] if w.any() else np.zeros(1) for column, w in zip(values.T, weights.T)]
        offsets = [float(np.median(column)) for column in known]
        ranges = [float(np.ptp(column)) for column in known]  # dividing by these keeps the squares finite
        return cls(offsets, [r and r * float(((c - o) / r).std()) for c, o, r in zip(known, offsets, ranges)])

    def encode(self, values: Array, weights: Array) -> Array:
        scaled = (values - self.offsets) / [unit or 1.0 for unit in self.units]
        return np.asarray(np.where(weights > 0, scaled, 0), np.float32)

    def decode(self, predictions: Array) -> Array:
        values: Array = predictions.astype(np.float64) * self.units + self.offsets
        return values if self.outputs > 1 else values[:, 0]

    @property
    def outputs(self) -> int:
        return len(self.units)

    def strata(self, y: Array, weights: Array) -> Array:
        return np.zeros(len(y), np.int64)

    def constant(self, y: Array, weights: Array) -> Array:
        return np.asarray((y * weights).sum(0) / weights.sum(0).clip(1e-30))

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs - y) ** 2

    def descent(self, outputs: Array, y: Array, weights: Array) -> tuple[float, Array]:
        misses = outputs.astype(np.float64) - y
        return float((weights * misses**2).sum()), 2 * weights * misses

    def link(self, outputs: Tensor) -> Tensor:
        return outputs

    def errors(self, predictions: Array, y: Array) -> Array:
        return np.asarray(np.square(predictions - y, dtype=np.float64))

    def surprise(self, loss: Array) -> Array:
        return np.asarray(np.log(loss + 1e-12) / 2)  # for normal errors, whose variance is the loss

    def graph(self, predictions: Value) -> dict[str, Value]:
        scaled = node("Mul", export.cast(predictions, np.float64), constant(self.units, np.float64))
        values = node("Add", scaled, constant(self.offsets, np.float64))
        if self.outputs > 1:
            return {"prediction": values.typed(np.float64, [export.BATCH, self.outputs])}
        return {"prediction": node("Squeeze", values, constant([1])).typed(np.float64, [export.BATCH])}

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def as_quantities(frame: pd.DataFrame) -> Array:
    """float64, with NaN for the unknown."""
    if any(dtype.kind in "mM" for dtype in frame.dtypes):
        raise ValueError("y must hold numbers, not dates or durations: convert them, to days for instance")
    try:
        values: Array = frame.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise ValueError(f"y must hold numbers ({error}). For labels, use mlcore.Classifier") from error
    if (bad := np.argwhere(np.isinf(values))).size:
        raise ValueError(f"y must be finite, but holds infinity in row {bad[0, 0]}")
    return values
