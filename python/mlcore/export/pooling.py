"""Pooling in ONNX. The op knows only its windows, so a kernel, stride and padding are worked out from them."""

import itertools
from typing import NamedTuple

import numpy as np

from mlcore.compiler.spec import FLOAT32, INT64
from mlcore.export.graph import Value, constant, integers, node
from mlcore.ops.pool import Pool, Windows


class _Sliding(NamedTuple):
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int


def pool(op: Pool, x: Value) -> Value:
    (height, width), down, across = x.shape[2:], np.array(op.rows.spans), np.array(op.columns.spans)
    counts, divisors = (np.outer(down[:, i], across[:, i]) for i in (1, 2))  # by output pixel
    rows, columns = _sliding(op.rows, height), _sliding(op.columns, width)
    if rows is None or columns is None:
        y = _gathered(_gathered(x, op.rows, 2, height, op.takes_max), op.columns, 3, width, op.takes_max)
        return y if op.takes_max else node("Div", y, constant(divisors, FLOAT32))
    kernel, stride, dilation, before, after = zip(rows, columns)
    if op.takes_max:
        return node(
            "MaxPool", x, kernel_shape=kernel, strides=stride, dilations=dilation, pads=before + after
        )
    y = node(
        "AveragePool", x, kernel_shape=kernel, strides=stride, pads=before + after
    )  # divides by `counts`
    return y if (counts == divisors).all() else node("Mul", y, constant(counts / divisors, FLOAT32))


def _taps(windows: Windows) -> list[range]:
    return [range(start, start + n * windows.dilation, windows.dilation) for start, n, _ in windows.spans]


def _sliding(windows: Windows, size: int) -> _Sliding | None:
    """Settings that give exactly these windows, if a guess finds some. Uneven adaptive windows have none."""
    taps, dilation = _taps(windows), windows.dilation
    kernel = max(map(len, taps))
    steps = [max(b.start - a.start, b.stop - a.stop) for a, b in itertools.pairwise(taps)]
    stride, reach = max(steps, default=size), (kernel - 1) * dilation + 1
    before = kernel * dilation - taps[0].stop
    after = max((len(taps) - 1) * stride + reach - before - size, 0)
    if stride < 1 or before < 0 or max(before, after) >= kernel or not all(taps):
        return None
    starts = range(-before, size + after - reach + 1, stride)
    slid = [[i for i in range(start, start + reach, dilation) if 0 <= i < size] for start in starts]
    return _Sliding(kernel, stride, dilation, before, after) if slid == list(map(list, taps)) else None


def _gathered(x: Value, windows: Windows, axis: int, size: int, takes_max: bool) -> Value:
    """The maximum or sum of any windows along one axis. Short ones are filled from a neutral place at its end."""
    taps = _taps(windows)
    longest = max(1, *map(len, taps))
    places = constant([[*window, *[size] * (longest - len(window))] for window in taps], INT64)
    neutral = constant(-np.inf if takes_max else 0, FLOAT32)
    padded = node("Pad", x, integers(int(i == 4 + axis) for i in range(8)), neutral)
    picked = node("Gather", padded, places, axis=axis)  # `axis` becomes (window, tap)
    return node("ReduceMax" if takes_max else "ReduceSum", picked, integers([axis + 1]), keepdims=0)
