"""Turns a graph into a native plan: lay out, fuse, place in memory, lower."""

from mlcore._native import Plan
from mlcore.compiler.fuse import FUSIONS, Rewrite
from mlcore.compiler.graph import Graph, drop_unused
from mlcore.compiler.layout import insert_copies
from mlcore.compiler.lower import lower
from mlcore.compiler.stages import host_stages


def build_plan(graph: Graph, fusions: tuple[Rewrite, ...] = FUSIONS) -> Plan:
    """Rewrites `graph` in place. The plan takes its input blocks and returns its output blocks."""
    drop_unused(graph)
    insert_copies(graph)
    if len(graph.nodes) > 1:
        for fuse in fusions:
            fuse(graph)
    host_stages(graph)
    return lower(graph)
