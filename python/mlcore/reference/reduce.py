"""Reductions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._common import Array, Gradients, in_float64

Dims = int | tuple[int, ...] | None


def _reduced(reduction: Callable[..., Any], x: Array, dim: Dims, keepdim: bool) -> Array:
    return np.asarray(reduction(x, dim, keepdims=keepdim))


def _spread(dy: Array, x: Array, dim: Dims, keepdim: bool) -> Array:
    """Repeat dy along the dimensions of x that were reduced."""
    return np.broadcast_to(dy if keepdim or dim is None else np.expand_dims(dy, dim), x.shape).copy()


@in_float64
def sum(x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return _reduced(np.sum, x, dim, keepdim)


@in_float64
def sum_gradient(dy: Array, x: Array, dim: Dims = None, keepdim: bool = False) -> Gradients:
    return (_spread(dy, x, dim, keepdim),)


@in_float64
def mean(x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return _reduced(np.mean, x, dim, keepdim)


@in_float64
def mean_gradient(dy: Array, x: Array, dim: Dims = None, keepdim: bool = False) -> Gradients:
    return (_spread(dy, x, dim, keepdim) * dy.size / x.size,)


@in_float64
def argmax(x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    """The first of equals."""
    return _reduced(np.argmax, x, dim, keepdim)


@in_float64
def argmin(x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    return argmax(-x, dim, keepdim)


@in_float64
def max(x: Array, dim: int | None = None, keepdim: bool = False) -> Array | tuple[Array, Array]:
    """The largest element, or (values, indices) along `dim`."""
    values = _reduced(np.max, x, dim, keepdim)
    return values if dim is None else (values, argmax(x, dim, keepdim))


@in_float64
def max_gradient(dy: Array, x: Array, dim: int | None = None, keepdim: bool = False) -> Gradients:
    """Equals share the gradient; along a `dim`, the one whose index is returned takes it all."""
    if dim is None:
        largest = x == x.max()
        return (dy * largest / largest.sum(),)
    return (_spread(dy, x, dim, keepdim) * (np.indices(x.shape)[dim] == argmax(x, dim, keepdim=True)),)


@in_float64
def min(x: Array, dim: int | None = None, keepdim: bool = False) -> Array | tuple[Array, Array]:
    values = _reduced(np.min, x, dim, keepdim)
    return values if dim is None else (values, argmin(x, dim, keepdim))


@in_float64
def min_gradient(dy: Array, x: Array, dim: int | None = None, keepdim: bool = False) -> Gradients:
    return max_gradient(dy, -x, dim, keepdim)
