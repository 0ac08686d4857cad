"""2-D convolution and its two gradients. Kernels take images channels-last, and weights with any strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mlcore.compiler.spec import CHANNELS_LAST, FLOAT32, Shape, Spec, dense, weight_order
from mlcore.op import Gradients, Op
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

Pair = tuple[int, int]


class Geometry(NamedTuple):
    stride: Pair
    padding: Pair  # above and to the left
    dilation: Pair
    groups: int
    end_padding: Pair  # below and to the right


def images(shape: Shape) -> Spec:
    return dense(shape, FLOAT32, CHANNELS_LAST)


@dataclass
class _Convolution(Op):
    geometry: Geometry

    def parameters(self, *inputs: Spec) -> Shape:
        stride, padding, dilation, groups, _ = self.geometry
        return *stride, *padding, *dilation, groups


class Conv2d(_Convolution):
    """(n, c, h, w) with (k, c / groups, kh, kw) and a bias (k) -> (n, k, oh, ow)."""

    kernel = "conv2d"

    def infer(self, x: Spec, w: Spec, *bias: Spec) -> tuple[Spec]:
        stride, padding, dilation, groups, end_padding = self.geometry
        filters, channels = w.shape[0], w.shape[1] * groups
        if x.shape[1] != channels:
            hint = ". The images look channels-last: use x.permute(0, 3, 1, 2), or in NumPy x.transpose(0, 3, 1, 2)"
            raise ValueError(
                f"conv2d: the input {x.shape} has {x.shape[1]} channels but the weight {w.shape} takes {channels}"
                + (f" with groups={groups}" if groups > 1 else "")
                + (hint if x.shape[3] == channels else "")
            )
        if filters % groups:
            raise ValueError(f"conv2d: {filters} filters don't divide into groups={groups}")
        if bias and bias[0].shape != (filters,):
            raise ValueError(f"conv2d: the bias must have shape {(filters,)}, not {bias[0].shape}")
        slack = [
            x.shape[2 + i] + padding[i] + end_padding[i] - (w.shape[2 + i] - 1) * dilation[i] - 1
            for i in (0, 1)
        ]
        if min(slack) < 0 or 0 in w.shape or 0 in x.shape[1:]:
            raise ValueError(
                f"conv2d: the weight {w.shape} doesn't fit the input {x.shape} with padding {padding} "
                f"and dilation {dilation}"
            )
        return (images((x.shape[0], filters, slack[0] // stride[0] + 1, slack[1] // stride[1] + 1)),)

    def layouts(self, x: Spec, w: Spec, *bias: Spec) -> tuple[Spec, ...]:
        return images(x.shape), w.as_float(), *(dense(spec.shape) for spec in bias)

    def gradient(
        self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor, w: Tensor, *bias: Tensor
    ) -> Gradients:
        db = [dy.sum((0, 2, 3)) for _ in bias]
        dw = apply(Conv2dWeightGradient, (self.geometry, w.shape), x, dy)
        return apply(Conv2dInputGradient, (self.geometry, x.shape), dy, w), dw, *db


@dataclass
class Conv2dInputGradient(_Convolution):
    shape: Shape
    kernel = "conv2d_input_gradient"

    def infer(self, dy: Spec, w: Spec) -> tuple[Spec]:
        return (images(self.shape),)

    def layouts(self, dy: Spec, w: Spec) -> tuple[Spec, Spec]:
        return images(dy.shape), w.as_float()

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor, w: Tensor) -> Gradients:
        """For its use as a transposed convolution of x."""
        return apply(Conv2d, (self.geometry,), dy, w), apply(
            Conv2dWeightGradient, (self.geometry, w.shape), dy, x
        )


@dataclass
class Conv2dWeightGradient(_Convolution):
    shape: Shape
    kernel = "conv2d_weight_gradient"

    def infer(self, x: Spec, dy: Spec) -> tuple[Spec]:
        return (dense(self.shape, FLOAT32, weight_order(4)),)

    def layouts(self, x: Spec, dy: Spec) -> tuple[Spec, Spec]:
        return images(x.shape), images(dy.shape)
