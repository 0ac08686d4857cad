"""Sums, means and extremes over dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlcore import creation
from mlcore.compiler.spec import FLOAT32, INT64, DType, Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import elementwise, views
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

Dims = int | Sequence[int] | None


def axes(dim: Dims, rank: int) -> Shape:
    """The named dimensions in order; all of them for None."""
    if dim is None:
        return tuple(range(rank))
    dims = sorted(views.axis(one, rank) for one in (dim if isinstance(dim, Sequence) else [dim]))
    if len(set(dims)) < len(dims):
        raise ValueError(f"dim {dim} names a dimension twice")
    return tuple(dims or range(rank)) if rank else ()


@dataclass
class _Reduction(Op):
    """The kernels see memory as (outer, length, inner), so the reduced dimensions must be neighbours there."""

    dims: Shape
    keepdim: bool

    def _input(self, x: Spec, dtype: DType) -> Spec:
        order = [dim for dim in x.order if x.shape[dim] != 1]
        places = [place for place, dim in enumerate(order) if dim in self.dims]
        if places and places[-1] - places[0] >= len(places):
            return dense(x.shape, dtype, sorted(x.order, key=lambda dim: dim in self.dims))
        return x.compact(dtype)

    def _kept_shape(self, shape: Shape) -> Shape:
        return tuple(1 if dim in self.dims else n for dim, n in enumerate(shape))

    def _output(self, x: Spec, dtype: DType) -> tuple[Spec]:
        order = self._input(x, dtype).order
        if self.keepdim:
            return (dense(self._kept_shape(x.shape), dtype, order),)
        kept = [dim for dim in range(len(x.shape)) if dim not in self.dims]
        return (
            dense(
                tuple(x.shape[dim] for dim in kept), dtype, [kept.index(dim) for dim in order if dim in kept]
            ),
        )

    def parameters(self, x: Spec) -> Shape:
        length = math.prod(x.shape[dim] for dim in self.dims)
        inner = min((x.strides[dim] for dim in self.dims if x.strides[dim]), default=1)
        return math.prod(self._kept_shape(x.shape)) // inner, length, inner


class Sum(_Reduction):
    kernel = "sum"

    def infer(self, x: Spec) -> tuple[Spec]:
        return self._output(x, FLOAT32 if x.dtype == FLOAT32 else INT64)

    def layouts(self, x: Spec) -> tuple[Spec]:
        return (self._input(x, x.dtype),)

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        return (dy.reshape(self._kept_shape(x.shape)).expand(x.shape),)


@dataclass
class Extreme(_Reduction):
    """The largest or smallest value, or its first position."""

    smallest: bool
    gives_position: bool
    shares_ties: bool = False  # in the gradient; otherwise the first gets it all
    kernel = "extreme"

    def infer(self, x: Spec) -> tuple[Spec]:
        if any(x.shape[dim] == 0 for dim in self.dims):
            raise ValueError(f"an empty dimension of shape {x.shape} has no largest or smallest value")
        return self._output(x, INT64 if self.gives_position else x.dtype)

    def layouts(self, x: Spec) -> tuple[Spec]:
        return (self._input(x, x.dtype),)

    def parameters(self, x: Spec) -> Shape:
        return *super().parameters(x), self.smallest, self.gives_position

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        if self.shares_ties:
            tied = (x == outputs[0]) | x.isnan()
            return (elementwise.where(tied, dy / tied.sum(), 0.0),)
        (dim,) = self.dims
        positions = creation.guest(np.arange(x.shape[dim])).reshape(-1, *[1] * (x.ndim - dim - 1))
        winners = apply(Extreme, (self.dims, True, self.smallest, True), x)
        return (elementwise.where(positions == winners, dy.reshape(winners.shape), 0.0),)


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


def total(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(Sum, (axes(dim, len(x._spec.shape)), bool(keepdim)), x)


def mean(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return total(x.float(), dim, keepdim) / math.prod(x.shape[one] for one in axes(dim, x.ndim))


def sum_to(gradient: Tensor, shape: Shape) -> Tensor:
    """Undoes broadcasting from `shape`."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    dims = tuple(dim for dim, n in enumerate(padded) if n != gradient.shape[dim])
    return (total(gradient, dims) if dims else gradient).reshape(shape)


def _extreme(x: Tensor, dim: int | None, keepdim: bool, smallest: bool, gives_position: bool) -> Tensor:
    if dim is not None and x.shape:
        return apply(Extreme, ((views.axis(dim, x.ndim),), bool(keepdim), smallest, gives_position), x)
    result = apply(Extreme, ((0,), False, smallest, gives_position, True), x.flatten())
    return result.reshape([1] * x.ndim) if keepdim else result


def _extremes(x: Tensor, dim: int | None, keepdim: bool, smallest: bool) -> Any:
    values = _extreme(x, dim, keepdim, smallest, False)
    return values if dim is None else Extremes(values, _extreme(x, dim, keepdim, smallest, True))


def maximum(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The largest value or, along `dim`, the pair (values, indices)."""
    return _extremes(x, dim, keepdim, False)


def minimum(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The smallest value or, along `dim`, the pair (values, indices)."""
    return _extremes(x, dim, keepdim, True)


def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _extreme(x, dim, keepdim, False, True)


def argmin(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _extreme(x, dim, keepdim, True, True)
