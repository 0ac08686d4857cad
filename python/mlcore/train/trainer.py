"""The training loop."""

from __future__ import annotations

import contextlib
import math
import operator
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mlcore import compiled, device, random
from mlcore._tensor import Tensor
from mlcore.creation import Array, guest
from mlcore.nn import Module, arguments
from mlcore.nn.modes import evaluating, in_mode
from mlcore.nn.module import entry_point
from mlcore.nn.modules.normalisation import BatchNorm
from mlcore.optim.lr_scheduler import LRScheduler, OneCycleLR
from mlcore.optim.optimizer import Optimizer
from mlcore.train import batches as batching
from mlcore.train.batches import ArrayBatches, Batch, Batches, IterableBatches
from mlcore.train.history import History
from mlcore.train.profile import Profile
from mlcore.train.progress import Progress
from mlcore.train.step import check_settings, compiled_step, configured, device_of, eager_step, profile_step

Augmentation = Callable[[Any], Any]
Callback = Callable[["Trainer", History], bool | None]


class Trainer:
    """Trains `model` to lower `loss(output, target)`.

    With `compile=False` ops run one by one, so that `forward` can read values. The scheduler steps after each
    "batch" if it is a OneCycleLR and after each "epoch" otherwise, unless `schedule_every` says which.
    A `precision` of "tf32" or "bf16" lets a GPU round the operands of products, and so use its tensor cores.

    >>> import mlcore
    >>> from mlcore import nn, optim
    >>> model = nn.Linear(1, 1)
    >>> trainer = mlcore.Trainer(model, nn.MSELoss(), optim.SGD(model.parameters(), lr=0.2))
    >>> history = trainer.fit([[-1.0], [1.0]], [[1.0], [5.0]], epochs=50, progress=False)
    >>> round(trainer.predict([[2.0]]).item(), 3)
    7.0
    """

    def __init__(
        self,
        model: Module,
        loss: Callable[[Any, Any], Tensor],
        optimizer: Optimizer,
        compile: bool = True,
        scheduler: LRScheduler | None = None,
        max_grad_norm: float | None = None,
        precision: str = "float32",
        *,
        schedule_every: str | None = None,
    ) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"model must be an nn.Module, not {model!r}")
        if not callable(loss) or isinstance(loss, type):
            raise TypeError(
                f"loss must be a function of (output, target), such as nn.CrossEntropyLoss(), not {loss!r}"
            )
        if type(loss).__module__.startswith("torch."):
            raise TypeError(f"loss is PyTorch's {type(loss).__name__}: take it from mlcore.nn")
        check_settings(optimizer, max_grad_norm, precision)
        if scheduler is not None and scheduler.optimizer is not optimizer:
            raise ValueError("the scheduler was made for another optimizer")
        arguments.choice("schedule_every", schedule_every, ("batch", "epoch", None))
        self.model, self.loss, self.optimizer, self.compile = model, loss, optimizer, compile
        self.scheduler, self.max_grad_norm, self.schedule_every = scheduler, max_grad_norm, schedule_every
        self.precision = precision

    def step(self, x: Any, y: Any) -> Tensor:
        """One update on one batch, in the model's current mode. Returns the loss from before the update.

        A label out of range raises IndexError, and a loss that isn't finite FloatingPointError. Either leaves
        the model and the optimizer as they were.
        """
        if self.compile:
            loss = configured(compiled_step, self.optimizer, self.precision)(
                self._loss_of, (x, y), {}, self.optimizer, self.max_grad_norm
            )
        else:
            loss = configured(eager_step, self.optimizer, self.precision)(
                self.model, self._loss_of, (x, y), self.optimizer, self.max_grad_norm
            )
        if self.scheduler is not None and self._schedules_batches():
            self.scheduler.step()
        return loss

    def fit(
        self,
        x: Any,
        y: Any = None,
        epochs: int = 10,
        batch_size: int | None = None,
        validation: Any = None,
        *,
        shuffle: bool = True,
        augment: Augmentation | Iterable[Augmentation] | None = None,
        patience: int | None = None,
        callbacks: Callback | Iterable[Callback] = (),
        progress: bool = True,
    ) -> History:
        """Trains on the rows of `x` and `y`, 128 at a time by default, or on an iterable of (x, y) batches.

        `augment` is a function that changes each training batch's x, or a list of them: see `data.augment`.
        `validation` is such a pair or iterable too. With `patience`, training stops after that many epochs
        without a lower validation loss, and the best weights are restored. Each callback is called after each
        epoch as `callback(trainer, history)`, and stops training by returning True.
        """
        epochs = arguments.integer("epochs", epochs, 0)
        if y is None and batch_size is not None and not compiled.is_array(x):
            raise ValueError("batch_size is for arrays: an iterable's batches are used as they come")
        if patience is not None and arguments.integer("patience", patience, 1) and validation is None:
            raise ValueError("patience watches the validation loss: pass validation=(x, y) as well")
        changes = [augment] if callable(augment) else list(augment or ())
        if not all(callable(change) and not isinstance(change, type) for change in changes):
            raise TypeError(
                f"augment takes functions of a batch, such as data.augment.Flip(), not {augment!r}"
            )
        norms = [module for module in self.model.modules() if isinstance(module, BatchNorm)]
        size = 128 if batch_size is None else batch_size
        batches = (
            IterableBatches(x, epochs)
            if y is None
            else ArrayBatches(x, y, size, shuffle, joins_last_row=bool(norms))
        )
        # Any other augmentation may have been written for NumPy's arrays.
        keeps_data = self._runs_ahead() and all(
            type(change).__module__ == "mlcore.data.augment" for change in changes
        )
        held_out = None if validation is None else batching.validation_batches(validation, epochs)
        callbacks = [callbacks] if callable(callbacks) else list(callbacks)
        self._warn_of_replaced_layers()
        history, steps = History(), operator.length_hint(batches)
        self._check_schedule(epochs * steps if self._schedules_batches() else epochs)

        training = contextlib.nullcontext() if self.model.training else in_mode(self.model, True)
        with training, Progress(progress, epochs, steps) as bar:
            for epoch in range(epochs):
                if isinstance(batches, ArrayBatches) and keeps_data and (callbacks or not epoch):
                    batches.keep_on(
                        device_of(self.optimizer)
                    )  # anew if a callback may have changed the arrays
                history.loss.append(self._train_epoch(batches, changes, norms, epoch, bar))
                if held_out is not None:
                    history.val_loss.append(self._mean_loss(held_out))
                if self.scheduler is not None and not self._schedules_batches():
                    self.scheduler.step()
                bar.end_epoch(history)
                if patience and history.best_epoch == epoch:
                    best = self.model.state_dict()
                answers = [callback(self, history) for callback in callbacks]
                if any(isinstance(answer, (bool, np.bool_)) and answer for answer in answers):
                    break
                if patience and epoch - history.best_epoch >= patience:
                    break
        if patience and epochs:
            self.model.load_state_dict(best)
        return history

    def predict(self, x: Any, batch_size: int | None = None) -> Array:
        """The model's raw outputs, such as logits, in evaluation mode."""
        rows = batching.as_rows("x", x)
        size = (
            batching.inference_batch_size(rows)
            if batch_size is None
            else arguments.integer("batch_size", batch_size, 1)
        )
        with evaluating(self.model):
            outputs = [self._run(self.model, rows[i : i + size]) for i in range(0, max(len(rows), 1), size)]
        if not isinstance(outputs[0], Tensor):
            raise TypeError(
                f"predict needs a model that returns one tensor, not a {type(outputs[0]).__name__}"
            )
        return (
            outputs[0].numpy()
            if len(outputs) == 1
            else np.concatenate([output.numpy() for output in outputs])
        )

    def profile(self, x: Any, y: Any) -> Profile:
        """Times each instruction of the compiled step on this batch, and leaves all state as it was."""
        restore = self._snapshot()
        try:
            with random.undone():
                return configured(profile_step, self.optimizer, self.precision)(
                    self._loss_of, (x, y), self.optimizer, self.max_grad_norm
                )
        finally:
            restore()

    def _snapshot(self) -> Callable[[], None]:
        """Returns a function that puts the model, the optimizer and the scheduler back as they are now."""
        owners: list[Any] = [self.model, self.optimizer, *filter(None, [self.scheduler])]
        states = [owner.state_dict() for owner in owners]

        def restore() -> None:
            for owner, state in zip(owners, states):
                owner.load_state_dict(state)

        return restore

    def _runs_ahead(self) -> bool:
        """Whether `fit` may keep a GPU busy in ways that a `step` of the user's own wouldn't expect."""
        return getattr(self.step, "__func__", None) is Trainer.step and device_of(self.optimizer) != "cpu"

    def _loss_of(self, x: Any, y: Any) -> Tensor:
        return entry_point(self.loss)(entry_point(self.model)(x), y)

    def _run(self, function: Callable[..., Any], *inputs: Any) -> Any:
        if self.compile:
            return configured(compiled.call, self.optimizer, self.precision)(function, inputs, {})
        return configured(function, self.optimizer, self.precision)(
            *(guest(x) if compiled.is_array(x) else x for x in inputs)
        )

    def _schedules_batches(self) -> bool:
        return (
            self.schedule_every == "batch" if self.schedule_every else isinstance(self.scheduler, OneCycleLR)
        )

    def _warn_of_replaced_layers(self) -> None:
        held = {parameter for group in self.optimizer.param_groups for parameter in group["params"]}
        missed = [name for name, p in self.model.named_parameters() if p.requires_grad and p not in held]
        if missed and held.difference(self.model.parameters()):
            warnings.warn(
                f"the optimizer lacks {', '.join(missed)}, which won't be trained. "
                "If a layer was replaced, make a new optimizer",
                stacklevel=3,
            )

    def _check_schedule(self, steps: int) -> None:
        if isinstance(self.scheduler, OneCycleLR) and steps > (
            left := self.scheduler.total_steps - self.scheduler.last_epoch
        ):
            raise ValueError(
                f"this fit takes {steps} steps of the OneCycleLR, which has {left} left: raise its total_steps"
            )

    def _train_epoch(
        self, batches: Batches, changes: list[Augmentation], norms: list[BatchNorm], epoch: int, bar: Progress
    ) -> float:
        """Returns the mean loss. If the loss or a label turns out bad, the epoch is undone."""
        restore = self._snapshot()
        total, rows, step, batch = 0.0, 0, 0, (None, None)
        unread: deque[tuple[int, Batch, int, Tensor]] = deque()
        lag = self._runs_ahead()  # a loss is read once the next step is on its way, so the GPU never idles
        changes = [configured(change, self.optimizer, "float32") for change in changes]
        take_step = device.deferring_faults()(self.step) if lag else self.step

        def read_loss() -> None:
            nonlocal total, rows, step, batch
            step, batch, count, loss = unread.popleft()
            total, rows = total + loss.item() * count, rows + count
            bar.advance(total, rows)

        try:
            for step, batch in enumerate(batches):
                x, y = batch
                count = batching.row_count(x)
                for change in changes:
                    x = change(x)
                loss = self._step_on_one_row(x, y, norms) if count == 1 else take_step(x, y)
                unread.append((step, batch, count, loss))
                if len(unread) > lag:
                    read_loss()
            if unread:
                read_loss()
            if not all(np.isfinite(parameter.numpy()).all() for parameter in self.model.parameters()):
                raise FloatingPointError
        except (FloatingPointError, IndexError) as error:
            restore()
            if isinstance(error, IndexError):
                raise
            cause = batching.find_non_finite(batches, step, batch) or (
                "the loss diverged. The learning rate is probably too high, or the inputs need scaling"
            )
            raise FloatingPointError(
                f"training stopped at step {step + 1} of epoch {epoch + 1}: {cause}. "
                "The model is back as that epoch found it"
            ) from None
        return total / max(rows, 1)

    def _step_on_one_row(self, x: Any, y: Any, norms: list[BatchNorm]) -> Tensor:
        with contextlib.ExitStack() as modes:
            for norm in norms:
                modes.enter_context(norm.allowing_single_values())
            return self.step(x, y)

    def _mean_loss(self, batches: Batches) -> float:
        total, rows = 0.0, 0
        with evaluating(self.model):
            for step, batch in enumerate(batches):
                loss, count = self._run(self._loss_of, *batch).item(), batching.row_count(batch[0])
                if not math.isfinite(loss):
                    cause = (
                        batching.find_non_finite(batches, step, batch)
                        or "the learning rate is probably too high"
                    )
                    raise FloatingPointError(f"the validation loss is {loss}: {cause}")
                total, rows = total + loss * count, rows + count
        return total / max(rows, 1)
