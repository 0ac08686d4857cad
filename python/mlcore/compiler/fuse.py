"""Rewrites that save a pass over memory. Each leaves the results as they were, up to rounding."""

from collections.abc import Callable
from dataclasses import replace

from mlcore.compiler.graph import Graph, Node, Ref
from mlcore.compiler.spec import dense
from mlcore.compiler.stages import as_stage, channel_counts, sum_shape
from mlcore.compiler.wiring import CHANNEL_DIMS, Wiring, covers, row_length

Rewrite = Callable[[Graph], None]

TAKES_BIAS = {"matmul", "conv2d"}
TAKES_PROLOGUE = {"conv2d", "conv2d_weight_gradient", "pool"}
SGD_KERNELS = {"sgd", "sgd_momentum", "sgd_nesterov"}
MOST_STAGES = 6  # in an epilogue: on a GPU they travel among the kernel's arguments
MOST_SGD_DEPTH = 2048  # a fused update needs each sum in one piece, and a longer one falls out of cache


def _absorb(graph: Graph, merge: Callable[[Node, Node, int], bool]) -> None:
    """Offers each formula to the kernel that makes one of its inputs: merge(host, formula, which input).

    A host that accepts takes the formula's output, and moves to its place if it has to wait for an operand.
    """
    wiring = Wiring(graph)
    for formula in graph.nodes:
        out = formula.outputs[0] if formula.is_formula else None
        sources = [
            (i, source)
            for i, ref in enumerate(formula.inputs)
            if out and ref.spec is out.spec and (source := wiring.sole_source(ref))
        ]
        # Products come first, since their arithmetic hides the wait for memory, and then the latest to run.
        sources.sort(
            key=lambda item: (item[1][0].kernel in CHANNEL_DIMS, wiring.places[item[1][0]]), reverse=True
        )
        for i, (host, result) in sources:
            if out and merge(host, formula, i):
                place = wiring.places.pop(formula)
                if not wiring.are_ready(formula.inputs[:i] + formula.inputs[i + 1 :], host):
                    wiring.places[host] = place
                host.outputs[0] = Ref(out.block, 0, result.spec)
                wiring.producers[out.block] = host
                break
    graph.nodes = wiring.ordered()


def fuse_bias(graph: Graph) -> None:
    """`x @ w + b` and `conv2d(x, w) + b[:, None, None]` add the bias as they store their sums."""

    def merge(host: Node, add: Node, position: int) -> bool:
        if add.kernel != "add" or host.kernel not in TAKES_BIAS or len(host.inputs) > 2 or host.epilogue:
            return False
        bias = add.inputs[1 - position]
        if {row_length(bias.spec, add.inputs[position].spec)} != channel_counts(host):
            return False
        host.inputs.append(bias._replace(spec=dense((bias.spec.size,))))
        return True

    _absorb(graph, merge)


def fuse_formulas(graph: Graph) -> None:
    """Activations, their masks, residuals, gradient sums and batch norm run on a result while it is in cache."""

    def merge(host: Node, formula: Node, position: int) -> bool:
        ours, theirs = channel_counts(formula), channel_counts(host)
        if ours is None or theirs is None or len(ours | theirs) > 1 or len(host.epilogue) == MOST_STAGES:
            return False
        host.epilogue.append(as_stage(formula, position))
        return True

    _absorb(graph, merge)


def fuse_channel_sums(graph: Graph) -> None:
    """Batch norm's statistics, and the sums for its gradient or a bias's, are taken as their input is made."""
    wiring = Wiring(graph)
    for node in graph.nodes:
        shape = sum_shape(node)
        source = wiring.source(node.inputs[0]) if shape else None
        if not shape or not source or (counts := channel_counts(host := source[0])) is None:
            continue
        if (
            counts <= {shape[1]}
            and len(host.epilogue) < MOST_STAGES
            and wiring.are_ready(node.inputs[1:], host)
        ):
            host.epilogue.append(as_stage(node, 0))
            del wiring.places[node]
            wiring.producers.update((ref.block, host) for ref in node.results())
    graph.nodes = wiring.ordered()


