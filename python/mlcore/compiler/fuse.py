"""Rewrites that save a pass over memory. Each leaves the results as they were, up to rounding."""

from collections.abc import Callable
from dataclasses import replace

from mlcore.compiler.graph import RESULT, Graph, Node, Ref
from mlcore.compiler.spec import SCALAR, dense

Rewrite = Callable[[Graph], None]

TAKES_BIAS = {"matmul": -1, "conv2d": 1}  # the output's dimension that the bias runs along
TAKES_EPILOGUE = {"matmul", "conv2d", "conv2d_input_gradient"}
SGD_KERNELS = {"sgd", "sgd_momentum", "sgd_nesterov"}
MOST_SGD_DEPTH = 2048  # a fused update needs each sum in one piece, and a longer one falls out of cache


class _Wiring:
    def __init__(self, graph: Graph) -> None:
        self.producers, self._readers = graph.producers(), graph.reader_counts()

    def sole_source(self, ref: Ref) -> tuple[Node, Ref] | None:
        """The node and output that `ref` reads all of, if nothing else reads any of it."""
        node = self.producers.get(ref.block)
        result = node.outputs[0] if node else None
        if node and result and result.block == ref.block and self._readers[ref.block] == 1:
            return (node, result) if ref.spec.is_dense and ref.spec.size == result.spec.size else None
        return None


def _absorb(graph: Graph, merge: Callable[[Node, Ref, Node, int], bool]) -> None:
    """Offers each formula to the kernel that makes one of its inputs: merge(host, result, formula, input).

    A host that accepts moves to the formula's place, where all their inputs are ready, and takes its output.
    """
    wiring = _Wiring(graph)
    places = {node: place for place, node in enumerate(graph.nodes)}
    for formula in graph.nodes:
        out = formula.outputs[0] if formula.is_formula else None
        for i, ref in enumerate(formula.inputs):
            source = wiring.sole_source(ref)
            if out and source and ref.spec is out.spec and merge(*source, formula, i):
                host, result = source
                host.outputs[0] = Ref(out.block, 0, result.spec)
                wiring.producers[out.block] = host
                places[host] = places.pop(formula)
                break
    graph.nodes = sorted(places, key=places.__getitem__)


def _as_stage(formula: Node, position: int) -> Node:
    """`formula` for an epilogue, where operands are flat. The host's result is the input at `position`."""
    inputs = [
        ref._replace(spec=SCALAR if ref.spec.size == 1 else dense((ref.spec.size,))) for ref in formula.inputs
    ]
    inputs[position] = inputs[position]._replace(block=RESULT)
    return replace(formula, outputs=[None] * len(formula.outputs), inputs=inputs)


def fuse_bias(graph: Graph) -> None:
    """`x @ w + b` and `conv2d(x, w) + b[:, None, None]` add the bias as they store their sums."""

    def merge(host: Node, result: Ref, add: Node, position: int) -> bool:
        if add.kernel != "add" or host.kernel not in TAKES_BIAS or len(host.inputs) > 2 or host.epilogue:
            return False
        total, bias = add.inputs[position].spec, add.inputs[1 - position]
        # The bias must vary along the innermost dimension in memory, and no other.
        varying = [
            (n, step, total_step)
            for n, step, total_step in zip(
                bias.spec.shape[::-1], bias.spec.strides[::-1], total.strides[::-1]
            )
            if n > 1
        ]
        channels = result.spec.shape[TAKES_BIAS[host.kernel]]
        if varying != [(channels, 1, 1)]:
            return False
        host.inputs.append(bias._replace(spec=dense((channels,))))
        return True

    _absorb(graph, merge)


def fuse_formulas(graph: Graph) -> None:
    """Activations, their masks, residuals and gradient sums run on a product's result while it is in cache."""

    def merge(host: Node, result: Ref, formula: Node, position: int) -> bool:
        spec = formula.inputs[position].spec
        if host.kernel not in TAKES_EPILOGUE or any(
            r.spec is not spec and r.spec.size != 1 for r in formula.inputs
        ):
            return False
        host.epilogue.append(_as_stage(formula, position))
        return True

    _absorb(graph, merge)


def mask_before_unpooling(graph: Graph) -> None:
    """Behind ReLU and a max pool, only the winners get a gradient, so the pooled values can be its mask."""
    wiring = _Wiring(graph)
    replacements: dict[Node, list[Node]] = {}
    for mask in graph.nodes:
        source = wiring.sole_source(mask.inputs[1]) if mask.kernel == "relu_gradient" else None
        if not source or source[0].kernel != "pool_gradient" or len(source[0].inputs) != 2:
            continue
        unpool, result = source
        dy, winners = unpool.inputs
        pool = wiring.producers.get(winners.block)
        pooled = pool.outputs[0] if pool and pool.inputs[0] == mask.inputs[0] else None
        if pooled and mask.inputs[1] == result:
            masked = graph.new_block(pooled.spec)
            replacements[unpool] = []
            replacements[mask] = [
                replace(mask, outputs=[masked], inputs=[pooled, dy]),
                replace(unpool, outputs=mask.outputs, inputs=[masked, winners]),
            ]
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]


def fuse_sgd(graph: Graph) -> None:
    """A weight is updated as its gradient is computed, so the gradient never reaches memory."""
    wiring = _Wiring(graph)
    places = {node: place for place, node in enumerate(graph.nodes)}
    last_reads = {ref.block: places[node] for node in graph.nodes if not node.writes for ref in node.reads()}
    for update in graph.nodes:
        source = wiring.sole_source(update.inputs[1]) if update.kernel in SGD_KERNELS else None
        if not source:
            continue
        host, weight = source[0], update.inputs[0]
        if host.kernel != "matmul" or host.epilogue or host.inputs[0].spec.shape[-1] > MOST_SGD_DEPTH:
            continue
        # The host stays where it is, so it must come after the weight's last reader.
        if weight.spec.size > 1 and last_reads.get(weight.block, -1) < places[host]:
            host.outputs[0] = None
            host.epilogue.append(_as_stage(update, 1))
            del places[update]
    graph.nodes = list(places)


# These assume nothing about the inputs. fuse_sgd needs each weight to be the only input on its storage.
ALIAS_SAFE_FUSIONS: tuple[Rewrite, ...] = (fuse_bias, mask_before_unpooling, fuse_formulas)
FUSIONS: tuple[Rewrite, ...] = (*ALIAS_SAFE_FUSIONS, fuse_sgd)
