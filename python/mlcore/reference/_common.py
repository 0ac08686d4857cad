"""Types and small tools that the families share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Operand = Array | float
Gradients = tuple[Array, ...]
Ints = int | Sequence[int]


def _widen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_widen, value))
    if not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Convert float arrays to float64 on entry, and let infinities and NaN arise without warnings."""

    @functools.wraps(function)
    def widened(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()})

    return widened


def pair(value: Ints) -> tuple[int, int]:
    first, second = np.broadcast_to(value, 2).tolist()
    return first, second


def unbroadcast(gradient: Array, operand: Operand) -> Array:
    """Sum a gradient over the dimensions along which its operand was broadcast."""
    shape = np.shape(operand)
    gradient = np.sum(gradient, axis=tuple(range(np.ndim(gradient) - len(shape))))
    return np.asarray(gradient.sum(axis=tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))


def positions(x: Array) -> Array:
    """Each element's number, from 1, in x's shape. Moving these shows where an output came from."""
    return np.arange(1, x.size + 1).reshape(x.shape)


def scatter(dy: Array, sources: Array, x: Array) -> Array:
    """Add each element of dy to the position of x that it came from. Source 0 is nowhere."""
    sums = np.bincount(np.ravel(sources), np.ravel(dy), minlength=x.size + 1)
    return sums[1:].reshape(x.shape).astype(np.float64)
