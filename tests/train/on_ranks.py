"""Checks that every rank runs: mpiexec -n 2 python on_ranks.py FOLDER. Each compares with training alone."""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest

import mlcore
from mlcore import distributed, nn, optim
from mlcore.data import augment
from mlcore.nn import functional as F

RANK, SIZE, FOLDER = distributed.rank(), distributed.size(), Path(sys.argv[1])
rng = np.random.default_rng(0)
X, Y = rng.standard_normal((43, 2, 6, 6), np.float32), rng.integers(3, size=43)
IGNORED = np.where(np.arange(43) % 16 < 9, -100, Y)  # all of some ranks' rows, unless they are shuffled


def network(*middle):
    return nn.Sequential(
        nn.Conv2d(2, 4, 3), *middle, nn.Tanh(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(64, 3)
    )


def make(shared, build=network, loss=None, **settings):
    mlcore.manual_seed(RANK if shared else 0)  # rank 0's weights and draws must win
    model = build()
    optimizer = optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=0.01)
    return mlcore.Trainer(model, loss or nn.CrossEntropyLoss(), optimizer, distributed=shared, **settings)


def assert_equal_on_all(model):
    for theirs in distributed.join().gather("a test", model.state_dict()):
        np.testing.assert_equal(theirs, model.state_dict())


def assert_as_alone(train, **settings):
    results = [
        (train(trainer := make(shared, **settings), shared), trainer.model) for shared in (False, True)
    ]
    (expected, alone), (losses, model) = results
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    for name, values in model.state_dict().items():
        np.testing.assert_allclose(values, alone.state_dict()[name], atol=2e-6, err_msg=name)
    assert_equal_on_all(model)
    assert all(parameter.grad is None for parameter in model.parameters())


def fitting(y=Y, **settings):
    def train(trainer, _):
        history = trainer.fit(X, y, 2, 7, validation=(X, y), progress=False, **settings)  # 43 = 6 * 7 + 1
        return history.loss + history.val_loss

    return train


def check_fit_with_uneven_batches_dropout_and_augmentation():
    for compile in (True, False):
        assert_as_alone(fitting(augment=[augment.Flip(), augment.Noise()]), compile=compile)
    assert_as_alone(fitting(), max_grad_norm=0.5)


def check_each_loss_has_the_whole_batchs_normaliser():
    weighted = nn.CrossEntropyLoss([0.1, 1.0, 3.0], label_smoothing=0.1)
    summed = functools.partial(F.cross_entropy, reduction="sum")
    for loss in (weighted, F.cross_entropy, nn.CrossEntropyLoss(reduction="sum"), summed):
        assert_as_alone(fitting(IGNORED, shuffle=False), loss=loss)
    assert_as_alone(fitting(IGNORED), build=lambda: network().append(nn.LogSoftmax(1)), loss=nn.NLLLoss())
    targets = np.eye(3, dtype=np.float32)[Y]
    for loss in (weighted, nn.MSELoss(), lambda output, y: (output - y).abs().mean()):
        assert_as_alone(fitting(targets), loss=loss)


def check_steps_with_fewer_rows_than_ranks():
    assert_as_alone(lambda trainer, _: [trainer.step(X[:n], Y[:n]).item() for n in (1, 5, 2, 1, 11)])


def check_shards_of_different_lengths():
    """Rank r has r + 1 batches, of r + 2 rows."""
    shards = [[np.arange(r + 2) + 9 * r + i for i in range(r + 1)] for r in range(SIZE)]
    joined = [np.concatenate([shard[i] for shard in shards[i:]]) for i in range(SIZE)]

    def train(trainer, shared):
        batches = [(X[rows], Y[rows]) for rows in (shards[RANK] if shared else joined)]
        history = trainer.fit(batches, epochs=2, validation=batches, progress=False)
        return history.loss + history.val_loss

    assert_as_alone(train)


