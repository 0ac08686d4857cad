"""Writes a finished graph as native instructions."""

from mlcore._native import Instruction, Operand, Plan
from mlcore.compiler.graph import RESULT, Graph, Node, Ref
from mlcore.compiler.memory import place_blocks
from mlcore.compiler.spec import BOOL, FLOAT32, INT32, INT64

DTYPE_CODES = {FLOAT32: 0, INT64: 1, BOOL: 2, INT32: 3}  # DType in plan.h


def lower(graph: Graph) -> Plan:
    offsets, arena_bytes = place_blocks(graph)
    slots = {block: slot for slot, block in enumerate(graph.inputs + graph.outputs)}
    arena = len(slots)

    def operand(ref: Ref | None) -> Operand:
        if ref is None or ref.block == RESULT:
            return Operand()
        slot, offset = slots.get(ref.block, arena), offsets.get(ref.block, 0) + ref.offset
        return Operand(slot, offset, DTYPE_CODES[ref.spec.dtype], ref.spec.shape, ref.spec.strides)

    def instruction(node: Node) -> Instruction:
        operands = [operand(ref) for ref in (*node.outputs, *node.inputs)]
        return Instruction(
            node.kernel,
            operands,
            node.parameters,
            *(list(map(instruction, stages)) for stages in (node.epilogue, node.prologue)),
        )

    read = {ref.block for node in graph.nodes for ref in node.reads()}
    return Plan(
        list(map(instruction, graph.nodes)),
        [graph.block_bytes[block] if block in read else 0 for block in graph.inputs],
        [graph.block_bytes[block] for block in graph.outputs],
        arena_bytes,
        [slots[ref.block] for node in graph.nodes for ref in node.written()],
    )
