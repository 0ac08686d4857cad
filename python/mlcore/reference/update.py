"""Optimizers. Each takes a parameter and its gradient at every step, and returns the final parameter."""

from collections.abc import Sequence

import numpy as np

from ._common import Array, in_float64


@in_float64
def sgd(
    parameter: Array,
    gradients: Sequence[Array],
    lr: float = 1e-3,
    momentum: float = 0.0,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> Array:
    velocity: Array | None = None
    for gradient in gradients:
        direction = gradient + weight_decay * parameter
        if momentum:
            velocity = direction if velocity is None else momentum * velocity + (1 - dampening) * direction
            direction = direction + momentum * velocity if nesterov else velocity
        parameter = parameter - lr * direction
    return parameter


def _adam(
    parameter: Array,
    gradients: Sequence[Array],
    lr: float,
    betas: tuple[float, float],
    eps: float,
    penalty: float,
    decay: float,
) -> Array:
    """An L2 `penalty` joins the gradient; `decay` shrinks the parameter directly."""
    beta1, beta2 = betas
    mean = square = np.zeros(parameter.shape)
    for step, gradient in enumerate(gradients, start=1):
        direction = gradient + penalty * parameter
        mean = beta1 * mean + (1 - beta1) * direction
        square = beta2 * square + (1 - beta2) * direction**2
        scaled = mean / (1 - beta1**step) / (np.sqrt(square / (1 - beta2**step)) + eps)
        parameter = parameter - lr * (scaled + decay * parameter)
    return parameter


@in_float64
def adam(
    parameter: Array,
    gradients: Sequence[Array],
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> Array:
    return _adam(parameter, gradients, lr, betas, eps, penalty=weight_decay, decay=0)


@in_float64
def adamw(
    parameter: Array,
    gradients: Sequence[Array],
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
) -> Array:
    return _adam(parameter, gradients, lr, betas, eps, penalty=0, decay=weight_decay)


@in_float64
def clip_grad_norm(gradients: Sequence[Array], max_norm: float) -> list[Array]:
    """The gradients, scaled together so that their joint 2-norm is at most `max_norm`."""
    norm = np.sqrt(sum(np.sum(gradient**2) for gradient in gradients))
    return [gradient * min(1, max_norm / (norm + 1e-6)) for gradient in gradients]
