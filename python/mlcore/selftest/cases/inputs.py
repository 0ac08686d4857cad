"""Recipes for a case's operands: a shape, a distribution and a layout in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

import mlcore

from .case import Array

Shape = tuple[int, ...]

# One less than, equal to and one more than each vector width and its small multiples.
EDGES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65)


@dataclass(frozen=True, eq=False, repr=False)
class Input:
    label: str
    shape: Shape
    values: Callable[[Generator], Array]
    differentiable: bool = True
    order: Shape | None = None  # the dimensions in memory, outermost first
    gaps: bool = False  # only every second element in memory belongs to the operand

    def __repr__(self) -> str:
        return self.label

    def draw(self, rng: Generator) -> Array:
        array = np.asarray(self.values(rng))
        return array.astype(np.float32) if array.dtype.kind == "f" else array

    def constant(self) -> "Input":
        return replace(self, label=f"{self}.constant", differentiable=False)

    def stored(self, *order: int) -> "Input":
        return replace(self, label=f"{self}.stored{order}", order=order)

    def transposed(self) -> "Input":
        *batch, rows, columns = range(len(self.shape))
        return replace(self, label=f"{self}.T", order=(*batch, columns, rows))

    def channels_last(self) -> "Input":
        return replace(self, label=f"{self}.channels_last", order=(0, *range(2, len(self.shape)), 1))

    def strided(self) -> "Input":
        return replace(self, label=f"{self}.strided", gaps=True)

    def leaf(self, array: Array) -> mlcore.Tensor:
        """A tensor that holds `array` as laid out in memory."""
        if self.order:
            array = array.transpose(self.order).copy()
        if self.gaps:
            filler = np.full_like(array, np.nan if array.dtype.kind == "f" else 1)
            array = np.stack([filler, array], -1)
        return mlcore.tensor(array, requires_grad=self.differentiable)

    def view(self, leaf: mlcore.Tensor) -> mlcore.Tensor:
        """The operand within a leaf, or its gradient within the leaf's."""
        if self.gaps:
            leaf = leaf[..., 1]
        return leaf.permute(*np.argsort(self.order).tolist()) if self.order else leaf


def _input(kind: str, shape: Shape, values: Callable[[Generator], Array], floats: bool = True) -> Input:
    return Input(f"{kind}{list(shape)}", shape, values, differentiable=floats)


def whole(*shape: int) -> Input:
    """Small whole numbers, whose sums and products float32 holds exactly. They have many ties."""
    return _input("whole", shape, lambda rng: rng.integers(-3, 4, shape).astype(np.float32))


def normal(*shape: int, scale: float = 1) -> Input:
    return _input(
        "normal" if scale == 1 else f"{scale}*normal", shape, lambda rng: rng.normal(0, scale, shape)
    )


def uniform(*shape: int, low: float = 0, high: float = 1) -> Input:
    return _input(f"uniform({low}, {high})", shape, lambda rng: rng.uniform(low, high, shape))


def magnitudes(*shape: int, low: float, high: float) -> Input:
    """Positive numbers whose logarithms are uniform."""
    least, most = np.log([low, high])
    return _input(f"magnitudes({low}, {high})", shape, lambda rng: np.exp(rng.uniform(least, most, shape)))


def among(values: Sequence[Any], *shape: int) -> Input:
    floats = isinstance(values[0], float)
    return _input(f"among{values}", shape, lambda rng: rng.choice(values, shape), floats)


def indices(count: int, *shape: int, low: int = 0) -> Input:
    return _input(f"indices({low}, {count})", shape, lambda rng: rng.integers(low, count, shape), False)


def mask(*shape: int) -> Input:
    return _input("mask", shape, lambda rng: rng.random(shape) < 0.5, False)


def probabilities(rows: int, classes: int) -> Input:
    return _input("probabilities", (rows, classes), lambda rng: rng.dirichlet(np.ones(classes), rows), False)
