"""Small examples that introductory courses work out on paper."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import mlcore.nn.functional as F
from mlcore import nn


def test_logistic_unit():
    assert_allclose(F.sigmoid(F.linear([0, 10, 2], [[2, -1, 5]], [1])), [0.7310586], atol=1e-7, rtol=0)


def test_softmax():
    assert_allclose(F.softmax([3, 1, -3], 0), [0.878878, 0.118943, 0.002179], atol=1e-6, rtol=0)


def test_three_sigmoid_layers():
    model = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(2, 2), nn.Sigmoid())))
    weights = {
        "0.weight": [[1, -2], [-1, 1]],
        "2.weight": [[2, -1], [-2, -1]],
        "4.weight": [[3, -1], [-1, 4]],
    }
    model.load_state_dict({**weights, "0.bias": [1, 0], "2.bias": [0, 0], "4.bias": [-2, 2]})
    assert_allclose(model([[1, -1], [0, 0]]), [[0.617705, 0.829124], [0.511847, 0.854384]], atol=1e-6, rtol=0)


def test_convolution_is_a_cross_correlation():
    lines = ["0000000", "0111100", "0122210", "0122210", "0012210", "0011110", "0011110"]
    image = np.array([list(map(int, line)) for line in lines])
    assert_array_equal(
        F.conv2d(image[None, None], np.diag([4, 0, -4])[None, None])[0, 0],
        [[-8, -8, -8, -4, 0], [-8, -4, -4, 0, 4], [-4, -4, 0, 4, 8], [-4, 0, 4, 4, 8], [-4, -4, 0, 4, 8]],
    )
