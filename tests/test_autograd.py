from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mlcore
from mlcore import nn, optim


@pytest.fixture
def x():
    return mlcore.tensor([1.0, 2.0], requires_grad=True)


def test_gradients_accumulate_until_cleared(x):
    for expected in ([2, 4], [4, 8]):
        (x * x).sum().backward()
        assert x.grad.tolist() == expected
    x.grad.zero_()
    (x * 3).backward([1.0, 10.0])
    assert x.grad.tolist() == [3, 30]


def test_each_gradient_owns_its_memory(x):
    other, seed = mlcore.zeros(2, requires_grad=True), mlcore.ones(2)
    (x + other).backward(seed)
    x.grad.zero_()
    assert other.grad.tolist() == seed.tolist() == [1, 1]


def test_retain_graph(compiled):
    logits = mlcore.zeros(1, 2, requires_grad=True)
    function = nn.CrossEntropyLoss()
    loss = (mlcore.compile(function) if compiled else function)(logits, [0])
    loss.backward(retain_graph=True)
    logits.grad.mul_(10)  # must not reach what the graph has saved
    loss.backward()
    assert logits.grad.tolist() == [[-5.5, 5.5]]
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()


def sgd_step(x):
    x.grad = np.ones(2)
    optim.SGD([x], lr=1).step()


@pytest.mark.parametrize(
    "write",
    [
        nn.init.ones_,
        sgd_step,
        lambda x: x.data.mul_(2),
        lambda x: x.detach()[1:].zero_(),
        lambda x: setattr(x, "data", np.zeros(2)),
        lambda x: mlcore.train_step(x.sum, optim.SGD([x], lr=1))(),
    ],
)
def test_a_write_to_a_saved_input_is_caught(x, write):
    y = x.sin().sum()
    write(x)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.backward()


def test_a_write_to_a_saved_output_is_caught(x):
    y = x.exp()
    y.detach().zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_write_that_the_gradient_does_not_read_is_harmless(x):
    y = (x * 3).sum()
    nn.init.zeros_(x)
    y.backward()
    assert x.grad.tolist() == [3, 3]


def test_no_grad(x):
    with mlcore.no_grad():
        assert not (x * 2).requires_grad
        with mlcore.enable_grad():
            assert (x * 2).requires_grad
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: x * 2).result().requires_grad
    with pytest.raises(ZeroDivisionError):
        mlcore.no_grad()(lambda: 1 / mlcore.is_grad_enabled())()
    assert mlcore.is_grad_enabled()


def test_detach_and_no_grad_cut_the_gradient(differentiate):
    def function(x):
        with mlcore.no_grad():
            constant = x * x
        return x * x.detach() + x * constant

    assert_array_equal(differentiate(function, [2, 3])[1], [6, 12])


def test_backward_refuses_what_it_cannot_differentiate(x):
    with pytest.raises(RuntimeError, match="single value"):
        (x * 2).backward()
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        x.detach().sum().backward()
    with pytest.raises(ValueError, match=r"\(3,\)"):
        (x * 2).backward(np.ones(3))
    assert x.grad is None


def test_a_history_deeper_than_the_recursion_limit(x):
    y = x
    for _ in range(3000):
        y = y + x
    y.sum().backward()
    assert x.grad.tolist() == [3001, 3001]