def check_a_shard_may_be_empty_but_not_all():
    def train(trainer, shared):
        batches = [] if shared and RANK != 1 else [(X, Y)]
        return trainer.fit(batches, epochs=2, validation=batches, progress=False).val_loss

    assert_as_alone(train)
    with pytest.raises(ValueError, match="no batches"):
        make(True).fit([], progress=False)


def check_validation_arrays_must_be_the_same_too():
    with pytest.raises(ValueError, match="other rows"):
        make(True).fit(X, Y, validation=(X[RANK::SIZE], Y[RANK::SIZE]), progress=False)


def check_what_a_callback_does_on_rank_0_holds_for_all():
    def slow_down(trainer, _):
        trainer.optimizer.param_groups[0]["lr"] *= 0.1 if RANK == 0 or trainer._ranks.size == 1 else 1

    assert_as_alone(fitting(callbacks=slow_down))


def check_frozen_and_unused_parameters_are_untouched():
    def build():
        model = network()
        model[0].freeze()
        model[-1].spare = nn.Parameter([1.0])
        return model

    assert_as_alone(fitting(), build=build)


def check_batch_norm_ends_equal_on_all():
    for compile in (True, False):
        trainer = make(
            True, lambda: nn.Sequential(nn.Flatten(), nn.BatchNorm1d(72), nn.Linear(72, 3)), compile=compile
        )
        trainer.step(X, Y)
        norm = trainer.model[1]
        np.testing.assert_allclose(norm.running_mean.numpy(), 0.1 * X.mean(0).ravel(), atol=1e-6)
        trainer.step(X[: SIZE + 1], Y[: SIZE + 1])  # one row on all ranks but the first
        assert norm.num_batches_tracked.item() == 2
        assert_equal_on_all(trainer.model)


def check_one_ranks_error_is_raised_on_all_and_changes_nothing():
    for compile in (True, False):
        trainer = make(True, lambda: network(nn.BatchNorm2d(4)), compile=compile)
        before, x, y = trainer.model.state_dict(), X.copy(), Y.copy()
        x[-1], y[-1] = np.nan, 3
        with pytest.raises(IndexError, match="label 3 is out of range"):
            trainer.step(X, y)
        with pytest.raises(FloatingPointError, match="x holds nan in row 42"):
            trainer.fit(x, Y, batch_size=8, progress=False)
        with pytest.raises(ValueError, match="rank 1 was given other rows"):
            trainer.step(X, np.roll(Y, RANK))
        with pytest.raises(RuntimeError if RANK == 0 else ZeroDivisionError, match="division by zero"):
            trainer.fit([(X, Y)], augment=lambda x: x * (1 / (RANK == 0)), progress=False)
        np.testing.assert_equal(trainer.model.state_dict(), before)
        assert np.isfinite(trainer.step(X, Y).item())


def check_ranks_that_take_different_paths_are_told():
    trainer = make(True)
    trainer.step(X, Y)
    with pytest.raises(RuntimeError, match="out of step"):
        trainer.step(X, Y) if RANK else make(True)


def check_a_callback_on_one_rank_stops_all():
    history = make(True).fit(X, Y, callbacks=lambda *_: RANK == 1, progress=False)
    assert len(history.loss) == 1


def check_a_checkpoint_resumes_to_the_same_bits():
    (whole := make(True)).fit(X, Y, 4, 8, progress=False)
    for epochs in (2, 4):
        (resumed := make(True)).fit(
            X, Y, epochs, 8, checkpoint=None if RANK else FOLDER / "rank0", progress=False
        )
    np.testing.assert_equal(resumed.model.state_dict(), whole.model.state_dict())
    assert [path.name for path in FOLDER.iterdir()] == ["rank0"]


def check_ranks_share_the_cores():
    assert mlcore.get_num_threads() <= max(1, len(mlcore.device.allowed_cores()) // SIZE)


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
make(True).fit(X, Y, epochs=1)  # only rank 0 may show its progress
print(f"rank {RANK} passed")
