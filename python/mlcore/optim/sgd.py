"""Stochastic gradient descent."""

from collections.abc import Iterable
from math import inf
from typing import Any

from mlcore.optim.optimizer import Group, Optimizer, Rule, refuse


class SGD(Optimizer):
    """With g the gradient plus `weight_decay` times the weight: v = momentum * v + g, and weight -= lr * v."""

    _state_names = ("momentum_buffer",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, {**settings, "nesterov": nesterov})

    def _check(self, group: Group) -> None:
        refuse(group, dampening=0, maximize=False)
        self._rule(group)
        if group["nesterov"] and not group["momentum"]:
            raise ValueError("nesterov=True needs a momentum above 0")

    def _rule(self, group: Group) -> Rule:
        rate, decay, momentum = float(group["lr"]), float(group["weight_decay"]), float(group["momentum"])
        if not (0.0 <= rate < inf and 0.0 <= decay < inf and 0.0 <= momentum < inf):
            raise ValueError(
                f"SGD needs finite settings of 0 or more, not lr={rate}, momentum={momentum}, weight_decay={decay}"
            )
        kernel = "sgd" if not momentum else "sgd_nesterov" if group["nesterov"] else "sgd_momentum"
        return kernel, [rate, decay, momentum]
