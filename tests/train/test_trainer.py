import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim
from mlcore.optim import lr_scheduler


@pytest.fixture
def trainer(mlp, compiled):
    trainer = mlcore.Trainer(mlp, F.cross_entropy, optim.SGD(mlp.parameters(), 0.1, 0.9), compiled)
    trainer.fit = functools.partial(trainer.fit, progress=False)
    return trainer


def test_fit_learns(trainer, rows):
    history = trainer.fit(*rows, epochs=20, batch_size=16, validation=rows)
    assert len(history.loss) == len(history.val_loss) == 20
    assert history.val_loss[-1] < history.loss[0] / 5
    assert (trainer.predict(rows[0]).argmax(1) == rows[1]).mean() > 0.9


def test_each_epoch_sees_every_row_in_a_new_order_that_the_seed_sets(trainer, rows):
    seen, x = [], np.arange(17.0)[:, None].repeat(4, 1) / 16
    trainer.model.register_forward_hook(lambda module, inputs, output: seen.append(inputs[0]))
    for _ in range(2):
        mlcore.manual_seed(1)
        trainer.fit(x, rows[1][:17], epochs=2, batch_size=8)  # the last batch has one row
    first, second, *again = (np.concatenate(seen)[:, 0] * 16).reshape(4, 17).tolist()
    assert sorted(first) == sorted(second) == list(range(17))
    assert first != second
    assert again == [first, second]


def test_mean_losses_are_weighted_by_rows(trainer, rows):
    x, y = rows
    trainer.optimizer.param_groups[0]["lr"] = 0
    history = trainer.fit(x, y, epochs=1, batch_size=39, validation=[(x[:1], y[:1]), (x[1:], y[1:])])
    assert_allclose(history.loss + history.val_loss, F.cross_entropy(trainer.model(x), y).item(), rtol=1e-6)


@pytest.mark.parametrize("pair", [tuple, list])
@pytest.mark.parametrize("count", [2, 3])
def test_lists_of_batches(trainer, rows, pair, count):
    batches = [pair(rows)] * count
    history = trainer.fit(batches, epochs=2, validation=batches)
    assert_allclose(history.val_loss[-1], F.cross_entropy(trainer.model(rows[0]), rows[1]).item(), rtol=1e-6)


def test_predict_is_in_eval_mode_and_restores_each_layers_own(trainer, rows):
    expected = trainer.model(rows[0]).numpy()
    model = trainer.model.append(nn.Dropout(0.5))
    model[0].eval()
    for size in (None, 1, 7):
        assert_allclose(trainer.predict(rows[0], size), expected, atol=1e-6)
    assert trainer.predict(rows[0][:0]).shape == (0, 3)
    with pytest.raises(ValueError, match="features"):
        trainer.predict(rows[0][:, :2])
    assert [layer.training for layer in model] == [False, True, True, True]


def test_fit_trains_in_training_mode_around_predictions(trainer, rows):
    modes = []
    trainer.model.eval().register_forward_hook(lambda module, *_: modes.append(module.training))
    trainer.fit(*rows, epochs=2, validation=rows, callbacks=[lambda trainer, _: trainer.predict(rows[0])])
    assert modes == [True, False, False] * 2
    assert not trainer.model.training


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_input_names_its_row(trainer, rows, unchanged, value):
    rows[0][23, 1] = value
    with unchanged(trainer.model, trainer.optimizer), pytest.raises(FloatingPointError, match="row 23"):
        trainer.fit(*rows, batch_size=4)


def test_divergence_names_the_step_and_leaves_finite_weights(trainer, rows):
    trainer.optimizer.param_groups[0]["lr"] = 1e20
    with pytest.raises(FloatingPointError, match=r"step \d+.*learning rate"):
        trainer.fit(*rows, batch_size=4)
    assert all(np.isfinite(value).all() for value in trainer.model.state_dict().values())


def test_a_gradient_that_is_not_finite_leaves_finite_weights(trainer, rows, unchanged):
    trainer.loss = lambda output, y: (output * 0).sqrt().sum()
    with unchanged(trainer.model), pytest.raises(FloatingPointError):
        trainer.fit(*rows, epochs=1)


def test_a_generator_serves_one_epoch(trainer, rows):
    batches = (rows for _ in range(3))
    with pytest.raises(ValueError, match="dry"):
        trainer.fit(batches, epochs=2)
    assert len(trainer.fit(batches, epochs=1).loss) == 1
    with pytest.raises(ValueError, match="dry"):
        trainer.fit(batches, epochs=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": -1}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"patience": 2}, "validation"),
        ({"y": [0]}, "40 rows"),
        ({"validation": (np.ones((2, 4)), [0])}, "2 rows"),
    ],
)
def test_bad_fit_settings(trainer, rows, unchanged, settings, message):
    with unchanged(trainer.model), pytest.raises(ValueError, match=message):
        trainer.fit(**{"x": rows[0], "y": rows[1], **settings})


@pytest.mark.parametrize("settings", [{"max_grad_norm": -1}, {"schedule_every": "step"}])
def test_bad_trainer_settings(mlp, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        mlcore.Trainer(mlp, F.cross_entropy, optim.SGD(mlp.parameters()), **settings)


def test_early_stopping_restores_the_best_weights_and_starts_afresh(trainer, rows):
    x, wrong = rows[0], (rows[1] + 1) % 3
    trainer.fit(*rows, epochs=5)
    for _ in range(2):
        history = trainer.fit(*rows, epochs=50, validation=(x, wrong), patience=3)
        assert (history.best_epoch, len(history.loss)) == (0, 4)
        assert_allclose(F.cross_entropy(trainer.predict(x), wrong), history.val_loss[0], rtol=1e-6)


def test_a_callback_can_stop_training(trainer, rows):
    assert len(trainer.fit(*rows, callbacks=[lambda _, history: len(history.loss) == 3]).loss) == 3


@pytest.mark.parametrize(
    ("one_cycle", "every", "steps"),
    [(False, None, 2), (False, "batch", 8), (True, None, 8), (True, "epoch", 2)],
)
def test_when_the_scheduler_steps(trainer, rows, one_cycle, every, steps):
    optimizer = trainer.optimizer
    schedule = lr_scheduler.OneCycleLR(optimizer, 0.1, 8) if one_cycle else lr_scheduler.StepLR(optimizer, 1)
    trainer.scheduler, trainer.schedule_every = schedule, every
    trainer.fit(*rows, epochs=2, batch_size=10)
    assert schedule.last_epoch == steps


@pytest.mark.parametrize("shown", [False, True])
def test_progress_goes_to_standard_error(trainer, rows, capsys, shown):
    trainer.fit(*rows, epochs=2, progress=shown)
    out, err = capsys.readouterr()
    assert (out, "epoch 2/2" in err) == ("", shown)


def test_history_plot():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert mlcore.History([3, 2], [4, 5]).plot(axes) is axes
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines == {"training": [[1, 3], [2, 2]], "validation": [[1, 4], [2, 5]]}
