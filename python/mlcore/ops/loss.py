"""Cross-entropy from class indices, in one kernel with its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mlcore.compiler.spec import FLOAT32, INT64, SCALAR, Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import elementwise

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

REDUCTIONS = ("none", "mean", "sum")


@dataclass
class CrossEntropy(Op):
    """Logits (n, classes), labels (n), the smoothing and optional class weights -> the loss."""

    ignore_index: int
    reduction: str
    takes_log_probabilities: bool
    kernel = "cross_entropy"

    def infer(self, logits: Spec, labels: Spec, smoothing: Spec, *weight: Spec) -> tuple[Spec, Spec]:
        if self.reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {self.reduction!r}")
        if labels.shape != logits.shape[:1]:
            raise ValueError(
                f"scores of shape {logits.shape} need class indices of shape {logits.shape[:1]}, not {labels.shape}"
                + (". One-hot targets must be floats" if labels.shape == logits.shape else "")
            )
        if labels.dtype == FLOAT32:
            raise TypeError("labels must be integers, not floats: convert them with .long() or .astype(int)")
        if weight and weight[0].shape != logits.shape[1:]:
            raise ValueError(f"the class weights must have shape {logits.shape[1:]}, not {weight[0].shape}")
        if not 0 < logits.shape[1] < 2**31:
            raise ValueError(f"the logits {logits.shape} must have from 1 to 2^31 classes")
        if abs(self.ignore_index) >= 2**63:
            raise ValueError(f"ignore_index {self.ignore_index} doesn't fit int64")
        return dense(labels.shape) if self.reduction == "none" else SCALAR, dense(logits.shape)

    def layouts(self, logits: Spec, labels: Spec, smoothing: Spec, *weight: Spec) -> tuple[Spec, ...]:
        return dense(logits.shape), dense(labels.shape, INT64), smoothing, *(dense(w.shape) for w in weight)

    def parameters(self, *inputs: Spec) -> Shape:
        return self.ignore_index, REDUCTIONS.index(self.reduction), self.takes_log_probabilities

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        slope = outputs[1]
        if self.reduction == "none":
            return (slope * dy.unsqueeze(1),)
        return (slope if elementwise.is_one(dy) else slope * dy,)


class CheckFinite(Op):
    """Stops a run, before anything is written, unless a single value is finite."""

    kernel = "check_finite"

    def infer(self, x: Spec) -> tuple[()]:
        return ()
