"""Losses."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from mlcore._tensor import Tensor
from mlcore.nn import arguments
from mlcore.nn import functional as F
from mlcore.nn.module import Module
from mlcore.ops.loss import REDUCTIONS


class _Loss(Module):
    def __post_init__(self) -> None:
        arguments.choice("reduction", self.reduction, REDUCTIONS)
        for name in ("weight", "pos_weight"):
            if name in vars(self):
                self.register_buffer(name, getattr(self, name))


@dataclass(eq=False, repr=False)
class CrossEntropyLoss(_Loss):
    weight: Any = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"
    label_smoothing: float = 0.0

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


@dataclass(eq=False, repr=False)
class NLLLoss(_Loss):
    weight: Any = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


@dataclass(eq=False, repr=False)
class BCEWithLogitsLoss(_Loss):
    weight: Any = None
    _: KW_ONLY
    reduction: str = "mean"
    pos_weight: Any = None

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


@dataclass(eq=False, repr=False)
class MSELoss(_Loss):
    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


@dataclass(eq=False, repr=False)
class L1Loss(_Loss):
    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


@dataclass(eq=False, repr=False)
class HuberLoss(_Loss):
    reduction: str = "mean"
    delta: float = 1.0

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.huber_loss(input, target, self.reduction, self.delta)
