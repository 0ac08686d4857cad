"""What a tensor is apart from its values: shape, strides and type."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from mlcore.locks import fork_safe_lock

Shape = tuple[int, ...]
DType = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)  # never a user's tensor

CHANNELS_LAST = (0, 2, 3, 1)

MOST_ELEMENTS = 2**46  # beyond any machine's memory, and far from overflowing a 64-bit offset


class Spec:
    """Equal specs are one object, so they compare and hash by identity. Make them with `strided` or `dense`.

    Strides count elements. A dimension that is never stepped along has stride 0.
    """

    __slots__ = ("__weakref__", "dtype", "is_contiguous", "is_dense", "order", "shape", "size", "strides")

    def __init__(self, shape: Shape, strides: Shape, dtype: DType) -> None:
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.size = math.prod(shape)
        dims = range(len(shape))
        # From the outermost dimension in memory to the innermost.
        self.order = tuple(dims if self.repeats else sorted(dims, key=lambda dim: -strides[dim]))
        self.is_dense = strides == _dense_strides(shape, self.order)  # no gaps and no repeats
        self.is_contiguous = strides == _dense_strides(shape, dims)

    @property
    def repeats(self) -> bool:
        """Whether several elements share one place in memory, as after `expand`."""
        return self.size > 0 and any(n > 1 and step == 0 for n, step in zip(self.shape, self.strides))

    @property
    def nbytes(self) -> int:
        """From the first element to the end of the last."""
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides))
        return (last + 1) * self.dtype.itemsize if self.size else 0

    def compact(self, dtype: DType | None = None) -> Spec:
        """The dense spec with the same order in memory."""
        return dense(self.shape, self.dtype if dtype is None else dtype, self.order)

    def as_float(self) -> Spec:
        return self if self.dtype == FLOAT32 else self.compact(FLOAT32)

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.strides}, {self.dtype})"


_specs: weakref.WeakValueDictionary[tuple[Shape, Shape, DType], Spec] = weakref.WeakValueDictionary()
_specs_lock = fork_safe_lock()


def strided(shape: Shape, strides: Iterable[int], dtype: DType) -> Spec:
    if math.prod(max(n, 1) for n in shape) > MOST_ELEMENTS:
        raise MemoryError(f"a tensor of shape {shape} is too large to allocate")
    key = shape, _normalised(shape, strides), dtype
    with _specs_lock:
        return _specs.get(key) or _specs.setdefault(key, Spec(*key))


def dense(shape: Shape, dtype: DType = FLOAT32, order: Iterable[int] | None = None) -> Spec:
    """`order` lists the dimensions from the outermost in memory to the innermost; row-major by default."""
    return strided(shape, _dense_strides(shape, range(len(shape)) if order is None else order), dtype)


def weight_order(rank: int) -> Shape:
    """How a layer stores a weight (out, in, ...): the kernel's taps outermost, then in, then out."""
    return *range(2, rank), *range(min(rank, 2))[::-1]


def _normalised(shape: Shape, strides: Iterable[int]) -> Shape:
    return tuple(step if n > 1 and 0 not in shape else 0 for n, step in zip(shape, strides))


def _dense_strides(shape: Shape, order: Iterable[int]) -> Shape:
    strides, step = [0] * len(shape), 1
    for dim in reversed(list(order)):
        strides[dim] = step
        step *= shape[dim]
    return _normalised(shape, strides)


SCALAR = dense(())
INTEGER = dense((), INT64)
