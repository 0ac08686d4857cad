"""Sums, means and extremes."""

from collections.abc import Iterator
from itertools import combinations
from math import inf

from .calls import SUMMED, Family
from .case import Case
from .inputs import EDGES, among, indices, normal, uniform, whole

case = Family("reduce")


def cases() -> Iterator[Case]:
    for size in EDGES:
        for dim in (0, 1):
            yield case("sum", whole(5, size), dim)
            yield case("max", whole(5, size), dim)
    for x in (whole(3, 17, 4, 5), whole(3, 17, 4, 5).channels_last(), whole(3, 1, 9, 2).strided()):
        for count in range(1, 5):
            for dims in combinations(range(4), count):
                yield case("sum", x, dims, keepdim=count == 2)
        for dim in range(-2, 2):
            yield case("max", x, dim, keepdim=dim < 0)
            yield case("min", x, dim)
            yield case("argmax", x.constant(), dim)
            yield case("argmin", x.constant(), dim, keepdim=True)
        yield case("argmax", x.constant())
    for axes in (None, 0, -1, (0, 2)):
        yield case("mean", normal(7, 18, 33), axes, within=SUMMED)
    for name in ("sum", "mean", "max", "min"):
        yield case(name, normal(7, 19).transposed(), within=SUMMED)
    yield case("sum", whole())
    yield case("sum", whole(0, 5), 0)
    yield case("sum", whole(0, 5), 1)
    yield case("max", uniform(5, 19, low=-9, high=-1), 1)
    yield case("max", among((-inf, -inf, -inf, -1.0), 33, 3).constant(), 1)
    yield case("max", indices(2**40 + 9, 5, 19, low=2**40), 1)
    yield case("argmax", indices(2**40 + 9, 5, 19, low=2**40), 0)
    yield case("min", indices(9, 5, 19, low=-9), 0)

    for shape in ((500, 601), (3, 100_001), (100_001, 3)):
        for dim in (0, 1):
            yield case("sum", whole(*shape), dim)
            yield case("max", whole(*shape), dim)
    yield case("sum", whole(9, 33, 30, 31).channels_last(), (0, 2, 3))
    yield case("sum", whole(300_007))
    yield case("mean", uniform(300_007), within=SUMMED)
    yield case("max", normal(300_007))
    yield case("argmax", whole(300_007).constant())
