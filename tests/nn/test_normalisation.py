import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim


@pytest.fixture
def trainer(compiled):
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
    return mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), 0.1, 0.9), compiled)


@pytest.mark.parametrize("side", [None, 1, 3], ids=["alone", "after 1x1", "after 3x3"])
def test_a_large_mean_does_not_swamp_the_variance(compiled, side):
    signs = np.broadcast_to(np.float32([1, -1] * 4), (4, 16, 8, 8))
    model = nn.Sequential(norm := nn.BatchNorm2d(16, momentum=1))
    if side:
        conv = nn.Conv2d(16, 16, side, padding=side // 2)
        weight = np.pad(np.eye(16)[..., None, None], [(0, 0)] * 2 + [(side // 2,) * 2] * 2)
        conv.load_state_dict({"weight": weight, "bias": np.full(16, 1e4)})
        model = nn.Sequential(conv, norm)
    y = (mlcore.compile(model) if compiled else model)(signs if side else signs + 1e4)
    assert_allclose(y, signs, atol=1e-4)
    assert_allclose(norm.running_mean, 1e4, rtol=1e-7)
    assert_allclose(norm.running_var, 256 / 255, rtol=1e-5)


@pytest.mark.parametrize("shape", [(7, 5), (3, 17, 4), (3, 6, 4, 5)])
@pytest.mark.parametrize(
    "settings",
    [{}, {"momentum": None}, {"affine": False, "eps": 0.1}, {"track_running_stats": False}],
    ids=str,
)
def test_training_and_evaluation_match_pytorch(rng, compiled, shape, settings):
    torch = pytest.importorskip("torch")
    name = "BatchNorm2d" if len(shape) == 4 else "BatchNorm1d"
    ours, theirs = (getattr(library, name)(shape[1], **settings) for library in (nn, torch.nn))
    theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
    for training in True, True, True, False:
        x, dy = rng.normal(1, 2, (2, *shape)).astype(np.float32)
        results = []
        for library, layer in (mlcore, ours), (torch, theirs):
            layer.train(training).zero_grad()
            leaf = library.tensor(x, requires_grad=True)
            y = (mlcore.compile(layer) if compiled and layer is ours else layer)(leaf)
            y.backward(library.tensor(dy))
            gradients = [p.grad for p in (leaf, *layer.parameters())]
            results.append([y.detach(), *gradients, *layer.state_dict().values()])
        for a, b in zip(*results, strict=True):
            assert_allclose(np.asarray(a), b.numpy(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("count", "size"), [(9, 4), (1, 4), (3, 1)])
def test_fit_leaves_no_single_row_out(trainer, rows, count, size):
    seen = []
    x, y = (part[:count] for part in rows)
    history = trainer.fit(x, y, 1, size, augment=lambda x: seen.append(len(x)) or x, progress=False)
    assert sum(seen) == count and np.isfinite(history.loss).all()
    with pytest.raises(ValueError, match="one value for each channel"):
        trainer.step(x[:1], y[:1])


def test_freezing_fixes_the_statistics(trainer, rows, unchanged):
    norm = trainer.model[1]
    trainer.step(*rows)
    norm.freeze()
    with unchanged(norm):
        trainer.fit(*rows, epochs=1, progress=False)
    norm.unfreeze()
    trainer.step(*rows)
    assert norm.num_batches_tracked.item() == 2


@pytest.mark.parametrize(("scale", "shift", "error"), [(np.nan, 0, FloatingPointError), (1, 3, IndexError)])
def test_a_failed_step_changes_nothing(trainer, rows, unchanged, scale, shift, error):
    x, y = rows
    trainer.step(x, y)
    with unchanged(trainer.model, trainer.optimizer), pytest.raises(error):
        trainer.step(x * scale, y + shift)


def test_predictions_use_the_latest_statistics_and_leave_them_alone(trainer, rows, unchanged):
    for _ in range(2):
        trainer.step(*rows)
        with unchanged(trainer.model):
            outputs = trainer.predict(rows[0], batch_size=1)
        assert_allclose(outputs, trainer.model.eval()(rows[0]).detach(), atol=1e-6)
        trainer.model.train()


def test_a_layer_called_twice_counts_both_batches(rng, compiled):
    norm, x = nn.BatchNorm1d(3, momentum=None), rng.standard_normal((6, 3), np.float32)
    model = nn.Sequential(norm, norm)
    (mlcore.compile(model) if compiled else model)(x)
    assert_array_equal(norm.state_dict()["num_batches_tracked"], np.int64(2), strict=True)
    assert_allclose(norm.running_mean, x.mean(0) / 2, atol=1e-6)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="4 dimensions"):
        nn.BatchNorm2d(3)(np.ones((2, 3)))
    with pytest.raises(ValueError, match="5 channels"):
        F.batch_norm(np.ones((2, 5)), np.zeros(3), np.ones(3))
