"""Pooling. Whole numbers tie often, which checks that one element takes the gradient."""

from collections.abc import Iterator
from itertools import product
from math import inf, nan
from typing import Any

from .calls import SUMMED, Family
from .case import Case
from .inputs import EDGES, among, normal, uniform, whole

case = Family("pool")

_WINDOWS: list[dict[str, Any]] = [
    {"kernel_size": 1},
    {"kernel_size": 2},
    {"kernel_size": 2, "stride": 3},
    {"kernel_size": 2, "padding": 1},
    {"kernel_size": 3, "stride": 1, "padding": 1},
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": (3, 2), "stride": (2, 1), "padding": (0, 1)},
    {"kernel_size": (9, 8)},
]


def cases() -> Iterator[Case]:
    for channels in EDGES:
        yield case("max_pool2d", whole(2, channels, 5, 6).channels_last(), 2)
        yield case("avg_pool2d", whole(2, channels, 5, 6).channels_last(), 2)
    for window, ceil_mode in product(_WINDOWS, (False, True)):
        settings = {**window, "ceil_mode": ceil_mode}
        yield case("max_pool2d", whole(2, 19, 9, 8), **settings)
        yield case("avg_pool2d", normal(2, 19, 9, 8), within=SUMMED, **settings)
        yield case("avg_pool2d", normal(2, 19, 9, 8), within=SUMMED, count_include_pad=False, **settings)
    for size in (1, 2, (3, 5), (7, 6), (9, 11)):
        yield case("adaptive_avg_pool2d", normal(2, 19, 7, 6), size, within=SUMMED)
    yield case("max_pool2d", whole(2, 19, 9, 8), 3, stride=1, padding=1, dilation=2)
    yield case("max_pool2d", uniform(2, 19, 5, 5, low=-9, high=-1), 3, stride=2, padding=1)
    yield case("max_pool2d", among((-inf, -inf, -1.0, 2.0, nan), 2, 19, 6, 6).constant(), 2, padding=1)
    yield case("max_pool2d", whole(2, 5, 6, 7).strided(), 2)
    yield case("avg_pool2d", whole(2, 5, 6, 7).strided(), 2)

    for x in (whole(9, 33, 28, 28).channels_last(), whole(1, 6, 181, 190)):
        yield case("max_pool2d", x, 2)
        yield case("max_pool2d", x, 3, stride=2, padding=1)
        yield case("avg_pool2d", x, 2, stride=1)
    yield case("adaptive_avg_pool2d", normal(33, 130, 7, 7).channels_last(), 1, within=SUMMED)
