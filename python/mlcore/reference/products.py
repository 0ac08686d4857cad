"""Matrix products and convolutions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._common import Array, Gradients, Ints, in_float64, pair, unbroadcast


@in_float64
def matmul(a: Array, b: Array) -> Array:
    return np.asarray(a @ b)


@in_float64
def matmul_gradient(dy: Array, a: Array, b: Array) -> Gradients:
    # A vector is one row on the left and one column on the right.
    left, right = a, b
    if b.ndim == 1:
        right, dy = b[:, None], dy[..., None]
    if a.ndim == 1:
        left, dy = a[None, :], dy[..., None, :]
    da = unbroadcast(dy @ right.swapaxes(-1, -2), left)
    db = unbroadcast(left.swapaxes(-1, -2) @ dy, right)
    return da.reshape(a.shape), db.reshape(b.shape)


@in_float64
def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """(..., in), (out, in), (out,) -> (..., out)."""
    return np.asarray(x @ weight.T + (0 if bias is None else bias))


@in_float64
def linear_gradient(dy: Array, x: Array, weight: Array, bias: Array | None = None) -> Gradients:
    dx, dw = matmul_gradient(dy, x, weight.T)
    return (dx, dw.T) if bias is None else (dx, dw.T, unbroadcast(dy, bias))


class _Convolution:
    """A convolution as a sum over the kernel's taps, of one matrix product per group."""

    def __init__(
        self, x: Array, weight: Array, stride: Ints, padding: Ints | str, dilation: Ints, groups: int
    ) -> None:
        self.stride, self.dilation, self.groups = pair(stride), pair(dilation), groups
        reach = [d * (k - 1) for d, k in zip(self.dilation, weight.shape[2:], strict=True)]
        if isinstance(padding, str):  # "same" puts the odd row or column last
            edges = [{"valid": (0, 0), "same": (r // 2, r - r // 2)}[padding] for r in reach]
        else:
            edges = [(p, p) for p in pair(padding)]
        self.padded = np.pad(x, [(0, 0), (0, 0), *edges])
        self.interior: Any = (..., *(slice(e[0], e[0] + n) for e, n in zip(edges, x.shape[2:], strict=True)))
        self.size = [(self.padded.shape[2 + i] - reach[i] - 1) // self.stride[i] + 1 for i in range(2)]
        self.kernel = weight.reshape(groups, -1, *weight.shape[1:])  # (groups, out, in, kh, kw)

    def taps(self) -> Iterator[tuple[Any, Any]]:
        """For each tap, its index in the kernel and the index of the padded pixels that it meets."""
        for tap in np.ndindex(self.kernel.shape[3:]):
            axes = zip(tap, self.dilation, self.stride, self.size, strict=True)
            yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))

    def matrices(self, images: Array) -> Array:
        """(n, channels, oh, ow) -> (groups, channels / groups, n * oh * ow)."""
        return images.swapaxes(0, 1).reshape(self.groups, images.shape[1] // self.groups, -1)

    def images(self, matrices: Array) -> Array:
        """The inverse of `matrices`."""
        channels = self.groups * matrices.shape[1]
        return matrices.reshape(channels, len(self.padded), *self.size).swapaxes(0, 1)


@in_float64
def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlation: (n, in, h, w), (out, in / groups, kh, kw), (out,) -> (n, out, oh, ow)."""
    conv = _Convolution(x, weight, stride, padding, dilation, groups)
    products = (conv.kernel[tap] @ conv.matrices(conv.padded[pixels]) for tap, pixels in conv.taps())
    y = conv.images(np.asarray(sum(products)))
    return y if bias is None else y + bias[:, None, None]


@in_float64
def conv2d_gradient(
    dy: Array,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Gradients:
    conv = _Convolution(x, weight, stride, padding, dilation, groups)
    dpadded, dkernel, dmatrices = np.zeros(conv.padded.shape), np.zeros(conv.kernel.shape), conv.matrices(dy)
    for tap, pixels in conv.taps():
        dpadded[pixels] += conv.images(conv.kernel[tap].swapaxes(1, 2) @ dmatrices)
        dkernel[tap] = dmatrices @ conv.matrices(conv.padded[pixels]).swapaxes(1, 2)
    dx, dw = dpadded[conv.interior], dkernel.reshape(weight.shape)
    return (dx, dw) if bias is None else (dx, dw, dy.sum((0, 2, 3)))


def _one_row(stride: int, padding: int | str, dilation: int) -> tuple[Ints, Ints | str, Ints]:
    """The settings of a 1-D convolution, for images of one row."""
    return (1, stride), padding if isinstance(padding, str) else (0, padding), (1, dilation)


@in_float64
def conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: int = 1,
    padding: int | str = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Array:
    """(n, in, length), (out, in / groups, k), (out,) -> (n, out, output length)."""
    settings = _one_row(stride, padding, dilation)
    return conv2d(x[:, :, None], weight[:, :, None], bias, *settings, groups)[:, :, 0]


@in_float64
def conv1d_gradient(
    dy: Array,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: int = 1,
    padding: int | str = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Gradients:
    settings = _one_row(stride, padding, dilation)
    dx, dw, *db = conv2d_gradient(dy[:, :, None], x[:, :, None], weight[:, :, None], bias, *settings, groups)
    return dx[:, :, 0], dw[:, :, 0], *db


@in_float64
def conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Array:
    """(n, in, h, w), (in, out / groups, kh, kw), (out,): each input adds a scaled kernel to the output."""
    canvas, kept = _canvas(x, weight, stride, padding, output_padding, groups, dilation)
    spread = conv2d_gradient(x, canvas, weight, None, stride, 0, dilation, groups)[0]
    y = np.pad(spread, [(0, 0), (0, 0), *((0, n) for n in pair(output_padding))])[kept]
    return np.asarray(y if bias is None else y + bias[:, None, None])


@in_float64
def conv_transpose2d_gradient(
    dy: Array,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Gradients:
    canvas, kept = _canvas(x, weight, stride, padding, output_padding, groups, dilation)
    grown = np.pad(canvas, [(0, 0), (0, 0), *((0, n) for n in pair(output_padding))])
    grown[kept] = dy
    slope = grown[..., : canvas.shape[2], : canvas.shape[3]]
    dx = conv2d(slope, weight, None, stride, 0, dilation, groups)
    dw = conv2d_gradient(x, slope, weight, None, stride, 0, dilation, groups)[1]
    return (dx, dw) if bias is None else (dx, dw, dy.sum((0, 2, 3)))


def _canvas(
    x: Array, weight: Array, stride: Ints, padding: Ints, output_padding: Ints, groups: int, dilation: Ints
) -> tuple[Array, Any]:
    """Zeros for all that a transposed convolution reaches, and the index of the part that padding leaves."""
    axes = zip(x.shape[2:], weight.shape[2:], pair(stride), pair(dilation))
    size = [(n - 1) * s + (k - 1) * d + 1 for n, k, s, d in axes]
    kept = (..., *(slice(p, n + extra - p) for n, p, extra in zip(size, pair(padding), pair(output_padding))))
    return np.zeros((len(x), weight.shape[1] * groups, *size)), kept
