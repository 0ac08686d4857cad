"""One graph for any batch size, from graphs recorded at a few.

The graphs must have the same nodes. What differs between them is then in their constants (shapes, slices' ends,
a mean's divisor), and each of those is replaced by nodes that work it out from the batch size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcore.compiler.spec import INT64
from mlcore.creation import Array
from mlcore.export.graph import BATCH, CONSTANT, INPUT, Value, cast, constant, integers, node, ordered


def probe_sizes(rows: int) -> tuple[int, ...]:
    """Two sizes fix a straight line, and a far one tests it. A batch of 1 would look like a broadcast."""
    first = max(rows, 2)
    return first, first + 1, 2 * first + 255


def wiring(outputs: Mapping[str, Value]) -> list[Any]:
    """All of a graph but its constants' values and sizes."""
    places = {x: place for place, x in enumerate(ordered(list(outputs.values())))}
    nodes = [(x.op, x.attributes, x.dtype, len(x.shape), [places[y] for y in x.inputs]) for x in places]
    return [*nodes, [(name, places[x]) for name, x in outputs.items()]]


def merge(graphs: Sequence[Sequence[Value]], sizes: Sequence[int], inputs: Sequence[Value]) -> list[Value]:
    """The outputs of graphs with one `wiring`, each recorded at one of `sizes`, as computed from `inputs`."""
    batch = _Batch(sizes, node("Squeeze", node("Shape", inputs[0], end=1)))
    merged: dict[Value, Value] = {}
    for twins in zip(*map(ordered, graphs)):
        x = twins[0]
        if x.op == INPUT:
            merged[x] = inputs[x.attributes["position"]]
        elif x.op == CONSTANT:
            merged[x] = batch.constant([twin.array for twin in twins]) or x
        else:
            sources = [merged[source] for source in x.inputs]
            if x.op == "Reshape":  # a -1 leaves the other sizes known to a runtime's optimiser
                shape = _common([twin.shape for twin in twins], -1)
                sources[1] = integers(shape) if shape.count(-1) == 1 and 0 not in shape else sources[1]
            merged[x] = node(x.op, *sources, **x.attributes)
    return [merged[twins[0]].typed(twins[0].dtype, batch.shape(twins)) for twins in zip(*graphs)]


def _common(shapes: Sequence[Sequence[int]], varying: int) -> list[int]:
    return [column[0] if len(set(column)) == 1 else varying for column in zip(*shapes)]


def _same(a: Array, b: Array) -> bool:
    return a is b or np.array_equal(a, b, equal_nan=True)


@dataclass
class _Batch:
    sizes: Sequence[int]  # as recorded
    size: Value  # in the graph

    def shape(self, twins: Sequence[Value]) -> list[int | str | None]:
        columns = zip(*(x.shape for x in twins))
        return [c[0] if len(set(c)) == 1 else BATCH if c == tuple(self.sizes) else None for c in columns]

    def constant(self, arrays: Sequence[Array]) -> Value | None:
        """What gives each array at its batch size, or None if they are all the same."""
        first = arrays[0]
        if all(_same(first, array) for array in arrays):
            return None
        shapes = [array.shape for array in arrays]
        if len(set(shapes)) == 1:
            return cast(self.line(arrays), first.dtype)
        if all(_same(array, np.arange(array.size)) for array in arrays):  # arange(len(x))
            end = self.line([np.array(array.size) for array in arrays])
            return cast(node("Range", constant(0, INT64), end, constant(1, INT64)), first.dtype)
        row = arrays[-1][tuple(slice(1 if n == -1 else n) for n in _common(shapes, -1))]
        if all(_same(array, np.broadcast_to(row, array.shape)) for array in arrays):  # zeros(len(x), width)
            return node("Expand", constant(row), self.line([np.array(shape) for shape in shapes]))
        raise _unexplained()

    def line(self, arrays: Sequence[Array]) -> Value:
        """slope * size + intercept, in whole numbers."""
        with np.errstate(invalid="ignore"):  # NaN and infinity fail the check below
            first, second = (array.astype(INT64) for array in arrays[:2])
        slope = (second - first) // (self.sizes[1] - self.sizes[0])
        intercept = first - slope * self.sizes[0]
        if not all(_same(x, np.asarray(slope * n + intercept, x.dtype)) for n, x in zip(self.sizes, arrays)):
            raise _unexplained()
        return node("Add", node("Mul", self.size, constant(slope)), constant(intercept))


def _unexplained() -> ValueError:
    return ValueError(
        "its forward makes a value that is random, or that depends on the batch size in a way that a graph can't "
        "follow. Make such values in __init__, or compute them from the input tensors"
    )
