"""Softmax and the losses."""

from collections.abc import Iterator
from itertools import product
from math import inf, prod
from typing import Any

from .calls import Family, Tolerance
from .case import Case
from .inputs import EDGES, among, indices, normal, probabilities, uniform, whole

case = Family("loss")


def _within(rows: int, reduction: str = "mean") -> Tolerance:
    """A gradient is a difference of probabilities, which a mean divides by the number of rows."""
    return Tolerance(32, floor=1 / rows if reduction == "mean" else 1)


def _softmax() -> Iterator[Case]:
    # The gradient of log_softmax holds a sum of dy over the classes.
    for name, tolerance in (("softmax", Tolerance(16, floor=0.25)), ("log_softmax", Tolerance(32, floor=2))):
        for classes in EDGES:
            yield case(name, normal(5, classes, scale=2), -1, within=tolerance)
        for dim in range(4):
            yield case(name, normal(3, 17, 4, 5), dim, within=tolerance)
            yield case(name, normal(3, 17, 4, 5).channels_last(), dim, within=tolerance)
        for x in (normal(7, 19).strided(), normal(5003, 10), normal(70, 1001), normal(9, 33, scale=300)):
            yield case(name, x, 1, within=tolerance)
        yield case(name, among((-inf, 0.0, 1.0, 2.0), 5, 33).constant(), 1, within=tolerance)
    yield case("softmax", normal(3, 1001).constant(), 1, within=Tolerance(16))


def _classification() -> Iterator[Case]:
    for size in EDGES:
        yield case("cross_entropy", normal(9, size, scale=2), indices(size, 9), within=_within(9))
        yield case("cross_entropy", normal(size, 10), indices(10, size), within=_within(size))
    for rows, classes in ((5003, 10), (70, 1001)):
        yield case("cross_entropy", normal(rows, classes), indices(classes, rows), within=_within(rows))
    for reduction, weighted in product(("mean", "sum", "none"), (False, True)):
        weight = uniform(17, low=0.5, high=2).constant() if weighted else None
        options: dict[str, Any] = {"weight": weight, "reduction": reduction, "within": _within(19, reduction)}
        labels = among((0, 3, 3, 8, 15, 16), 19)
        yield case("nll_loss", uniform(19, 17, low=-5, high=0), labels, ignore_index=3, **options)
        for smoothing in (0.0, 0.1):
            options["label_smoothing"] = smoothing
            yield case("cross_entropy", normal(19, 17), labels, ignore_index=3, **options)
            yield case("cross_entropy", normal(19, 17), probabilities(19, 17), **options)
    yield case("cross_entropy", normal(19, 5), among((-100, 0, 4), 19), within=_within(10))
    yield case("cross_entropy", normal(19, 5).transposed(), indices(5, 19).strided(), within=_within(19))
    yield case("cross_entropy", normal(19, 17, scale=300), indices(17, 19), within=_within(19))
    yield case("cross_entropy", normal(2, 5, 3, 4), indices(5, 2, 3, 4), within=_within(24))
    yield case("cross_entropy", normal(5), indices(5), within=_within(1))


def _elementwise() -> Iterator[Case]:
    logistic = "binary_cross_entropy_with_logits"
    shapes = [((1,), "mean"), ((5, 17), "mean"), ((5, 17), "sum"), ((5, 17), "none"), ((401, 301), "mean")]
    for shape, reduction in shapes:
        x, target = normal(*shape, scale=3), uniform(*shape).constant()
        options: dict[str, Any] = {"reduction": reduction, "within": _within(prod(shape), reduction)}
        yield case(logistic, x, target, **options)
        for name in ("mse_loss", "l1_loss", "huber_loss"):
            yield case(name, x, normal(*shape), **options)
    yield case("l1_loss", whole(5, 17).transposed(), whole(5, 17), reduction="sum")
    yield case("huber_loss", whole(5, 17), whole(5, 17).strided(), reduction="none", delta=2.0)
    weight, pos_weight = (uniform(17, low=0.5, high=2).constant() for _ in range(2))
    target = uniform(5, 17).constant()
    yield case(logistic, normal(5, 17), target, weight=weight, pos_weight=pos_weight, within=_within(85))
    yield case(logistic, normal(5, 17, scale=100), target, within=_within(85))


def cases() -> Iterator[Case]:
    for group in (_softmax, _classification, _elementwise):
        yield from group()
