import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mlcore
from mlcore import nn


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.again = nn.Linear(2, 2, bias=False)
        self.scale = nn.Parameter([1.0])
        self.register_buffer("mean", np.zeros(2))
        self.register_buffer("scratch", np.zeros(2), persistent=False)
        self.plain = mlcore.ones(1)


def test_members():
    model = Tied()
    assert [name for name, _ in model.named_parameters()] == ["scale", "first.weight"]
    assert [name for name, _ in model.named_buffers()] == ["mean", "scratch"]
    assert list(model.modules()) == [model, model.first]
    assert list(model.state_dict()) == ["scale", "mean", "first.weight", "again.weight"]


def test_a_parameter_cannot_be_replaced_by_a_plain_tensor():
    with pytest.raises(TypeError, match=r"nn\.Parameter"):
        Tied().scale = mlcore.ones(1)


def test_a_state_dict_is_a_snapshot_and_loads_in_place(mlp):
    weight, state = mlp[0].weight, mlp.state_dict()
    nn.init.zeros_(weight)
    mlp.load_state_dict(state)
    assert weight.numpy().all()
    assert_array_equal(weight, state["0.weight"])


def test_a_state_dict_that_does_not_fit_lists_every_fault(mlp, unchanged):
    state = {"0.weight": np.zeros((8, 4)), "2.weight": np.zeros((8, 3)), "2.bias": np.zeros(3), "extra": 1}
    with unchanged(mlp), pytest.raises(RuntimeError, match=r"0\.bias.*extra.*2\.weight.*\(8, 3\)"):
        mlp.load_state_dict(state)
    del state["2.weight"]
    assert mlp.load_state_dict(state, strict=False) == (["0.bias", "2.weight"], ["extra"])
    assert_array_equal(mlp[0].weight, 0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_keeps_its_ties_and_shares_nothing(duplicate, unchanged):
    model = Tied()
    twin = duplicate(model)
    np.testing.assert_equal(twin.state_dict(), model.state_dict())
    with unchanged(model):
        nn.init.zeros_(twin.first.weight)
    assert_array_equal(twin.again.weight, 0)


def test_modes_reach_every_layer():
    model, x = nn.Sequential(nn.Sequential(nn.Dropout(1))), mlcore.ones(1)
    assert [model(x).item(), model.eval()(x).item(), model.train()(x).item()] == [0, 1, 0]


def test_freeze_and_unfreeze(mlp, rows):
    for change, reached in ((mlp[0].freeze, False), (mlp.unfreeze, True), (mlp[0].freeze, False)):
        change()
        mlp(rows[0]).sum().backward()
        assert [p.grad is not None for p in mlp.parameters()] == [reached, reached, True, True]


def test_hooks_replace_the_output_until_removed():
    model = nn.Identity()
    handle = model.register_forward_hook(lambda module, inputs, output: output + inputs[0])
    model.register_forward_hook(lambda module, inputs, output: output + 1)
    assert (model(5), nn.Identity()(5)) == (11, 5)
    handle.remove()
    assert model(5) == 6


@pytest.mark.parametrize("make", [nn.ModuleList, lambda modules: nn.Sequential(*modules)])
def test_containers_act_as_lists(make):
    a, b, c, d = (nn.Linear(1, 1, bias=False) for _ in range(4))
    container = make([a, b]).append(c)
    assert (len(container), container[-1], list(container[1:])) == (3, c, [b, c])
    container.insert(0, d)
    del container[1]
    container[1] = a
    assert list(container) == [d, a, c]
    assert list(container.state_dict()) == ["0.weight", "1.weight", "2.weight"]
    with pytest.raises(IndexError):
        container[3]


def test_sequential_with_names_and_a_repeated_layer():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, 3)
    model = nn.Sequential({"first": layer, "second": layer})
    assert (model.second, model([1.0]).item()) == (layer, 9)


def test_summary(mlp):
    mlp[0].freeze()
    summary = mlp.summary((7, 4))
    assert summary.layers == [
        ("0", "Linear", (7, 8), 40),
        ("1", "ReLU", (7, 8), 0),
        ("2", "Linear", (7, 3), 27),
    ]
    assert str(summary).endswith("67 parameters, 27 trainable")
    mlp(np.zeros((1, 4)))
    assert len(summary.layers) == 3  # its hooks are gone
    assert mlp.training
