"""Every layer and function gives the same outputs in ONNX Runtime."""

import itertools

import numpy as np
import pytest

import mlcore
import mlcore.nn.functional as F
from mlcore import models, nn
from mlcore.export.rules import FORMULAS
from mlcore.ops.elementwise import COMPARISONS, GRADIENTS

IMAGES, SERIES, ROWS = (4, 7, 6), (4, 9), (4,)

LAYERS = [
    (nn.Linear, (4, 3), ROWS),
    (nn.Linear, (6, 3, False), IMAGES),
    (nn.Conv1d, (4, 6, 3, 2, 1, 2, 2), SERIES),
    (nn.Conv1d, (4, 2, 3, 1, 2, 1, 1, True, "circular"), SERIES),
    (nn.Conv2d, (4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2), IMAGES),
    (nn.Conv2d, (4, 4, 4, 1, "same", 1, 4, False), IMAGES),
    (nn.Conv2d, (4, 2, 3, 1, 1, 1, 1, True, "reflect"), IMAGES),
    (nn.ConvTranspose2d, (4, 6, 3, 2, 1, 1, 2), IMAGES),
    (nn.ConvTranspose2d, (4, 2, (2, 3), (3, 1), 0, (2, 1), 1, False, (1, 2)), IMAGES),
    (nn.ConvTranspose2d, (4, 2, 1, 3, 1, 2), (4, 1, 3)),
    (nn.BatchNorm1d, (4,), ROWS),
    (nn.BatchNorm1d, (4, 0.1, 0.1, False), SERIES),
    (nn.BatchNorm2d, (4,), IMAGES),
    (nn.BatchNorm2d, (4, 1e-5, 0.1, True, False), IMAGES),
    (nn.MaxPool2d, (3, 2, 1), IMAGES),
    (nn.AvgPool2d, (3, 2, 1, True), IMAGES),
    *((nn.AdaptiveAvgPool2d, (size,), IMAGES) for size in (1, (3, 4), (None, 2), (9, 13))),
    (nn.ConstantPad2d, ((1, 2, -1, 0), 3.5), IMAGES),
    *((pad, ((2, 1, 0, 3),), IMAGES) for pad in (nn.ZeroPad2d, nn.ReflectionPad2d, nn.ReplicationPad2d)),
    (nn.CircularPad2d, (2,), IMAGES),
    (nn.LeakyReLU, (0.3,), ROWS),
    (nn.GELU, ("tanh",), ROWS),
    (nn.Softmax, (1,), IMAGES),
    (nn.LogSoftmax, (-1,), IMAGES),
    *((kind, (), IMAGES) for kind in (nn.ReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU, nn.Softplus)),
    *((kind, (), IMAGES) for kind in (nn.Dropout, nn.Flatten, nn.Identity)),
]

FUNCTIONS = {
    "arithmetic": lambda x: (2 - x) * x / (x.abs() + 1) + -(x**2),
    "powers": lambda x: x.abs() ** 1.5 + 2**x + x.abs().sqrt() + x.abs().log() + x.exp(),
    "waves": lambda x: x.sin() * x.cos(),
    "clamp": lambda x: x.clamp(-0.5, 1),
    "gaps": lambda x: mlcore.where(x.log().isnan(), 7.0, x.log()),
    "logic": lambda x: ((x > 0) & (x <= 1) | (x == x[:, :1])) ^ ~(x >= -1),
    "where of truths": lambda x: mlcore.where(x > 0, x > 1, x < -1),
    "truths as numbers": lambda x: (x > 0) * x + ((x > 1) - (x < 0)),
    "integers": lambda x: ((x * 3).long() * 2 - 1).abs().clamp(max=5) + 2**40,
    "integer division": lambda x: (x * 3).long() / 2,
    "casts": lambda x: x.long().bool().float().clone().detach(),
    "sum": lambda x: x.sum((1, 3), keepdim=True) + x.mean(),
    "counts": lambda x: (x > 0).sum(1),
    "max": lambda x: x.max(2).values + x.min() + x.min(2, keepdim=True).indices[:, :, 0],
    "argmax over ties": lambda x: x.long().argmax(1) + (x > 0).argmin(1) + x.argmax(),
    "any": lambda x: (x > 2).max(1).values,
    "log of softmax": lambda x: (x * 300).softmax(1)[:, 1].log(),
    "view": lambda x: x.view(x.size(0), -1),
    "rows of pixels": lambda x: x.permute(0, 2, 3, 1).reshape(-1, 4),
    "batch inside": lambda x: x.transpose(0, 2).contiguous().flatten(2).unsqueeze(0).T,
    "slices": lambda x: x[:, 1::2, -3:, None, 2],
    "slices of the batch": lambda x: x[1:] - x[:-1] + x[-1],
    "picks": lambda x: x[:, [3, -1, 0]][:, :, [[0], [2]], [1, -2]],
    "a mask": lambda x: x[:, np.array([True, False, True, True])],
    "a pick in each row": lambda x: x[mlcore.arange(len(x)), x[:, :, 0, 0].argmax(1)],
    "one hot": lambda x: F.one_hot(x.argmax(1), 4),
    "cat": lambda x: mlcore.cat([x, x[:, :0], x[:, :1] > 0], 1),
    "cat along the batch": lambda x: mlcore.cat([x, -x]),
    "stack": lambda x: mlcore.stack([x, x + 1], -1),
    "padded truths": lambda x: F.pad(x > 0, (1, 1), value=1),
    "a token": lambda x: mlcore.cat([mlcore.arange(6.0).expand(len(x), 4, 1, 6), x], 2),
    "a first state": lambda x: mlcore.zeros(len(x), 6) + mlcore.ones_like(x)[:, 0, 0] + x[:, 0, 0],
    "attention": lambda x: (x @ x.mT / 2).softmax(-1) @ x,
    "broadcast products": lambda x: np.arange(7.0) @ (x @ x[:, :1].mT) @ np.arange(7.0),
    "rows against rows": lambda x: x.flatten(1) @ x.flatten(1).T,
    "unbatched pooling": lambda x: F.max_pool2d(x[:, 0], 2),
    "normalised features": lambda x: F.batch_norm(x[:, 0].transpose(1, 2), np.arange(6.0), np.ones(6)),
    "a constant": lambda x: mlcore.arange(3),
    "a loss": lambda x: F.huber_loss(x, -x) + F.binary_cross_entropy_with_logits(x, x.sigmoid()),
    "compiled": lambda x: mlcore.compile(lambda a, b: a * b)(x, np.arange(6.0)),
}


