"""Formulas and channel sums as stages, which run on a kernel's values while those are in cache.

A stage sees the values as a matrix with a column for each channel. Each of its operands is a scalar, one row,
or such a matrix, and its rank says which.
"""

from dataclasses import replace

from mlcore.compiler.graph import RESULT, Graph, Node, Ref
from mlcore.compiler.spec import FLOAT32, SCALAR, dense
from mlcore.compiler.wiring import CHANNEL_DIMS, row_length

CHANNEL_SUMS = {"moments", "centred_sums"}  # these have no kernel of their own


def channel_counts(node: Node) -> set[int] | None:
    """The numbers of channels that a node and its epilogue depend on, or None if it has nothing to do with stages."""
    counts = {ref.spec.size for stage in node.epilogue for ref in stage.inputs if len(ref.spec.shape) == 1}
    counts |= {stage.parameters[1] for stage in node.epilogue if stage.parameters}  # of sums
    out = node.outputs[0] if node.outputs else None
    if out is None or not out.spec.size:
        return None
    if node.kernel in CHANNEL_DIMS:
        return {out.spec.shape[CHANNEL_DIMS[node.kernel]]}
    if not node.is_formula:
        return None
    rows = [
        row_length(ref.spec, out.spec)
        for ref in node.inputs
        if ref.spec is not out.spec and ref.spec.size != 1
    ]
    return None if None in rows else counts.union(filter(None, rows))


def sum_shape(node: Node) -> tuple[int, int] | None:
    """The rows and channels of a node that sums down the rows of a matrix."""
    if node.kernel in CHANNEL_SUMS:
        return node.parameters[0], node.parameters[1]
    is_by_channel = node.kernel == "sum" and node.parameters[0] == 1 and node.inputs[0].spec.dtype == FLOAT32
    return (node.parameters[1], node.parameters[2]) if is_by_channel and node.parameters[2] > 1 else None


def as_stage(node: Node, position: int | None = None) -> Node:
    """A formula, an update or a sum as a stage. The input at `position` is the host's values."""
    shape = sum_shape(node)
    whole = (node.inputs[0] if shape or node.writes else node.outputs[0] or node.inputs[0]).spec.size

    def flat(ref: Ref) -> Ref:
        size = ref.spec.size
        if size == 1 and not shape:
            return ref._replace(spec=SCALAR)
        return ref._replace(spec=dense((1, size) if size == whole else (size,)))

    inputs = list(map(flat, node.inputs))
    if position is not None:
        inputs[position] = inputs[position]._replace(block=RESULT)
    outputs: list[Ref | None] = node.outputs if shape else [None] * len(node.outputs)
    return replace(node, outputs=outputs, inputs=inputs, parameters=shape or (), epilogue=[])


def host_stages(graph: Graph) -> None:
    """Gives the kernel "stages" to chains of formulas, to those that broadcast a row, and to sums left over."""
    for place, node in enumerate(graph.nodes):
        out = node.outputs[0] if node.outputs else None
        if node.kernel in CHANNEL_SUMS:
            stages = [as_stage(node), *node.epilogue]
            graph.nodes[place] = Node("stages", [None], [], node.parameters, epilogue=stages)
        elif (
            out
            and node.is_formula
            and (counts := channel_counts(node)) is not None
            and (counts or node.epilogue)
        ):
            channels = max(counts, default=1)
            stages = [as_stage(node), *node.epilogue]
            graph.nodes[place] = Node(
                "stages", [out], [], (out.spec.size // channels, channels), epilogue=stages
            )
