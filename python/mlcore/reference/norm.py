"""Batch normalisation."""

import numpy as np

from ._common import Array, Gradients, in_float64


def _by_channel(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _other_axes(x: Array) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def _standardise(
    x: Array, mean: Array | None, var: Array | None, training: bool, eps: float
) -> tuple[Array, Array]:
    """The standardised values, and the deviation that they were divided by."""
    if training or mean is None or var is None:
        mean, var = np.asarray(x.mean(_other_axes(x))), np.asarray(x.var(_other_axes(x)))
    deviation = _by_channel(np.sqrt(var + eps), x)
    return (x - _by_channel(mean, x)) / deviation, deviation


@in_float64
def batch_norm(
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """It leaves the running statistics alone: `running_statistics` gives their next values."""
    y, _ = _standardise(x, running_mean, running_var, training, eps)
    return np.asarray(
        y * (1 if weight is None else _by_channel(weight, x)) + (0 if bias is None else _by_channel(bias, x))
    )


@in_float64
def batch_norm_gradient(
    dy: Array,
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Gradients:
    """Running statistics are constants, and get zeros."""
    z, deviation = _standardise(x, running_mean, running_var, training, eps)
    axes = _other_axes(x)
    dz = dy if weight is None else dy * _by_channel(weight, x)
    if training:
        dz = dz - dz.mean(axes, keepdims=True) - z * (dz * z).mean(axes, keepdims=True)
    nothing = np.zeros(x.shape[1])
    gradients = (nothing, nothing, (dy * z).sum(axes), dy.sum(axes))
    operands = (running_mean, running_var, weight, bias)
    return dz / deviation, *(
        gradient
        for gradient, operand in zip(gradients, operands)
        if operand is not None and operand.dtype.kind == "f"
    )


@in_float64
def running_statistics(
    x: Array, running_mean: Array, running_var: Array, momentum: float = 0.1
) -> tuple[Array, Array]:
    mean, var = x.mean(_other_axes(x)), x.var(_other_axes(x), ddof=1)
    return running_mean + momentum * (mean - running_mean), running_var + momentum * (var - running_var)
