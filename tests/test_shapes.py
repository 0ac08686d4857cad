"""Awkward arrays, empty and huge shapes, and geometry that is easy to get wrong."""

import operator
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[::-1],
    "fortran": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "bool": lambda x: x > 0,
    "uint8": lambda x: np.abs(x).astype(np.uint8),
}
FLOATS = {"float64": np.float64, "float16": np.float16}


@pytest.mark.parametrize("kind", LAYOUTS | FLOATS)
def test_any_array_trains_as_its_clean_copy(mlp, rows, compiled, kind):
    x, y = (LAYOUTS | FLOATS)[kind](rows[0]), LAYOUTS.get(kind, np.array)(rows[1])
    clean = np.array(x, np.float32, order="C"), np.array(y, np.int64)
    start, results = mlp.state_dict(), []
    for batch in ((x, y), clean):
        mlp.load_state_dict(start)
        trainer = mlcore.Trainer(mlp, F.cross_entropy, optim.SGD(mlp.parameters(), 0.1), compiled)
        results.append([trainer.step(*batch).item(), mlp.state_dict(), trainer.predict(batch[0])])
    np.testing.assert_equal(*results)


def test_an_empty_batch(differentiate):
    model = mlcore.models.create("lenet5")
    value, gradient = differentiate(model, np.zeros((0, 1, 28, 28)))
    assert (value.shape, gradient.shape) == ((0, 10), (0, 1, 28, 28))
    assert not any(parameter.grad.numpy().any() for parameter in model.parameters())


def test_an_inner_dimension_of_zero(differentiate):
    with mlcore.device.overridden(poison=True):
        value, da, db = differentiate(mlcore.matmul, np.ones((2, 0)), np.ones((0, 3)))
    assert (value.tolist(), da.shape, db.shape) == ([[0] * 3] * 2, (2, 0), (0, 3))


@pytest.mark.slow
def test_more_than_two_billion_elements():
    x = mlcore.zeros(2**31 + 8, dtype=mlcore.bool)
    x[-3] = True
    assert (~x)[-4:].tolist() == [True, False, True, True]
    assert x[[2**31 + 5, 5]].tolist() == [True, False]


@pytest.mark.parametrize("shape", [(2**46,), (2**40, 2**40)])
def test_an_allocation_that_fails(shape):
    with pytest.raises(MemoryError):
        mlcore.zeros(shape)


def check_against_torch(differentiate, name, arrays, settings):
    """The inputs are small whole numbers, and a ramp weights the outputs so that a misplaced one shows."""
    torch = pytest.importorskip("torch")
    leaves = [torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in arrays]
    y = getattr(torch.nn.functional, name)(*leaves, **settings)
    ramp = np.arange(y.numel(), dtype=np.float32).reshape(y.shape) % 7 + 1
    y = y * torch.tensor(ramp)
    y.sum().backward()
    results = differentiate(lambda *xs: getattr(F, name)(*xs, **settings) * ramp, *arrays)
    for ours, theirs in zip(results, [y.detach(), *(x.grad for x in leaves)]):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs.numpy(), rtol=1e-6, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ((3, 3), {"groups": 2, "stride": 2, "dilation": 2, "padding": 1}),
        ((2, 3), {"groups": 4, "stride": (1, 3), "dilation": (3, 1), "padding": (0, 2)}),
        ((1, 5), {}),
        ((2, 2), {"stride": 4}),
        ((2, 4), {"padding": "same"}),
        ((4, 2), {"padding": "same", "dilation": 3, "groups": 2}),
    ],
)
def test_convolution_geometry(differentiate, rng, kernel, settings):
    shapes = (2, 4, 9, 8), (8, 4 // settings.get("groups", 1), *kernel), (8,)
    check_against_torch(differentiate, "conv2d", [rng.integers(-3, 4, shape) for shape in shapes], settings)


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
@pytest.mark.parametrize(("kernel", "stride", "padding"), [(2, 2, 0), (3, 2, 1), (2, 2, 1), ((3, 2), 3, 0)])
def test_pooling_with_a_window_that_overhangs(differentiate, rng, name, kernel, stride, padding):
    settings = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": True}
    check_against_torch(differentiate, name, [rng.integers(-9, 9, (2, 3, 7, 6))], settings)


@pytest.mark.parametrize("flatten", [nn.Flatten(), lambda y: y.view(2, -1)])
def test_flattening_a_convolution_is_in_nchw_order(differentiate, flatten):
    x, ramp = np.arange(48).reshape(2, 3, 2, 4), np.arange(24)
    value, gradient = differentiate(lambda x: flatten(F.conv2d(x, np.eye(3)[..., None, None])) * ramp, x)
    assert_array_equal(value, x.reshape(2, -1) * ramp)
    assert_array_equal(gradient[1].ravel(), ramp)


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, F.huber_loss, F.binary_cross_entropy_with_logits])
def test_a_loss_never_broadcasts(loss):
    with pytest.raises(ValueError, match=r"\(5, 1\).*\(5,\)"):
        loss(np.ones((5, 1)), np.ones(5))


def test_cross_entropy_refuses_a_softmax(differentiate):
    with pytest.raises(ValueError, match="takes logits"):
        differentiate(lambda x: F.cross_entropy(F.softmax(x, 1), [0]), [[1, 2]])


@pytest.mark.parametrize("left", [np.float32(2), np.float64(2), np.int64(2), np.array(2), np.array([2.0])])
@pytest.mark.parametrize(
    ("name", "value", "slope"),
    [("add", 6, 1), ("sub", -2, -1), ("mul", 8, 2), ("truediv", 0.5, -0.125), ("pow", 16, 16 * np.log(2))],
)
def test_numpy_on_the_left(differentiate, left, name, value, slope):
    assert_allclose(differentiate(lambda x: getattr(operator, name)(left, x), [4]), [[value], [slope]], 1e-6)


def test_numpy_on_the_left_of_a_product_or_comparison(differentiate):
    assert_array_equal(differentiate(lambda x: np.array([[2, 3]]) @ x, [1, 1])[1], [2, 3])
    below = np.array([1, 5]) < mlcore.tensor([2, 2])
    assert isinstance(below, mlcore.Tensor)
    assert below.tolist() == [True, False]


def test_channels_last_images_get_a_hint():
    with pytest.raises(ValueError, match=r"transpose\(0, 3, 1, 2\)"):
        nn.Conv2d(3, 4, 3)(np.zeros((2, 8, 8, 3)))


def test_an_array_changed_after_it_was_passed(compiled):
    x, layer = np.ones((1, 2), np.float32), nn.Linear(2, 1)
    y = (mlcore.compile(layer) if compiled else layer)(x)
    x[:] = 9
    y.backward()
    assert_array_equal(layer.weight.grad, [[1, 1]])


def test_a_weight_changed_before_backward(mlp, rows, compiled):
    y = (mlcore.compile(mlp) if compiled else mlp)(rows[0])
    nn.init.zeros_(mlp[2].weight)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_a_stride_that_leaves_one_row_unread():
    # In a process of its own, since the fault to guard against is a division by zero in a kernel.
    script = """
import mlcore
x = mlcore.ones(1, 1, 3, 3).requires_grad_()
mlcore.nn.functional.conv2d(x, mlcore.ones(1, 1, 1, 3), stride=2).sum().backward()
assert x.grad.tolist() == [[[[1, 1, 1], [0, 0, 0], [1, 1, 1]]]]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_absurd_pooling_is_refused_at_once():
    with pytest.raises(ValueError, match="over the limit"):
        F.adaptive_avg_pool2d(np.ones((1, 1, 2, 2)), 2**31 - 1)
