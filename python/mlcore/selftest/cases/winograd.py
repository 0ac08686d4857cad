"""3x3 convolutions by Winograd's method, whose error is bounded as a whole and not element by element."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .calls import Family, Tolerance
from .case import Case
from .inputs import normal

case = Family("winograd")

_WITHIN = Tolerance(0, of_norm=2e-5)


def _conv(shape: tuple[int, ...], out: int, padding: Any = 1, **options: Any) -> Case:
    weight = normal(out, shape[1], 3, 3, scale=0.05)
    weight = weight.stored(2, 3, 1, 0) if out % 2 else weight
    return case("conv2d", normal(*shape), weight, normal(out), padding=padding, within=_WITHIN, **options)


def _cases() -> Iterator[Case]:
    for channels in (8, 9, 15, 16, 17, 31, 33, 48, 64, 65):
        yield _conv((3, channels, 8, 7), 19)
        yield _conv((3, 18, 8, 7), channels)
    for side in range(4, 14):
        yield _conv((9, 16, side, 17 - side), 16)
    for padding in (0, 2, 3, (0, 1)):
        yield _conv((4, 12, 11, 10), 20, padding)
    # Several bands, chunks and panels, with weights that are kept transformed and weights that aren't.
    for shape, out in [
        ((21, 16, 17, 18), 16),
        ((5, 40, 13, 14), 71),
        ((40, 97, 7, 7), 130),
        ((1, 70, 9, 290), 75),
    ]:
        yield _conv(shape, out)
        yield _conv(shape, out, then="tanh")
    yield case("conv_transpose2d", normal(4, 17, 9, 10), normal(17, 21, 3, 3), normal(21), within=_WITHIN)


def cases() -> Iterator[Case]:
    return (replace(one, allows_winograd=True) for one in _cases())
