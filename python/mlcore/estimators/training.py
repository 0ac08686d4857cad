"""Training one network on some rows, and stopping it by others."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlcore import nn, optim, random
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.estimators.inputs import Recipe, Rows, in_shares, outputs_of, take
from mlcore.estimators.run import Run
from mlcore.estimators.targets import Targets
from mlcore.nn import Module
from mlcore.train import train_step
from mlcore.train.parallel import shared_step

_MOST_KEPT_VALUES = 2**26  # of the front's outputs. Beyond that, each batch goes through it anew
_PIECE_VALUES = 2**19
_WARM_UP = 0.1  # of the schedule
_DECAYED_STEPS = 1000  # a longer run spreads this many steps' decay, or it would forget as fast as it learns
_STEPS_PER_REPORT = 8
_PATIENCE = 0.5  # of the epochs


@dataclass
class Data:
    rows: Rows
    y: Array  # (rows, targets)
    weights: Array  # the same shape, with a mean of 1
    targets: Targets

    def loss(self, predictions: Array, rows: Array) -> float:
        return float(np.average(self.targets.errors(predictions, self.y[rows]), weights=self.weights[rows]))


@dataclass
class Trained:
    network: nn.Sequential  # the front and the body
    best_epoch: int
    predictions: Array  # for the held-out rows
    was_hurried: bool


def build(recipe: Recipe, data: Data, training: Array) -> tuple[Module, Module, tuple[int, ...]]:
    """The front, the untrained body, and the shape of a row between the two."""
    front = recipe.front(training).eval()
    shape = front(take(data.rows, training[:1])).shape[1:]
    return front, recipe.body(shape, data.targets.constant(data.y[training], data.weights[training])), shape


@dataclass
class _Best:
    epoch: int = 0
    error: float = math.inf
    weights: dict[str, Array] | None = None
    predictions: Array = field(default_factory=lambda: np.empty(0))


def train(
    recipe: Recipe, data: Data, held_out: Array, seconds: float, report: Callable[[float], None], run: Run
) -> Trained:
    """Learns from the rows that `held_out` doesn't mark, and keeps the epoch that does best on those that it does.

    The schedule speeds up if it must, to end in that many seconds. `report` is told what part of it is done.
    """
    training, validation, ranks = np.flatnonzero(~held_out), np.flatnonzero(held_out), run.ranks
    end = run.seconds_left() - seconds if seconds < math.inf else -math.inf
    front, body, shape = build(recipe, data, training)
    piece = max(1, _PIECE_VALUES // math.prod(shape))
    rows, network = data.rows, nn.Sequential(front, body)
    if ranks.size > 1:
        network.load_state_dict(ranks.from_first("copying the model", network.state_dict()))
    learner: Module = network
    if len(shape) == 1 and len(held_out) * math.prod(shape) <= _MOST_KEPT_VALUES:
        rows, learner = outputs_of(front, rows, np.arange(len(held_out)), piece), body

    def loss(x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        return (data.targets.losses(learner(x), y) * weights).mean()

    def predict(numbers: Array) -> Array:
        return outputs_of(lambda x: data.targets.link(learner(x)), rows, numbers, piece)

    def arguments(batch: Array) -> tuple[Any, Array, Array]:
        x = take(rows, batch)
        for change in recipe.augment:
            x = change(x)
        return x, data.y[batch], data.weights[batch]

    def step_on_share(batch: Array) -> None:
        with random.for_share(share := ranks.share(len(batch))):
            own = arguments(batch[share]) if len(batch[share]) else None
        shared_step(ranks, body, loss, own, len(batch[share]), optimizer)

    schedule = _Schedule(recipe, len(training))
    optimizer = _optimizer(body, recipe, schedule.steps)
    step, epoch, best = train_step(loss, optimizer), 0, _Best()
    if saved := run.state["unfinished"]:
        body.load_state_dict(saved["weights"])
        optimizer.load_state_dict(saved["optimizer"])
        random.set_state(saved["random"])
        epoch, best = saved["epoch"], _Best(**saved["best"])
        schedule.taken, schedule.done = saved["schedule"]
    schedule.end_by(lambda: run.seconds_left() - end)
    first = epoch
    while schedule.done < 1 and epoch - best.epoch <= _PATIENCE * recipe.epochs:
        if run.checkpoint and epoch > first:
            state = {
                "weights": body.state_dict(),
                "optimizer": optimizer.state_dict(),
                "random": random.get_state(),
                "epoch": epoch,
                "best": vars(best),
                "schedule": (schedule.taken, schedule.done),
            }
            run.save(unfinished=state)
        epoch += 1
        body.train()
        for batch in schedule.batches(training, optimizer):
            try:
                step(*arguments(batch)) if ranks.size == 1 else step_on_share(batch)
            except FloatingPointError:
                raise FloatingPointError(
                    f"the {recipe.name}'s loss diverged in epoch {epoch}: try a learning_rate below {recipe.rate}"
                ) from None
            if schedule.taken % _STEPS_PER_REPORT == 0:
                report(schedule.done)
        body.eval()
        if len(validation):
            predictions = in_shares(ranks, validation, predict)
            error = ranks.from_first("validation", data.loss(predictions, validation))
            if error < best.error or not best.weights:
                best = _Best(epoch, error, body.state_dict(), predictions)
        else:
            best.epoch = epoch
    if best.weights:
        body.load_state_dict(best.weights)
    return Trained(network.eval(), best.epoch, best.predictions, schedule.was_hurried)


def _optimizer(body: Module, recipe: Recipe, steps: int) -> optim.Adam:
    """Neither the decay nor the penalty applies to biases and batch norm's scales."""
    decay = recipe.l2 or recipe.decay * min(1, _DECAYED_STEPS / steps)
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in body.named_parameters():
        boost = recipe.head_boost if name.startswith("fc.") else 1
        groups.setdefault((decay * (parameter.ndim > 1), boost), []).append(parameter)
    kind = optim.Adam if recipe.l2 else optim.AdamW  # Adam's decay is the gradient of the penalty
    return kind(
        [{"params": params, "weight_decay": own, "boost": boost} for (own, boost), params in groups.items()],
        betas=(0.9, 0.95),
    )


