"""The two sources of batches: arrays, and whatever else can be iterated."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from mlcore import cuda, random
from mlcore import device as devices
from mlcore._native import new_tensor
from mlcore._tensor import Tensor
from mlcore.compiled import is_array, is_array_or_tensor
from mlcore.creation import Array, clean_array, contiguous_spec, zeros
from mlcore.nn import arguments
from mlcore.train.description import of_data

Batch = tuple[Any, Any]

NO_BATCHES = "there are no batches: the iterable is empty, or a generator has run dry"

_CHUNK_BYTES = 1 << 18  # small batches are gathered several at a time, in pieces that stay in cache
_GPU_CHUNK_BYTES = 1 << 26  # there, in pieces that make the wait for each rare
_MOST_KEPT_VALUES = 2_000_000_000  # what a tensor on the GPU can hold
_INFERENCE_VALUES = 1 << 17  # of the input, in one batch


def as_rows(name: str, data: Any) -> Array:
    """An array in its own type, so that a large one is converted a batch at a time."""
    if isinstance(data, tuple) and any(hasattr(item, "shape") and item.shape for item in data):
        raise TypeError(f"{name} must be one array, not a tuple of them")
    array = np.asarray(data)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array with a row for each example, not a {type(data).__name__}")
    if array.dtype == object and all(isinstance(cell, (numbers.Real, np.bool_)) for cell in array.flat):
        array = np.array(array.tolist())  # as from a table with both bool and number columns
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"{name} must hold numbers, but has dtype {array.dtype}: encode text and fill gaps first"
        )
    return array


def inference_batch_size(x: Array) -> int:
    return min(max(_INFERENCE_VALUES // max(1, math.prod(x.shape[1:])), 8), 4096)


class ArrayBatches:
    """With `joins_last_row`, a last batch of one row joins the one before, as batch norm needs."""

    def __init__(
        self, x: Any, y: Any, batch_size: int | None, shuffle: bool, joins_last_row: bool = False
    ) -> None:
        self.y, self.x = as_rows("y", y), as_rows("x", x)
        if len(self.x) != len(self.y) or not len(self.x):
            raise ValueError(
                f"x has {len(self.x)} rows and y has {len(self.y)}: they need the same number, above 0"
            )
        self.size = (
            inference_batch_size(self.x)
            if batch_size is None
            else arguments.integer("batch_size", batch_size, 1)
        )
        self.shuffle = shuffle
        self.kept: list[Tensor] = []  # x and y on the GPU
        self.order = np.arange(len(self.x))
        self.bounds = [*range(0, len(self.x), self.size), len(self.x)]
        if joins_last_row and len(self.x) > self.size > 1 and len(self.x) % self.size == 1:
            del self.bounds[-2]

    def keep_on(self, gpu: str) -> None:
        """Copies the data to the GPU, if it takes at most a third of the room there. The batches are then tensors."""
        self.kept = []
        dtypes = [clean_array(data[:1]).dtype for data in (self.x, self.y)]
        size = sum(data.size * dtype.itemsize for data, dtype in zip((self.x, self.y), dtypes))
        if size > devices.gpu().free_bytes / 3:
            cuda.empty_cache()
        if size > devices.gpu().free_bytes / 3 or max(self.x.size, self.y.size) > _MOST_KEPT_VALUES:
            return
        for data, dtype in zip((self.x, self.y), dtypes):
            self.kept.append(kept := zeros(data.shape, dtype=dtype, device=gpu))
            count = max(1, _GPU_CHUNK_BYTES // 16 // max(1, data[:1].nbytes))  # converted a piece at a time
            for first in range(0, len(data), count):
                kept[first : first + count] = data[first : first + count]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[Batch]:
        if self.shuffle:
            self.order = random.generator().permutation(len(self.x))
        chunk_bytes = _GPU_CHUNK_BYTES if self.kept else _CHUNK_BYTES
        per_chunk = max(1, chunk_bytes // max(1, self.size * self.x[:1].nbytes))
        for first in range(0, len(self), per_chunk):
            bounds = self.bounds[first : first + per_chunk + 1]
            rows = slice(start := bounds[0], bounds[-1])
            if self.kept:
                x, y = (data[self.order[rows]] for data in self.kept)
                for begin, end in itertools.pairwise(bounds):
                    yield _rows(x, begin - start, end - start), _rows(y, begin - start, end - start)
            else:
                a, b = (
                    clean_array(self._shuffled(data, rows) if self.shuffle else data[rows])
                    for data in (self.x, self.y)
                )
                for begin, end in itertools.pairwise(bounds):
                    yield a[begin - start : end - start], b[begin - start : end - start]

    def _shuffled(self, data: Array, rows: slice) -> Array:
        # `take` is quicker than indexing, but would first copy all of an array that isn't contiguous.
        return (
            data.take(self.order[rows], 0)
            if data.flags.c_contiguous and data.flags.aligned
            else data[self.order[rows]]
        )

    def name_row(self, step: int, row: int) -> str:
        return f"row {self.order[step * self.size + row]}"

    def describe(self) -> dict[str, Any]:
        return {
            "x": of_data(self.x),
            "y": of_data(self.y),
            "batch_size": self.size,
            "shuffle": bool(self.shuffle),
        }


def _rows(x: Tensor, begin: int, end: int) -> Tensor:
    """x[begin:end] of a contiguous tensor. Indexing would take as long as a small network's step."""
    count, *shape = x._spec.shape
    offset = x._spec.size // count * begin * x._spec.dtype.itemsize
    return new_tensor(contiguous_spec((end - begin, *shape), x._spec.dtype), x._data.shifted(offset))


