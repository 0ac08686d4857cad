"""Layers with weights. Each weight is stored in the order that its kernel reads fastest."""

import math
from collections.abc import Callable
from typing import Any

from mlcore._tensor import Tensor
from mlcore.compiler.spec import Shape, dense, weight_order
from mlcore.creation import filled
from mlcore.nn import arguments, init
from mlcore.nn import functional as F
from mlcore.nn.arguments import Sizes
from mlcore.nn.functional.convolution import geometry, transposed_geometry
from mlcore.nn.functional.dense import padding_row
from mlcore.nn.module import Module
from mlcore.nn.parameter import Parameter


class _Affine(Module):
    def __init__(self, shape: Shape, biases: int | None) -> None:
        self.weight = Parameter(filled(dense(shape, order=weight_order(len(shape))), 0.0, None))
        self.bias = None if biases is None else Parameter(filled(dense((biases,)), 0.0, None))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fan_in = math.prod(self.weight.shape[1:])
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class Linear(_Affine):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = arguments.integer("in_features", in_features, 0)
        self.out_features = arguments.integer("out_features", out_features, 0)
        super().__init__((self.out_features, self.in_features), self.out_features if bias else None)

    def forward(self, input: Any) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )


class _Convolution(_Affine):
    _axes: int
    _function: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        self.in_channels, self.out_channels, self.groups = _channels(in_channels, out_channels, groups)
        self.kernel_size = arguments.sizes("kernel_size", kernel_size, self._axes, 1)
        self.stride, amounts, self.dilation, *_ = geometry(
            self.kernel_size, stride, padding, dilation, groups
        )
        self.padding = padding if isinstance(padding, str) else amounts
        arguments.choice("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        self.padding_mode = padding_mode
        shape = (self.out_channels, self.in_channels // self.groups, *self.kernel_size)
        super().__init__(shape, self.out_channels if bias else None)

    def forward(self, input: Any) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            settings = geometry(self.kernel_size, self.stride, padding, self.dilation, self.groups)
            margins = [n for pair in zip(settings.padding[::-1], settings.end_padding[::-1]) for n in pair]
            input, padding = F.pad(input, margins, self.padding_mode), 0
        return self._function(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        return _describe_convolution(self)


class Conv1d(_Convolution):
    _axes, _function = 1, staticmethod(F.conv1d)


class Conv2d(_Convolution):
    _axes, _function = 2, staticmethod(F.conv2d)


class ConvTranspose2d(_Affine):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        self.in_channels, self.out_channels, self.groups = _channels(in_channels, out_channels, groups)
        self.kernel_size = arguments.sizes("kernel_size", kernel_size, 2, 1)
        self.output_padding = arguments.sizes("output_padding", output_padding, 2, 0)
        self.stride, self.padding, self.dilation, *_ = transposed_geometry(
            self.kernel_size, stride, padding, output_padding, dilation, groups
        )
        shape = (self.in_channels, self.out_channels // self.groups, *self.kernel_size)
        super().__init__(shape, self.out_channels if bias else None)

    def forward(self, input: Any) -> Tensor:
        return F.conv_transpose2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.groups,
            self.dilation,
        )

    def extra_repr(self) -> str:
        return _describe_convolution(self)


def _channels(in_channels: int, out_channels: int, groups: int) -> tuple[int, int, int]:
    ins, outs = (
        arguments.integer("in_channels", in_channels, 1),
        arguments.integer("out_channels", out_channels, 1),
    )
    if ins % arguments.integer("groups", groups, 1) or outs % groups:
        raise ValueError(f"groups={groups} must divide in_channels={ins} and out_channels={outs}")
    return ins, outs, int(groups)


def _describe_convolution(layer: Module) -> str:
    ones, zeros = (1,) * len(layer.kernel_size), (0,) * len(layer.kernel_size)
    defaults = {
        "kernel_size": None,
        "stride": ones,
        "padding": zeros,
        "output_padding": zeros,
        "dilation": ones,
        "groups": 1,
        "padding_mode": "zeros",
    }
    settings = [
        f"{name}={getattr(layer, name)!r}"
        for name, usual in defaults.items()
        if getattr(layer, name, usual) != usual
    ]
    return f"{layer.in_channels}, {layer.out_channels}, {', '.join(settings)}" + ", bias=False" * (
        layer.bias is None
    )


class Embedding(Module):
    def __init__(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None) -> None:
        self.num_embeddings = arguments.integer("num_embeddings", num_embeddings, 0)
        self.embedding_dim = arguments.integer("embedding_dim", embedding_dim, 0)
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        self.weight = Parameter(filled(dense((self.num_embeddings, self.embedding_dim)), 0.0, None))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def forward(self, input: Any) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}" + f", padding_idx={self.padding_idx}" * (
            self.padding_idx is not None
        )
