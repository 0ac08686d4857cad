"""Gives every intermediate an offset in one arena, reusing the space of those that are done with."""

import bisect

from mlcore.compiler.graph import Graph, Node

ALIGNMENT = 64


def place_blocks(graph: Graph) -> tuple[dict[int, int], int]:
    """Returns each intermediate block's offset, and the arena's size, in bytes."""
    outputs = set(graph.outputs)
    last_reads = {ref.block: time for time, node in enumerate(graph.nodes) for ref in node.reads()}
    offsets: dict[int, int] = {}
    live: list[tuple[int, int, int]] = []  # (start, end, time of the last read), by start
    size = 0
    for time, node in enumerate(graph.nodes):
        live = [span for span in live if span[2] >= time]
        dying = {ref.block for ref in node.reads() if ref.block in offsets and last_reads[ref.block] == time}
        spare = _overwritable(graph, node, dying)
        for block in (ref.block for ref in node.results() if ref.block not in outputs):
            length = -(-graph.block_bytes[block] // ALIGNMENT) * ALIGNMENT
            start = _first_gap(live, length) if spare is None else offsets[spare]
            bisect.insort(live, (start, start + length, last_reads.get(block, time)))
            offsets[block], spare = start, None
            size = max(size, start + length)
    return offsets, size


def _overwritable(graph: Graph, node: Node, dying: set[int]) -> int | None:
    """A block that a formula can write its result over. Those cache lines have just been read, so they are at hand."""
    out = node.outputs[0] if node.kernel == "stages" or node.is_formula else None
    if out is None or out.block in graph.outputs:
        return None
    first, *later = node.epilogue or [node]
    for block in sorted(dying - {ref.block for stage in later for ref in stage.inputs}):
        views = [ref.spec for ref in first.inputs if ref.block == block]
        in_step = all(
            spec is out.spec or (first is not node and spec.size == out.spec.size) for spec in views
        )
        if in_step and graph.block_bytes[block] == out.spec.nbytes:
            return block
    return None


def _first_gap(live: list[tuple[int, int, int]], length: int) -> int:
    start = 0
    for taken, end, _ in live:
        if taken - start >= length:
            break
        start = max(start, end)
    return start
