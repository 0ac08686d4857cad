"""The same code, with other imports, gives PyTorch's numbers."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore

torch = pytest.importorskip("torch")


def mlp(nn):
    return nn.Sequential(nn.Linear(12, 20), nn.ReLU(), nn.Linear(20, 17), nn.Tanh(), nn.Linear(17, 10))


def lenet5(nn):
    first = nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)
    return nn.Sequential(*first, *second, nn.Flatten(), *head)


def convnet(nn):
    first = nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


def custom(nn):
    class Tokens(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(10, 8, padding_idx=0)
            self.mix = nn.Conv1d(8, 8, 3, padding=1, groups=2, padding_mode="reflect")
            self.blocks = nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8, bias=False)])
            self.head = nn.Linear(8, 10)
            self.head.weight = self.table.weight

        def forward(self, tokens):
            h = self.mix(self.table(tokens).transpose(1, 2)).permute(0, 2, 1)
            h = (h @ h.mT / 8).softmax(-1) @ h
            for block in [*self.blocks, self.blocks[0]]:
                h = h + nn.functional.gelu(block(h))
            return self.head(h.mean(1) + nn.functional.silu(h[:, -1]))

    return Tokens()


MODELS = {mlp: (12,), lenet5: (1, 28, 28), convnet: (1, 28, 28), custom: (5,)}
# Adam divides by the gradient's size, so a large eps keeps rounding in a gradient near 0 from being magnified.
OPTIMIZERS = {
    "sgd": lambda optim, p: optim.SGD(p, 0.05),
    "momentum": lambda optim, p: optim.SGD(p, 0.02, momentum=0.9, weight_decay=0.01),
    "nesterov": lambda optim, p: optim.SGD(p, 0.02, momentum=0.9, nesterov=True),
    "adam": lambda optim, p: optim.Adam(p, eps=1e-4, weight_decay=0.01),
    "adamw": lambda optim, p: optim.AdamW(p, betas=(0.8, 0.95), eps=1e-4, weight_decay=0.1),
    "groups": lambda optim, p: optim.SGD(
        [{"params": p[:2], "lr": 0.01, "momentum": 0.5}, {"params": p[2:]}], 0.05
    ),
    "clipped": lambda optim, p: optim.SGD(p, 0.5, momentum=0.9),
}


def pair(build):
    torch.manual_seed(0)
    theirs = build(torch.nn)
    name = build.__name__
    ours = mlcore.models.create(name) if name in mlcore.models.names() else build(mlcore.nn)
    ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})
    return ours, theirs


def batches_for(build, rng):
    shapes = [(size, *MODELS[build]) for size in (6, 6, 3)]
    inputs = [
        rng.integers(0, 10, s) if build is custom else rng.standard_normal(s, np.float32) for s in shapes
    ]
    return [(x, rng.integers(0, 10, len(x))) for x in inputs]


def loop(library, model, optimizer, batches, clip=None):
    losses = []
    for x, y in batches:
        optimizer.zero_grad()
        loss = library.nn.CrossEntropyLoss()(model(library.tensor(x)), library.tensor(y))
        loss.backward()
        if clip:
            library.nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        losses.append(loss.item())
    return losses


def assert_same_weights(ours, theirs):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for name, value in ours.state_dict().items():
        assert_allclose(value, theirs.state_dict()[name].numpy(), rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("way", ["loop", "trainer"])
@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("build", MODELS)
def test_training_gives_the_same_weights(rng, build, kind, way):
    (ours, theirs), batches = pair(build), batches_for(build, rng)
    clip = 0.1 if kind == "clipped" else None
    expected = loop(torch, theirs, OPTIMIZERS[kind](torch.optim, list(theirs.parameters())), batches, clip)
    optimizer = OPTIMIZERS[kind](mlcore.optim, list(ours.parameters()))
    if way == "loop":
        losses = loop(mlcore, ours, optimizer, batches, clip)
    else:
        trainer = mlcore.Trainer(ours, mlcore.nn.CrossEntropyLoss(), optimizer, max_grad_norm=clip)
        losses = [trainer.step(x, y).item() for x, y in batches]
    assert_allclose(losses, expected, rtol=1e-5)
    assert_same_weights(ours, theirs)


@pytest.mark.parametrize("to_torch", [False, True])
@pytest.mark.parametrize("kind", ["momentum", "adam", "adamw", "groups"])
def test_training_carries_on_in_the_other_library(rng, kind, to_torch):
    (ours, theirs), batches = pair(lenet5), batches_for(lenet5, rng)
    sides = [
        (library, model, OPTIMIZERS[kind](library.optim, list(model.parameters())))
        for library, model in ((mlcore, ours), (torch, theirs))
    ]
    source, target = sides if to_torch else sides[::-1]

    def convert(value):
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    loop(*source, batches[:2])
    for old, new in zip(source[1:], target[1:]):
        new.load_state_dict(convert(old.state_dict()))
    for side in sides:
        loop(*side, batches[2:])
    assert_same_weights(ours, theirs)


@pytest.mark.usefixtures("on_cpu")
def test_dlpack_both_ways():
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_array_equal(torch.from_dlpack(mlcore.tensor(values).T).numpy(), values.T)
    assert_array_equal(mlcore.from_dlpack(torch.tensor(values).T), values.T)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("Linear", (30, 4000)),
        ("Conv1d", (4, 4000, 5)),
        ("Conv2d", (8, 4000, 3, 1, 0, 1, 2)),
        ("Embedding", (99, 99)),
    ],
)
def test_initial_weights_have_the_same_distribution(name, sizes):
    torch.manual_seed(0)
    theirs, levels = getattr(torch.nn, name)(*sizes).state_dict(), [0.02, 0.25, 0.5, 0.75, 0.98]
    for key, value in getattr(mlcore.nn, name)(*sizes).state_dict().items():
        expected = theirs[key].numpy()
        assert_allclose(np.quantile(value, levels), np.quantile(expected, levels), atol=0.15 * expected.std())


def shared_callables():
    nn, optim = mlcore.nn, mlcore.optim
    inits = [name for name in vars(nn.init) if name.endswith("_") and name[0] != "_"]
    for ours, theirs, names in [
        (nn, torch.nn, set(nn.__all__) - {"Module", "Parameter", "Sequential", "Identity"}),
        (nn.functional, torch.nn.functional, nn.functional.__all__),
        (nn.init, torch.nn.init, inits),
        (nn.utils, torch.nn.utils, nn.utils.__all__),
        (optim, torch.optim, ["SGD", "Adam", "AdamW"]),
    ]:
        for name in sorted(names):
            other = getattr(theirs, name)
            if callable(other) and not inspect.isbuiltin(other) and name != "max_pool2d":  # no signatures
                yield pytest.param(getattr(ours, name), other, id=name)


@pytest.mark.parametrize(("ours", "theirs"), list(shared_callables()))
def test_arguments_have_the_same_places_and_defaults(ours, theirs):
    ours, theirs = inspect.signature(ours).parameters, inspect.signature(theirs).parameters
    positional = [name for name, p in ours.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    defaults = {name: p.default for name, p in ours.items() if p.default is not p.empty}
    assert positional == list(theirs)[: len(positional)]
    assert defaults == {name: theirs[name].default for name in defaults}


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_size": 4, "stride": 2, "padding": 1},
        {"kernel_size": (3, 2), "stride": (3, 2), "output_padding": (2, 1), "groups": 2, "bias": False},
        {"kernel_size": 3, "dilation": 2, "padding": (3, 0), "output_padding": 1},
        {"kernel_size": 1, "stride": 3},
    ],
    ids=str,
)
def test_transposed_convolution(rng, compiled, settings):
    ours, theirs = (library.nn.ConvTranspose2d(6, 18, **settings) for library in (mlcore, torch))
    theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
    x, results = rng.standard_normal((2, 6, 5, 7), np.float32), []
    for library, layer in (mlcore, ours), (torch, theirs):
        leaf = library.tensor(x, requires_grad=True)
        y = (mlcore.compile(layer) if compiled and layer is ours else layer)(leaf)
        y.sin().mean().backward()
        results.append([y.detach().numpy(), *(p.grad.numpy() for p in (leaf, *layer.parameters()))])
    for a, b in zip(*results, strict=True):
        assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(b).max())
