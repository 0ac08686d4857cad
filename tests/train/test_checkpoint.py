import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import mlcore
from mlcore import nn, optim
from mlcore.data import augment


class Interrupted(Exception):
    pass


def make(width=8, lr=0.01, kind=optim.Adam, dropout=0.2, cycle=40, loss=None, seed=0, **settings):
    """Has every kind of state: running statistics, moments, a schedule and random draws."""
    mlcore.manual_seed(seed)
    model = nn.Sequential(
        nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(dropout), nn.Linear(width, 3)
    )
    optimizer = kind(model.parameters(), lr)
    scheduler = cycle and optim.lr_scheduler.OneCycleLR(optimizer, lr, cycle)
    return mlcore.Trainer(
        model, loss or nn.CrossEntropyLoss(), optimizer, scheduler=scheduler or None, **settings
    )


def fit(trainer, rows, **settings):
    defaults = {"epochs": 6, "batch_size": 16, "augment": augment.Noise(), "progress": False}
    return trainer.fit(*rows, **defaults | settings)


def interrupt(trainer, rows, steps, **settings):
    """Fails in the middle of a forward pass."""
    left = iter(range(steps, -1, -1))

    def count(*_):
        if not next(left):
            raise Interrupted

    handle = trainer.model.register_forward_hook(count)
    with pytest.raises(Interrupted):
        fit(trainer, rows, **settings)
    handle.remove()


def outcome(trainer, history):
    return [trainer.model.state_dict(), trainer.optimizer.state_dict(), vars(history), mlcore.rand(1).item()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.mark.parametrize("steps", [1, 4, 17])
def test_a_resumed_run_has_the_unbroken_ones_bits(rows, path, steps, compiled):
    settings = {"validation": rows, "patience": 9}
    expected = outcome(whole := make(compile=compiled), fit(whole, rows, **settings))
    interrupt(make(compile=compiled), rows, steps, checkpoint=path, **settings)
    again = make(compile=compiled)
    np.testing.assert_equal(outcome(again, fit(again, rows, checkpoint=path, **settings)), expected)


def test_the_same_trainer_resumes_as_in_a_notebook(rows, path):
    expected = outcome(whole := make(), fit(whole, rows))
    interrupt(trainer := make(), rows, 8, checkpoint=path)
    np.testing.assert_equal(outcome(trainer, fit(trainer, rows, checkpoint=path)), expected)


def test_what_a_callback_changed_is_resumed_too(rows, path):
    def change(trainer, history):
        if len(history.loss) == 1:
            trainer.model[0].freeze()
            trainer.model[2].p = 0.5
            trainer.optimizer.param_groups[0]["lr"] = 0.1

    expected = outcome(whole := make(cycle=0), fit(whole, rows, callbacks=change))
    for _ in range(2):
        interrupt(trainer := make(cycle=0), rows, 4, checkpoint=path, callbacks=change)
    interrupt(trainer, rows, 4, checkpoint=path, callbacks=change)
    again = make(cycle=0)
    np.testing.assert_equal(outcome(again, fit(again, rows, checkpoint=path, callbacks=change)), expected)


def test_a_callback_may_change_the_loss_and_add_parameters(rows, path):
    def run(**settings):
        trainer, noise = make(cycle=0), augment.Noise()
        trainer.optimizer = optim.Adam(trainer.model[3].parameters())

        def change(trainer, history):
            if len(history.loss) == 1:
                trainer.optimizer.add_param_group({"params": trainer.model[0].parameters(), "lr": 0.1})
                noise.std, trainer.loss.label_smoothing, trainer.max_grad_norm = 0.5, 0.1, 0.5

        return outcome(trainer, fit(trainer, rows, augment=noise, callbacks=change, **settings))

    run(epochs=2, checkpoint=path)
    np.testing.assert_equal(run(checkpoint=path), run())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: setattr(model, "activation", mlcore.tanh), "model.activation it has relu"),
        (lambda model: setattr(model, "scales", [1, 3]), "model.scales it has 2"),
        (lambda model: model[0].weight.detach().zero_(), "the frozen weights"),
    ],
)
def test_functions_lists_and_frozen_weights_are_part_of_a_model(rows, path, change, message):
    first, second = make(), make()
    for trainer in (first, second):
        trainer.model.activation, trainer.model.scales = mlcore.relu, [1, 2]
        trainer.model[0].freeze()
    fit(first, rows, epochs=1, checkpoint=path)
    change(second.model)
    with pytest.raises(ValueError, match=message):
        fit(second, rows, checkpoint=path)


def test_parameters_outside_the_model_are_resumed(rows, path):
    def run(**settings):
        trainer, scale = make(cycle=0), nn.Parameter([1.0])
        trainer.optimizer.add_param_group({"params": scale})
        trainer.loss = lambda output, y: nn.functional.cross_entropy(output * scale, y)
        fit(trainer, rows, **settings)
        return scale.item()

    assert run(epochs=2, checkpoint=path) != run(checkpoint=path) == run()


def test_a_finished_run_can_be_repeated_or_lengthened_but_not_shortened(rows, path, capsys):
    expected = outcome(whole := make(), fit(whole, rows))
    fit(make(), rows, epochs=2, checkpoint=path)
    for done in (2, 6):
        np.testing.assert_equal(
            outcome(again := make(), fit(again, rows, checkpoint=path, progress=True)), expected
        )
        assert f"after epoch {done} of 6" in capsys.readouterr().err
    with pytest.raises(ValueError, match="6 epochs already"):
        fit(make(), rows, epochs=5, checkpoint=path)


