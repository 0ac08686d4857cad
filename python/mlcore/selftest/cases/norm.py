"""Batch norm, with the batch's statistics and with fixed ones."""

from collections.abc import Iterator
from typing import Any

from .calls import Family, Tolerance
from .case import Case
from .inputs import EDGES, Input, normal, uniform

case = Family("norm")

_WITHIN = Tolerance(0, of_norm=2e-6)


def _batch_norm(x: Input, **options: Any) -> Case:
    channels = x.shape[1]
    statistics = normal(channels).constant(), uniform(channels, low=0.5, high=2).constant()
    return case("batch_norm", x, *statistics, normal(channels), normal(channels), within=_WITHIN, **options)


def cases() -> Iterator[Case]:
    for training in (True, False):
        for channels in EDGES[1:]:
            yield _batch_norm(normal(11, channels), training=training)
        for x in (normal(3, 5, 7), normal(3, 17, 4, 5), normal(9, 6).strided(), normal(30, 2100)):
            yield _batch_norm(x, training=training)
        for channels in (3, 16, 70):
            yield _batch_norm(normal(9, channels, 23, 19).channels_last(), training=training)
            yield _batch_norm(normal(9, channels, 23, 19), training=training, then="tanh")
    yield case("batch_norm", normal(37, 1), None, None, training=True, within=_WITHIN)
    yield case("batch_norm", normal(5, 9, 3), None, None, normal(9), training=True, eps=0.1, within=_WITHIN)
