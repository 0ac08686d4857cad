"""Gives every intermediate an offset in one arena, reusing the space of those that are done with."""

import bisect

from mlcore.compiler.graph import Graph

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
        for block in (ref.block for ref in node.outputs if ref and ref.block not in outputs):
            length = -(-graph.block_bytes[block] // ALIGNMENT) * ALIGNMENT
            start = _first_gap(live, length)
            bisect.insort(live, (start, start + length, last_reads.get(block, time)))
            offsets[block] = start
            size = max(size, start + length)
    return offsets, size


def _first_gap(live: list[tuple[int, int, int]], length: int) -> int:
    start = 0
    for taken, end, _ in live:
        if taken - start >= length:
            break
        start = max(start, end)
    return start
