import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim
from mlcore.program import Cache
from mlcore.train import step as step_module


def test_train_step_takes_any_signature_and_returns_the_earlier_loss():
    w = nn.Parameter([0.0])
    step = mlcore.train_step(lambda a, *, scale: ((w - a) ** 2).sum() * scale, optim.SGD([w], lr=0.25))
    losses = [step(np.array([4.0]), scale=1.0), step(3.0, scale=2.0)]
    assert ([loss.item() for loss in losses], w.item()) == ([16, 2], 3)


def test_new_floats_need_no_new_plan(monkeypatch):
    monkeypatch.setattr(step_module, "_plans", cache := Cache())
    w = nn.Parameter([0.0])
    optimizer = optim.SGD([w])
    step = mlcore.train_step(lambda scale: w.sum() * scale, optimizer)
    for value in (1.0, 2.0, 3.0):
        optimizer.param_groups[0]["lr"] = value
        step(value)
    assert (w.item(), len(cache._entries)) == (-14, 1)


def test_a_tensor_computed_outside_the_step_is_refused():
    w = nn.Parameter([1.0])
    outside = w * 2
    with pytest.raises(RuntimeError, match="computed outside"):
        mlcore.train_step(lambda: (w * outside).sum(), optim.SGD([w]))()


CHANGES = {
    "rate": lambda model, optimizer: optimizer.param_groups[0].update(lr=0.5),
    "weights": lambda model, _: model.load_state_dict({k: -v for k, v in model.state_dict().items()}),
    "freeze": lambda model, _: model[0].freeze(),
    "activation": lambda model, _: model.__setitem__(1, nn.Tanh()),
    "layer": lambda model, _: model.__setitem__(0, nn.Linear(4, 8)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_takes_effect_on_the_next_step(mlp, rows, change):
    optimizer = optim.SGD(mlp.parameters(), lr=0.1, momentum=0.9)
    trainer = mlcore.Trainer(mlp, F.cross_entropy, optimizer)
    trainer.step(*rows), trainer.predict(rows[0])
    CHANGES[change](mlp, optimizer)
    twin, twin_optimizer = copy.deepcopy((mlp, optimizer))
    F.cross_entropy(twin(rows[0]), rows[1]).backward()
    twin_optimizer.step()
    trainer.step(*rows)
    assert_allclose(trainer.predict(rows[0]), twin(rows[0]), atol=1e-6)


def test_a_step_ignores_and_clears_earlier_gradients(compiled):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    model.weight.grad = [[100.0]]
    mlcore.Trainer(model, lambda y, _: y.sum(), optim.SGD(model.parameters(), 1), compiled).step(
        [[2.0]], None
    )
    assert (model.weight.item(), model.weight.grad) == (-2, None)


def test_a_step_leaves_no_gradient_outside_the_optimizer(mlp, rows, compiled):
    mlcore.Trainer(mlp, F.cross_entropy, optim.SGD(mlp[2].parameters()), compiled).step(*rows)
    assert all(parameter.grad is None for parameter in mlp.parameters())


def test_clipping_bounds_the_update(mlp, rows, compiled):
    before = mlp.state_dict()
    mlcore.Trainer(mlp, F.cross_entropy, optim.SGD(mlp.parameters(), 10), compiled, None, 0.01).step(*rows)
    moves = [(value - before[name]).ravel() for name, value in mlp.state_dict().items()]
    assert_allclose(np.linalg.norm(np.concatenate(moves)), 0.1, rtol=1e-4)


def test_an_eager_step_may_read_values(mlp, rows):
    def loss(output, y):
        return F.cross_entropy(output, y) * (2 if output.max() > -np.inf else 0)

    expected = 2 * F.cross_entropy(mlp(rows[0]), rows[1]).item()
    with pytest.raises(RuntimeError, match="compile=False"):
        mlcore.Trainer(mlp, loss, optim.SGD(mlp.parameters())).step(*rows)
    assert (
        mlcore.Trainer(mlp, loss, optim.SGD(mlp.parameters()), compile=False).step(*rows).item() == expected
    )
