"""Optimizer updates."""

from dataclasses import dataclass

from mlcore.compiler.spec import Spec
from mlcore.op import Op

# By kernel: how many tensors of the weight's shape it keeps.
KERNEL_STATE = {"sgd": 0, "sgd_momentum": 1, "sgd_nesterov": 1, "adam": 2}


@dataclass
class Update(Op):
    """A formula that changes a weight and its state. Its inputs: weight, gradient, state..., scalars..."""

    kernel: str
    writes: tuple[int, ...]

    def infer(self, weight: Spec, *rest: Spec) -> tuple[()]:
        if not weight.is_dense:
            raise ValueError(
                f"a parameter of shape {weight.shape} is a slice or an expanded view: clone it first"
            )
        return ()

    def layouts(self, weight: Spec, gradient: Spec, *rest: Spec) -> tuple[Spec, ...]:
        return weight, weight, *rest
