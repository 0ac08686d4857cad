"""Functions that move elements without changing them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._common import Array, Gradients, in_float64, positions, scatter

_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _gradient_of(move: Callable[..., Array]) -> Callable[..., Gradients]:
    """Moving x's positions in place of its values shows where each element of dy belongs."""

    @in_float64
    def gradient(dy: Array, x: Array, *args: Any, **kwargs: Any) -> Gradients:
        return (scatter(dy, move(positions(x), *args, **kwargs), x),)

    return gradient


@in_float64
def clone(x: Array) -> Array:
    return x.copy()


@in_float64
def reshape(x: Array, shape: Sequence[int]) -> Array:
    return x.reshape(shape)


@in_float64
def flatten(x: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    return x.reshape(*x.shape[:start_dim], -1, *x.shape[end_dim:][1:])


@in_float64
def squeeze(x: Array, dim: int | None = None) -> Array:
    return x.squeeze(dim) if dim is None or x.shape[dim] == 1 else x


@in_float64
def unsqueeze(x: Array, dim: int) -> Array:
    return np.expand_dims(x, dim)


@in_float64
def transpose(x: Array, dim0: int, dim1: int) -> Array:
    return x.swapaxes(dim0, dim1)


@in_float64
def permute(x: Array, dims: Sequence[int]) -> Array:
    return x.transpose(dims)


@in_float64
def expand(x: Array, shape: Sequence[int]) -> Array:
    return np.broadcast_to(x, [x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)])


@in_float64
def getitem(x: Array, index: Any) -> Array:
    """x[index]."""
    return np.asarray(x[index])


view = reshape
clone_gradient = _gradient_of(clone)
reshape_gradient = view_gradient = _gradient_of(reshape)
flatten_gradient = _gradient_of(flatten)
squeeze_gradient = _gradient_of(squeeze)
unsqueeze_gradient = _gradient_of(unsqueeze)
transpose_gradient = _gradient_of(transpose)
permute_gradient = _gradient_of(permute)
expand_gradient = _gradient_of(expand)
getitem_gradient = _gradient_of(getitem)


@in_float64
def pad(x: Array, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Array:
    """`pad` is (before, after) for the last dimension, then for the one before. Negative amounts crop."""
    edges = np.zeros((x.ndim, 2), int)
    edges[::-1][: len(pad) // 2] = np.reshape(pad, (-1, 2))
    grow, crop = edges.clip(min=0), (-edges).clip(min=0)
    y = (
        np.pad(x, grow, _PAD_MODES[mode])
        if mode != "constant"
        else np.pad(x, grow, constant_values=value or 0)
    )
    return y[tuple(slice(before, n - after) for n, (before, after) in zip(y.shape, crop, strict=True))]


_pad_gradient = _gradient_of(pad)


def pad_gradient(
    dy: Array, x: Array, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Gradients:
    return _pad_gradient(dy, x, pad, mode)  # pads the positions with 0, which is nowhere


@in_float64
def embedding(indices: Array, weight: Array, padding_idx: int | None = None) -> Array:
    """(...), (rows, width) -> (..., width)."""
    return weight[indices]


@in_float64
def embedding_gradient(dy: Array, indices: Array, weight: Array, padding_idx: int | None = None) -> Gradients:
    dweight = scatter(dy, positions(weight)[indices], weight)
    if padding_idx is not None:
        dweight[padding_idx] = 0
    return (dweight,)


@in_float64
def cat(arrays: Sequence[Array], dim: int = 0) -> Array:
    return np.concatenate(arrays, dim)


@in_float64
def cat_gradient(dy: Array, arrays: Sequence[Array], dim: int = 0) -> Gradients:
    return tuple(np.split(dy, np.cumsum([x.shape[dim] for x in arrays[:-1]], dtype=int), dim))


@in_float64
def stack(arrays: Sequence[Array], dim: int = 0) -> Array:
    return np.stack(arrays, dim)


@in_float64
def stack_gradient(dy: Array, arrays: Sequence[Array], dim: int = 0) -> Gradients:
    return tuple(np.moveaxis(dy, dim, 0))
