"""Convolutions. As everywhere in deep learning, these are cross-correlations."""

from typing import Any

from mlcore._tensor import Tensor
from mlcore.compiler.spec import Shape
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.nn.arguments import Sizes
from mlcore.ops.conv import Conv2d, Geometry
from mlcore.tape import apply


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """(n, c, h, w) with a weight (k, c / groups, kh, kw) -> (n, k, oh, ow). The batch dimension is optional."""
    x, w = as_tensor(input), as_tensor(weight)
    if x.ndim == 3 and w.ndim == 4 and x.shape[0] == w.shape[1] * groups:
        return conv2d(x.unsqueeze(0), w, bias, stride, padding, dilation, groups).squeeze(0)
    if x.ndim != 4 or w.ndim != 4:
        hint = ". For grey images, add the channel with x[:, None]" if x.ndim == 3 else ""
        raise ValueError(
            f"conv2d takes (n, c, h, w) and a weight (k, c, kh, kw), not {x.shape} and {w.shape}{hint}"
        )
    settings = geometry(w.shape[2:], stride, padding, dilation, groups)
    return apply(Conv2d, (settings,), x, w, *(() if bias is None else (as_tensor(bias),)))


def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """(n, c, length) with a weight (k, c / groups, taps) -> (n, k, outputs). The batch dimension is optional."""
    x, w = as_tensor(input), as_tensor(weight)
    if x.ndim not in (2, 3) or w.ndim != 3 or x.shape[-2] != w.shape[1] * groups:
        raise ValueError(
            f"conv1d takes (n, c, length) and a weight (k, c / groups, taps), "
            f"not {x.shape} and {w.shape} with groups={groups}"
        )
    stride, dilation = (
        (1, *arguments.sizes("stride", stride, 1, 1)),
        (1, *arguments.sizes("dilation", dilation, 1, 1)),
    )
    padding = padding if isinstance(padding, str) else (0, *arguments.sizes("padding", padding, 1, 0))
    return conv2d(x.unsqueeze(-2), w.unsqueeze(-2), bias, stride, padding, dilation, groups).squeeze(-2)


def geometry(kernel: Shape, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int) -> Geometry:
    """The settings, checked and spelled out for each of the kernel's axes."""
    axes = len(kernel)
    strides, dilations = (
        arguments.sizes("stride", stride, axes, 1),
        arguments.sizes("dilation", dilation, axes, 1),
    )
    if not isinstance(padding, str):
        before = after = arguments.sizes("padding", padding, axes, 0)
    else:
        arguments.choice("padding", padding, ("same", "valid"))
        if padding == "same" and max(strides) > 1:
            raise ValueError(f"padding='same' needs a stride of 1, not {stride}")
        totals = [(taps - 1) * spacing * (padding == "same") for taps, spacing in zip(kernel, dilations)]
        before, after = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    return Geometry(strides, before, dilations, arguments.integer("groups", groups, 1), after)
