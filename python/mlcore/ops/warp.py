"""Shifting, flipping and scaling images."""

from dataclasses import dataclass

from mlcore.compiler.spec import Shape, Spec, dense
from mlcore.op import Op


@dataclass
class Warp(Op):
    """Images (n, c, h, w) and maps (n, 4) -> (n, c, *size), interpolated linearly, with zeros outside.

    A map is the position of the first row of outputs and the step between rows, and then the same for columns.
    """

    size: Shape
    kernel = "warp"

    def infer(self, x: Spec, maps: Spec) -> tuple[Spec]:
        if not 0 < min(x.shape[2:]) <= max(x.shape[2:]) < 2**24:
            raise ValueError(f"images of shape {x.shape} are empty, or have a side of 2^24 or more")
        return (dense((*x.shape[:2], *self.size)),)

    def layouts(self, x: Spec, maps: Spec) -> tuple[Spec, Spec]:
        return dense(x.shape), dense(maps.shape)
