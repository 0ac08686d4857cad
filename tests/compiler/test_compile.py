import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim
from mlcore.program import Cache


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)
        self.register_buffer("calls", mlcore.zeros(()))

    def forward(self, x):
        self.calls += 1
        return super().forward(x) + self.calls


def test_results_keep_their_structure_and_own_their_memory():
    function = mlcore.compile(lambda x, *, scale: {"same": x, "rest": (x[1:] * scale, "text")})
    x = np.float32([1, 2])
    first = function(x, scale=2.0)
    x[:] = 7
    assert function(x, scale=3.0)["rest"][0].tolist() == [21]
    assert (first["same"].tolist(), first["rest"][0].tolist(), first["rest"][1]) == ([1, 2], [4], "text")


def test_python_runs_on_every_call():
    function = mlcore.compile(lambda x, flip: -x if flip else x + 1)
    assert [function(np.ones(1), flip).item() for flip in (True, False, True)] == [-1, 2, -1]


def test_gradients_pass_between_eager_and_nested_compiled_code():
    x, square = mlcore.tensor(1.0, requires_grad=True), mlcore.compile(lambda x: x * x)
    fourth, second = mlcore.compile(lambda x: (square(square(x)), square(x)))(x * 2)
    (fourth + 10 * second).backward()
    assert x.grad.item() == 64 + 80


def test_a_hook_keeps_a_value_that_would_have_been_fused(mlp, rows):
    expected, kept = mlp[0](rows[0]).numpy(), []
    mlp[0].register_forward_hook(lambda module, inputs, output: kept.append(output))
    mlcore.compile(mlp)(rows[0])
    kept[0].sum().backward()
    assert_array_equal(mlp[0].bias.grad, 40)
    mlcore.Trainer(mlp, F.cross_entropy, optim.SGD(mlp.parameters(), 0.1)).step(*rows)
    assert_allclose(kept, [expected, expected], atol=1e-6)


@pytest.mark.parametrize("read", [bool, float, np.asarray, lambda x: x.item(), lambda x: x.backward()])
def test_reading_a_value_names_the_way_out(read):
    x = mlcore.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="compile=False"):
        mlcore.compile(lambda x: read(x.sum()))(x)
    assert x.sum().item() == 2  # recording has stopped


def test_a_tensor_kept_from_a_failed_call_says_so():
    kept = []
    with pytest.raises(IndexError):
        mlcore.compile(lambda x: (kept.append(x + 1), x[[5]]))(np.ones(2))
    with pytest.raises(RuntimeError, match="no value"):
        kept[0].sum()


def test_a_buffer_write_is_seen_by_later_ops_and_later_calls():
    model, x = Counting(), np.zeros((1, 4))
    for calls in (1, 2):
        assert_allclose(mlcore.compile(model)(x)[0], model.bias.numpy() + calls, rtol=1e-6)
        assert model.calls.item() == calls


def test_buffers_can_be_swapped():
    def swap(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)

    a, b = mlcore.zeros(2), mlcore.ones(2)
    mlcore.compile(swap)(a, b)
    assert (a.tolist(), b.tolist()) == ([1, 1], [0, 0])


def test_a_buffer_write_is_seen_through_a_view_or_refused():
    x = mlcore.zeros(2)
    view = x[:1]
    try:
        seen = mlcore.compile(lambda: (x.add_(1), view * 1)[1])()
    except RuntimeError as error:
        assert "compile=False" in str(error)
    else:
        assert seen.item() == 1


def test_a_step_writes_buffers_only_if_it_succeeds(rows):
    model = Counting()
    trainer = mlcore.Trainer(model, F.cross_entropy, optim.SGD(model.parameters(), 0.1))
    trainer.step(*rows)
    with pytest.raises(IndexError):
        trainer.step(rows[0], rows[1] + 3)
    assert model.calls.item() == 1


def test_the_plan_cache_is_bounded():
    cache = Cache(2)
    for key in "abc":
        cache.put(key, key)
    assert list(map(cache.get, "abc")) == [None, "b", "c"]
