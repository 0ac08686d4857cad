"""Convolutions. As everywhere in deep learning, these are cross-correlations."""

from typing import Any

from mlcore._tensor import Tensor
from mlcore.compiler.spec import Shape
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.nn.arguments import Sizes
from mlcore.ops.conv import Conv2d, Conv2dInputGradient, Geometry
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


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """(n, c, h, w) with a weight (c, k / groups, kh, kw) -> (n, k, oh, ow). The batch dimension is optional.

    Each side grows to (side - 1) * stride + (kernel - 1) * dilation + 1 + output_padding - 2 * padding.
    """
    x, w = as_tensor(input), as_tensor(weight)
    if (
        x.ndim not in (3, 4)
        or w.ndim != 4
        or x.shape[-3] != len(w)
        or len(w) % arguments.integer("groups", groups, 1)
    ):
        raise ValueError(
            "conv_transpose2d takes (n, c, h, w) and a weight (c, k / groups, kh, kw), "
            f"not {x.shape} and {w.shape} with groups={groups}"
        )
    if x.ndim == 3:
        return conv_transpose2d(
            x.unsqueeze(0), w, bias, stride, padding, output_padding, groups, dilation
        ).squeeze(0)
    settings = transposed_geometry(w.shape[2:], stride, padding, output_padding, dilation, groups)
    axes = zip(
        x.shape[2:], w.shape[2:], settings.stride, settings.dilation, settings.padding, settings.end_padding
    )
    sides = [
        (n - 1) * step + (taps - 1) * spacing + 1 - before - after
        for n, taps, step, spacing, before, after in axes
    ]
    if min(*sides, *x.shape[1:], *w.shape) < 1:
        raise ValueError(
            f"conv_transpose2d: nothing is left of {x.shape} under the weight {w.shape} with padding {padding}"
        )
    y = apply(Conv2dInputGradient, (settings, (len(x), w.shape[1] * groups, *sides)), x, w)
    if bias is not None and (shape := as_tensor(bias).shape) != y.shape[1:2]:
        raise ValueError(f"conv_transpose2d: the bias must have shape {y.shape[1:2]}, not {shape}")
    return y if bias is None else y + as_tensor(bias).reshape(-1, 1, 1)


def transposed_geometry(
    kernel: Shape, stride: Sizes, padding: Sizes, output_padding: Sizes, dilation: Sizes, groups: int
) -> Geometry:
    """That of the convolution whose input gradient this is."""
    settings = geometry(kernel, stride, arguments.sizes("padding", padding, 2, 0), dilation, groups)
    extra = arguments.sizes("output_padding", output_padding, 2, 0)
    if any(n >= max(step, spacing) for n, step, spacing in zip(extra, settings.stride, settings.dilation)):
        raise ValueError(f"output_padding {output_padding} must be less than the stride or the dilation")
    return settings._replace(end_padding=(settings.padding[0] - extra[0], settings.padding[1] - extra[1]))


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
