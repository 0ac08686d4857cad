"""What the rewrites need to know about a graph: who makes each block, and who reads it."""

from collections import defaultdict

from mlcore.compiler.graph import Graph, Node, Ref
from mlcore.compiler.spec import Spec

# The kernels that take an epilogue, and the dimension of their output that is innermost in memory.
CHANNEL_DIMS = {"matmul": -1, "conv2d": 1, "conv2d_input_gradient": 1, "pool_gradient": 1}


class Wiring:
    def __init__(self, graph: Graph) -> None:
        self.places = {node: place for place, node in enumerate(graph.nodes)}
        self.producers = {ref.block: node for node in graph.nodes for ref in node.results()}
        # By block, a node for each time that it is read. None stands for the plan's caller.
        self.readers: dict[int, list[Node | None]] = defaultdict(
            list, {block: [None] for block in graph.outputs}
        )
        for node in graph.nodes:
            for ref in node.reads():
                self.readers[ref.block].append(node)

    def source(self, ref: Ref) -> tuple[Node, Ref] | None:
        """The node and first output that `ref` reads all of."""
        node = self.producers.get(ref.block)
        result = node.outputs[0] if node and node.outputs else None
        return (node, result) if node and result and covers(ref, result) else None

    def sole_source(self, ref: Ref) -> tuple[Node, Ref] | None:
        """The same, if nothing else reads any of it."""
        return self.source(ref) if len(self.readers[ref.block]) == 1 else None

    def are_ready(self, refs: list[Ref], node: Node) -> bool:
        """Whether these are all made before `node` runs."""
        makers = (self.producers.get(ref.block) for ref in refs)
        return all(maker is None or self.places[maker] < self.places[node] for maker in makers)

    def ordered(self) -> list[Node]:
        return sorted(self.places, key=self.places.__getitem__)


def covers(view: Ref, whole: Ref) -> bool:
    return view.block == whole.block and view.spec.is_dense and view.spec.size == whole.spec.size


def row_length(operand: Spec, result: Spec) -> int | None:
    """The size of an operand that is broadcast along all but the dimension that is innermost in `result`."""
    dims = zip(operand.shape[::-1], operand.strides[::-1], result.strides[::-1])
    varying = [(step, result_step) for n, step, result_step in dims if n > 1]
    return operand.size if varying == [(1, 1)] else None
