"""Pooling over the last two dimensions."""

import numpy as np

from ._common import Array, Gradients, Ints, in_float64, pair, positions, scatter


def _windows(
    x: Array, kernel_size: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil_mode: bool
) -> list[Array]:
    """For rows and for columns, each window's coordinates as (windows, kernel). Some lie outside x."""
    windows = []
    settings = map(pair, (kernel_size, stride or kernel_size, padding, dilation))
    for n, k, s, p, d in zip(x.shape[-2:], *settings, strict=True):
        room = n + 2 * p - d * (k - 1) - 1
        starts = np.arange(0, room + (s if ceil_mode else 1), s) - p
        windows.append(starts[starts < n, None] + d * np.arange(k))  # none starts in the far padding
    return windows


def _winners(x: Array, rows: Array, columns: Array) -> Array:
    """The position of the first largest element of each window. NaN wins, and padding never does."""
    h, w = x.shape[-2:]
    r, c = np.broadcast_arrays(rows[:, None, :, None], columns[None, :, None, :])
    r, c = (each.reshape(len(rows), len(columns), -1) for each in (r, c))  # (oh, ow, kh * kw)
    inside = (r >= 0) & (r < h) & (c >= 0) & (c < w)
    index = (..., r.clip(0, h - 1), c.clip(0, w - 1))
    values = np.where(inside, x[index], -np.inf)
    largest = inside & ((values == values.max(-1, keepdims=True)) | np.isnan(values))
    return np.take_along_axis(positions(x)[index], largest.argmax(-1, keepdims=True), -1)[..., 0]


@in_float64
def max_pool2d(
    x: Array,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Array:
    return np.asarray(
        x.take(_winners(x, *_windows(x, kernel_size, stride, padding, dilation, ceil_mode)) - 1)
    )


@in_float64
def max_pool2d_gradient(
    dy: Array,
    x: Array,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Gradients:
    return (scatter(dy, _winners(x, *_windows(x, kernel_size, stride, padding, dilation, ceil_mode)), x),)


def _averages(
    x: Array, kernel_size: Ints, stride: Ints | None, padding: Ints, ceil_mode: bool, count_include_pad: bool
) -> list[Array]:
    """Matrices (oh, h) and (ow, w) that average the rows and the columns of each window."""
    matrices = []
    windows = _windows(x, kernel_size, stride, padding, 1, ceil_mode)
    for n, p, coordinates in zip(x.shape[-2:], pair(padding), windows, strict=True):
        members = (coordinates[:, :, None] == np.arange(n)).any(1)
        counted = coordinates < n + p if count_include_pad else members  # never what overhangs the padding
        matrices.append(members / counted.sum(1, keepdims=True))
    return matrices


@in_float64
def avg_pool2d(
    x: Array,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    rows, columns = _averages(x, kernel_size, stride, padding, ceil_mode, count_include_pad)
    return np.asarray(rows @ x @ columns.T)


@in_float64
def avg_pool2d_gradient(
    dy: Array,
    x: Array,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Gradients:
    rows, columns = _averages(x, kernel_size, stride, padding, ceil_mode, count_include_pad)
    return (rows.T @ dy @ columns,)


def _adaptive_averages(x: Array, output_size: Ints) -> list[Array]:
    """As `_averages`. Output i of m averages the inputs that overlap the i-th of m equal parts."""
    matrices = []
    for n, m in zip(x.shape[-2:], pair(output_size), strict=True):
        i, j = np.ogrid[:m, :n]
        members = (j * m < (i + 1) * n) & ((j + 1) * m > i * n)
        matrices.append(members / members.sum(1, keepdims=True))
    return matrices


@in_float64
def adaptive_avg_pool2d(x: Array, output_size: Ints) -> Array:
    rows, columns = _adaptive_averages(x, output_size)
    return np.asarray(rows @ x @ columns.T)


@in_float64
def adaptive_avg_pool2d_gradient(dy: Array, x: Array, output_size: Ints) -> Gradients:
    rows, columns = _adaptive_averages(x, output_size)
    return (rows.T @ dy @ columns,)
