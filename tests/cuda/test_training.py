"""Steps and fits, whose work on the GPU runs ahead of the host."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlcore
from mlcore import device, nn, optim
from mlcore.data import augment
from mlcore.train import batches


def trainer_of(model, **options):
    return mlcore.Trainer(
        model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), 0.01, momentum=0.9), **options
    )


@pytest.fixture(params=[True, False], ids=["kept", "streamed"])
def fits(request, monkeypatch):
    """Whether the data fits on the GPU."""
    monkeypatch.setattr(batches, "_GPU_CHUNK_BYTES", 1000)
    if not request.param:
        full = device.gpu()._replace(free_bytes=0)
        monkeypatch.setattr(device, "gpu", lambda: full)
    return request.param


def test_fit_matches_the_cpu(mlp, rows, fits):
    histories = []
    for model in (copy.deepcopy(mlp).cpu(), mlp):
        mlcore.manual_seed(1)
        x, y = copy.deepcopy(rows)
        changes = {"augment": augment.Noise(), "callbacks": lambda *_, x=x: x.__imul__(2)}
        histories.append(trainer_of(model).fit(x, y, 3, 7, validation=rows, progress=False, **changes))
    assert_allclose(histories[1].loss, histories[0].loss, rtol=1e-5)
    assert_allclose(histories[1].val_loss, histories[0].val_loss, rtol=1e-5)


def test_data_that_fits_is_gathered_on_the_gpu(gpu, rows, fits):
    source = batches.ArrayBatches(*rows, batch_size=7, shuffle=True)
    source.keep_on(gpu)
    pairs = list(source)
    assert {isinstance(x, mlcore.Tensor) for x, _ in pairs} == {fits}
    np.testing.assert_array_equal(np.concatenate([x for x, _ in pairs]), rows[0][source.order])


def test_a_step_of_the_users_own_gets_arrays_and_its_faults_at_once(mlp, rows):
    class Own(mlcore.Trainer):
        def step(self, x, y):
            return super().step(x.astype(np.float64), y + 1) + 0

    with pytest.raises(IndexError, match="label 3"):
        Own(mlp, nn.CrossEntropyLoss(), optim.SGD(mlp.parameters())).fit(*rows, progress=False)


def test_arrays_take_the_models_device_in_forward(rows, compiled):
    class Shifted(nn.Linear):
        def forward(self, x):
            return super().forward(x + mlcore.ones(4, device=x.device) + offset.to(x.device))

    offset, model = mlcore.ones(4), Shifted(4, 3).cpu()
    loss = nn.CrossEntropyLoss(weight=np.ones(3))
    trainer = mlcore.Trainer(model, loss, optim.SGD(model.parameters()), compile=compiled)
    assert trainer.step(*rows).device == "cpu"
    expected = (rows[0] + 2) @ model.weight.numpy().T + model.bias.numpy()
    assert_allclose(trainer.predict(rows[0]), expected, atol=1e-5)


def test_batches_too_large_for_the_mailbox_arrive_in_order(rng):
    data = [(rng.standard_normal((40, 9000), np.float32), rng.integers(3, size=40)) for _ in range(5)]
    model = nn.Linear(9000, 3)
    twin = copy.deepcopy(model).cpu()
    losses = [trainer_of(m).fit(data, epochs=2, progress=False).loss for m in (model, twin)]
    assert_allclose(*losses, rtol=1e-3)


def test_a_users_augmentation_still_gets_arrays(mlp, rows):
    kinds = set()
    changes = [lambda x: kinds.add(type(x)) or x[:, ::-1], augment.Noise()]
    trainer_of(mlp).fit(*rows, epochs=1, augment=changes, progress=False)
    assert kinds == {np.ndarray}


@pytest.mark.parametrize("row", [0, 17, 39])
def test_a_late_report_names_the_right_row(mlp, rows, fits, unchanged, row):
    x, y = rows
    x[row, 2] = np.nan
    trainer = trainer_of(mlp)
    with (
        unchanged(mlp, trainer.optimizer),
        pytest.raises(FloatingPointError, match=f"step {row // 8 + 1} .* row {row}\\b"),
    ):
        trainer.fit(x, y, batch_size=8, shuffle=False, progress=False)


def test_a_replayed_step_that_fails_writes_nothing(mlp, rows, unchanged):
    trainer = trainer_of(mlp.insert(1, nn.BatchNorm1d(8)) or mlp)
    for _ in range(3):
        trainer.step(*rows)
    with unchanged(mlp, trainer.optimizer), pytest.raises(IndexError, match="label 3"):
        trainer.step(rows[0], rows[1] + 1)
    assert np.isfinite(trainer.step(*rows).item())


def test_parameters_on_one_storage_both_get_their_updates():
    first = nn.Parameter(mlcore.zeros(20_000))
    second = nn.Parameter(first)
    step = mlcore.train_step(lambda: first.sum() + 2 * second.sum(), optim.SGD([first, second], 1))
    for _ in range(3):
        step()
    assert set(first.tolist()) == {-9}


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_trainer_takes_a_precision(rng, precision):
    x, y = rng.standard_normal((256, 256), np.float32), rng.integers(256, size=256)
    model = nn.Linear(256, 256)
    exact, rounded = trainer_of(copy.deepcopy(model)), trainer_of(model, precision=precision)
    with device.overridden(multiprocessors=1):
        losses = [[trainer.step(x, y).item() for _ in range(2)] for trainer in (exact, rounded)]
    assert_allclose(*losses, rtol=1e-3)
    assert (model.weight.numpy() != exact.model.weight.numpy()).any() == device.gpu().has_tensor_cores
