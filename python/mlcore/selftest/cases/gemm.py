"""Matrix products. Tiles are 6 to 12 rows by 4 to 64 columns, and depth is blocked at 128 to 1024."""

from collections.abc import Iterator

from .calls import SUMMED, Family, Tolerance
from .case import Case
from .inputs import EDGES, normal, whole

case = Family("gemm")

# (m, k, n). The gradients run each product again with its sizes in other roles.
_THREADED = [(200, 130, 170), (1, 1100, 700), (13, 600, 515), (1500, 300, 3), (9, 20000, 10), (700, 5, 600)]
_BATCHED = [
    ((3, 7, 9), (3, 9, 17)),
    ((3, 20, 9), (9, 17)),
    ((7, 9), (3, 9, 17)),
    ((2, 1, 13, 5), (1, 3, 5, 33)),
    ((4, 1, 9), (4, 9, 1)),
    ((11, 50, 70), (11, 70, 90)),
    ((300, 6, 8), (300, 8, 5)),
]


def _each_transpose(left: tuple[int, ...], right: tuple[int, ...]) -> Iterator[Case]:
    for a in (whole(*left), whole(*left).transposed()):
        for b in (whole(*right), whole(*right).transposed()):
            yield case("matmul", a, b)


def cases() -> Iterator[Case]:
    for m in (*range(1, 20), 23, 24, 25, 37):
        yield from _each_transpose((m, 19), (19, 67))
    for n in (*EDGES, 95, 97, 129):
        yield from _each_transpose((29, 21), (21, n))
    for k in (1, 2, 15, 16, 17, 127, 128, 129, 255, 256, 257, 385, 511, 513, 1023, 1024, 1025, 2050):
        for m, n in ((25, 35), (3, 18), (19, 2)):
            yield case("matmul", whole(m, k), whole(k, n))
            yield case("linear", whole(m, k), whole(n, k), whole(n))
    for m, k, n in _THREADED:
        yield from _each_transpose((m, k), (k, n))
        yield case("matmul", normal(m, k), normal(k, n), within=SUMMED)
    for left, right in _BATCHED:
        yield from _each_transpose(left, right)
    for a, b in (
        ((17,), (17,)),
        ((17,), (17, 9)),
        ((9, 17), (17,)),
        ((17,), (2, 17, 9)),
        ((2, 9, 17), (17,)),
    ):
        yield case("matmul", whole(*a), whole(*b))
    for m, k, n in ((0, 5, 3), (4, 0, 3), (4, 5, 0), (1, 1, 1)):
        yield case("matmul", whole(m, k), whole(k, n))
    yield case("matmul", whole(21, 33).strided(), whole(33, 18).strided())
    yield case("matmul", whole(5, 13, 9).stored(1, 0, 2), whole(5, 9, 17).stored(2, 1, 0))
    yield case("linear", whole(3, 5, 17), whole(9, 17), whole(9).strided())
    yield case("linear", whole(17), whole(9, 17), whole(9))
    yield case("linear", whole(20, 17).constant(), whole(9, 17).transposed())
    yield case("linear", normal(128, 784), normal(100, 784), normal(100), within=SUMMED)

    for m, k, n in ((1, 9, 5), (7, 33, 17), (40, 20, 3), (25, 1100, 65), (130, 140, 150)):
        yield case("linear", whole(m, k), whole(n, k), whole(n), then="relu")
    for activation in ("leaky_relu", "sigmoid", "tanh", "gelu", "silu"):
        x, weight = normal(19, 11, scale=0.5), normal(21, 11, scale=0.3)
        yield case("linear", x, weight, normal(21), then=activation, within=Tolerance(32, floor=1))
