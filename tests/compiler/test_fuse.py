"""Each fusion fires where it should, stays away where it must, and changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlcore
import mlcore.nn.functional as F
from mlcore import optim
from mlcore.program import Cache, Program
from mlcore.train import step as step_module

X, W, B = (5, 6), (6, 6), (6,)
IMAGES, FILTERS = (2, 6, 6, 6), (6, 6, 3, 3)


def parts(node):
    return *node.prologue, node, *node.epilogue


@pytest.fixture
def kernels_of(monkeypatch):
    """Trains with and without fusions, checks that both agree, and names the fused plan's kernels.

    The first shape is the input's and the rest are parameters'. A name reads "matmul+relu" with an epilogue.
    """

    def train(function, shapes, fused, max_grad_norm, settings):
        programs = []

        def program(*arguments, fusions):
            programs.append(Program(*arguments, fusions=fusions if fused else ()))
            return programs[-1]

        monkeypatch.setattr(step_module, "Program", program)
        monkeypatch.setattr(step_module, "_plans", Cache())
        mlcore.manual_seed(0)
        x, *weights = (mlcore.randn(shape) * 0.3 for shape in shapes)
        optimizer = optim.SGD([w.requires_grad_() for w in weights], lr=0.1, **settings)
        step = mlcore.train_step(lambda: function(x, *weights).sum().sin(), optimizer, max_grad_norm)
        with mlcore.device.overridden(poison=True):
            losses = [step().item() for _ in range(2)]
        (only,) = programs
        return (
            ["+".join(n.kernel for n in parts(node) if n.kernel != "stages") for node in only.graph.nodes],
            losses,
            weights,
        )

    def compare(function, *shapes, max_grad_norm=None, **settings):
        optimizer_settings = {"momentum": 0, **settings}
        results = [
            train(function, shapes, fused, max_grad_norm, optimizer_settings) for fused in (True, False)
        ]
        (names, losses, weights), (plain_names, plain_losses, plain_weights) = results
        assert not any("+" in name for name in plain_names)
        for ours, plain in zip([losses, *weights], [plain_losses, *plain_weights]):
            assert_allclose(ours, plain, rtol=1e-5, atol=1e-5, equal_nan=False)
        return names

    return compare


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w, b: x @ w + b, (X, W, B)),
        (lambda x, w, b: b + x @ w, ((2, 5, 6), W, B)),
        (lambda x, w, b: (F.conv2d(x, w) + b[:, None, None]) / 100, (IMAGES, FILTERS, B)),
    ],
)
def test_a_bias_joins_its_product(kernels_of, function, shapes):
    assert not any("add" in name for name in kernels_of(function, *shapes))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w, b: (x @ w + b[:, None]).tanh(), (W, W, B)),
        (lambda x, w, b: ((x @ w).relu() + b).tanh(), (X, W, B)),
        (lambda x, w, b: (F.linear(x, w, b) + b).tanh(), (X, W, B)),
        (lambda x, w, b: (F.conv2d(x, w, padding=1) + b).tanh(), (IMAGES, FILTERS, B)),
    ],
    ids=["by row", "after the activation", "a second one", "along the width"],
)
def test_what_only_looks_like_a_bias_stays_apart(kernels_of, function, shapes):
    assert any("add" in name for name in kernels_of(function, *shapes))


@pytest.mark.parametrize("name", ["relu", "sigmoid", "tanh"])
def test_an_activation_and_its_gradient_join_their_products(kernels_of, name):
    activation = getattr(F, name)
    dense = kernels_of(lambda x, w, v: activation(x @ w) @ v, X, W, W)
    assert {f"matmul+{name}", f"matmul+{name}_gradient"} <= set(dense)
    images = kernels_of(lambda x, w, v: F.conv2d(activation(F.conv2d(x, w)), v), IMAGES, FILTERS, FILTERS)
    assert {f"conv2d+{name}", f"conv2d_input_gradient+{name}_gradient"} <= set(images)


def test_a_residual_and_its_gradient_sum_join_their_products(kernels_of):
    def block(x, w, v):
        h = (x @ w).tanh()
        return (h + h @ v).relu()

    assert {"matmul+add+relu", "matmul+add+tanh_gradient"} <= set(kernels_of(block, X, W, W))


@pytest.mark.parametrize(
    "rest",
    [
        lambda h: h.relu() + h.sum(),
        lambda h: h[1:].relu(),
        lambda h: h.relu() * h.T.sum(),
        lambda h: F.silu(h),
    ],
    ids=["second reader", "part of it", "reader of a view", "read by the gradient"],
)
def test_a_product_that_is_needed_whole_is_stored(kernels_of, rest):
    assert kernels_of(lambda x, w: rest(x @ w), X, W)[0] == "matmul"


def test_the_relu_mask_moves_before_unpooling(kernels_of):
    names = kernels_of(lambda x, w: F.max_pool2d(F.conv2d(x, w).relu(), 3, 1, 1), IMAGES, FILTERS)
    assert names.index("relu_gradient") < names.index("pool_gradient")


@pytest.mark.parametrize("rest", [lambda h: F.avg_pool2d(h, 2), lambda h: F.max_pool2d(h, 2) + h.mean()])
def test_the_relu_mask_stays_when_losers_get_a_gradient(kernels_of, rest):
    names = kernels_of(lambda x, w: rest(F.conv2d(x, w).relu()), IMAGES, FILTERS)
    kernels = "+".join(names).split("+")
    assert kernels.index("relu_gradient") > kernels.index("pool_gradient")


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ("sgd", {"weight_decay": 0.1}),
        ("sgd_momentum", {"momentum": 0.9}),
        ("sgd_nesterov", {"momentum": 0.9, "nesterov": True}),
    ],
)
def test_sgd_joins_the_weight_gradient(kernels_of, kernel, settings):
    names = kernels_of(lambda x, w, v: F.linear((x @ w).tanh(), v), X, W, W, **settings)
    assert names.count(f"matmul+{kernel}") == 2


@pytest.mark.parametrize(
    ("function", "clip"),
    [
        (lambda x, w: (x @ w).tanh() @ w, None),
        (lambda x, w: (x @ w).tanh() @ w.T, None),
        (lambda x, w: (x @ w).sum() + (w * w).sum(), None),
        (lambda x, w: x @ w, 0.01),
    ],
    ids=["called twice", "tied", "penalised", "clipped"],
)
def test_sgd_waits_for_the_whole_gradient(kernels_of, function, clip):
    assert "sgd" in kernels_of(function, X, W, max_grad_norm=clip)


def test_sgd_waits_for_the_weights_last_reader(kernels_of):
    names = kernels_of(lambda x, w, v: (x @ w @ v.detach()).tanh() @ v, X, W, W)
    assert (names.count("sgd"), names.count("matmul+sgd")) == (1, 1)


def test_sgd_waits_for_a_reader_of_the_same_memory(rng):
    x, first, second = rng.standard_normal((3, 4, 4), np.float32)
    w, v = mlcore.nn.Parameter(first), mlcore.nn.Parameter(second)
    alias = v.detach()
    mlcore.train_step(lambda: (x @ w @ alias @ v).sum(), optim.SGD([w, v], lr=1))()
    assert_allclose(w, first - x.T @ np.ones((4, 4)) @ second.T @ second.T, rtol=1e-5, atol=1e-5)


def normalised(x, scale=None, shift=None):
    return F.batch_norm(x, None, None, scale, shift, training=True)


def conv(x, w):
    return F.conv2d(x, w, padding=1)


def test_channel_sums_join_what_makes_their_input(kernels_of):
    names = kernels_of(
        lambda x, w, g, v: conv(normalised(conv(x, w), g).tanh(), v).mean(), IMAGES, FILTERS, B, FILTERS
    )
    assert {"conv2d+moments", "conv2d_input_gradient+tanh_gradient+centred_sums"} <= set(names)
    names = kernels_of(lambda x, w, b, v: F.linear(x, w, b).tanh() @ v, X, W, B, W)
    assert "matmul+tanh_gradient+sum" in names


@pytest.mark.parametrize(
    "make", [lambda x, w: (x * w[0, 0]).tanh(), lambda x, w: x @ w], ids=["formula", "product"]
)
@pytest.mark.parametrize("dims", [[0, (0, 1)], [(0, 1), 0]], ids=str)
def test_sums_of_two_widths_share_an_input(kernels_of, make, dims):
    def function(x, w):
        h = make(x, w)
        return sum(h.sum(dim).sin().mean() for dim in dims)

    kernels_of(function, (3, 5, 6), W)


@pytest.mark.parametrize(
    ("rest", "fused"),
    [
        (conv, "normalised_relu+conv2d"),
        (lambda h, v: conv(h, v) * conv(h, v.tanh()), "normalised_relu+conv2d_weight_gradient"),
        (lambda h, v: conv(F.avg_pool2d(h, 3, 2, 1), v), "normalised_relu+pool"),
        (lambda h, v: conv(F.max_pool2d(h, 3, 2, 1), v), "normalised_relu+pool"),
        (lambda h, v: conv(h, v) + h, None),
        (lambda h, v: conv(h[1:], v), None),
        (lambda h, v: conv(h.transpose(1, 3), v), None),
    ],
    ids=["convolution", "two of them", "average", "maximum", "second reader", "part of it", "other channels"],
)
def test_batch_norm_and_relu_are_worked_out_by_their_readers(kernels_of, rest, fused):
    names = kernels_of(
        lambda x, w, g, b, v: rest(normalised(conv(x, w), g, b).relu(), v).mean(),
        IMAGES,
        FILTERS,
        B,
        B,
        FILTERS,
    )
    assert any(name.startswith(fused) for name in names) if fused else "normalised_relu" not in "".join(names)


def test_fixed_statistics_are_an_epilogue(kernels_of):
    mean, variance = np.linspace(-1, 1, 6), np.linspace(1, 2, 6)

    def function(x, v):
        return conv(F.batch_norm(conv(x, v.detach()), mean, variance, variance, mean).relu(), v).mean()

    assert "conv2d+normalise+relu" in kernels_of(function, IMAGES, FILTERS)


@pytest.mark.parametrize(
    ("rest", "is_first"),
    [
        (lambda h: F.max_pool2d(h.relu(), 3, 2, 1), True),
        (lambda h: F.avg_pool2d(h, 3, 2, 1), False),
        (lambda h: F.max_pool2d(h, 2) + h.mean(), False),
    ],
    ids=["maximum", "average", "second reader"],
)
def test_a_bias_gradient_is_summed_before_unpooling(kernels_of, rest, is_first):
    names = kernels_of(lambda x, w, b: rest(F.conv2d(x, w, b)).mean(), IMAGES, FILTERS, B)
    kernels = "+".join(names).split("+")
    assert ("sum" not in kernels[kernels.index("pool_gradient") :]) == is_first


@pytest.mark.parametrize(
    ("function", "fused"),
    [
        (lambda x, w, b: (x * 2 + 1).tanh() @ w + b, "+add+tanh"),
        (lambda x, w, b: (x * b).tanh() @ w, "+tanh"),
        (lambda x, w, b: ((x @ w).relu() - b.detach()).tanh(), "+tanh"),
    ],
    ids=["scalars", "a row", "a row after a product"],
)
def test_formulas_form_chains(kernels_of, function, fused):
    assert any(name.endswith(fused) for name in kernels_of(function, X, W, B))


def test_a_chain_stops_at_a_second_reader(kernels_of):
    def function(x, w):
        h = x * 2
        return h.tanh() @ w + h

    assert "tanh" in kernels_of(function, X, W)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("columns", [1, 2, 17])
def test_moments_join_a_product_of_any_width(kernels_of, transposed, columns):
    kernels_of(lambda x, w: normalised((x.T if transposed else x) @ w).exp().mean(), W, (6, columns))
