"""What is predicted. `y` is encoded as (rows, targets), and each of its cells has a weight: 0 if it is unknown."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.export import Value


class Targets(Protocol):
    @property
    def outputs(self) -> int:
        """How many a network has."""

    def strata(self, y: Array, weights: Array) -> Array:
        """By row: the group that each fold should have its share of, or `folds.NEVER`."""

    def constant(self, y: Array, weights: Array) -> Array:
        """The outputs of the best model that ignores its input."""

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        """(n, outputs) -> (n, targets)."""

    def descent(self, outputs: Array, y: Array, weights: Array) -> tuple[float, Array]:
        """The weighted sum of those losses and its gradient, in float64, as a line search needs them."""

    def link(self, outputs: Tensor) -> Tensor:
        """(n, outputs) -> predictions, in the form in which networks are averaged."""

    def errors(self, predictions: Array, y: Array) -> Array:
        """The losses (n, targets) of linked outputs."""

    def surprise(self, loss: Array) -> Array:
        """The negative log-likelihood of a cell, up to a constant, from the mean loss."""

    def graph(self, predictions: Value) -> dict[str, Value]:
        """An ONNX graph's outputs."""

    def to_json(self) -> dict[str, Any]: ...


def as_columns(y: Any, rows: int, owner: str) -> pd.DataFrame:
    """A column for each target. Gaps are allowed only if `y` is 2-D."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    if sparse.issparse(y):
        y = y.toarray()
    elif not isinstance(y, (pd.Series, pd.DataFrame)):
        array = np.asarray(y)  # beside text, NumPy would turn NaN into "nan"
        y = np.array(y, object) if array.dtype.kind == "U" and isinstance(y, (list, tuple)) else array
    if y.ndim not in (1, 2) or len(y) != rows or not all(y.shape):
        raise ValueError(f"y must have shape ({rows},) or ({rows}, targets) to match X, not {y.shape}")
    frame = pd.DataFrame(y)
    if y.ndim == 1 and (gaps := np.flatnonzero(frame.isna())).size:
        raise ValueError(
            f"y is NaN or missing in {len(gaps):,} rows, first in row {gaps[0]}: drop those rows"
        )
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise ValueError("Complex data not supported: y must hold labels or real numbers")
    return frame


def target_names(y: Any) -> list[str] | None:
    if isinstance(y, pd.DataFrame):
        return [str(name) for name in y.columns]
    return [str(y.name)] if isinstance(y, pd.Series) and y.name is not None else None


def row_weights(sample_weight: Any, rows: int) -> Array:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight)
    if weights.dtype.kind not in "biufO" or weights.shape not in ((), (rows,)):
        raise ValueError(
            f"sample_weight must be {rows} numbers, not {weights.dtype} of shape {weights.shape}"
        )
    weights = np.full(rows, weights, np.float64)
    if (bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
        raise ValueError(
            f"sample_weight must be finite and 0 or more, but is {weights[bad[0]]} in row {bad[0]}"
        )
    if not weights.any():
        raise ValueError("sample_weight is zero in every row: at least one weight must be above zero")
    return weights
