"""Random tensors, made by a kernel from a key that travels with each run."""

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
class Draws(Op):
    """From a random key and one setting.

    "dropout_mask" takes a rate p, and is 0 with probability p and otherwise 1 / (1 - p).
    "normal_noise" takes a deviation.
    """

    kernel: str
    like: Spec

    def infer(self, key: Spec, setting: Spec) -> tuple[Spec]:
        return (self.like.compact(FLOAT32),)


def drop(x: Tensor, rate: float) -> Tensor:
    return x * apply(Draws, ("dropout_mask", x._spec), operand(random.next_key(x._spec.size)), scalar(rate))


def add_noise(x: Tensor, deviation: float) -> Tensor:
    return x + apply(
        Draws, ("normal_noise", x._spec), operand(random.next_key(x._spec.size)), scalar(deviation)
    )
