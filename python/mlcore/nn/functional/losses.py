"""Losses. `reduction` is "mean", "sum" or "none"."""

import operator
from typing import Any

from mlcore._tensor import Tensor
from mlcore.compiler.spec import FLOAT32
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.nn.functional.activations import softplus
from mlcore.ops.elementwise import scalar, where
from mlcore.ops.loss import REDUCTIONS, CrossEntropy
from mlcore.ops.softmax import logits_of
from mlcore.tape import apply


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Logits (n, classes, ...) against class indices (n, ...), or against probabilities of the logits' shape.

    >>> import mlcore.nn.functional as F
    >>> float(F.cross_entropy([[-431.0, 279.0, 427.0]], [0]))
    858.0
    """
    logits, labels = as_tensor(input), as_tensor(target)
    if logits._logits is not None and logits_of(logits):
        raise ValueError("cross_entropy takes logits, but got a softmax's output: remove the final softmax")
    smoothing = label_smoothing and arguments.fraction("label_smoothing", label_smoothing)
    if labels._spec.dtype is FLOAT32 and labels.shape == logits.shape and labels.shape:
        if ignore_index >= 0:
            raise ValueError("ignore_index needs class indices as the target, not probabilities")
        return _from_probabilities(logits, labels, weight, reduction, smoothing)
    return _from_indices(logits, labels, weight, (operator.index(ignore_index), reduction, False), smoothing)


def nll_loss(
    input: Any, target: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """Log-probabilities (n, classes, ...) against class indices (n, ...)."""
    log_probabilities = as_tensor(input)
    if logits_of(log_probabilities):
        raise ValueError("nll_loss takes log-probabilities, but got a softmax's output: use log_softmax")
    return _from_indices(
        log_probabilities, as_tensor(target), weight, (operator.index(ignore_index), reduction, True), 0
    )


def _from_indices(
    x: Tensor, labels: Tensor, weight: Any, settings: tuple[int, str, bool], smoothing: float
) -> Tensor:
    if len(x._spec.shape) == 2:
        weights = () if weight is None else (as_tensor(weight),)
        return apply(CrossEntropy, settings, x, labels, scalar(smoothing), *weights)
    if not x.shape or labels.shape != (x.shape[:1] + x.shape[2:] if x.ndim > 1 else ()):
        raise ValueError(
            f"scores of shape {x.shape} need labels of that shape without the classes, not {labels.shape}"
        )
    rows = x.permute(0, *range(2, x.ndim), 1).flatten(0, -2) if x.ndim > 1 else x.unsqueeze(0)
    loss = _from_indices(rows, labels.flatten(), weight, settings, smoothing)
    return loss.reshape(labels.shape) if loss.shape else loss


def _from_probabilities(
    logits: Tensor, target: Tensor, weight: Any, reduction: str, smoothing: float
) -> Tensor:
    dim = min(1, logits.ndim - 1)
    classes = logits.shape[dim]
    if classes == 1:
        raise ValueError(
            f"cross_entropy over one class, as in {logits.shape}, is always 0: use binary_cross_entropy_with_logits"
        )
    if smoothing:
        target = target * (1 - smoothing) + smoothing / classes
    if weight is not None:
        weights = as_tensor(weight)
        if weights.shape != (classes,):
            raise ValueError(f"the class weights must have shape {(classes,)}, not {weights.shape}")
        target = target * weights.reshape(classes, *[1] * (logits.ndim - dim - 1))
    surprise = -logits.log_softmax(dim)
    impossible = (target == 0) & (surprise == float("inf"))  # 0 times infinity counts as 0
    return _reduced((target * where(impossible, 0.0, surprise)).sum(dim), reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """Logits against probabilities of the same shape. `pos_weight` scales the loss of the positives."""
    logits, positive = _same_shape(input, target)
    negative = 1 - positive
    if pos_weight is not None:
        positive = _weighted(positive, "pos_weight", pos_weight)
    losses = positive * softplus(-logits) + negative * softplus(logits)
    return _reduced(losses if weight is None else _weighted(losses, "weight", weight), reduction)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    return _reduced(_errors(input, target) ** 2, reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    return _reduced(_errors(input, target).abs(), reduction)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    if not delta > 0:
        raise ValueError(f"delta must be above 0, not {delta}")
    errors = _errors(input, target)
    slope = errors.detach().clamp(-float(delta), float(delta))
    return _reduced(slope * (errors - 0.5 * slope), reduction)


def _same_shape(input: Any, target: Any) -> tuple[Tensor, Tensor]:
    predictions, targets = as_tensor(input), as_tensor(target)
    if predictions.shape != targets.shape:
        raise ValueError(
            f"the predictions have shape {predictions.shape} but the targets {targets.shape}. "
            "A loss needs the two alike: reshape one, with squeeze or unsqueeze for instance"
        )
    return predictions.float(), targets.float()


def _errors(input: Any, target: Any) -> Tensor:
    predictions, targets = _same_shape(input, target)
    return predictions - targets


def _weighted(values: Tensor, name: str, weight: Any) -> Tensor:
    result: Tensor = values * weight
    if result.shape != values.shape:
        raise ValueError(
            f"{name} of shape {as_tensor(weight).shape} doesn't fit targets of shape {values.shape}"
        )
    return result


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    arguments.choice("reduction", reduction, REDUCTIONS)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses
