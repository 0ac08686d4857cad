"""The graph that the compiler works on. It is plain data, and views are already resolved in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mlcore.compiler.spec import Spec


class Ref(NamedTuple):
    """A view of one block of memory."""

    block: int
    offset: int  # bytes
    spec: Spec


@dataclass(eq=False)
class Node:
    """One kernel. Each output is a whole block of its own; None is an output that nothing reads."""

    kernel: str
    outputs: list[Ref | None]
    inputs: list[Ref]
    parameters: tuple[int, ...] = ()
    layouts: tuple[Spec, ...] = ()  # what the kernel needs of each input
    writes: tuple[int, ...] = ()  # the inputs that it changes
    is_formula: bool = False  # element-wise, on float32 alone
    # Stages that run on the first output in passing. In their inputs, RESULT is that output so far.
    epilogue: list["Node"] = field(default_factory=list)
    prologue: list["Node"] = field(default_factory=list)  # stages that make the first input as it is read

    def reads(self) -> Iterator[Ref]:
        for node in (*self.prologue, self, *self.epilogue):
            yield from (ref for ref in node.inputs if ref.block != RESULT)

    def results(self) -> Iterator[Ref]:
        for node in (self, *self.epilogue):
            yield from filter(None, node.outputs)

    def written(self) -> Iterator[Ref]:
        for node in (self, *self.epilogue):
            yield from (node.inputs[i] for i in node.writes)


RESULT = -1


@dataclass
class Graph:
    """Nodes are in running order. Those that write come after all others that read what they write."""

    block_bytes: list[int] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)  # blocks
    outputs: list[int] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def new_block(self, spec: Spec) -> Ref:
        self.block_bytes.append(spec.nbytes)
        return Ref(len(self.block_bytes) - 1, 0, spec)

    def new_input(self, spec: Spec) -> Ref:
        self.inputs.append(len(self.block_bytes))
        return self.new_block(spec)


def drop_unused(graph: Graph) -> None:
    """Removes what no output and no write depends on, such as the gradient of an input that needs none."""
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        used = [ref if ref and ref.block in needed else None for ref in node.outputs]
        if any(used) or not node.outputs:  # a node without outputs is run for its effect
            node.outputs[1:] = used[1:]
            needed.update(ref.block for ref in node.reads())
            kept.append(node)
    graph.nodes = kept[::-1]
