"""Batch normalisation."""

from typing import Any

import numpy as np

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor, guest
from mlcore.ops.elementwise import formula, operand, scalar
from mlcore.ops.norm import ChannelSums, Normalise
from mlcore.ops.views import Row
from mlcore.tape import apply, no_grad


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of (n, c, ...), and then scales it by `weight` and adds `bias`.

    In training it uses the batch's statistics, and moves the running ones towards them by `momentum`.
    Otherwise it uses the running ones.
    """
    x = as_tensor(input)
    if x.ndim < 2:
        raise ValueError(f"batch_norm takes (n, c, ...), not {x.shape}")
    given = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    _check(x, given, training, eps)
    channels_last = x.permute(0, *range(2, x.ndim), 1) if x.ndim > 2 else x
    rows = channels_last.flatten(0, -2) if x.ndim > 2 else x
    uses_batch = training and len(rows) > 0
    if training and len(rows) == 1:
        raise ValueError(
            f"batch norm can't train on one value for each channel, as in {x.shape}: use a larger batch, or eval()"
        )
    if training and not uses_batch:
        running_mean = running_var = guest(np.zeros(x.shape[1]))

    with no_grad():
        if uses_batch:
            moments = apply(ChannelSums, ("moments",), rows)
            mean, variance = apply(Row, (0,), moments), apply(Row, (1,), moments)
            if running_mean is not None:
                _move_towards(running_mean, mean, momentum, 1.0)
                _move_towards(running_var, variance, momentum, len(rows) / (len(rows) - 1))  # unbiased
        else:
            mean, variance = as_tensor(running_mean), as_tensor(running_var)
        inverse = formula("inverse_deviation", variance, scalar(eps))
    scale = inverse if weight is None else inverse * weight
    shift = guest(np.zeros(x.shape[1])) if bias is None else as_tensor(bias)
    y = apply(Normalise, (), rows, mean, scale, shift, *[inverse] * uses_batch)
    return y.reshape(channels_last.shape).permute(0, -1, *range(1, x.ndim - 1)) if x.ndim > 2 else y


def _move_towards(running: Tensor, latest: Tensor, momentum: Any, correction: float) -> None:
    running.copy_(formula("blend", running, latest, operand(1.0 - momentum), operand(correction * momentum)))


def _check(x: Tensor, given: dict[str, Any], training: bool, eps: float) -> None:
    for name, values in given.items():
        if values is not None and (shape := as_tensor(values).shape) != x.shape[1:2]:
            raise ValueError(
                f"batch_norm: the input {x.shape} has {x.shape[1]} channels but {name} has shape {shape}"
            )
    running = [given["running_mean"], given["running_var"]]
    if [values is None for values in running] not in ([False, False], [bool(training)] * 2):
        raise ValueError("batch_norm needs both running_mean and running_var or, in training, neither")
    if training and any(values is not None and not isinstance(values, Tensor) for values in running):
        raise TypeError(
            "batch_norm updates running_mean and running_var in training, so they must be tensors"
        )
    if any(getattr(values, "requires_grad", False) for values in running):
        raise ValueError(
            "batch_norm gives running_mean and running_var no gradient, so they can't require one"
        )
    if not eps > 0:
        raise ValueError(f"eps must be above 0, not {eps}")
