import copy
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim

KINDS = [functools.partial(optim.SGD, momentum=0.9), optim.Adam, optim.AdamW]


def train(model, optimizer, rows, compiled=True):
    for _ in range(2):
        mlcore.Trainer(model, F.cross_entropy, optimizer, compiled).step(*rows)
    return model.state_dict()


@pytest.mark.parametrize(
    ("kind", "settings", "path"),
    [
        (optim.SGD, {}, [0.8, 0.6]),
        (optim.SGD, {"weight_decay": 1}, [0.7, 0.43]),
        (optim.SGD, {"momentum": 0.5}, [0.8, 0.5]),
        (optim.SGD, {"momentum": 0.5, "nesterov": True}, [0.7, 0.35]),
        (optim.Adam, {}, [0.9, 0.8]),
        (optim.AdamW, {"weight_decay": 1}, [0.8, 0.62]),
    ],
)
def test_two_steps_on_a_constant_gradient(kind, settings, path):
    w = nn.Parameter([1.0])
    optimizer, w.grad = kind([w], lr=0.1, **settings), [2.0]
    for expected in path:
        optimizer.step()
        assert_allclose(w.item(), expected, rtol=1e-6)


def test_groups_closures_and_zero_grad():
    a, b = nn.Parameter([0.0]), nn.Parameter([0.0])
    optimizer = optim.SGD([a], lr=1)
    optimizer.add_param_group({"params": b, "lr": 2})
    assert optimizer.step(lambda: (a + b).backward() or "loss") == "loss"
    assert (a.item(), b.item()) == (-1, -2)
    optimizer.zero_grad(set_to_none=False)
    assert a.grad.item() == 0
    optimizer.zero_grad()
    assert a.grad is None


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_dict_resumes_to_the_same_bits(mlp, rows, compiled, kind):
    optimizer = kind(mlp.parameters(), lr=0.05)
    train(mlp, optimizer, rows, compiled)
    twin, state = copy.deepcopy(mlp), optimizer.state_dict()
    expected = train(mlp, optimizer, rows, compiled)
    resumed = kind(twin.parameters(), lr=9)
    resumed.load_state_dict(state)
    np.testing.assert_equal(train(twin, resumed, rows, compiled), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_optimizer_carries_on_in_the_other_mode(mlp, rows, kind):
    optimizer = kind(mlp.parameters(), lr=0.05)
    train(mlp, optimizer, rows)
    eager = train(*pickle.loads(pickle.dumps((mlp, optimizer))), rows, compiled=False)
    for name, expected in train(mlp, optimizer, rows).items():
        assert_allclose(eager[name], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state["param_groups"][0]["params"].pop(), "parameters"),
        (lambda state: state["param_groups"][0].pop("betas"), "betas"),
        (lambda state: state["param_groups"][0].update(amsgrad=True), "amsgrad"),
        (lambda state: state["state"][3].update(exp_avg=np.zeros(9)), r"\(9,\)"),
    ],
)
def test_a_state_dict_that_does_not_fit(mlp, rows, unchanged, spoil, message):
    optimizer = optim.Adam(mlp.parameters())
    train(mlp, optimizer, rows)
    spoil(state := optimizer.state_dict())
    train(mlp, optimizer, rows)
    with unchanged(optimizer), pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(state)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: optim.SGD([w], lr=-1), "lr=-1"),
        (lambda w: optim.SGD([w], momentum=-1), "momentum=-1"),
        (lambda w: optim.SGD([w], nesterov=True), "momentum"),
        (lambda w: optim.SGD([w], dampening=0.5), "dampening"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), "betas"),
        (lambda w: optim.AdamW([w], weight_decay=-1), "weight_decay=-1"),
        (lambda w: optim.SGD([w, w]), "twice"),
        (lambda w: optim.SGD([w * 2]), "computed"),
        (lambda w: optim.SGD(iter([])), "run dry"),
        (lambda w: optim.SGD([{"params": [w]}, {"params": iter([])}]), "run dry"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make(nn.Parameter([1.0]))
