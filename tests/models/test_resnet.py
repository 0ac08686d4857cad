import numpy as np
import pytest

import mlcore
import mlcore.nn.functional as F
from mlcore import models, nn, optim, reference


@pytest.mark.parametrize(
    ("name", "settings", "count", "entries", "key", "shape"),
    [
        ("resnet20", {}, 272_474, 128, "layer2.0.downsample.0.weight", (32, 16, 1, 1)),
        ("resnet20", {"shortcut": "zero-padding"}, 269_722, 116, "fc.weight", (10, 64)),
        ("resnet18", {}, 11_689_512, 122, "layer4.0.downsample.1.running_var", (512,)),
        ("resnet34", {}, 21_797_672, 218, "layer3.5.bn2.num_batches_tracked", ()),
        ("resnet50", {}, 25_557_032, 320, "layer1.0.conv3.weight", (256, 64, 1, 1)),
    ],
)
def test_names_and_counts(name, settings, count, entries, key, shape):
    model = models.create(name, **settings)
    state = model.state_dict()
    assert (sum(p.numel() for p in model.parameters()), len(state), state[key].shape) == (
        count,
        entries,
        shape,
    )
    assert list(state)[:3] + list(state)[-1:] == ["conv1.weight", "bn1.weight", "bn1.bias", "fc.bias"]


def by_hand(state, x, labels):
    """ResNet-20's loss and its gradients by name. Each piece returns its result and its way back."""
    gradients = {}

    def call(function, x, *arguments, names=(), **options):
        def back(dy):
            dx, *rest = getattr(reference, f"{function}_gradient")(dy, x, *arguments, **options)
            gradients.update(zip(names, rest))
            return dx

        return getattr(reference, function)(x, *arguments, **options), back

    def normalised(x, conv, norm, stride=1):
        weight, names = state[f"{conv}.weight"], [f"{norm}.weight", f"{norm}.bias"]
        y, first = call("conv2d", x, weight, None, stride, weight.shape[-1] // 2, names=[f"{conv}.weight"])
        y, second = call("batch_norm", y, None, None, *map(state.get, names), True, names=names)
        return y, lambda dy: first(second(dy))

    def shortcut(x, name, stride):
        if f"{name}.0.weight" in state:
            return normalised(x, f"{name}.0", f"{name}.1", stride)

        def back(dy):
            dx = np.zeros_like(x)
            dx[..., ::stride, ::stride] = dy[:, : x.shape[1]]
            return dx

        return np.pad(
            x[..., ::stride, ::stride], [(0, 0), (0, x.shape[1] * (stride - 1)), (0, 0), (0, 0)]
        ), back

    def block(x, name, stride):
        y, first = normalised(x, f"{name}.conv1", f"{name}.bn1", stride)
        y, mask = call("relu", y)
        y, second = normalised(y, f"{name}.conv2", f"{name}.bn2")
        skipped, skip = shortcut(x, f"{name}.downsample", stride)
        return y + skipped, lambda dy: first(mask(second(dy))) + skip(dy)

    trail = [normalised(x, "conv1", "bn1")]
    for stage, i in np.ndindex(3, 3):
        trail.append(call("relu", trail[-1][0]))
        trail.append(block(trail[-1][0], f"layer{stage + 1}.{i}", 2 if stage and not i else 1))
    trail.append(call("relu", trail[-1][0]))
    pooled, unpool = call("adaptive_avg_pool2d", trail[-1][0], 1)
    head = ["fc.weight", "fc.bias"]
    logits, unhead = call("linear", pooled[..., 0, 0], *map(state.get, head), names=head)
    loss, back = call("cross_entropy", logits, labels)
    dy = unpool(unhead(back(np.ones(())))[..., None, None])
    for _, back in reversed(trail):
        dy = back(dy)
    return loss, gradients


def one_step(model, x, y):
    """The loss and the gradients of a compiled step, read from how far it moves the weights."""
    before = model.state_dict()
    rate = 2.0**20  # so that the weights' own rounding doesn't hide the gradient's
    loss = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), rate)).step(x, y)
    return loss.item(), {name: (before[name] - p.numpy()) / rate for name, p in model.named_parameters()}


