"""The seam between a kind of input, such as a table, and all that doesn't depend on the kind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from mlcore import compiled
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.export import Value
from mlcore.nn import Module
from mlcore.tape import no_grad

# Encoded examples: anything with a `shape` that an array of row numbers can index, to give an array or a
# sparse matrix. It may read its rows only then.
Rows = Any


@dataclass
class Recipe:
    """How to make and train one kind of network: a fixed front, and then a body that learns."""

    name: str
    front: Callable[[Array], Module]  # from the numbers of the rows that it may learn its statistics from
    body: Callable[[tuple[int, ...], Array], Module]  # from a row's shape, and the best constant outputs
    epochs: int
    folds: int  # how many of the folds get a network
    is_linear: bool = False  # the body is one Linear, which is solved for: the next three don't apply
    rate: float = 0.0
    batch_size: int = 0
    decay: float = 0.0  # AdamW's
    l2: float | None = None  # a linear body's is otherwise chosen on the held-out rows


class Inputs(Protocol):
    """What was learnt about the training input. Each kind is listed in `kinds.py`."""

    kind: ClassVar[str]  # its name in a model file

    @property
    def names(self) -> list[str] | None:
        """Of the training input's columns, if they had names."""

    @property
    def width(self) -> int:
        """How many features the training input had."""

    @property
    def used(self) -> dict[str, str]:
        """By column: what it is read as."""

    @property
    def dropped(self) -> dict[str, str]:
        """By column: why it isn't used."""

    def encode(self, x: Any, owner: str) -> Rows:
        """The user's input as the networks take it. `owner` is the estimator's name, for errors."""

    def recipes(self, model: str | Module, rows: Rows, outputs: int) -> list[Recipe]:
        """The candidates that the estimator's `model` stands for."""

    def graph(self) -> tuple[list[Value], Value]:
        """An ONNX graph's inputs, and their encoding, with its type and shape."""

    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Inputs": ...


def take(rows: Rows, numbers: Array) -> Array:
    chosen = rows[numbers]
    return np.asarray(chosen.toarray() if sparse.issparse(chosen) else chosen)


def pieces(numbers: Array, size: int) -> Iterator[Array]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def outputs_of(function: Callable[[Any], Tensor], rows: Rows, numbers: Array, size: int) -> Array:
    """For the rows with these numbers, `size` at a time."""
    with no_grad():
        return np.concatenate(
            [compiled.call(function, [take(rows, x)], {}).numpy() for x in pieces(numbers, size)]
        )
