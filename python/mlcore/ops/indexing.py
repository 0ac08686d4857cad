"""`x[...]`: slices, which are views, and integer arrays and masks, which gather."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlcore import _tensor, creation
from mlcore.compiler.spec import BOOL, INT64, Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import elementwise, views
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


@dataclass
class _Lookup(Op):
    """One index tensor, all of one shape, for each of a table's leading dimensions."""

    from_end: bool  # whether negative indices are allowed

    def layouts(self, *inputs: Spec) -> tuple[Spec, ...]:
        return tuple(dense(x.shape, x.dtype) for x in inputs)

    def parameters(self, *inputs: Spec) -> Shape:
        return (self.from_end,)


class Gather(_Lookup):
    kernel = "gather"

    def infer(self, table: Spec, *indices: Spec) -> tuple[Spec]:
        return (dense(indices[0].shape + table.shape[len(indices) :], table.dtype),)

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], table: Tensor, *indices: Tensor) -> Gradients:
        return (apply(ScatterAdd, (self.from_end, table.shape), dy, *indices),)


@dataclass
class ScatterAdd(_Lookup):
    shape: Shape
    kernel = "scatter_add"

    def infer(self, values: Spec, *indices: Spec) -> tuple[Spec]:
        return (dense(self.shape),)


def is_basic(item: Any) -> bool:
    """Whether this part of an index selects a view."""
    return (
        item is None
        or item is ...
        or (isinstance(item, (slice, int, np.integer)) and not isinstance(item, bool))
    )


def index(x: Tensor, key: Any) -> Tensor:
    items = _spelled_out(key if isinstance(key, tuple) else (key,), x.shape)
    region, shape = [], []
    arrays: dict[int, Tensor] = {}  # by their dimension in `shape`
    sizes = iter(x.shape)
    for item in items:
        if item is None:
            shape.append(1)
            continue
        size = next(sizes)
        if isinstance(item, _tensor.Tensor):
            arrays[len(shape)], item = item, slice(None)
        if isinstance(item, slice):
            picked = range(*item.indices(size))
            if picked.step < 0:
                raise ValueError(f"a slice's step must be positive, not {picked.step}")
            region.append((picked.start, len(picked), picked.step))
            shape.append(len(picked))
        elif -size <= item < size:
            region.append((operator.index(item) % size, 1, 1))
        else:
            raise IndexError(f"index {item} is out of range for a dimension of size {size}")
    view = views.rearrange(views.Slice, (tuple(region),), x)
    view = view if view.shape == tuple(shape) else view.reshape(shape)
    return _gather(view, arrays) if arrays else view


def _spelled_out(key: tuple[Any, ...], shape: Shape) -> list[Any]:
    """The key with one item for each dimension, plus its Nones. Masks become the indices that they pick."""
    key = tuple(item if is_basic(item) else _index_tensor(item) for item in key)
    widths = [0 if item is None or item is ... else item.ndim if _is_mask(item) else 1 for item in key]
    ellipses = sum(item is ... for item in key)
    if sum(widths) > len(shape) or ellipses > 1:
        raise IndexError(f"too many indices for a tensor of shape {shape}")
    rest = [slice(None)] * (len(shape) - sum(widths))
    items: list[Any] = []
    for item in key:
        if _is_mask(item):
            dim = sum(earlier is not None for earlier in items)
            if not item.shape or item.shape != shape[dim : dim + item.ndim]:
                raise IndexError(f"a mask of shape {item.shape} doesn't fit dim {dim} of shape {shape}")
            items += map(creation.guest, np.nonzero(item.numpy()))
        else:
            items += rest if item is ... else [item]
    return items if ellipses else items + rest


def _is_mask(item: Any) -> bool:
    return isinstance(item, _tensor.Tensor) and item.dtype == BOOL


def _index_tensor(item: Any) -> Tensor:
    indices = creation.as_tensor(item)
    if indices.dtype not in (INT64, BOOL) and indices.numel():
        raise TypeError(f"indices must be integers or bool, not {indices.dtype}: convert them with .long()")
    return indices if indices.dtype == BOOL else indices.long()


def _gather(x: Tensor, arrays: dict[int, Tensor]) -> Tensor:
    dims = list(arrays)
    shape = elementwise.broadcast(*(indices.shape for indices in arrays.values()))
    table = x.permute(dims + [dim for dim in range(x.ndim) if dim not in arrays])
    result = views.rearrange(Gather, (True,), table, *(indices.expand(shape) for indices in arrays.values()))
    if dims[0] == 0 or dims[-1] - dims[0] >= len(dims):
        return result
    # Neighbouring index arrays leave their dimensions where they stood.
    new, before = len(shape), dims[0]
    return result.permute(*range(new, new + before), *range(new), *range(new + before, result.ndim))
