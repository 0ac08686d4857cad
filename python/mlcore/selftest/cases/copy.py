"""Views, copies, joins, padding and indexing."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from .calls import Family
from .case import Case
from .inputs import EDGES, indices, mask, whole

case = Family("copy")


def _views() -> Iterator[Case]:
    for size in EDGES:
        yield case("flatten", whole(size, 19).transposed())
        yield case("flatten", whole(2, size, 3, 3).channels_last(), 1)
    for order in permutations(range(4)):
        yield case("permute", whole(2, 17, 3, 5), order)
        yield case("reshape", whole(2, 17, 3, 5).stored(*order), (34, -1))
    yield case("view", whole(2, 6, 5).strided(), (4, 15))
    yield case("flatten", whole(2, 3, 4, 5), 1, 2)
    yield case("transpose", whole(3, 4, 5), 0, -1)
    yield case("squeeze", whole(1, 4, 1))
    yield case("squeeze", whole(1, 4, 1), -1)
    yield case("unsqueeze", whole(3, 4).transposed(), 1)
    yield case("expand", whole(3, 1, 17), (2, -1, 5, 17))
    yield case("clone", whole(9, 17).strided())
    yield case("flatten", indices(2**40, 9, 17).transposed())
    yield case("flatten", mask(9, 17).transposed())
    yield case("flatten", whole(517, 523).transposed())
    yield case("flatten", whole(33, 6, 37, 37).channels_last(), 1)
    yield case("clone", whole(400_003))


def _joins() -> Iterator[Case]:
    for dim in (0, 1, -1):
        shapes = [(*(3, 4, 5)[: dim % 3], n, *(3, 4, 5)[dim % 3 + 1 :]) for n in (17, 1, 0, 8)]
        yield case("cat", [whole(*shape) for shape in shapes], dim)
    for dim in (0, 1, 2, -1):
        yield case("stack", [whole(5, 17), whole(5, 17).transposed(), whole(5, 17).strided()], dim)
    yield case("cat", [whole(2, 5, 3, 4).channels_last(), whole(2, 17, 3, 4).channels_last()], 1)
    yield case("cat", [whole(4, 3)], 0)
    yield case("cat", [indices(2**40, 3, 5), indices(9, 3, 2)], 1)
    yield case("cat", [whole(601, 301), whole(601, 130)], 1)


def _pads() -> Iterator[Case]:
    for mode in ("constant", "reflect", "replicate", "circular"):
        yield case("pad", whole(2, 3, 17), (3, 5), mode)
        yield case("pad", whole(2, 3, 4, 5), (4, 0, 1, 3), mode)
        yield case("pad", whole(2, 17, 4, 5).channels_last(), (1, 1, 2, 2), mode)
    yield case("pad", whole(2, 3, 4, 5), (0, 0, 0, 0, 2, 1), value=1.5)
    yield case("pad", whole(6, 7), (-1, 2, 1, -2))
    yield case("pad", whole(16, 16, 32, 32), (4, 4, 4, 4))


def _indexing() -> Iterator[Case]:
    at = np.s_
    for index in (
        at[2],
        at[-1, 3, 4],
        at[1:4],
        at[:, 1::2],
        at[..., 3:-1:5],
        at[None, :, 0],
        at[3:3],
        at[2:99],
    ):
        yield case("getitem", whole(5, 6, 19), index)
    yield case("getitem", whole(5, 6, 19), indices(5, 11, low=-5))
    yield case("getitem", whole(5, 6, 19).stored(2, 0, 1), indices(5, 2, 3).transposed())
    yield case("getitem", whole(5, 6, 19), (at[:], indices(6, 9)))
    yield case("getitem", whole(5, 6, 19), (..., indices(19, 4, 2)))
    yield case("getitem", whole(5, 6, 19), (indices(5, 7, 1), indices(6, 3)))
    yield case("getitem", whole(5, 6), (indices(5, 17), indices(6, 17)))
    yield case("getitem", whole(5, 6), indices(5, 0))
    yield case("getitem", indices(2**40, 9), indices(9, 17))
    yield case("getitem", whole(300, 784), indices(300, 400))
    for width in (1, 15, 16, 17, 65):
        yield case("embedding", indices(7, 3, 9), whole(7, width))
    yield case("embedding", indices(4, 33), whole(4, 9), padding_idx=2)
    yield case("embedding", indices(50, 64, 70), whole(50, 67))  # every thread adds to every row


def cases() -> Iterator[Case]:
    for group in (_views, _joins, _pads, _indexing):
        yield from group()
