"""Activations and dropout."""

import math

import numpy as np

from ._common import Array, Gradients, in_float64

_erfc = np.vectorize(math.erfc, otypes=[np.float64])
_GELU_SCALE, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715


@in_float64
def relu(x: Array) -> Array:
    return np.where(x <= 0, 0, x)


@in_float64
def relu_gradient(dy: Array, x: Array) -> Gradients:
    return (np.where(x <= 0, 0, dy),)


@in_float64
def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    return np.where(x > 0, x, negative_slope * x)


@in_float64
def leaky_relu_gradient(dy: Array, x: Array, negative_slope: float = 0.01) -> Gradients:
    return (np.where(x > 0, dy, negative_slope * dy),)


@in_float64
def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


@in_float64
def sigmoid_gradient(dy: Array, x: Array) -> Gradients:
    return (dy * sigmoid(x) * sigmoid(-x),)


@in_float64
def tanh(x: Array) -> Array:
    return np.asarray(np.tanh(x))


@in_float64
def tanh_gradient(dy: Array, x: Array) -> Gradients:
    return (dy / np.cosh(x) ** 2,)


@in_float64
def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


@in_float64
def silu_gradient(dy: Array, x: Array) -> Gradients:
    return (dy * sigmoid(x) * (1 + x * sigmoid(-x)),)


def _gelu_gate(x: Array, approximate: str) -> tuple[Array, Array]:
    """The normal distribution function, or its approximation, and its slope."""
    if approximate == "none":
        return _erfc(-x / math.sqrt(2)) / 2, np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    u = _GELU_SCALE * (x + _GELU_CUBIC * x**3)  # (1 + tanh(u / 2)) / 2 is sigmoid(u)
    return sigmoid(u), sigmoid(u) * sigmoid(-u) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x**2)


@in_float64
def gelu(x: Array, approximate: str = "none") -> Array:
    gate, _ = _gelu_gate(x, approximate)
    return np.asarray(x * gate)


@in_float64
def gelu_gradient(dy: Array, x: Array, approximate: str = "none") -> Gradients:
    gate, slope = _gelu_gate(x, approximate)
    return (dy * (gate + x * slope),)


@in_float64
def log_softmax(x: Array, dim: int) -> Array:
    shifted = x - x.max(dim, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(dim, keepdims=True)))


@in_float64
def log_softmax_gradient(dy: Array, x: Array, dim: int) -> Gradients:
    return (dy - softmax(x, dim) * dy.sum(dim, keepdims=True),)


@in_float64
def softmax(x: Array, dim: int) -> Array:
    return np.asarray(np.exp(log_softmax(x, dim)))


@in_float64
def softmax_gradient(dy: Array, x: Array, dim: int) -> Gradients:
    y = softmax(x, dim)
    return (y * (dy - (dy * y).sum(dim, keepdims=True)),)


@in_float64
def dropout(x: Array, p: float = 0.5, *, keep: Array) -> Array:
    """The random draw is an argument here: `keep` is true where an element survives."""
    return np.where(keep, x / (1 - p), 0)


@in_float64
def dropout_gradient(dy: Array, x: Array, p: float = 0.5, *, keep: Array) -> Gradients:
    return (dropout(dy, p, keep=keep),)