class _Schedule:
    """A warm-up and then a cosine, by steps or by the clock, whichever is further on."""

    def __init__(self, recipe: Recipe, rows: int) -> None:
        self.rate, self.per_epoch = recipe.rate, max(1, min(math.ceil(rows / recipe.batch_size), rows // 2))
        self.steps, self.taken = self.per_epoch * recipe.epochs, 0
        self.done, self.was_hurried = 0.0, False
        self._by_clock: Callable[[], float] = lambda: 0.0

    def end_by(self, seconds_left: Callable[[], float]) -> None:
        """Spreads what is left of the schedule over the time that is left."""
        if (seconds := seconds_left()) < math.inf:
            rest = 1 - self.done
            self._by_clock = lambda: 1 - rest * seconds_left() / seconds if seconds > 0 else 1.0

    def batches(self, rows: Array, optimizer: optim.Adam) -> Iterator[Array]:
        """One epoch's, all of about one size. Sets the rate for each."""
        for batch in np.array_split(random.generator().permutation(rows), self.per_epoch):
            at = self.done + 0.5 / self.steps
            cosine = (1 + math.cos(math.pi * (at - _WARM_UP) / (1 - _WARM_UP))) / 2
            for group in optimizer.param_groups:
                group["lr"] = group["boost"] * self.rate * (at / _WARM_UP if at < _WARM_UP else cosine)
            yield batch
            self.taken += 1
            self.done = min(1.0, max(self.taken / self.steps, self._by_clock()))
            if self.done >= 1:
                self.was_hurried = self.taken < self.steps
                return
