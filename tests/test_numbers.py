"""Values at which naive formulas overflow, lose precision or pick the wrong element."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim

LOGITS = [[-431.0, 279.0, 427.0]]
ACTIVATIONS = [F.relu, F.leaky_relu, F.sigmoid, F.tanh, F.gelu, nn.GELU("tanh"), F.silu, F.softplus]
CLASS_LOSSES = {
    "indices": lambda x: F.cross_entropy(x, [0]),
    "probabilities": lambda x: F.cross_entropy(x, [[1.0, 0.0, 0.0]]),
    "nll": lambda x: F.nll_loss(F.log_softmax(x, 1), [0]),
    "log of softmax": lambda x: -F.softmax(x, 1).log()[0, 0],
}


@pytest.mark.parametrize("loss", CLASS_LOSSES)
def test_huge_logits(differentiate, loss):
    value, gradient = differentiate(CLASS_LOSSES[loss], LOGITS)
    assert value == 858
    assert_allclose(gradient, [[-1, 0, 1]], atol=1e-7)


@pytest.mark.parametrize("loss", CLASS_LOSSES)
def test_an_impossible_class_that_is_not_the_label(differentiate, loss):
    value, gradient = differentiate(CLASS_LOSSES[loss], [[0, -np.inf, 0]])
    assert_allclose(value, np.log(2), rtol=1e-6)
    assert_allclose(gradient, [[-0.5, 0, 0.5]], atol=1e-7)


@pytest.mark.parametrize("activation", [*ACTIVATIONS, nn.Softmax(0), nn.LogSoftmax(0)])
def test_activations_stay_finite(differentiate, activation):
    assert np.isfinite(differentiate(activation, [-1e4, -89, 89, 1e4])).all()


def test_small_results_keep_their_precision():
    assert_allclose(F.sigmoid([-20.0]), 2.0611536e-9, rtol=1e-5)
    assert_allclose(F.tanh([1e-6]), 1e-6, rtol=1e-5)


@pytest.mark.parametrize("place", range(4))
def test_nan_passes_through_relu_and_max_pool(place):
    x = np.where(np.arange(4) == place, np.nan, 1.0)
    assert_array_equal(F.relu(x), x)
    assert np.isnan(F.max_pool2d(x.reshape(1, 1, 2, 2), 2).item())
    assert np.isnan(mlcore.compile(lambda x: F.relu(F.linear(x, np.ones((1, 4)))))(x).item())


def test_max_pool_gives_a_tie_to_one_element(differentiate):
    _, gradient = differentiate(lambda x: F.max_pool2d(x, 2), np.ones((1, 1, 2, 2)))
    assert_array_equal(gradient.ravel(), [1, 0, 0, 0])


def test_padding_never_wins_a_max_pool(differentiate):
    x = -np.arange(1.0, 5).reshape(1, 1, 2, 2)
    value, gradient = differentiate(lambda x: F.max_pool2d(x, 2, padding=1), x)
    assert_array_equal(value, x)
    assert_array_equal(gradient, 1)


def test_every_label_ignored(differentiate):
    value, gradient = differentiate(lambda x: F.cross_entropy(x, [-100, -100]), LOGITS * 2)
    assert value == 0
    assert_array_equal(gradient, 0)


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_is_named(differentiate, label):
    with pytest.raises(IndexError, match=rf"{label}\b.*0.*[23]"):
        differentiate(lambda x: F.cross_entropy(x, [label]), LOGITS)


def test_long_sums_are_exact():
    ones = mlcore.ones(2**25)
    assert (ones.sum().item(), ones.mean().item()) == (2**25, 1)


def test_adams_first_step_on_a_tiny_gradient(compiled):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    trainer = mlcore.Trainer(model, lambda y, _: y.sum(), optim.Adam(model.parameters(), 1e-3), compiled)
    trainer.step(np.array([[1e-8]]), None)
    assert_allclose(model.weight.item(), -5e-4, rtol=1e-5)


@pytest.mark.parametrize("size", [2, 256])
@pytest.mark.usefixtures("on_cpu")
def test_subnormals_are_flushed_in_kernels_and_not_in_the_caller(size):
    tiny = np.full((size, size), 1e-40, np.float32)
    assert_array_equal(mlcore.matmul(tiny, np.ones_like(tiny)), 0)  # which is what keeps them quick
    assert (tiny * np.float32(2)).view(np.int32).all()


def test_gradients_add_up(differentiate):
    _, dx, db = differentiate(lambda x, b: (x + x) + x * b, [[1, 2], [3, 4]], [10, 20])
    assert_array_equal(dx, [[12, 22], [12, 22]])
    assert_array_equal(db, [4, 6])


@pytest.mark.parametrize(("kind", "settings"), [(optim.SGD, {"momentum": 0.9}), (optim.AdamW, {})])
def test_unreached_and_frozen_parameters_are_untouched(mlp, rows, compiled, unchanged, kind, settings):
    spare = nn.Linear(2, 2)
    optimizer = kind([*mlp.parameters(), *spare.parameters()], lr=0.1, weight_decay=0.1, **settings)
    trainer = mlcore.Trainer(mlp, F.cross_entropy, optimizer, compiled)
    trainer.step(*rows)  # gives the first layer momentum
    head = mlp[2].weight.numpy()
    with unchanged(spare, mlp[0].freeze()):
        trainer.step(*rows)
    assert (mlp[2].weight.numpy() != head).any()


@pytest.mark.parametrize(
    ("exponent", "values", "slopes"),
    [
        (0, [1, 1, 1], [0, 0, 0]),
        (1, [-2, 0, 4], [1, 1, 1]),
        (2, [4, 0, 16], [-4, 0, 8]),
        (5, [-32, 0, 1024], [80, 0, 1280]),
        (-1, [-0.5, np.inf, 0.25], [-0.25, -np.inf, -0.0625]),
        (0.5, [np.nan, 0, 2], [np.nan, np.inf, 0.25]),
    ],
)
def test_powers(differentiate, exponent, values, slopes):
    assert_allclose(differentiate(lambda x: x**exponent, [-2, 0, 4]), [values, slopes], rtol=1e-6)


def test_the_gradient_of_an_exponent(differentiate):
    _, _, slopes = differentiate(lambda a, b: a**b, [-2, 0, 0, 2], [2, 0, 2, 0])
    assert_allclose(slopes, [np.nan, 0, 0, np.log(2)], rtol=1e-6)


@pytest.mark.parametrize("rate", [0, 1])
def test_dropout_at_its_limits(differentiate, rate):
    assert_array_equal(differentiate(lambda x: F.dropout(x, rate), np.ones(99)), 1 - rate)


def test_extremes_over_ties(differentiate):
    x = [1, 3, 3, 0]
    assert mlcore.tensor(x).argmax().item() == 1
    assert_array_equal(differentiate(lambda x: x.max(), x)[1], [0, 0.5, 0.5, 0])
    assert_array_equal(differentiate(lambda x: x.max(0).values, x)[1], [0, 1, 0, 0])


def test_the_maximum_of_nothing():
    with pytest.raises(ValueError, match="empty"):
        mlcore.zeros(0, 3).max()
    assert mlcore.zeros(0, 3).max(1).values.shape == (0,)


def test_an_ignored_row_with_weights_and_smoothing(differentiate, rng):
    logits, loss = rng.standard_normal((4, 3)), nn.CrossEntropyLoss([1.0, 2.0, 5.0], label_smoothing=0.2)
    value, gradient = differentiate(lambda x: loss(x, [0, 2, 1, -100]), logits)
    expected, expected_gradient = differentiate(lambda x: loss(x, [0, 2, 1]), logits[:3])
    assert_allclose(value, expected, rtol=1e-6)
    assert_allclose(gradient, [*expected_gradient, [0, 0, 0]], rtol=1e-6)


def test_a_product_with_a_second_reader_keeps_its_value(differentiate):
    def function(x, w):
        h = x @ w
        return h.relu() @ w + h

    value, dx, dw = differentiate(function, [[1], [-1]], [[2]])
    assert (value.tolist(), dx.tolist(), dw.item()) == ([[6], [-2]], [[6], [2]], 4)


def test_dropout_in_a_compiled_step():
    w, masks = nn.Parameter(np.ones(1000)), []

    def loss():
        masks.append(F.dropout(w, 0.25))
        return masks[-1].sum()

    step = mlcore.train_step(loss, optim.SGD([w], lr=0))
    for _ in range(2):
        mlcore.manual_seed(7)
        step(), step()
    assert_array_equal(masks[:2], masks[2:])
    assert (masks[0].numpy() != masks[1].numpy()).mean() == pytest.approx(0.375, abs=0.06)
    assert_allclose(np.unique(masks[0]), [0, 4 / 3], rtol=1e-6)


@pytest.mark.parametrize(
    "pick",
    [
        lambda p: p[0],
        lambda p: p.T[:2],
        lambda p: p.reshape(-1),
        lambda p: p[[0, 1], [0, 2]],
        lambda p: p[:, None],
    ],
)
def test_a_logarithm_sees_a_softmax_through_views_and_picks(differentiate, pick):
    logits = [[-431.0, 279, 427], [1, 2, 3]]
    ours = differentiate(lambda x: pick(x.softmax(1)).log(), logits)
    np.testing.assert_equal(ours, differentiate(lambda x: pick(x.log_softmax(1)), logits))
    assert all(np.isfinite(values).all() for values in ours)


@pytest.mark.parametrize("dim", [None, 0, 1, (0, 2)])
@pytest.mark.parametrize("largest", [2**55, 1], ids=["int64", "bool"])
def test_integer_sums_are_exact(rng, compiled, dim, largest):
    x = rng.integers(0, largest + 1, (3, 4, 17)).astype(bool if largest == 1 else np.int64)

    def total(x):
        return x.sum(dim)

    result = (mlcore.compile(total) if compiled else total)(mlcore.tensor(x))
    np.testing.assert_array_equal(result.numpy(), x.sum(dim), strict=True)
