"""What PyTorch users write either works or says why it can't."""

import numpy as np
import pytest

import mlcore
from mlcore import nn, optim
from mlcore.data import augment


def trainer_of(model):
    return mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), lr=0.1))


@pytest.mark.parametrize(
    "layer", [lambda: nn.Linear(4, 3), lambda: nn.Conv1d(2, 3, 2), lambda: nn.Conv2d(2, 3, 2)]
)
@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.data.view(-1).zero_(),
        lambda w: w.flatten().__setitem__(1, 9.0),
        lambda w: w.view(-1).__isub__(1),
    ],
)
def test_a_write_that_would_miss_its_weight_raises(layer, write):
    with mlcore.no_grad(), pytest.raises(RuntimeError, match="made a copy"):
        write(layer().weight)


def test_a_flattened_weight_can_become_a_parameter():
    flat = nn.Parameter(nn.Linear(4, 3).weight.detach().flatten())
    assert nn.init.ones_(flat).tolist() == [1] * 12


def test_a_compiled_module_keeps_its_methods(mlp):
    fast = mlcore.compile(mlp)
    fast.eval()
    assert not mlp.training
    assert list(map(id, fast.parameters())) == list(map(id, mlp.parameters()))


def test_compile_decorates_a_method():
    class Doubler(nn.Module):
        @mlcore.compile
        def forward(self, x):
            return x * 2

    assert Doubler()(np.ones(2)).tolist() == [2, 2]


def test_methods_are_functions_too():
    x = np.arange(8.0).reshape(2, 2, 2)
    assert mlcore.sum(mlcore.flatten(x, 1), dim=1).tolist() == [6, 22]


def test_fit_warns_of_a_layer_replaced_after_the_optimizer_was_made(mlp, rows):
    trainer = trainer_of(mlp)
    mlp[2] = nn.Linear(8, 3)
    with pytest.warns(UserWarning, match=r"2\.weight, 2\.bias"):
        trainer.fit(*rows, epochs=1, progress=False)


def test_a_validation_share_is_refused_by_name(mlp, rows):
    with pytest.raises(TypeError, match=r"validation must be \(x, y\)"):
        trainer_of(mlp).fit(*rows, validation=0.2)


def test_a_table_of_bools_and_numbers_is_taken(mlp):
    cells = [[True, 1, 2.5, False]]
    trainer = trainer_of(mlp)
    np.testing.assert_array_equal(
        trainer.predict(np.array(cells, object)), trainer.predict(np.float32(cells))
    )


def test_augmenting_channels_last_images_raises():
    with pytest.raises(ValueError, match="channels-last"):
        augment.Flip()(np.zeros((2, 8, 8, 3)))
