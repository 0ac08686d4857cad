"""Gives every kernel its inputs in the layout and type that it asks for."""

from mlcore.compiler.graph import Graph, Node, Ref
from mlcore.compiler.spec import Spec


def insert_copies(graph: Graph) -> None:
    copies: dict[tuple[Ref, Spec], Ref] = {}  # forward and backward kernels share one copy
    nodes = []
    for node in graph.nodes:
        for i, (ref, wanted) in enumerate(zip(node.inputs, node.layouts)):
            if ref.spec is wanted:
                continue
            if (ref, wanted) not in copies:
                copies[ref, wanted] = graph.new_block(wanted)
                nodes.append(Node("assemble", [copies[ref, wanted]], [ref], (0, *wanted.strides)))
            node.inputs[i] = copies[ref, wanted]
        nodes.append(node)
    graph.nodes = nodes
