"""A model with its loss and optimizer: steps, whole fits and predictions."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from mlcore import compiled, random
from mlcore._tensor import Tensor
from mlcore.creation import Array, guest
from mlcore.distributed import ALONE, join
from mlcore.nn import Module, arguments
from mlcore.nn.modes import evaluating, in_mode
from mlcore.nn.module import entry_point
from mlcore.nn.modules.normalisation import BatchNorm
from mlcore.optim.lr_scheduler import LRScheduler, OneCycleLR
from mlcore.optim.optimizer import Optimizer
from mlcore.train import batches as batching
from mlcore.train import parallel
from mlcore.train.batches import ArrayBatches, IterableBatches
from mlcore.train.fitting import Augmentation, Callback, Fit, augmentations
from mlcore.train.history import History
from mlcore.train.profile import Profile
from mlcore.train.step import check_settings, compiled_step, configured, device_of, eager_step, profile_step

if TYPE_CHECKING:
    from mlcore.files import PathLike


class Trainer:
    """Trains `model` to lower `loss(output, target)`.

    With `compile=False` ops run one by one, so that `forward` can read values. The scheduler steps after each
    "batch" if it is a OneCycleLR and after each "epoch" otherwise, unless `schedule_every` says which.
    A `precision` of "tf32" or "bf16" lets a GPU round the operands of products, and so use its tensor cores.
    With `distributed`, the processes that `mpiexec` started share each batch, and all get rank 0's weights.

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
        distributed: bool = False,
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
        arguments.choice("distributed", distributed, (False, True))
        self.precision, self._ranks = precision, join() if distributed else ALONE
        self._follow_first_rank()
        self._has_followed = False  # the program may yet load weights on rank 0 alone

    def step(self, x: Any, y: Any) -> Tensor:
        """One update on one batch, in the model's current mode. Returns the loss from before the update.

        A label out of range raises IndexError, and a loss that isn't finite FloatingPointError. Either leaves
        the model and the optimizer as they were.
        """
        if self._ranks.size > 1:
            if not self._has_followed:
                self._follow_first_rank()
            return self._step_on_shard(parallel.own_rows(self._ranks, x, y))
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
        checkpoint: PathLike | None = None,
        progress: bool = True,
    ) -> History:
        """Trains on the rows of `x` and `y`, 128 at a time by default, or on an iterable of (x, y) batches.

        `augment` is a function that changes each training batch's x, or a list of them: see `data.augment`.
        `validation` is such a pair or iterable too. With `patience`, training stops after that many epochs
        without a lower validation loss, and the best weights are restored. Each callback is called after each
        epoch as `callback(trainer, history)`, and stops training by returning True. The file `checkpoint` is
        written after each epoch. If it is there at the start, training goes on from it.
        """
        epochs = arguments.integer("epochs", epochs, 0)
        if y is None and batch_size is not None and not compiled.is_array(x):
            raise ValueError("batch_size is for arrays: an iterable's batches are used as they come")
        if patience is not None and arguments.integer("patience", patience, 1) and validation is None:
            raise ValueError("patience watches the validation loss: pass validation=(x, y) as well")
        patience = patience and int(patience)
        changes = augmentations(augment)
        has_norms = any(isinstance(module, BatchNorm) for module in self.model.modules())
        size = 128 if batch_size is None else batch_size
        batches = (
            IterableBatches(x, epochs)
            if y is None
            else ArrayBatches(x, y, size, shuffle, joins_last_row=has_norms)
        )
        held_out = None if validation is None else batching.validation_batches(validation, epochs)
        callbacks = [callbacks] if callable(callbacks) else list(callbacks)
        self._warn_of_replaced_layers()
        fit = Fit(self, batches, held_out, changes, patience, callbacks)
        training = contextlib.nullcontext() if self.model.training else in_mode(self.model, True)
        with self._ranks.failing_together(), training:
            self._follow_first_rank()
            return fit.run(epochs, self._ranks.from_first("naming the checkpoint", checkpoint), progress)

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
        earlier = self._state()
        try:
            with random.undone():
                return configured(profile_step, self.optimizer, self.precision)(
                    self._loss_of, (x, y), self.optimizer, self.max_grad_norm
                )
        finally:
            self._load_state(earlier)

    def _state(self) -> dict[str, Any]:
        """Copies of all that training changes."""
        schedule = self.scheduler.state_dict() if self.scheduler else {}
        return {
            "model": self.model.state_dict(),
            "other_parameters": [parameter.numpy() for parameter in self._other_parameters()],
            "optimizer": self.optimizer.state_dict(),
            "scheduler": {name: value for name, value in schedule.items() if not _holds_function(value)},
        }

    def _load_state(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        for parameter, values in zip(self._other_parameters(), state["other_parameters"]):
            parameter.detach().copy_(values)
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler:
            self.scheduler.load_state_dict(self.scheduler.state_dict() | state["scheduler"])

    def _other_parameters(self) -> list[Tensor]:
        """Those that the optimizer trains outside the model, such as a loss's own."""
        own = set(self.model.parameters())
        return [p for group in self.optimizer.param_groups for p in group["params"] if p not in own]

    def _follow_first_rank(self) -> None:
        if self._ranks.size > 1:
            with self._ranks.failing_together():
                state, bits = self._ranks.from_first("copying the model", (self._state(), random.get_state()))
                self._load_state(state)
                random.set_state(bits)
        self._has_followed = True

    def _step_on_shard(self, batch: parallel.Batch | None) -> Tensor:
        divisor = 0 if batch is None else parallel.normaliser(self.loss, *batch)
        loss = configured(parallel.shared_step, self.optimizer, self.precision)(
            self._ranks,
            self.model,
            self._loss_of,
            batch,
            divisor,
            self.optimizer,
            self.max_grad_norm,
            self.compile,
        )
        if self.scheduler is not None and self._schedules_batches():
            self.scheduler.step()
        return loss

    def _runs_ahead(self) -> bool:
        """Whether `fit` may keep a GPU busy in ways that a `step` of the user's own wouldn't expect."""
        is_plain = getattr(self.step, "__func__", None) is Trainer.step and self._ranks.size == 1
        return is_plain and device_of(self.optimizer) != "cpu"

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


def _holds_function(value: Any) -> bool:
    return callable(value) or (isinstance(value, (list, tuple)) and any(map(callable, value)))
