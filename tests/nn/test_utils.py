import numpy as np
import pytest
from numpy.testing import assert_allclose

from mlcore import nn
from mlcore.nn.utils import clip_grad_norm_


@pytest.fixture
def parameters():
    a, b, unreached = (nn.Parameter([0.0]) for _ in range(3))
    a.grad, b.grad = [3.0], [-4.0]
    return [a, b, unreached]


@pytest.mark.parametrize("limit", [1, 100])
@pytest.mark.parametrize(("order", "norm"), [(2, 5), (1, 7), (np.inf, 4)])
def test_clipping(parameters, order, norm, limit):
    assert_allclose(clip_grad_norm_(iter(parameters), limit, order), norm, rtol=1e-6)
    assert_allclose([p.grad.item() for p in parameters[:2]], np.array([3, -4]) * min(1, limit / norm), 1e-6)


def test_what_cannot_be_clipped(parameters):
    with pytest.raises(ValueError, match="run dry"):
        clip_grad_norm_(iter([]), 1)
    with pytest.raises(ValueError, match="max_norm"):
        clip_grad_norm_(parameters, -1)
    parameters[1].grad = [np.nan]
    with pytest.raises(RuntimeError, match="nan"):
        clip_grad_norm_(parameters, 1, error_if_nonfinite=True)
    assert parameters[0].grad.item() == 3
