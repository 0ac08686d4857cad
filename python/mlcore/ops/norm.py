"""Batch norm, on a matrix with a column for each channel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mlcore.compiler.spec import Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops.elementwise import formula
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


class _ByChannel(Op):
    def layouts(self, *inputs: Spec) -> tuple[Spec, ...]:
        return tuple(dense(x.shape) for x in inputs)


@dataclass
class ChannelSums(_ByChannel):
    """(rows, c) -> (2, c), summed in float64.

    "moments" of x are its mean and variance; "centred_sums" of dy, x and mean are sum(dy) and sum(dy (x - mean)).
    """

    kernel: str

    def infer(self, x: Spec, *others: Spec) -> tuple[Spec]:
        return (dense((2, x.shape[1])),)

    def parameters(self, x: Spec, *others: Spec) -> Shape:
        return x.shape


class Normalise(_ByChannel):
    """(x - mean) * scale + shift.

    A fifth input, 1 / sqrt(variance + eps), says that the statistics are x's own, so that x also gets the
    gradient that passes through them.
    """

    kernel = "normalise"

    def infer(self, x: Spec, *by_channel: Spec) -> tuple[Spec]:
        return (dense(x.shape),)

    def is_formula(self, *inputs: Spec) -> bool:
        return True

    def gradient(
        self,
        dy: Tensor,
        outputs: Sequence[Tensor],
        x: Tensor,
        mean: Tensor,
        scale: Tensor,
        shift: Tensor,
        *inverse: Tensor,
    ) -> Gradients:
        dshift, dscale = apply(ChannelSums, ("centred_sums",), dy, x, mean)
        if not inverse:
            return dy * scale, None, dscale, dshift
        share = -1 / x.shape[0]
        tilt, drift = dscale * share * inverse[0] * inverse[0], dshift * share
        return formula("normalise_gradient", dy, x, mean, scale, tilt, drift), None, dscale, dshift
