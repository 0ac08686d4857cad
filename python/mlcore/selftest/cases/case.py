"""What a case is."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Expected:
    """A reference result, and the absolute error that each of its elements may have."""

    name: str
    value: Array
    tolerance: Array | float
    of_norm: float = 0  # if set, this bounds the error's norm as a share of the value's instead


@dataclass(frozen=True)
class Problem:
    """`solve` runs mlcore, as often as wanted, and returns one array for each of `expected`."""

    solve: Callable[[], list[Array]]
    expected: list[Expected]


@dataclass(frozen=True)
class Case:
    """A named problem. It holds no data until it is built, and its name seeds that data."""

    family: str
    name: str
    pose: Callable[[np.random.Generator], Problem]
    allows_winograd: bool = False  # direct convolution is exact on whole numbers, and is checked so

    def build(self) -> Problem:
        return self.pose(np.random.default_rng(zlib.crc32(self.name.encode())))
