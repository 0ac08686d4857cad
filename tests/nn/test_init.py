import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlcore
from mlcore import nn
from mlcore.nn import init

FAN_IN, FAN_OUT = 32 * 9, 64 * 9


@pytest.mark.parametrize(
    ("fill", "settings", "variance"),
    [
        (init.normal_, {"std": 3}, 9),
        (init.uniform_, {"a": -3, "b": 3}, 3),
        (init.xavier_uniform_, {"gain": 2}, 8 / (FAN_IN + FAN_OUT)),
        (init.xavier_normal_, {}, 2 / (FAN_IN + FAN_OUT)),
        (init.kaiming_uniform_, {"a": 1}, 1 / FAN_IN),
        (init.kaiming_normal_, {"mode": "fan_out", "nonlinearity": "relu"}, 2 / FAN_OUT),
    ],
)
def test_distributions(fill, settings, variance):
    weight = nn.Conv2d(32, 64, 3).weight
    assert fill(weight, **settings) is weight
    scaled = weight.numpy() / np.sqrt(variance)
    assert_allclose([scaled.mean(), scaled.std()], [0, 1], atol=0.03)
    assert (np.abs(scaled).max() < 1.733) == ("uniform" in fill.__name__)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_orthogonal(shape):
    assert_allclose(np.linalg.svd(init.orthogonal_(mlcore.zeros(shape), 2).numpy())[1], 2, rtol=1e-6)


def test_the_seed_sets_the_weights():
    def weights(seed):
        mlcore.manual_seed(seed)
        return nn.Linear(3, 3).weight.tolist()

    assert weights(1) == weights(1) != weights(2)
