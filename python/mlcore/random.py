"""The one source of randomness: initial weights, shuffling and dropout."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_LOW_HALF = 2**32 - 1

_generator: np.random.Generator | None = None
_seed: int | None = None
_share: slice | None = None


def manual_seed(seed: int) -> None:
    """Makes everything random repeat: the same seed, machine and thread count give the same bits."""
    global _generator, _seed
    _seed = operator.index(seed)
    _generator = np.random.default_rng(_seed % 2**64)


def last_seed() -> int | None:
    return _seed


def generator() -> np.random.Generator:
    return _common() if _share is None else np.random.default_rng([_next_bits(), _share.start])


def get_state() -> Mapping[str, Any]:
    return _common().bit_generator.state


def set_state(state: Mapping[str, Any]) -> None:
    _common().bit_generator.state = state


@contextlib.contextmanager
def undone() -> Iterator[None]:
    """What is drawn inside leaves no trace on later draws."""
    earlier = get_state()
    try:
        yield
    finally:
        set_state(earlier)


@contextlib.contextmanager
def for_share(rows: slice) -> Iterator[None]:
    """For one rank's rows of a batch. Ranks draw different numbers inside, yet their states stay equal."""
    global _share
    earlier, _share = _share, rows
    try:
        yield
    finally:
        _share = earlier


def next_key(size: int) -> int:
    """63 random bits, from which a kernel derives that many values.

    The kernel adds a value's position to the low half, so a share of a batch can get the whole batch's values.
    """
    key = _next_bits()
    if _share is None:
        return key
    skipped = _share.start * max(1, size // (_share.stop - _share.start))
    return int(key & ~_LOW_HALF | (key + skipped) & _LOW_HALF)


def _common() -> np.random.Generator:
    global _generator
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator


def _next_bits() -> int:
    return int(_common().bit_generator.random_raw()) >> 1
