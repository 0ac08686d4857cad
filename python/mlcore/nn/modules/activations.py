"""Activations and dropout."""

from dataclasses import dataclass
from typing import Any

from mlcore._tensor import Tensor
from mlcore.nn import arguments
from mlcore.nn import functional as F
from mlcore.nn.module import Module


@dataclass(eq=False, repr=False)
class ReLU(Module):
    inplace: bool = False

    def forward(self, input: Any) -> Tensor:
        return F.relu(input)


@dataclass(eq=False, repr=False)
class LeakyReLU(Module):
    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, input: Any) -> Tensor:
        return F.leaky_relu(input, self.negative_slope)


class Sigmoid(Module):
    def forward(self, input: Any) -> Tensor:
        return F.sigmoid(input)


class Tanh(Module):
    def forward(self, input: Any) -> Tensor:
        return F.tanh(input)


@dataclass(eq=False, repr=False)
class GELU(Module):
    approximate: str = "none"

    def forward(self, input: Any) -> Tensor:
        return F.gelu(input, self.approximate)


@dataclass(eq=False, repr=False)
class SiLU(Module):
    inplace: bool = False

    def forward(self, input: Any) -> Tensor:
        return F.silu(input)


class Softplus(Module):
    def forward(self, input: Any) -> Tensor:
        return F.softplus(input)


@dataclass(eq=False, repr=False)
class Softmax(Module):
    dim: int

    def forward(self, input: Any) -> Tensor:
        return F.softmax(input, self.dim)


@dataclass(eq=False, repr=False)
class LogSoftmax(Module):
    dim: int

    def forward(self, input: Any) -> Tensor:
        return F.log_softmax(input, self.dim)


@dataclass(eq=False, repr=False)
class Dropout(Module):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        arguments.fraction("the dropout rate p", self.p)

    def forward(self, input: Any) -> Tensor:
        return F.dropout(input, self.p, self.training)