def assert_close(ours, expected):
    assert ours.keys() == expected.keys()
    for name, value in expected.items():
        assert np.linalg.norm(ours[name] - value) <= 1e-4 * np.linalg.norm(value), name


@pytest.mark.parametrize("winograd", [False, True])
@pytest.mark.parametrize("shortcut", ["projection", "zero-padding"])
def test_fused_gradients_match_the_reference(shortcut, winograd):
    # With this seed no ReLU's input is within 1e-5 of 0, where rounding would decide its gradient.
    x, y = np.random.default_rng(5).standard_normal((4, 3, 12, 11), "f"), np.arange(4)
    model = models.create("resnet20", shortcut=shortcut)
    expected_loss, expected = by_hand(model.state_dict(), x, y)
    with mlcore.device.overridden(poison=True, winograd=winograd):
        loss, gradients = one_step(model, x, y)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert_close(gradients, expected)


@pytest.mark.parametrize(
    ("name", "training", "pretrained"),
    [
        ("resnet20", True, False),
        ("resnet18", False, False),
        ("resnet50", False, False),
        pytest.param("resnet18", False, True, marks=pytest.mark.slow),
        pytest.param("resnet50", False, True, marks=pytest.mark.slow),
    ],
)
def test_logits_match_pytorch(rng, name, training, pretrained):
    torch = pytest.importorskip("torch")
    T = torch.nn.functional
    model = models.create(name, pretrained=pretrained).train(training)
    x = rng.standard_normal((2, 3, 33, 35), "f")
    state = {key: torch.from_numpy(value) for key, value in model.state_dict().items()}

    def normalised(x, conv, norm, stride=1):
        weight = state[f"{conv}.weight"]
        operands = (state[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return T.batch_norm(T.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *operands, training)

    h = normalised(torch.tensor(x), "conv1", "bn1", 1 if name == "resnet20" else 2).relu()
    h, depth = h if name == "resnet20" else T.max_pool2d(h, 3, 2, 1), 3 if name == "resnet50" else 2
    for block in [key.removesuffix(".conv1.weight") for key in state if key.endswith(".conv1.weight")]:
        y, stride = h, 2 if block.endswith(".0") and block != "layer1.0" else 1
        for i in range(1, depth + 1):
            y = normalised(y.relu(), f"{block}.conv{i}", f"{block}.bn{i}", stride if i == depth - 1 else 1)
        if f"{block}.downsample.0.weight" in state:
            h = normalised(h, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        h = (y + h).relu()
    logits = T.linear(h.mean((2, 3)), state["fc.weight"], state["fc.bias"])
    with mlcore.no_grad():
        assert_close({"logits": mlcore.compile(model)(x).numpy()}, {"logits": logits.numpy()})
    statistics = {key: value for key, value in model.state_dict().items() if "running" in key}
    assert_close(statistics, {key: state[key].numpy() for key in statistics})


@pytest.mark.parametrize("frozen", [False, True])
def test_no_gradient_is_computed_for_the_input_or_a_frozen_trunk(rng, monkeypatch, frozen):
    monkeypatch.setattr("mlcore.train.profile._SECONDS", 0)
    model = models.create("resnet20")
    if frozen:
        model.freeze()
        model.fc.unfreeze()
    trainer = mlcore.Trainer(model, F.cross_entropy, optim.SGD(model.parameters(), 0.1))
    table = repr(trainer.profile(rng.standard_normal((2, 3, 8, 8), "f"), np.arange(2)))
    counts = [
        table.count(kernel) for kernel in ("conv2d_input_gradient", "conv2d_weight_gradient", "moments")
    ]
    assert counts == ([0, 0, 0] if frozen else [20, 21, 21])
