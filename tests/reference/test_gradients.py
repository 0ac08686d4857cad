"""The reference's gradients against central differences of its functions."""

import numpy as np
import pytest

from mlcore import reference

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


def positive(*shape):
    return rng.uniform(0.5, 2, shape)


def call(name, *args, **options):
    """Float arrays among `args` are differentiated; `options` are constants."""
    return pytest.param(name, args, options, id=name)


UNARY = ["neg", "exp", "abs", "sin", "cos", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "clone"]
REDUCTIONS = ["mean", "sum", "none"]
LABELS = np.array([0, 2, 1, 2])
CALLS = [
    *(call(name, normal(3, 4)) for name in UNARY),
    *(call(name, positive(3, 4)) for name in ["log", "sqrt"]),
    *(call(name, positive(2, 1, 4), positive(3, 1)) for name in ["add", "sub", "mul", "div", "pow"]),
    *(call(name, normal(2, 3, 4), 1) for name in ["softmax", "log_softmax"]),
    call("gelu", normal(9), approximate="tanh"),
    call("leaky_relu", normal(9), 0.3),
    call("clamp", normal(20), -0.5, 0.7),
    call("where", normal(3, 4) > 0, normal(4), normal(3, 1)),
    call("dropout", normal(9), 0.25, keep=normal(9) > 0),
    *(
        call("matmul", normal(*a), normal(*b))
        for a, b in [
            ((3, 4), (4, 2)),
            ((4,), (4,)),
            ((4,), (2, 4, 3)),
            ((2, 3, 4), (4,)),
            ((2, 1, 3, 4), (3, 4, 2)),
        ]
    ),
    call("linear", normal(2, 3, 4), normal(5, 4), normal(5)),
    call("linear", normal(4), normal(5, 4)),
    call(
        "conv_transpose2d",
        normal(2, 4, 3, 4),
        normal(4, 3, 3, 2),
        normal(6),
        (2, 3),
        (1, 0),
        (1, 2),
        2,
        (1, 2),
    ),
    call("batch_norm", normal(3, 2, 4), None, None, normal(2), normal(2), training=True),
    call("batch_norm", normal(3, 2), np.array([1, -1]), np.array([2, 3]), eps=0.5),
    call("conv2d", normal(2, 4, 7, 6), normal(6, 2, 3, 2), normal(6), (2, 1), (1, 2), (1, 2), 2),
    call("conv2d", normal(1, 2, 5, 4), normal(3, 2, 2, 4), padding="same"),
    call("conv2d", normal(1, 2, 7, 7), normal(3, 2, 2, 2), stride=3),
    call("conv1d", normal(2, 4, 9), normal(2, 2, 3), normal(2), 2, 1, 2, 2),
    call("max_pool2d", normal(2, 2, 6, 5), 3, 2, 1, ceil_mode=True),
    call("max_pool2d", normal(1, 2, 6, 5), 2, 1, dilation=2),
    call("avg_pool2d", normal(2, 2, 6, 5), 3, 2, 1, ceil_mode=True),
    call("avg_pool2d", normal(2, 2, 6, 5), 3, 2, 1, count_include_pad=False),
    call("adaptive_avg_pool2d", normal(2, 2, 7, 3), (3, 4)),
    *(call(name, normal(2, 3, 4), dim) for name in ["sum", "mean"] for dim in [None, -1, (0, 2)]),
    *(call(name, normal(2, 3, 4), dim) for name in ["max", "min"] for dim in [None, -2]),
    *(call(name, normal(2, 3, 4), 1, keepdim=True) for name in ["sum", "mean", "max", "min"]),
    *(call(name, normal(2, 3, 4), (4, -1)) for name in ["reshape", "view"]),
    call("flatten", normal(2, 3, 4), 1),
    call("squeeze", normal(2, 1, 4), 1),
    call("unsqueeze", normal(2, 4), -1),
    call("transpose", normal(2, 3, 4), 0, 2),
    call("permute", normal(2, 3, 4), (1, 2, 0)),
    call("expand", normal(3, 1), (2, -1, 4)),
    call("getitem", normal(3, 5), (LABELS, slice(1, None, 2))),
    call("embedding", LABELS, normal(4, 3)),
    call("cat", [normal(2, 3), normal(2, 1)], 1),
    call("stack", [normal(2, 3), normal(2, 3)], -1),
    call("pad", normal(3, 4), (2, -1, 0, 1), value=5.0),
    *(call("pad", normal(1, 3, 4), (3, 1, 0, 2), mode) for mode in ["reflect", "replicate", "circular"]),
    call("cross_entropy", normal(2, 3, 2), LABELS.reshape(2, 2)),
    call("cross_entropy", normal(3), np.array(1), reduction="none"),
]
for reduction in REDUCTIONS:
    options = {"weight": positive(3), "reduction": reduction}
    CALLS += [
        call("nll_loss", normal(4, 3), LABELS, ignore_index=1, **options),
        call("cross_entropy", normal(4, 3), LABELS, ignore_index=1, label_smoothing=0.1, **options),
        call("cross_entropy", normal(4, 3), positive(4, 3), label_smoothing=0.1, **options),
        call(
            "binary_cross_entropy_with_logits", normal(4, 3), normal(4, 3), pos_weight=positive(3), **options
        ),
        call("mse_loss", normal(4, 3), normal(4, 3), reduction=reduction),
        call("l1_loss", normal(4, 3), normal(4, 3), reduction=reduction),
        call("huber_loss", normal(4, 3), normal(4, 3), reduction=reduction, delta=0.8),
    ]


def central_differences(function, x, step=1e-6):
    slopes = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        middle = x[index]
        x[index] = middle + step
        above = function()
        x[index] = middle - step
        slopes[index] = (above - function()) / (2 * step)
        x[index] = middle
    return slopes


@pytest.mark.parametrize(("name", "args", "options"), CALLS)
def test_gradient(name, args, options):
    def forward():
        result = getattr(reference, name)(*args, **options)
        return result[0] if isinstance(result, tuple) else result

    dy = np.random.default_rng(1).normal(size=forward().shape)
    gradients = getattr(reference, f"{name}_gradient")(dy, *args, **options)
    operands = args[0] if isinstance(args[0], list) else args
    operands = [x for x in operands if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
    for x, gradient in zip(operands, gradients, strict=True):
        slopes = central_differences(lambda: np.sum(forward() * dy), x)
        assert gradient.shape == x.shape
        np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7)


def test_every_gradient_is_checked():
    names = {name.removesuffix("_gradient") for name in dir(reference) if name.endswith("_gradient")}
    assert names == {each.id for each in CALLS}


def test_float32_operands_are_widened():
    assert reference.add(np.float32([1]), b=np.float32([2**-40])) == 1 + 2**-40


def test_the_padding_row_of_an_embedding_gets_no_gradient():
    (gradient,) = reference.embedding_gradient(np.ones((4, 1)), LABELS, normal(3, 1), padding_idx=0)
    assert gradient.tolist() == [[0], [1], [2]]
