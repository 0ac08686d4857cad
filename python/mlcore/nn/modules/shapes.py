"""Modules that pool, pad and reshape."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.nn import functional as F
from mlcore.nn.arguments import Sizes
from mlcore.nn.module import Module


class Identity(Module):
    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        """Takes any arguments, so that it can stand in for any layer."""

    def forward(self, input: Any) -> Any:
        return input


@dataclass(eq=False, repr=False)
class Flatten(Module):
    start_dim: int = 1
    end_dim: int = -1

    def forward(self, input: Any) -> Tensor:
        return as_tensor(input).flatten(self.start_dim, self.end_dim)


@dataclass(eq=False, repr=False)
class MaxPool2d(Module):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    dilation: Sizes = 1
    _: KW_ONLY
    ceil_mode: bool = False

    def forward(self, input: Any) -> Tensor:
        return F.max_pool2d(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


@dataclass(eq=False, repr=False)
class AvgPool2d(Module):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def forward(self, input: Any) -> Tensor:
        return F.avg_pool2d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


@dataclass(eq=False, repr=False)
class AdaptiveAvgPool2d(Module):
    output_size: int | Sequence[int | None]

    def forward(self, input: Any) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


@dataclass(eq=False, repr=False)
class _Pad2d(Module):
    padding: Sizes  # left, right, top, bottom

    def _margins(self) -> Sequence[int]:
        return arguments.sizes("padding", self.padding, 4, -(2**31))


class ZeroPad2d(_Pad2d):
    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self._margins())


@dataclass(eq=False, repr=False)
class ConstantPad2d(_Pad2d):
    value: float

    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self._margins(), value=self.value)


class ReflectionPad2d(_Pad2d):
    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self._margins(), "reflect")


class ReplicationPad2d(_Pad2d):
    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self._margins(), "replicate")


class CircularPad2d(_Pad2d):
    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self._margins(), "circular")
