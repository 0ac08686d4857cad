"""Compiled against eager, on graphs of random wiring."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mlcore
import mlcore.nn.functional as F
from mlcore import optim

SIDE = 4
# Each takes two earlier values and the parameters. All values are (SIDE,) * 4, so any wiring is valid.
OPS = {
    "add": lambda a, b, p: a + b,
    "subtract": lambda a, b, p: 0.5 - a - b,
    "multiply": lambda a, b, p: a * b.tanh(),
    "relu": lambda a, b, p: a.relu(),
    "sigmoid": lambda a, b, p: a.sigmoid(),
    "gelu": lambda a, b, p: F.gelu(a),
    "where": lambda a, b, p: mlcore.where(mlcore.arange(SIDE) > 1, a, b),
    "linear": lambda a, b, p: F.linear(a, p["w"], p["b"]),
    "linear relu": lambda a, b, p: F.linear(a, p["v"]).relu(),
    "residual": lambda a, b, p: a @ p["w"] + b,
    "product": lambda a, b, p: a.tanh() @ b / SIDE,
    "bias": lambda a, b, p: a + p["b"],
    "channel bias": lambda a, b, p: a + p["b"][:, None, None],
    "conv": lambda a, b, p: F.conv2d(a, p["filters"], padding=1),
    "conv pool": lambda a, b, p: F.max_pool2d(F.conv2d(a, p["filters"], p["b"], padding=1).relu(), 3, 1, 1),
    "average": lambda a, b, p: F.avg_pool2d(a, 3, 1, 1),
    "maximum": lambda a, b, p: F.max_pool2d(a + p["b"][:, None, None], 3, 1, 1),
    "strided": lambda a, b, p: F.conv_transpose2d(
        F.conv2d(a, p["filters"], None, 2, 1), p["filters"], p["b"], 2, 1, 1
    ),
    "depthwise": lambda a, b, p: F.conv2d(a, p["filters"][:, :1], padding=1, groups=SIDE),
    "norm": lambda a, b, p: normalised(a, p),
    "norm relu": lambda a, b, p: normalised(a, p).relu(),
    "norm relu conv": lambda a, b, p: F.conv2d(normalised(a, p).relu(), p["filters"], padding=1),
    "fixed norm": lambda a, b, p: F.batch_norm(a, np.arange(SIDE) / 9, np.ones(SIDE), p["w"][0], p["b"]),
    "row": lambda a, b, p: a * p["w"][1] + b,
    "channel scale": lambda a, b, p: a * p["v"][0, :, None, None],
    "summed rows": lambda a, b, p: a - b.sum((0, 1, 2)) / SIDE**3,
    "permute": lambda a, b, p: a.permute(0, 3, 1, 2),
    "transpose": lambda a, b, p: a.mT,
    "reshape": lambda a, b, p: a.flatten(1).T.reshape(a.shape),
    "cat": lambda a, b, p: mlcore.cat([a[:, 1:], b[:, :1]], 1),
    "gather": lambda a, b, p: a[[3, 0, 0, 2]],
    "expand": lambda a, b, p: a.mean(2, keepdim=True).expand(a.shape),
    "softmax": lambda a, b, p: a.softmax(1),
    "dropout": lambda a, b, p: F.dropout(a, 0.25),
    "detach": lambda a, b, p: a + b.detach(),
}
SHAPES = {"x": (SIDE,) * 4, "w": (SIDE, SIDE), "v": (SIDE, SIDE), "b": (SIDE,), "filters": (SIDE, SIDE, 3, 3)}

graphs = st.lists(
    st.tuples(st.sampled_from(list(OPS)), st.integers(0, 1), st.integers(0, 7)), min_size=2, max_size=8
)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def normalised(x, p):
    return F.batch_norm(x, None, None, p["w"][0], p["b"], training=True, eps=0.1)


def parameters():
    mlcore.manual_seed(0)
    return {name: (mlcore.randn(shape) * 0.3).requires_grad_() for name, shape in SHAPES.items()}


def forward(graph, p):
    values = [p["x"]]
    for name, *ages in graph:
        values.append(OPS[name](*(values[-1 - age % len(values)] for age in ages), p))
    return values[-1]


def loss_of(y):
    return (y * np.linspace(-1, 1, y.numel()).reshape(y.shape)).sin().mean()


def assert_same(ours, expected):
    assert [x is None for x in ours] == [x is None for x in expected]
    for a, b in zip(ours, expected):
        if b is not None:
            assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(b.numpy()).max() + 1e-9, equal_nan=False)


@quick
@given(graphs)
def test_values_and_gradients(graph):
    results = []
    for function in (mlcore.compile(forward), forward):
        p = parameters()
        with mlcore.device.overridden(poison=True):
            y = function(graph, p)
            loss_of(y).backward()
        results.append([y, *(x.grad for x in p.values())])
    assert_same(*results)


@quick
@given(graphs)
def test_training_steps(graph):
    ours = parameters()
    step = mlcore.train_step(lambda: loss_of(forward(graph, ours)), optim.SGD(ours.values(), 0.5, 0.9))
    with mlcore.device.overridden(poison=True):
        step(), step()
    expected = parameters()
    optimizer = optim.SGD(expected.values(), 0.5, 0.9)
    for _ in range(2):
        optimizer.zero_grad()
        loss_of(forward(graph, expected)).backward()
        optimizer.step()
    assert_same(ours.values(), expected.values())
