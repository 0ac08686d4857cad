"""Losses. Class weights, element weights and `pos_weight` are constants: they get no gradient."""

import numpy as np

from ._common import Array, Gradients, in_float64
from .activation import log_softmax, log_softmax_gradient, sigmoid


def _divisor(reduction: str, count: float) -> float:
    """A mean over nothing, as when every label is ignored, is 0."""
    return {"none": 1, "sum": 1, "mean": count or 1}[reduction]


def _reduce(losses: Array, reduction: str, count: float) -> Array:
    return losses if reduction == "none" else np.asarray(losses.sum() / _divisor(reduction, count))


def _class_dim(x: Array) -> int:
    return min(1, x.ndim - 1)


def _coefficients(
    x: Array, target: Array, weight: Array | None, ignore_index: int, smoothing: float
) -> tuple[Array, float]:
    """What multiplies each -log(probability), in x's shape, and what a mean divides by."""
    dim = _class_dim(x)
    classes = x.shape[dim]
    along_classes = (classes,) + (1,) * (x.ndim - dim - 1)
    weights = np.ones(along_classes) if weight is None else weight.reshape(along_classes)
    if target.dtype.kind == "f":
        return weights * ((1 - smoothing) * target + smoothing / classes), x.size // classes
    labels = np.expand_dims(target, dim)
    weights = weights * (labels != ignore_index)
    one_hot = labels == np.arange(classes).reshape(along_classes)
    return weights * ((1 - smoothing) * one_hot + smoothing / classes), (weights * one_hot).sum()


def _weighted_losses(log_p: Array, coefficients: Array) -> Array:
    """A class with no weight adds nothing, even when its log-probability is -inf."""
    return np.asarray(np.where(coefficients == 0, 0, -coefficients * log_p).sum(_class_dim(log_p)))


def _row_gradients(dy: Array, x: Array, reduction: str, count: float) -> Array:
    """The gradient of each row's loss, shaped to broadcast against x."""
    rows = np.expand_dims(dy, _class_dim(x)) if reduction == "none" else dy
    return np.asarray(rows / _divisor(reduction, count))


@in_float64
def nll_loss(
    x: Array, target: Array, weight: Array | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Array:
    """Log-probabilities (n, classes, ...) against labels (n, ...)."""
    coefficients, count = _coefficients(x, target, weight, ignore_index, 0)
    return _reduce(_weighted_losses(x, coefficients), reduction, count)


@in_float64
def nll_loss_gradient(
    dy: Array,
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Gradients:
    coefficients, count = _coefficients(x, target, weight, ignore_index, 0)
    return (-coefficients * _row_gradients(dy, x, reduction, count),)


@in_float64
def cross_entropy(
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """Logits (n, classes, ...) against labels (n, ...) or probabilities (n, classes, ...)."""
    coefficients, count = _coefficients(x, target, weight, ignore_index, label_smoothing)
    return _reduce(_weighted_losses(log_softmax(x, _class_dim(x)), coefficients), reduction, count)


@in_float64
def cross_entropy_gradient(
    dy: Array,
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Gradients:
    coefficients, count = _coefficients(x, target, weight, ignore_index, label_smoothing)
    rows = _row_gradients(dy, x, reduction, count)
    (dx,) = log_softmax_gradient(-coefficients * rows, x, _class_dim(x))
    if target.dtype.kind != "f":
        return (dx,)
    weights, _ = _coefficients(x, np.ones(x.shape), weight, ignore_index, 0)
    return dx, -rows * weights * (1 - label_smoothing) * log_softmax(x, _class_dim(x))


@in_float64
def binary_cross_entropy_with_logits(
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Array:
    positive = 1 if pos_weight is None else pos_weight
    losses = positive * target * np.logaddexp(0, -x) + (1 - target) * np.logaddexp(0, x)
    return _reduce(losses if weight is None else weight * losses, reduction, x.size)


@in_float64
def binary_cross_entropy_with_logits_gradient(
    dy: Array,
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Gradients:
    positive = 1 if pos_weight is None else pos_weight
    dlosses = (dy if weight is None else weight * dy) / _divisor(reduction, x.size)
    dx = (1 - target) * sigmoid(x) - positive * target * sigmoid(-x)
    dtarget = positive * np.logaddexp(0, -x) - np.logaddexp(0, x)
    return dlosses * dx, dlosses * dtarget


def _difference_gradients(dy: Array, slopes: Array, reduction: str) -> Gradients:
    """For a loss of x - target whose elements have these slopes."""
    dx = dy * slopes / _divisor(reduction, slopes.size)
    return dx, -dx


@in_float64
def mse_loss(x: Array, target: Array, *, reduction: str = "mean") -> Array:
    return _reduce((x - target) ** 2, reduction, x.size)


@in_float64
def mse_loss_gradient(dy: Array, x: Array, target: Array, *, reduction: str = "mean") -> Gradients:
    return _difference_gradients(dy, 2 * (x - target), reduction)


@in_float64
def l1_loss(x: Array, target: Array, *, reduction: str = "mean") -> Array:
    return _reduce(np.abs(x - target), reduction, x.size)


@in_float64
def l1_loss_gradient(dy: Array, x: Array, target: Array, *, reduction: str = "mean") -> Gradients:
    return _difference_gradients(dy, np.sign(x - target), reduction)


@in_float64
def huber_loss(x: Array, target: Array, *, reduction: str = "mean", delta: float = 1.0) -> Array:
    distance = np.abs(x - target)
    losses = np.where(distance < delta, distance**2 / 2, delta * (distance - delta / 2))
    return _reduce(losses, reduction, x.size)


@in_float64
def huber_loss_gradient(
    dy: Array, x: Array, target: Array, *, reduction: str = "mean", delta: float = 1.0
) -> Gradients:
    return _difference_gradients(dy, np.clip(x - target, -delta, delta), reduction)