def normalise_on_reading(graph: Graph) -> None:
    """Between two convolutions, relu(batch_norm(x)) is never stored: its readers work it out from x."""
    wiring = Wiring(graph)
    for relu in graph.nodes:
        source = wiring.sole_source(relu.inputs[0]) if relu.kernel == "relu" else None
        out = relu.outputs[0] if source else None
        if not source or not out or source[0].kernel != "normalise" or relu.inputs[0].spec is not out.spec:
            continue
        norm, rows = source
        operands, channels, readers = norm.inputs[:4], rows.spec.shape[1], wiring.readers[out.block]
        if (
            wiring.sole_source(operands[0])
            or operands[0].spec is not rows.spec
            or channel_counts(norm) is None
        ):
            continue  # with fixed statistics it is cheaper as an epilogue

        def can_recompute(reader: Node | None, out: Ref = out, channels: int = channels) -> bool:
            if reader is None or not covers(read := reader.inputs[0], out) or reader.inputs[1:].count(read):
                return False
            if reader.kernel == "relu_gradient":
                return reader.is_formula and reader.inputs[1].spec is read.spec
            return reader.kernel in TAKES_PROLOGUE and read.spec.shape[1] == channels

        if len(set(readers)) < len(readers) or not all(map(can_recompute, readers)):
            continue
        for reader in filter(None, readers):
            if reader.kernel == "relu_gradient":
                reader.kernel = "normalised_relu_gradient"
                reader.inputs = [*operands, reader.inputs[1]._replace(spec=rows.spec)]
                reader.outputs = [ref._replace(spec=rows.spec) for ref in reader.results()]
            else:
                reader.inputs[0] = operands[0]._replace(spec=reader.inputs[0].spec)
                reader.prologue = [as_stage(replace(norm, kernel="normalised_relu", inputs=operands))]
        del wiring.places[norm], wiring.places[relu]
    graph.nodes = wiring.ordered()


def mask_before_unpooling(graph: Graph) -> None:
    """Behind ReLU and a max pool, only the winners get a gradient, so the pooled values can be its mask."""
    wiring = Wiring(graph)
    replacements: dict[Node, list[Node]] = {}
    for mask in graph.nodes:
        source = wiring.sole_source(mask.inputs[1]) if mask.kernel == "relu_gradient" else None
        if not source or not _is_max_unpooling(source[0]):
            continue
        unpool, result = source
        dy, winners = unpool.inputs
        pool = wiring.producers.get(winners.block)
        pooled = pool.outputs[0] if pool and pool.inputs[0] == mask.inputs[0] else None
        if pooled and mask.inputs[1] == result:
            masked = graph.new_block(pooled.spec)
            replacements[unpool] = []
            replacements[mask] = [
                replace(mask, outputs=[masked], inputs=[pooled, dy], epilogue=[]),
                replace(unpool, outputs=mask.outputs, inputs=[masked, winners]),
            ]
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]


def sum_before_unpooling(graph: Graph) -> None:
    """A max pool's gradient only moves values about, so a bias's gradient can sum the smaller tensor."""
    wiring = Wiring(graph)
    for node in graph.nodes:
        shape = sum_shape(node) if node.kernel == "sum" else None
        source = wiring.source(node.inputs[0]) if shape else None
        if shape and source and _is_max_unpooling(source[0]) and source[1].spec.shape[1] == shape[1]:
            node.inputs[0] = pooled = source[0].inputs[0]
            node.parameters = 1, pooled.spec.size // shape[1], shape[1]


def _is_max_unpooling(node: Node) -> bool:
    return node.kernel == "pool_gradient" and len(node.inputs) == 2


def fuse_sgd(graph: Graph) -> None:
    """A weight is updated as its gradient is computed, so the gradient never reaches memory."""
    wiring = Wiring(graph)
    last_reads = {
        ref.block: wiring.places[node] for node in graph.nodes if not node.writes for ref in node.reads()
    }
    for update in graph.nodes:
        source = wiring.sole_source(update.inputs[1]) if update.kernel in SGD_KERNELS else None
        if not source:
            continue
        host, weight = source[0], update.inputs[0]
        if host.kernel != "matmul" or host.epilogue or host.inputs[0].spec.shape[-1] > MOST_SGD_DEPTH:
            continue
        # The host stays where it is, so it must come after the weight's last reader.
        if weight.spec.size > 1 and last_reads.get(weight.block, -1) < wiring.places[host]:
            host.outputs[0] = None
            host.epilogue.append(as_stage(update, 1))
            del wiring.places[update]
    graph.nodes = wiring.ordered()


# These assume nothing about the inputs. fuse_sgd needs each weight to be the only input on its storage.
ALIAS_SAFE_FUSIONS: tuple[Rewrite, ...] = (
    fuse_bias,
    mask_before_unpooling,
    sum_before_unpooling,
    normalise_on_reading,
    fuse_formulas,
    fuse_channel_sums,
)
FUSIONS: tuple[Rewrite, ...] = (*ALIAS_SAFE_FUSIONS, fuse_sgd)