class IterableBatches:
    def __init__(self, batches: Iterable[Any], epochs: int) -> None:
        if is_array(batches) or not isinstance(batches, Iterable):
            raise TypeError(
                f"pass x and y, or an iterable of (x, y) batches, not a {type(batches).__name__} alone"
            )
        if epochs > 1 and isinstance(batches, Iterator):
            raise ValueError(
                f"a generator runs dry after one epoch, and can't serve {epochs}: pass a list of batches"
            )
        self.batches = batches
        self.may_be_empty = False  # as one rank's shard may

    def __length_hint__(self) -> int:
        return len(self.batches) if isinstance(self.batches, Sized) else 0

    def __iter__(self) -> Iterator[Batch]:
        batch = None
        for batch in self.batches:
            if not isinstance(batch, (tuple, list)) or len(batch) != 2:
                raise TypeError(
                    f"each batch must be a pair (x, y), but one is a {type(batch).__name__}. Pass arrays as fit(x, y)"
                )
            yield batch[0], batch[1]
        if batch is None and not self.may_be_empty:
            raise ValueError(NO_BATCHES)

    def name_row(self, step: int, row: int) -> str:
        return f"row {row} of batch {step}"

    def describe(self) -> dict[str, Any]:
        return {"x": of_data(self.batches)}


Batches = ArrayBatches | IterableBatches


def validation_batches(validation: Any, epochs: int) -> Batches:
    if is_array(validation) or not isinstance(validation, Iterable):
        raise TypeError(
            f"validation must be (x, y) or an iterable of such batches, not a {type(validation).__name__}"
        )
    if isinstance(validation, (tuple, list)) and len(validation) == 2 and not _is_batch(validation[0]):
        return ArrayBatches(validation[0], validation[1], None, shuffle=False)
    return IterableBatches(validation, epochs)


def _is_batch(item: Any) -> bool:
    """Whether this is (x, y), and not two rows of x."""
    if not isinstance(item, (tuple, list)) or len(item) != 2 or not hasattr(item[0], "shape"):
        return False
    return isinstance(item, tuple) or np.shape(item[0]) != np.shape(item[1])


def row_count(x: Any) -> int:
    """In a batch's input, which may be several arrays."""
    if isinstance(x, dict):
        return row_count(tuple(x.values()))
    return row_count(x[0]) if isinstance(x, tuple) else len(x)


def find_non_finite(batches: Batches, step: int, batch: Batch) -> str | None:
    """Names a row of the batch that holds NaN or infinity in float32."""
    for name, values in zip("xy", batch):
        if is_array_or_tensor(values) and len(
            places := np.argwhere(~np.isfinite(array := clean_array(values)))
        ):
            return f"{name} holds {array[tuple(places[0])]} in {batches.name_row(step, int(places[0][0]))}"
    return None
