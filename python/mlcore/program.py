"""A finished tape, compiled: the plan, and where each result is to be found after a run."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from mlcore._native import Buffer
from mlcore.compiler import build_plan
from mlcore.compiler.fuse import FUSIONS, Rewrite
from mlcore.compiler.graph import Graph, Ref
from mlcore.locks import fork_safe_lock
from mlcore.tape import INPUT, SAVED, Tape


class Program:
    """Computes the values in the `wanted` slots, and does the tape's writes.

    A run binds the tape's first `bound` values anew; the rest are constants of the gradient rules. The
    calls among the first `replayed` entries have run already, and their outputs are among those values.
    """

    def __init__(
        self,
        tape: Tape,
        wanted: Sequence[int],
        bound: int,
        replayed: int = 0,
        fusions: tuple[Rewrite, ...] = FUSIONS,
    ) -> None:
        self.graph, refs = _build_graph(tape, replayed)
        graph, results = self.graph, [refs[slot][0] for slot in wanted]
        inputs = set(graph.inputs)
        graph.outputs = list(dict.fromkeys(ref.block for ref in results if ref.block not in inputs))
        sources = {block: i for i, block in enumerate(graph.inputs + graph.outputs)}
        self._results = [(sources[ref.block], ref.offset) for ref in results]
        self._returns_outputs = self._results == [(sources[block], 0) for block in graph.outputs]
        self._constants = tape.values[bound:]
        self._plan = build_plan(graph, fusions)

    def run(self, values: list[Any], late_inputs: Sequence[Any] = ()) -> list[Buffer]:
        values = [*values, *self._constants, *late_inputs]
        outputs = self._plan.run(values)
        if self._returns_outputs:
            return outputs
        values += outputs
        return [owned(values[source]).shifted(offset) for source, offset in self._results]

    def time(self, values: list[Any], late_inputs: Sequence[Any]) -> list[float]:
        """Runs the plan, and gives the seconds that each node of `graph` took."""
        return self._plan.time([*values, *self._constants, *late_inputs])

    def inputs_read(self) -> set[int]:
        """The positions of the values that the plan reads."""
        blocks = {ref.block for node in self.graph.nodes for ref in node.reads()}
        return {i for i, block in enumerate(self.graph.inputs) if block in blocks}


def owned(value: Any) -> Buffer:
    """A buffer as it is, or a guest copy of an array that was only borrowed for a run."""
    return value if isinstance(value, Buffer) else Buffer.from_array(value, None)


def _build_graph(tape: Tape, replayed: int) -> tuple[Graph, list[list[Ref]]]:
    graph = Graph()
    refs: list[list[Ref]] = []  # each entry's outputs
    for slot, (head, *rest) in enumerate(tape.entries):
        if head is INPUT:
            refs.append([graph.new_input(rest[0])])
        elif head is SAVED:
            refs.append([refs[rest[0]][rest[1]]])
        elif slot < replayed and head.offset is None:
            refs.append([graph.new_input(spec) for spec in head.outputs])
        else:
            refs.append(head.add_to(graph, [refs[source][0] for source in rest[1:]]))
    return graph, refs


class Cache[T]:
    """Forgets its oldest entry when full, so that endless new shapes can't use up memory."""

    def __init__(self, capacity: int = 256) -> None:
        self._entries: dict[Hashable, T] = {}
        self._capacity = capacity
        self._lock = fork_safe_lock()
        self.get = self._entries.get

    def put(self, key: Hashable, value: T) -> T:
        with self._lock:
            if len(self._entries) >= self._capacity:
                del self._entries[next(iter(self._entries))]
            self._entries[key] = value
        return value
