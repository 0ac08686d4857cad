"""Activations and dropout. `inplace=True` gives the same values, and leaves the input as it was."""

import math
from typing import Any

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.ops.elementwise import Elementwise, formula, scalar, unary
from mlcore.ops.noise import drop
from mlcore.ops.softmax import log_softmax as log_softmax
from mlcore.ops.softmax import softmax as softmax
from mlcore.tape import apply

sigmoid = unary("sigmoid")
tanh = unary("tanh")


def relu(input: Any, inplace: bool = False) -> Tensor:
    return apply(Elementwise, ("relu",), input)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return formula("leaky_relu", as_tensor(input), scalar(negative_slope))


def silu(input: Any, inplace: bool = False) -> Tensor:
    return formula("silu", as_tensor(input))


def softplus(input: Any) -> Tensor:
    return formula("softplus", as_tensor(input))


def gelu(input: Any, approximate: str = "none") -> Tensor:
    arguments.choice("approximate", approximate, ("none", "tanh"))
    x = as_tensor(input).float()
    if approximate == "none":
        return formula("gelu", x)
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))  # (1 + tanh(z)) / 2 = sigmoid(2z)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each value with probability `p`, and scales the others so that the mean is kept."""
    rate = arguments.fraction("the dropout rate p", p)
    return drop(as_tensor(input), rate) if training and rate else as_tensor(input)
