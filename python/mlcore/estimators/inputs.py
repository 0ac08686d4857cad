"""The seam between a kind of input, such as a table, and all that doesn't depend on the kind."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from mlcore import compiled
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.distributed import Ranks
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
    head_boost: float = 1.0  # multiplies the rate of a ResNet's `fc`
    augment: Sequence[Callable[[Any], Any]] = ()


@dataclass
class Choice:
    """The estimator's settings that say which networks to train."""

    model: str | Module
    pretrained: Any
    fine_tune: bool
    augment: Any
    classifies: bool


@dataclass
class Plan:
    trunk: Module | None  # is never trained, so it runs once on each row, and all the networks share it
    recipes: Callable[[Rows], list[Recipe]]  # the candidates, from the rows that come out of the trunk
    has_linear_head: bool = False  # on the trunk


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

    def plan(self, choice: Choice, rows: Rows, outputs: int) -> Plan: ...

    def graph(self) -> tuple[list[Value], Value]:
        """An ONNX graph's inputs, and their encoding, with its type and shape."""

    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Inputs": ...


def take(rows: Rows, numbers: Array) -> Array:
    chosen = rows[numbers]
    return np.asarray(chosen.toarray() if sparse.issparse(chosen) else chosen)


def contents_of(rows: Rows) -> Any:
    """Arrays that tell these rows from others."""
    if sparse.issparse(rows):
        matrix = rows.tocsr()
        return matrix.data, matrix.indices, matrix.indptr
    return rows if isinstance(rows, np.ndarray) else rows.contents()


def pieces(numbers: Array, size: int) -> Iterator[Array]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def outputs_of(function: Callable[[Any], Tensor], rows: Rows, numbers: Array, size: int) -> Array:
    """For the rows with these numbers, `size` at a time."""
    with no_grad():
        return np.concatenate(
            [compiled.call(function, [take(rows, x)], {}).numpy() for x in pieces(numbers, size)]
        )


def in_shares(ranks: Ranks, numbers: Array, function: Callable[[Array], Array]) -> Array:
    """`function(numbers)`, which gives a row for each, with the work divided among the ranks."""
    own = numbers[ranks.share(len(numbers))]
    return np.concatenate(
        [
            part
            for part in ranks.gather("joining outputs", function(own) if len(own) else None)
            if part is not None
        ]
    )


def piece_size(rows: Rows) -> int:
    """How many rows to put through a network at once."""
    return int(np.clip(2**21 // math.prod(rows.shape[1:]), 16, 128))
