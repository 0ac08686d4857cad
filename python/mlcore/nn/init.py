"""Ways to set a parameter's first values, with PyTorch's arguments. Each writes in place."""

import math
from contextvars import ContextVar

import numpy as np

from mlcore import random
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.tape import recording

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4} | dict.fromkeys(
    ("linear", "sigmoid", "conv1d", "conv2d", "conv_transpose2d"), 1.0
)

# While it is set, uniform and normal draws are left out: the weights are about to be loaded.
skips_draws = ContextVar("skips_draws", default=False)


def constant_(tensor: Tensor, val: float | Array) -> Tensor:
    with recording(None):
        return tensor.copy_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0.0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1.0)


def eye_(tensor: Tensor) -> Tensor:
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs a matrix, not shape {tensor.shape}")
    return constant_(tensor, np.eye(tensor.shape[0], tensor.shape[1], dtype=np.float32))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    with recording(None):
        return tensor if skips_draws.get() else tensor.uniform_(a, b)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    with recording(None):
        return tensor if skips_draws.get() else tensor.normal_(mean, std)


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Orthonormal rows or, if there are too many of those, columns."""
    rows, columns = tensor.shape[0], _fans(tensor)[0]
    q, r = np.linalg.qr(random.generator().standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # makes every orientation equally likely
    return constant_(tensor, gain * (q if rows >= columns else q.T).reshape(tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"nonlinearity must be leaky_relu, {', '.join(_GAINS)}, not {nonlinearity!r}")
    return _GAINS[nonlinearity]


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return normal_(tensor, std=_xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return normal_(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


def _fans(tensor: Tensor) -> tuple[int, int]:
    """How many inputs reach one output of a layer with this weight, and the reverse."""
    if tensor.ndim < 2:
        raise ValueError(
            f"this initialisation needs a weight of two dimensions or more, not shape {tensor.shape}"
        )
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(1, sum(_fans(tensor))))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(1, _fans(tensor)[mode == "fan_out"]))


def _uniform_with_std(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)