def randomised(module, rng):
    """Fresh batch norm does nearly nothing, which would hide mistakes."""
    state = module.state_dict()
    for name in (name for name, values in state.items() if values.ndim == 1):
        state[name] = rng.uniform(0.5, 1.5, state[name].shape) - ("mean" in name or "bias" in name)
    module.load_state_dict(state)
    return module


@pytest.mark.parametrize(("kind", "settings", "shape"), LAYERS)
def test_layers(agrees, rng, kind, settings, shape):
    agrees(randomised(kind(*settings), rng), rng.standard_normal((5, *shape), "f"), sizes=(0, 1, 5))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(agrees, rng, name):
    agrees(FUNCTIONS[name], rng.standard_normal((5, *IMAGES), "f"))


def test_every_layer_and_formula_is_covered():
    layers = {name for name in nn.__all__ if name[0].isupper() and not name.endswith("Loss")}
    others = {"Module", "ModuleList", "Parameter", "Sequential", "Embedding"}
    assert layers - {kind.__name__ for kind, _, _ in LAYERS} == others
    assert FORMULAS.keys() >= GRADIENTS.keys() | COMPARISONS


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("size", [3, 4, 7])
def test_pooling_windows(agrees, rng, size, ceil_mode):
    x = rng.standard_normal((2, 2, size, size + 1), "f") - 3  # padding must not win over negative values

    def pooled(x):
        results = []
        for kernel, stride, padding in itertools.product((1, 2, 3), (1, 2, 4), (0, 1)):
            if padding <= kernel // 2:
                results += [F.avg_pool2d(x, kernel, stride, padding, ceil_mode, flag) for flag in (0, 1)]
                dilations = [d for d in (1, 2, 3) if (kernel - 1) * d < size + 2 * padding]
                results += [F.max_pool2d(x, kernel, stride, padding, d, ceil_mode) for d in dilations]
        return mlcore.cat([y.flatten(1) for y in results], 1)

    agrees(pooled, x, sizes=[2])


@pytest.mark.parametrize("activation", [F.relu, F.sigmoid, F.tanh, F.gelu, F.silu, F.softplus, F.leaky_relu])
def test_activations_at_extremes(export, session, activation):
    x = np.array([[-1e4, -89, -20, 0, 20, 89, 1e4, np.nan]], "f")
    export(activation, x)
    np.testing.assert_allclose(session().run(None, {"input": x})[0], activation(x).numpy(), 1e-6, 1e-5)


def test_an_embedding_refuses_a_negative_index_there_too(agrees, session, rng):
    agrees(nn.Embedding(6, 3, padding_idx=0), rng.integers(0, 6, (5, 4)))
    with pytest.raises(Exception, match="out of data bounds"):
        session().run(None, {"input": np.full((1, 4), -1)})


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lenet5", {}),
        ("convnet", {}),
        ("resnet20", {}),
        ("resnet20", {"shortcut": "zero-padding"}),
        ("resnet18", {}),
        pytest.param("resnet34", {}, marks=pytest.mark.slow),
        pytest.param("resnet50", {}, marks=pytest.mark.slow),
    ],
)
def test_ready_models(agrees, rng, name, settings):
    model = randomised(models.create(name, in_channels=2, **settings), rng)
    agrees(model, rng.standard_normal((3, 2, 28, 28), "f"), sizes=(1, 3), tolerance=1e-4)
