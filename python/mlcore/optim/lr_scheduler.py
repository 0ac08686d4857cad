"""Learning-rate schedules, with PyTorch's arguments and values.

StepLR, MultiStepLR and CosineAnnealingLR derive each rate from the optimizer's current one, so they can be
chained and they keep a rate that was set by hand. OneCycleLR overwrites the rate.
"""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, Literal

from mlcore.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "LRScheduler", "MultiStepLR", "OneCycleLR", "StepLR"]


class LRScheduler:
    """The base of all schedules. A subclass sets its attributes, calls this constructor and defines `get_lr`.

    `last_epoch` counts the calls to `step`. To resume, build the scheduler and then load both its state and
    the optimizer's; or load the optimizer's first and pass `last_epoch`.
    """

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = _groups(optimizer, last_epoch)
        self.optimizer = optimizer
        self.base_lrs: list[float] = [group.setdefault("initial_lr", group["lr"]) for group in groups]
        self.last_epoch = int(last_epoch)
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """Compute each parameter group's rate for `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self) -> None:
        """Move on by one epoch (or batch) and give the optimizer its new rates."""
        self._step_count += 1
        self.last_epoch += 1
        self._last_lr = self.get_lr()
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step` set, one for each parameter group."""
        return list(self._last_lr)

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer, as plain numbers, strings and lists."""
        return {key: deepcopy(value) for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict` returned. The current rates are part of the optimizer's state."""
        expected = vars(self).keys() - {"optimizer"}
        missing, extra = sorted(expected - state_dict.keys()), sorted(state_dict.keys() - expected)
        if missing or extra:
            raise ValueError(
                f"state_dict doesn't fit {type(self).__name__}: missing {missing}, extra {extra}"
            )
        _per_group("state_dict['base_lrs']", state_dict["base_lrs"], len(self.optimizer.param_groups))
        vars(self).update(deepcopy(state_dict))

    def _scaled(self, factor: float) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size = _integer("step_size", step_size, least=1)
        self.gamma = _non_negative("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._scaled(self.gamma if due else 1.0)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each epoch in `milestones`, as many times as it is listed."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = sorted(_integer("each of milestones", epoch, least=0) for epoch in milestones)
        self.gamma = _non_negative("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))


class CosineAnnealingLR(LRScheduler):
    """Follow half a cosine from the initial rate down to `eta_min` in `T_max` epochs, and then back up."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max = _integer("T_max", T_max, least=1)
        self.eta_min = _non_negative("eta_min", eta_min)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates = self._scaled(1.0)
        if self._step_count == 1:  # the constructor's step
            return rates
        before, now = (_half_cosine(epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1) % (
            2 * self.T_max
        ) == self.T_max:  # at the bottom there is no height to scale
            return [lr + (base - self.eta_min) * now for lr, base in zip(rates, self.base_lrs, strict=True)]
        return [self.eta_min + (lr - self.eta_min) * now / before for lr in rates]


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr` and then lower it far below its start, stepping after every batch.

    The rate starts at `max_lr / div_factor`, peaks after the share `pct_start` of the steps, and ends at its
    start divided by `final_div_factor`. With `three_phase` it first returns to its start as fast as it rose.
    With `cycle_momentum` the momentum (Adam's first beta) moves the other way, from `max_momentum` to
    `base_momentum` and back. Give either `total_steps`, or `epochs` and `steps_per_epoch`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        groups = _groups(optimizer, last_epoch)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            total_steps = _integer("epochs", epochs, 1) * _integer("steps_per_epoch", steps_per_epoch, 1)
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        for name, factor in ("div_factor", div_factor), ("final_div_factor", final_div_factor):
            if not factor > 0:
                raise ValueError(f"{name} must be positive, got {factor!r}")
        self.total_steps = _integer("total_steps", total_steps, least=1)
        self.anneal_strategy = anneal_strategy
        self.cycle_momentum = cycle_momentum
        self._knots = _cycle_knots(self.total_steps, pct_start, three_phase)

        peaks = _per_group("max_lr", max_lr, len(groups))
        starts = [peak / div_factor for peak in peaks]
        levels = {"initial_lr": starts, "max_lr": peaks, "min_lr": [lr / final_div_factor for lr in starts]}
        if cycle_momentum:
            if not optimizer.defaults.keys() & {"momentum", "betas"}:
                raise ValueError(f"{type(optimizer).__name__} has no momentum; pass cycle_momentum=False")
            below = 1.0 if "betas" in optimizer.defaults else math.inf
            levels["base_momentum"] = _per_group("base_momentum", base_momentum, len(groups), below)
            levels["max_momentum"] = _per_group("max_momentum", max_momentum, len(groups), below)
        if last_epoch == -1:  # only now, so that a refused setting leaves the optimizer as it was
            for index, group in enumerate(groups):
                group.update({key: values[index] for key, values in levels.items()})
        super().__init__(optimizer, last_epoch)

    def step(self) -> None:
        if self.last_epoch >= self.total_steps:
            raise ValueError(f"OneCycleLR was stepped more than total_steps={self.total_steps} times")
        super().step()
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = self._between(group["max_momentum"], group["base_momentum"], group["max_momentum"])
            if "betas" in self.optimizer.defaults:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum

    def get_lr(self) -> list[float]:
        return [self._between(g["initial_lr"], g["max_lr"], g["min_lr"]) for g in self.optimizer.param_groups]

    def _between(self, start: float, peak: float, end: float) -> float:
        """The present value of a setting that has these values at the cycle's start, peak and end."""
        knots = self._knots
        values = (start, peak, start, end) if len(knots) == 4 else (start, peak, end)
        phase = sum(self.last_epoch > knot for knot in knots[1:-1])
        done = (self.last_epoch - knots[phase]) / (knots[phase + 1] - knots[phase])
        left = _half_cosine(done) if self.anneal_strategy == "cos" else 1 - done
        return values[phase + 1] + (values[phase] - values[phase + 1]) * left


def _cycle_knots(total_steps: int, pct_start: float, three_phase: bool) -> list[float]:
    """The steps, not always whole, that bound the phases of one cycle."""
    if not 0 < pct_start < 1:
        raise ValueError(f"pct_start must be above 0 and below 1, got {pct_start!r}")
    peak = float(pct_start * total_steps) - 1
    ends = [peak, 2 * peak, total_steps - 1] if three_phase else [peak, total_steps - 1]
    # A peak before step 0 is fine: so short a run starts on its way down.
    if peak == 0 or any(end <= start for start, end in pairwise(ends)):
        raise ValueError(
            f"pct_start={pct_start} of total_steps={total_steps} leaves a phase of no length; change either"
        )
    return [0, *ends]


def _half_cosine(done: float) -> float:
    """Falls from 1 to 0 as `done` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2


def _groups(optimizer: Optimizer, last_epoch: int) -> list[dict[str, Any]]:
    """The optimizer's parameter groups, once it is clear that a schedule can go on from `last_epoch`."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an mlcore Optimizer, got {type(optimizer).__name__}")
    resumed = _integer("last_epoch", last_epoch, least=-1) >= 0
    if resumed and any("initial_lr" not in group for group in optimizer.param_groups):
        raise KeyError(f"last_epoch={last_epoch} needs 'initial_lr': load the optimizer's state first")
    return optimizer.param_groups


def _integer(name: str, value: float, least: int) -> int:
    if not (value >= least and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def _non_negative(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be in [0, {below}), got {value!r}")
    return float(value)


def _per_group(
    name: str, value: float | Sequence[float], groups: int, below: float = math.inf
) -> list[float]:
    values = value if isinstance(value, Sequence) else [value] * groups
    if len(values) != groups:
        raise ValueError(f"{name} has {len(values)} values but the optimizer has {groups} parameter groups")
    return [_non_negative(name, each, below) for each in values]
