"""Convolutions, in all three passes. The kernels work in bands of rows that span images."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from .calls import SUMMED, Family
from .case import Case
from .inputs import EDGES, Input, normal, whole

case = Family("conv")

# (images, channels, height, width), output channels, kernel, settings
_THREADED: list[tuple[tuple[int, ...], int, tuple[int, int], dict[str, Any]]] = [
    ((9, 1, 28, 28), 6, (5, 5), {"padding": 2}),
    ((11, 6, 14, 14), 16, (5, 5), {}),
    ((5, 32, 14, 14), 64, (3, 3), {"padding": 1}),
    ((1, 3, 61, 67), 20, (7, 7), {"stride": 2, "padding": 3}),
    ((37, 17, 3, 3), 33, (3, 3), {"padding": 1}),
    ((2, 260, 5, 4), 130, (3, 3), {"padding": 1}),
    ((3, 70, 9, 9), 300, (1, 1), {}),
    ((4, 48, 15, 15), 40, (1, 1), {"stride": 2}),
    ((4, 40, 19, 18), 40, (3, 3), {"padding": 1, "groups": 40}),
    ((3, 36, 17, 16), 51, (3, 2), {"stride": (2, 1), "dilation": (1, 2), "padding": (2, 1), "groups": 3}),
]


def _conv(
    x: Input, out: int, kernel: tuple[int, ...], values: Callable[..., Input] = whole, **options: Any
) -> Case:
    weight = values(out, x.shape[1] // options.get("groups", 1), *kernel)
    return case(f"conv{len(kernel)}d", x, weight, values(out), **options)


def _narrow() -> Iterator[Case]:
    """Few channels on either side, where vectors span a kernel row's taps."""
    for few, taps, padding in product((1, 2, 3, 5, 6, 8), (2, 3, 7), (0, 4)):
        yield _conv(whole(2, 11, 4, 13), few, (2, taps), padding=(1, padding), stride=(2, 1), dilation=(2, 1))
        yield _conv(whole(2, few, 7, 13), 11, (3, taps), padding=(1, padding), stride=1 + taps // 7)


def _transposed() -> Iterator[Case]:
    for groups, stride, dilation, padding in product((1, 3), (1, 2, 3), (1, 2), (0, 2)):
        settings: dict[str, Any] = {
            "stride": stride,
            "padding": padding,
            "groups": groups,
            "dilation": dilation,
        }
        extra = max(stride, dilation) - 1
        x, weight = whole(2, 6, 5, 6), whole(6, 9 // groups, 3, 2)
        yield case("conv_transpose2d", x, weight, whole(9), output_padding=(extra, 0), **settings)
    for ins, outs in ((33, 3), (17, 40)):
        x, weight = whole(9, ins, 14, 14), whole(ins, outs, 4, 4)
        yield case("conv_transpose2d", x, weight, whole(outs), stride=2, padding=1, then="relu")


def cases() -> Iterator[Case]:
    for channels in EDGES:
        yield _conv(whole(2, channels, 5, 6), 7, (3, 3), padding=1)
        yield _conv(whole(2, 6, 5, 6).channels_last(), channels, (3, 3), padding=1)
    for width in (*range(1, 15), 23, 24, 25):
        yield _conv(whole(3, 4, 2, width), 17, (3, 3), padding=1)
    for groups, stride, dilation, padding in product((1, 2, 6), (1, 2, 3), (1, 2), (0, 1, 3)):
        settings: dict[str, Any] = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
        }
        yield _conv(whole(2, 6, 9, 8), 12, (3, 2), **settings)
    for kernel in ((1, 1), (1, 5), (5, 1), (2, 2), (4, 3), (7, 8)):
        yield _conv(whole(3, 5, 7, 8), 9, kernel, padding="valid")
        yield _conv(whole(3, 5, 7, 8), 9, kernel, padding="same")
        yield _conv(whole(3, 5, 7, 8), 9, kernel, padding="same", dilation=(3, 2))
        yield _conv(whole(3, 5, 7, 8), 9, kernel, padding=(2, 0), stride=(3, 2))
    for channels in (3, 16, 17):
        yield _conv(whole(2, channels, 7, 6), channels, (3, 3), padding=1, groups=channels)
        yield _conv(whole(2, channels, 7, 6), channels, (3, 3), stride=2, groups=channels)
    for shape, out, kernel, settings in _THREADED:
        yield _conv(whole(*shape).channels_last(), out, kernel, **settings)
    for shape, out, kernel, settings in _THREADED[1::2]:
        yield _conv(normal(*shape), out, kernel, normal, within=SUMMED, **settings)
    for shape, out, kernel, settings in _THREADED[::3]:
        yield _conv(whole(*shape), out, kernel, then="relu", **settings)
    yield _conv(whole(2, 3, 1, 1), 4, (5, 5), padding=2)
    yield _conv(whole(2, 3, 8, 7).constant(), 5, (3, 3))
    yield case("conv2d", whole(2, 5, 6, 7).strided(), whole(9, 5, 3, 3).strided())
    yield case("conv2d", whole(2, 5, 6, 7).transposed(), whole(9, 5, 3, 3).channels_last())
    yield case("conv2d", whole(2, 5, 6, 7), whole(9, 5, 3, 3).constant(), whole(9))
    yield from _narrow()
    yield from _transposed()

    for groups, stride, dilation in product((1, 3), (1, 2), (1, 3)):
        yield _conv(whole(2, 6, 23), 9, (4,), stride=stride, padding=2, dilation=dilation, groups=groups)
    yield _conv(whole(2, 6, 23), 9, (4,), padding="same")
    yield _conv(whole(3, 18, 700).channels_last(), 33, (5,), padding=2)
