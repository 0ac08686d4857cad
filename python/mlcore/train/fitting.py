"""One call of `Trainer.fit`: its epochs, validation and early stopping."""

from __future__ import annotations

import itertools
import math
import operator
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mlcore import device, random
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.nn import BatchNorm1d
from mlcore.nn.modes import evaluating
from mlcore.nn.modules.normalisation import allowing_single_values
from mlcore.train import parallel
from mlcore.train.batches import NO_BATCHES, ArrayBatches, Batch, Batches, find_non_finite, row_count
from mlcore.train.history import History
from mlcore.train.progress import Progress
from mlcore.train.step import configured, device_of

if TYPE_CHECKING:
    from mlcore.files import PathLike
    from mlcore.train.trainer import Trainer

Augmentation = Callable[[Any], Any]
Callback = Callable[["Trainer", History], bool | None]

_DIVERGED = "the loss diverged. The learning rate is probably too high, or the inputs need scaling"


def augmentations(augment: Augmentation | Iterable[Augmentation] | None) -> list[Augmentation]:
    """What an `augment` argument names, as a list."""
    changes = list(augment) if isinstance(augment, Iterable) and not callable(augment) else [augment]
    if augment is not None and not all(callable(x) and not isinstance(x, type) for x in changes):
        raise TypeError(
            f"augment takes functions of a batch, such as data.augment.Flip(), or [] for none, not {augment!r}"
        )
    return [change for change in changes if change is not None]


