"""Dropout's mask."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mlcore import random
from mlcore.compiler.spec import FLOAT32, Spec
from mlcore.op import Op
from mlcore.ops.elementwise import operand, scalar
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


@dataclass
class DropoutMask(Op):
    """From a random key and a rate p: 0 with probability p, and otherwise 1 / (1 - p)."""

    like: Spec
    kernel = "dropout_mask"

    def infer(self, key: Spec, rate: Spec) -> tuple[Spec]:
        return (self.like.compact(FLOAT32),)


def drop(x: Tensor, rate: float) -> Tensor:
    return x * apply(DropoutMask, (x._spec,), operand(random.next_key()), scalar(rate))