def test_a_run_that_stopped_early_stays_stopped_with_its_best_weights(rows, path):
    settings = {"validation": (rows[0], (rows[1] + 1) % 3), "patience": 1, "epochs": 12, "checkpoint": path}
    expected = outcome(first := make(lr=0.2), history := fit(first, rows, **settings))
    assert len(history.loss) < 12
    np.testing.assert_equal(outcome(again := make(lr=0.2), fit(again, rows, **settings)), expected)


@pytest.mark.parametrize(
    ("built", "fitted", "message"),
    [
        ({"width": 9}, {}, r"tensors it has 0.weight \(8, 4\), where this run has 0.weight \(9, 4\)"),
        ({"dropout": 0.3}, {}, "model.2.p it has 0.2, where this run has 0.3"),
        ({"lr": 0.02}, {}, "max_lr it has 0.01"),
        ({"kind": optim.AdamW}, {}, "the optimizer it has Adam, where this run has AdamW"),
        ({"cycle": 41}, {}, "total_steps it has 40"),
        ({"cycle": 0}, {}, "the scheduler it has OneCycleLR"),
        ({"loss": nn.CrossEntropyLoss(label_smoothing=0.1)}, {}, "loss.label_smoothing it has 0.0"),
        ({"max_grad_norm": 1}, {}, "max_grad_norm it has None"),
        ({"seed": 1}, {}, "the seed it has 0"),
        ({}, {"batch_size": 8}, "batch_size it has 16"),
        ({}, {"augment": augment.Noise(0.2)}, r"augment\[0\].std it has 0.1"),
        ({}, {"augment": []}, "among the augmentations, only it has Noise"),
        (
            {"loss": nn.CrossEntropyLoss([1.0, 2.0, 3.0])},
            {},
            "among the loss's tensors, only this run has weight",
        ),
        ({}, {"validation": (np.ones((2, 4)), [0, 1])}, "validation it has None"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(rows, path, unchanged, built, fitted, message):
    fit(make(), rows, epochs=1, checkpoint=path)
    saved, other = path.read_bytes(), make(**built)
    with unchanged(other.model, other.optimizer), pytest.raises(ValueError, match=message):
        fit(other, rows, checkpoint=path, **fitted)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("as_batches", [False, True])
def test_one_changed_value_is_other_data(rows, path, as_batches):
    data, settings = ([[rows]], {"batch_size": None}) if as_batches else (rows, {})
    fit(make(), data, epochs=1, checkpoint=path, **settings)
    rows[0][-1, -1] += 1
    with pytest.raises(ValueError, match=r"for x it has .* checksum"):
        fit(make(), data, checkpoint=path, **settings)


def test_a_bad_path_fails_before_any_training(rows, path, unchanged):
    trainer = make()
    mlcore.save(trainer.model, path)
    with unchanged(trainer.model):
        with pytest.raises(ValueError, match="of kind 'module', not 'checkpoint'"):
            fit(trainer, rows, checkpoint=path)
        with pytest.raises(FileNotFoundError, match="missing/run"):
            fit(trainer, rows, checkpoint=path.parent / "missing" / "run")
        with pytest.raises(IsADirectoryError):
            fit(trainer, rows, checkpoint=path.parent)
        with pytest.raises(TypeError, match="a file's path, not True"):
            fit(trainer, rows, checkpoint=True)


def test_a_checkpoint_is_no_model(rows, path):
    fit(make(), rows, epochs=1, checkpoint=path)
    with pytest.raises(ValueError, match="a checkpoint, not a model"):
        mlcore.load(path)


def test_a_checkpoint_of_format_1_resumes(rows, path):
    """It was left by `fit(make(), rows, epochs=2)`."""
    path.write_bytes(Path(__file__).with_name("version1.checkpoint").read_bytes())
    history = fit(resumed := make(), rows, checkpoint=path)
    whole = make()
    assert history.loss == pytest.approx(fit(whole, rows).loss, abs=1e-3)
    np.testing.assert_allclose(resumed.model[3].weight.numpy(), whole.model[3].weight.numpy(), atol=1e-3)


VICTIM = """
import sys
import numpy as np
import mlcore
from mlcore import nn, optim
from mlcore.data import augment

mlcore.manual_seed(0)
x = np.random.default_rng(0).random((100, 1, 8, 8), np.float32)
layers = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(288, 256)
model, epochs = nn.Sequential(*layers), int(sys.argv[2])
optimizer = optim.Adam(model.parameters())
scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, 50)
trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optimizer, scheduler=scheduler)
report = lambda trainer, history: print(len(history.loss), flush=True)
options = {"augment": augment.PaddedCrop(1), "callbacks": report, "progress": False}
trainer.fit(x, np.arange(100) % 7, epochs, 32, checkpoint=sys.argv[1], **options)
"""


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_killed_at_random_moments(tmp_path, rng, kills):
    """A save takes about half of each epoch, so many kills land in one."""

    def start(name, epochs):
        command = [sys.executable, "-c", VICTIM, tmp_path / name, str(epochs)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"MLCORE_DEVICE": "cpu"})

    last, in_mid_save = 0, 0
    for _ in range(kills):
        with start("killed", 10**6) as victim:
            first = int(victim.stdout.readline())
            time.sleep(rng.uniform(0, 0.03))
            victim.kill()
            assert first >= last  # that epoch was reported just before its save, so it was still in progress
            last = int([first, *victim.stdout.read().split()][-1])
        assert victim.returncode == -signal.SIGKILL
        in_mid_save += any(tmp_path.glob(".mlcore-*.tmp"))
    print(f"{in_mid_save} of {kills} kills came in mid-save, over {last} epochs")
    for name in ("killed", "unbroken"):
        with start(name, last + 2) as process:
            process.communicate()
        assert process.returncode == 0
    assert (tmp_path / "killed").read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert {file.name for file in tmp_path.iterdir()} == {"killed", "unbroken"}