@dataclass
class Fit:
    trainer: Trainer
    batches: Batches
    held_out: Batches | None
    changes: list[Augmentation]
    patience: int | None
    callbacks: list[Callback]
    history: History = field(default_factory=History)
    best: dict[str, Array] | None = None  # the weights to end with
    has_stopped: bool = False

    def run(self, epochs: int, path: PathLike | None, shows_progress: bool) -> History:
        checkpoint = None
        if path is not None:
            from mlcore.train import resuming  # `import mlcore` has no need of files

            checkpoint = resuming.resume(self, path, epochs)
        trainer, history, ranks = self.trainer, self.history, self.trainer._ranks
        first, steps = len(history.loss), operator.length_hint(self.batches)
        last = first if self.has_stopped else epochs
        trainer._check_schedule((last - first) * (steps if trainer._schedules_batches() else 1))
        if ranks.size > 1:
            self._prepare_for_ranks()
        # Any other augmentation may have been written for NumPy's arrays.
        keeps_data = trainer._runs_ahead() and all(
            type(change).__module__ == "mlcore.data.augment" for change in self.changes
        )
        kept = self.batches if keeps_data and isinstance(self.batches, ArrayBatches) else None
        with Progress(shows_progress and not ranks.rank, epochs, steps, first) as bar:
            for epoch in range(first, last):
                if kept and (self.callbacks or epoch == first):  # a callback may change the arrays
                    kept.keep_on(device_of(trainer.optimizer))
                history.loss.append(self._train_epoch(epoch, bar))
                if self.held_out is not None:
                    history.val_loss.append(self._mean_loss(self.held_out))
                if trainer.scheduler is not None and not trainer._schedules_batches():
                    trainer.scheduler.step()
                bar.end_epoch(history)
                self.has_stopped = self._should_stop(epoch)
                trainer._follow_first_rank()  # a callback may have acted on that one alone
                if checkpoint is not None:
                    resuming.save(self, checkpoint)
                if self.has_stopped:
                    break
        if self.best is not None:
            trainer.model.load_state_dict(self.best)
        return history

    def _prepare_for_ranks(self) -> None:
        ranks, layers = self.trainer._ranks, self.trainer.model.modules()
        for batches in (self.batches, self.held_out):
            if isinstance(batches, ArrayBatches):
                parallel.check_same(ranks, batches.x, batches.y)
            elif batches is not None:
                batches.may_be_empty = True
        is_thin = isinstance(self.batches, ArrayBatches) and self.batches.size < 2 * ranks.size
        if is_thin and not ranks.rank and any(isinstance(layer, BatchNorm1d) for layer in layers):
            warnings.warn(
                f"batch norm learns nothing from a rank with one row: use a batch_size of {2 * ranks.size} or more",
                stacklevel=4,
            )

    def _should_stop(self, epoch: int) -> bool:
        since_best = epoch - self.history.best_epoch if self.patience else -1
        if since_best == 0:
            self.best = self.trainer.model.state_dict()
        answers = [callback(self.trainer, self.history) for callback in self.callbacks]
        is_asked = any(isinstance(answer, (bool, np.bool_)) and answer for answer in answers)
        is_asked = any(self.trainer._ranks.gather("the end of an epoch", is_asked))
        return is_asked or since_best >= (self.patience or 0)

    def _train_epoch(self, epoch: int, bar: Progress) -> float:
        """Returns the mean loss. If the loss or a label turns out bad, the epoch is undone."""
        trainer, ranks = self.trainer, self.trainer._ranks
        earlier = trainer._state()
        total, rows, step = 0.0, 0, 0
        batch: Batch = (None, None)
        unread: deque[tuple[int, Batch, int, Tensor]] = deque()
        lag = trainer._runs_ahead()  # a loss is read once the next step is on its way, so the GPU never idles
        changes = [configured(change, trainer.optimizer, "float32") for change in self.changes]
        has_shards = ranks.size > 1 and not isinstance(self.batches, ArrayBatches)
        take_step = device.deferring_faults()(trainer.step) if lag else trainer.step

        def on_batch(x: Any, y: Any) -> tuple[int, Tensor]:
            count = row_count(x)
            for change in changes:
                x = change(x)
            if count > 1:
                return count, take_step(x, y)
            with allowing_single_values(trainer.model):
                return count, trainer.step(x, y)

        def on_shard(x: Any, y: Any, counts: Array) -> tuple[int, Tensor]:
            if not counts[ranks.rank]:
                return int(counts.sum()), trainer._step_on_shard(None)
            with random.for_share(parallel.share_among(counts, ranks.rank)):
                for change in changes:
                    x = change(x)
            return int(counts.sum()), trainer._step_on_shard((x, y))

        def read_loss() -> None:
            nonlocal total, rows, step, batch
            step, batch, count, loss = unread.popleft()
            total, rows = total + loss.item() * count, rows + count
            bar.advance(total, rows)

        train_on: Callable[..., tuple[int, Tensor]] = on_shard if has_shards else on_batch
        try:
            with ranks.failing_together():
                for step, item in enumerate(self._shards() if has_shards else self.batches):
                    batch = item[:2]
                    unread.append((step, batch, *train_on(*item)))
                    if len(unread) > lag:
                        read_loss()
                if unread:
                    read_loss()
                if not all(np.isfinite(parameter.numpy()).all() for parameter in trainer.model.parameters()):
                    raise FloatingPointError
        except (FloatingPointError, IndexError) as error:
            trainer._load_state(earlier)
            if isinstance(error, IndexError):
                raise
            causes = ranks.gather("a failed step", find_non_finite(self.batches, step, batch))
            cause = next(filter(None, causes), _DIVERGED)
            raise FloatingPointError(
                f"training stopped at step {step + 1} of epoch {epoch + 1}: {cause}. "
                "The model is back as that epoch found it"
            ) from None
        return total / max(rows, 1)

    def _shards(self) -> Iterator[tuple[Any, Any, Array]]:
        """This rank's own batches, with every rank's count of rows. It goes on until all ranks have run dry."""
        for step, (x, y) in enumerate(itertools.chain(self.batches, itertools.repeat((None, None)))):
            count, has_batch = (0, False) if x is None else (row_count(x), True)
            counts, have_batches = self.trainer._ranks.meet("the next batch", count, has_batch).T
            if not have_batches.any():
                if not step:
                    raise ValueError(NO_BATCHES)
                return
            if counts.any():
                yield x, y, counts

    def _mean_loss(self, batches: Batches) -> float:
        trainer, ranks = self.trainer, self.trainer._ranks
        turns = (ranks.rank, None, ranks.size) if isinstance(batches, ArrayBatches) else (None,)
        total, rows = 0.0, 0
        with evaluating(trainer.model):
            for step, batch in itertools.islice(enumerate(batches), *turns):
                loss, count = trainer._run(trainer._loss_of, *batch).item(), row_count(batch[0])
                if not math.isfinite(loss):
                    cause = find_non_finite(batches, step, batch) or "the learning rate is probably too high"
                    raise FloatingPointError(f"the validation loss is {loss}: {cause}")
                total, rows = total + loss * count, rows + count
        sums = ranks.meet("the end of validation", total, rows).sum(0)
        if not sums[1] and ranks.size > 1:
            raise ValueError(NO_BATCHES)
        return float(sums[0] / max(sums[1], 1))
