"""The one source of randomness: initial weights, shuffling and dropout."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator

import numpy as np

_generator: np.random.Generator | None = None


def manual_seed(seed: int) -> None:
    """Makes everything random repeat: the same seed, machine and thread count give the same bits."""
    global _generator
    _generator = np.random.default_rng(operator.index(seed) % 2**64)


def generator() -> np.random.Generator:
    global _generator
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator


@contextlib.contextmanager
def undone() -> Iterator[None]:
    """What is drawn inside leaves no trace on later draws."""
    bits = generator().bit_generator
    earlier = bits.state
    try:
        yield
    finally:
        bits.state = earlier


def next_key() -> int:
    """63 random bits, from which a kernel derives all of its own."""
    return int(generator().bit_generator.random_raw()) >> 1
