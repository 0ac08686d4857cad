"""Ops that only change how memory is looked at."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlcore import creation
from mlcore._native import new_tensor
from mlcore.compiler.spec import Shape, Spec, dense, strided, weight_order
from mlcore.op import Gradients, Op, View
from mlcore.ops import copy, reduce, softmax
from mlcore.tape import apply, mode, no_grad

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


def axis(dim: int, rank: int) -> int:
    """`dim` counted from the front. As in PyTorch, a single value counts as having one dimension."""
    count = max(rank, 1)
    if not -count <= operator.index(dim) < count:
        raise IndexError(f"dim {dim} is out of range for a tensor of {rank} dimensions")
    return operator.index(dim) % count


@dataclass
class Reshape(View):
    spec: Spec

    def infer(self, x: Spec) -> tuple[Spec]:
        return (self.spec,)

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        return (dy.reshape(x.shape),)


@dataclass
class Permute(View):
    dims: Shape

    def infer(self, x: Spec) -> tuple[Spec]:
        dims = [axis(dim, len(x.shape)) for dim in self.dims]
        if sorted(dims) != list(range(len(x.shape))):
            raise ValueError(f"permute: {self.dims} doesn't name each dimension of shape {x.shape} once")
        return (strided(tuple(x.shape[dim] for dim in dims), (x.strides[dim] for dim in dims), x.dtype),)

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        return (dy.permute(sorted(range(x.ndim), key=lambda i: self.dims[i] % x.ndim)),)


@dataclass
class Expand(View):
    shape: Shape

    def infer(self, x: Spec) -> tuple[Spec]:
        new = len(self.shape) - len(x.shape)
        old = (1,) * new + x.shape
        shape = tuple(old[i] if n == -1 and i >= new else n for i, n in enumerate(self.shape))
        if new < 0 or any(n < 0 or was not in (1, n) for was, n in zip(old, shape)):
            raise ValueError(f"shape {x.shape} can't be broadcast to {self.shape}")
        return (strided(shape, (0,) * new + x.strides, x.dtype),)

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        return (reduce.sum_to(dy, x.shape),)


@dataclass
class Slice(View):
    region: copy.Region

    def infer(self, x: Spec) -> tuple[Spec]:
        return (
            strided(tuple(count for _, count, _ in self.region), copy.locate(self.region, x)[1:], x.dtype),
        )

    def offset(self, x: Spec) -> int:
        return copy.locate(self.region, x)[0]

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        return (copy.surround(dy, self.region, x._spec.compact(), 0.0),)


@dataclass
class Row(View):
    """One row of a matrix that needs no gradient."""

    index: int

    def infer(self, x: Spec) -> tuple[Spec]:
        return (strided(x.shape[1:], x.strides[1:], x.dtype),)

    def offset(self, x: Spec) -> int:
        return self.index * x.strides[0]


def rearrange(op: type[Op], attributes: tuple[Any, ...], x: Tensor, *indices: Tensor) -> Tensor:
    """Applies an op that only picks or moves values. What came from a softmax still knows its logits."""
    y = apply(op, attributes, x, *indices)
    if x._logits is not None and (logits := softmax.logits_of(x)):
        y._logits = logits._replace(steps=(*logits.steps, (op, attributes, indices)))
    return y


@functools.lru_cache(maxsize=4096)
def _reshaped(x: Spec, shape: Shape) -> Spec | None:
    """The view of `x` with this shape, or None if strides can't express it."""
    known = math.prod(n for n in shape if n != -1)
    full = tuple(x.size // known if n == -1 and known > 0 else n for n in shape)
    if shape.count(-1) > 1 or any(n < 0 for n in full) or math.prod(full) != x.size:
        raise ValueError(f"shape {x.shape}, of {x.size} elements, can't be reshaped to {shape}")
    # From the inside out, each new dimension takes a factor of a run of old ones that continue one another.
    old = [(n, step) for n, step in zip(x.shape, x.strides) if n > 1]
    strides, run, step = [], 1, 0
    for n in reversed(full if x.size else ()):
        if n > 1 and run == 1:
            run, step = old.pop()
        while run % n:
            if old[-1][1] != run * step:
                return None
            run *= old.pop()[0]
        strides.append(step)
        run, step = run // n, step * n
    return strided(full, strides[::-1] or [0] * len(full), x.dtype)


def _as_weight(shape: Shape) -> Spec:
    return dense(shape, order=weight_order(len(shape)))


def reshape(x: Tensor, *shape: Any) -> Tensor:
    """The same values in row-major order. It is a view where strides allow, and otherwise a copy."""
    sizes = creation.as_shape(shape)
    spec = _reshaped(x._spec, sizes)
    if spec is None:
        contiguous = rearrange(copy.Assemble, (dense(x.shape, x.dtype),), x)
        # In PyTorch a layer's weight is contiguous, and a write to this would reach it.
        if contiguous.is_leaf and not x._derived and x._spec is _as_weight(x.shape):
            contiguous._data.is_stand_in, contiguous._derived = True, False
        return reshape(contiguous, sizes)
    return rearrange(Reshape, (spec,), x)


def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = x._spec.shape
    start, stop = axis(start_dim, len(shape)), axis(end_dim, len(shape)) + 1
    if start >= stop:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return reshape(x, *shape[:start], math.prod(shape[start:stop]), *shape[stop:])


def squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    dims = reduce.axes(dim, x.ndim)
    return reshape(x, [n for i, n in enumerate(x.shape) if n != 1 or i not in dims])


def unsqueeze(x: Tensor, dim: int) -> Tensor:
    dim = axis(dim, x.ndim + 1)
    return reshape(x, *x.shape[:dim], 1, *x.shape[dim:])


def permute(x: Tensor, *dims: Any) -> Tensor:
    return rearrange(Permute, (creation.as_shape(dims),), x)


def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = axis(dim0, x.ndim), axis(dim1, x.ndim)
    return permute(x, [{first: second, second: first}.get(dim, dim) for dim in range(x.ndim)])


def expand(x: Tensor, *shape: Any) -> Tensor:
    sizes = creation.as_shape(shape)
    return x if sizes == x._spec.shape else rearrange(Expand, (sizes,), x)


def detach(x: Tensor) -> Tensor:
    """The same memory, without the history."""
    if x._tape is None and mode.tape is None:
        return new_tensor(x._spec, x._data)
    with no_grad():
        return apply(Reshape, (x._spec,), x)
