"""Ops that move values: to another layout or type, or into parts of a larger tensor."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlcore import creation
from mlcore.compiler.spec import Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import elementwise, views
from mlcore.tape import apply, mode, needs_eager_error, recording

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

Region = tuple[tuple[int, int, int], ...]  # start, count and step along each dimension


def whole(shape: Shape) -> Region:
    return tuple((0, n, 1) for n in shape)


def locate(region: Region, within: Spec) -> Shape:
    """The region's offset, and then its strides."""
    offset = sum(start * stride for (start, _, _), stride in zip(region, within.strides))
    return offset, *(step * stride if n > 1 else 0 for (_, n, step), stride in zip(region, within.strides))


@dataclass
class Assemble(Op):
    """A new tensor with each input copied into its region. Later ones overwrite earlier ones."""

    spec: Spec
    regions: tuple[Region, ...] | None = None  # by default, one input fills it all
    kernel = "assemble"

    def infer(self, *pieces: Spec) -> tuple[Spec]:
        return (self.spec,)

    def parameters(self, *pieces: Spec) -> Shape:
        regions = self.regions or (whole(self.spec.shape),)
        return tuple(n for region in regions for n in locate(region, self.spec))

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], *pieces: Tensor) -> Gradients:
        # Only `surround` overwrites a piece, and that one is a constant.
        return [apply(views.Slice, (region,), dy) for region in self.regions] if self.regions else [dy]


class Transfer(Assemble):
    """A copy that then moves to another device. `backward` looks out for these."""


class Assign(Op):
    """Overwrites the first input with the second."""

    kernel = "assemble"
    writes = (0,)

    def infer(self, target: Spec, value: Spec) -> tuple[()]:
        return ()

    def parameters(self, target: Spec, value: Spec) -> Shape:
        return 0, *target.strides


def assign(target: Tensor, value: Tensor) -> None:
    apply(Assign, (), target, value)


def to_spec(x: Tensor, spec: Spec) -> Tensor:
    return apply(Assemble, (spec,), x)


def eagerly(x: Tensor, spec: Spec) -> Tensor:
    """A copy without a history, which has its values even while a step is being recorded."""
    with recording(None):
        return to_spec(x, spec)


def to_device(x: Tensor, device: str) -> Tensor:
    home = x._home()
    if home == device or (home is None and mode.tape is not None):
        return x
    if x._tape is not None or (mode.tape is not None and x._requires_grad and mode.grad_enabled):
        raise needs_eager_error("move a parameter or a result to another device")
    result = apply(Transfer, (x._spec.compact(),), x) if mode.tape is None else eagerly(x, x._spec.compact())
    result._data.move_to(device)
    return result


def to_order(x: Tensor, order: Shape | None) -> Tensor:
    """A copy whose dimensions lie in memory in this order, outermost first."""
    return to_spec(x, creation.contiguous_spec(x._spec.shape, x._spec.dtype, order))


def surround(x: Tensor, region: Region, spec: Spec, value: float) -> Tensor:
    """A tensor that holds `x` in the region and `value` elsewhere."""
    background = creation.guest(value, spec.dtype).expand(spec.shape)
    return apply(Assemble, (spec, (whole(spec.shape), region)), background, x)


def cat(tensors: Iterable[Any], dim: int = 0) -> Tensor:
    """Joins tensors along a dimension that they have."""
    pieces = [creation.as_tensor(piece) for piece in tensors]
    if not pieces or not pieces[0].shape:
        raise ValueError("cat needs at least one tensor, of at least one dimension")
    first = pieces[0].shape
    dim = views.axis(dim, len(first))
    before, after = first[:dim], first[dim + 1 :]
    for piece in pieces:
        if piece.ndim != len(first) or piece.shape[:dim] != before or piece.shape[dim + 1 :] != after:
            raise ValueError(f"cat: shapes {first} and {piece.shape} differ outside dim {dim}")
    starts = list(itertools.accumulate((piece.shape[dim] for piece in pieces), initial=0))
    regions = tuple(
        (*whole(before), (start, stop - start, 1), *whole(after))
        for start, stop in itertools.pairwise(starts)
    )
    specs = [piece._spec for piece in pieces]
    order = (
        None if all(spec.is_contiguous for spec in specs) else max(specs, key=lambda spec: spec.size).order
    )
    spec = dense((*before, starts[-1], *after), elementwise.common_dtype(specs), order)
    return apply(Assemble, (spec, regions), *pieces)


def stack(tensors: Iterable[Any], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dimension."""
    pieces = [creation.as_tensor(piece) for piece in tensors]
    if len(shapes := dict.fromkeys(piece.shape for piece in pieces)) != 1:
        raise ValueError(f"stack needs tensors of one shape, not {list(shapes)}")
    return cat([piece.unsqueeze(dim) for piece in pieces], dim)
