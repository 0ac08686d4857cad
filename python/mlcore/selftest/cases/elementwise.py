"""Activations, arithmetic, comparisons and dropout."""

from collections.abc import Iterator
from math import inf, nan

import numpy as np
from numpy.random import Generator

import mlcore
import mlcore.nn.functional as F
from mlcore import reference

from .calls import CLOSE, EXACT, RELATIVE, Family, Tolerance
from .case import EPSILON, Array, Case, Expected, Problem
from .inputs import EDGES, among, indices, magnitudes, mask, normal, uniform, whole

case = Family("elementwise")

_THREADED = 200_003
_POWERS_OF_TWO = (-2.0, -0.5, 1.0, 2.0, 4.0)  # dividing by these is exact
_SMOOTH = Tolerance(16, floor=1)  # a slope such as 1 - tanh(x)^2 is off by units of 1, times dy
_UNARY = {
    **dict.fromkeys(("neg", "abs", "relu"), EXACT),
    **dict.fromkeys(("exp", "leaky_relu"), RELATIVE),
    **dict.fromkeys(("sin", "cos", "sigmoid", "tanh", "gelu", "silu"), _SMOOTH),
}
_BROADCASTS = [
    ((), ()),
    ((5, 17), ()),
    ((5, 17), (17,)),
    ((5, 1), (5, 17)),
    ((9, 1), (1, 33)),
    ((2, 19, 3, 5), (19, 1, 1)),
    ((2, 1, 3, 1, 5), (4, 1, 2, 1)),
    ((0, 3), (3,)),
]


def _unary() -> Iterator[Case]:
    for size in EDGES:
        yield case("relu", whole(size))
        yield case("sigmoid", normal(size, scale=3), within=_SMOOTH)
    for name, tolerance in _UNARY.items():
        for x in (normal(1001, scale=3), normal(2, 17, 3, 5).channels_last(), normal(7, 19).strided()):
            yield case(name, x, within=tolerance)
    for name in ("relu", "exp", "gelu"):
        yield case(name, normal(_THREADED), within=_UNARY[name])
    yield case("gelu", normal(1001, scale=3), approximate="tanh", within=_SMOOTH)
    yield case("leaky_relu", whole(67), negative_slope=0.25)
    yield case("leaky_relu", whole(67), negative_slope=-2.0)
    yield case("abs", whole(67))
    for low, high in ((-1, 2), (None, 1), (0, None)):
        yield case("clamp", whole(67), low, high)

    # Relative accuracy over each function's whole range.
    yield case("exp", uniform(1001, low=-87, high=88).constant(), within=RELATIVE)
    yield case("sigmoid", uniform(1001, low=-80, high=80).constant(), within=RELATIVE)
    yield case("tanh", magnitudes(1001, low=1e-20, high=100).constant(), within=RELATIVE)
    for name in ("log", "sqrt"):
        yield case(name, magnitudes(1001, low=1e-30, high=1e30), within=RELATIVE)
        yield case(name, uniform(1001, low=0.5, high=2), within=RELATIVE)
    for name in ("sin", "cos"):
        yield case(name, uniform(1001, low=-1000, high=1000), within=CLOSE)
    for name in ("exp", "log", "sqrt", "abs", "relu", "sigmoid", "tanh", "isnan"):
        yield case(name, among((-inf, -1.0, 0.0, 1.0, inf, nan), 67).constant(), within=RELATIVE)


def _binary() -> Iterator[Case]:
    for size in EDGES:
        yield case("mul", whole(size), whole(size))
        yield case("add", whole(3, size), whole(size))
    for a, b in _BROADCASTS:
        for name in ("add", "sub", "mul"):
            yield case(name, whole(*a), whole(*b))
        yield case("div", whole(*a), among(_POWERS_OF_TWO, *b))
        yield case("where", mask(*b), whole(*a), whole(*b))
        yield case("lt", whole(*a).constant(), whole(*b).constant())
    for a, b in (((_THREADED,), (_THREADED,)), ((701, 301), (301,)), ((701, 1), (701, 301))):
        yield case("mul", whole(*a), whole(*b))
    yield case("where", mask(_THREADED), whole(_THREADED), 2.0)
    yield case("where", mask(9, 17).transposed(), -1.0, whole(9, 17).constant())
    yield case("mul", whole(2, 17, 3, 5).channels_last(), whole(2, 17, 3, 5))
    yield case("add", whole(2, 17, 3, 5).channels_last(), whole(17, 1, 1))
    yield case("sub", whole(18, 33).transposed(), whole(18, 33).strided())
    for name in ("add", "sub", "mul", "div"):
        yield case(name, normal(67), normal(67), within=RELATIVE)
        yield case(name, normal(67), 1.5, within=RELATIVE)
        yield case(name, 1.5, normal(67), within=RELATIVE)

    # exp(b * log(a)) multiplies the logarithm's rounding by |b * log(a)|.
    power = Tolerance(32)
    yield case("pow", uniform(131, low=0.1, high=4), normal(131), within=power)
    yield case("pow", 2.0, normal(131), within=power)
    for exponent in (0, 1, 2, 3, -1, -2):
        yield case("pow", normal(131), exponent, within=power)
    for fraction in (0.5, -0.5, 1.75):
        yield case("pow", uniform(131, low=0.1, high=4), fraction, within=power)

    beyond_float32 = (2**40, 2**40 + 1, -(2**40), 3)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield case(name, among((0.0, 1.0, inf, nan), 67).constant(), among((0.0, 1.0, nan), 67).constant())
        yield case(name, among(beyond_float32, 67), among(beyond_float32, 67))
    for name in ("add", "sub", "mul"):
        yield case(name, among(beyond_float32, 3, 17), indices(9, 17, low=-9))
    yield case("where", mask(67), among(beyond_float32, 67), indices(9, 67))
    yield case("mul", whole(5, 17), mask(17))
    yield case("add", whole(5, 17), indices(9, 5, 1))


def _dropout(size: int, p: float) -> Case:
    """The mask is random, so results are divided into kept and dropped before they are compared."""

    def pose(rng: Generator) -> Problem:
        x, dy = (uniform(size, low=1, high=2).draw(rng) for _ in range(2))
        everything = np.ones(size, bool)
        y = reference.dropout(x, p, keep=everything)
        (dx,) = reference.dropout_gradient(dy, x, p, keep=everything)

        def solve() -> list[Array]:
            leaf = mlcore.tensor(x, requires_grad=True)
            result = F.dropout(leaf, p)
            result.backward(mlcore.tensor(dy))
            assert leaf.grad is not None
            dropped = result.numpy() == 0
            restored = [result.numpy() + dropped * y, leaf.grad.numpy() + dropped * dx, dropped.mean()]
            return [np.asarray(each, np.float32) for each in restored]

        deviation = np.sqrt(p * (1 - p) / size)
        expected = [
            Expected("the result", y, 4 * EPSILON * y),
            Expected("the gradient", dx, 4 * EPSILON * dx),
            Expected("the share dropped", np.array(p), 7 * deviation),
        ]
        return Problem(solve, expected)

    return Case(case.name, f"dropout({size} elements, p={p})", pose)


def cases() -> Iterator[Case]:
    yield from _unary()
    yield from _binary()
    yield from (_dropout(size, p) for size, p in ((17, 0.5), (1001, 0.5), (_THREADED, 0.2)))
