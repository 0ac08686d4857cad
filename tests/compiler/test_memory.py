import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mlcore
from mlcore.compiler.graph import Graph, Node, drop_unused
from mlcore.compiler.memory import ALIGNMENT, place_blocks
from mlcore.compiler.spec import dense


def graph_of(nodes):
    """From each node's (size, the blocks that it reads). Block 0 is the input, and the last is the output."""
    graph = Graph()
    refs = [graph.new_input(dense((1,)))]
    for size, sources in nodes:
        inputs = [refs[source % len(refs)] for source in sources]
        refs.append(graph.new_block(dense((size,))))
        graph.nodes.append(Node("add", [refs[-1]], inputs))
    graph.outputs = [refs[-1].block]
    return graph


def test_a_chain_needs_two_blocks():
    offsets, size = place_blocks(graph_of([(256, [-1])] * 10))
    assert size == 2 * 256 * 4
    assert sorted(offsets) == list(range(1, 10))  # neither the input nor the output


def test_a_block_lives_until_an_epilogue_has_read_it():
    graph = graph_of([(256, [-1])] * 4)
    graph.nodes[-1].epilogue.append(Node("add", [None], graph.nodes[0].outputs))
    assert len(set(place_blocks(graph)[0].values())) == 3


def test_what_nothing_needs_is_dropped():
    graph = graph_of([(1, [0]), (1, [1]), (1, [0]), (1, [3])])
    drop_unused(graph)
    assert [node.outputs[0].block for node in graph.nodes] == [3, 4]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 200), st.lists(st.integers(0, 30), max_size=3)), min_size=3, max_size=20
    )
)
def test_blocks_that_live_together_never_overlap(nodes):
    graph = graph_of(nodes)
    offsets, size = place_blocks(graph)
    ends = {block: start + graph.block_bytes[block] for block, start in offsets.items()}
    assert all(offsets[block] % ALIGNMENT == 0 and end <= size for block, end in ends.items())
    for early, late in itertools.combinations(sorted(offsets), 2):
        if any(ref.block == early for node in graph.nodes[late - 1 :] for ref in node.inputs):
            assert min(ends[early], ends[late]) <= max(offsets[early], offsets[late])


@pytest.mark.parametrize(
    ("nodes", "in_place"),
    [
        ([(16, [0]), (16, [1]), (16, [2])], True),
        ([(16, [0]), (16, [1]), (16, [1, 2])], False),
        ([(1, [0]), (16, [1]), (16, [2])], False),
    ],
    ids=["last reader", "read again", "broadcast"],
)
def test_a_formula_writes_over_an_input_that_is_done_with(nodes, in_place):
    graph = graph_of(nodes)
    graph.nodes[1].is_formula = True
    offsets, _ = place_blocks(graph)
    assert (offsets[1] == offsets[2]) == in_place


@pytest.mark.parametrize(
    "rest",
    [
        lambda h: h + h.T,
        lambda h: h * h,
        lambda h: h - h[0],
        lambda h: (h * 2).tanh() + h,
        lambda h: h / h[0, 0],
    ],
    ids=["transposed", "twice", "its own row", "later in a chain", "its own element"],
)
def test_writing_in_place_changes_no_result(rest):
    def function(x):
        return rest(x.softmax(1)).softmax(1)

    x = mlcore.randn(70, 70)
    with mlcore.device.overridden(poison=True):
        assert_allclose(mlcore.compile(function)(x), function(x), rtol=1e-5)
