"""Adam and AdamW."""

from collections.abc import Iterable
from math import inf
from typing import Any

from mlcore.optim.optimizer import Group, Optimizer, Rule, refuse


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of its running square."""

    _state_names = ("exp_avg", "exp_avg_sq", "step")
    _decouples_decay = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def _check(self, group: Group) -> None:
        refuse(group, amsgrad=False, maximize=False, decoupled_weight_decay=self._decouples_decay)
        self._rule(group)

    def _rule(self, group: Group) -> Rule:
        rate, eps, decay = float(group["lr"]), float(group["eps"]), float(group["weight_decay"])
        beta1, beta2 = map(float, group["betas"])
        if not (0.0 <= rate < inf and 0.0 <= eps < inf and 0.0 <= decay < inf):
            raise ValueError(
                f"Adam needs finite settings of 0 or more, not lr={rate}, eps={eps}, weight_decay={decay}"
            )
        if not (0.0 <= beta1 < 1.0 and 0.0 <= beta2 < 1.0):
            raise ValueError(f"betas must be at least 0 and below 1, not {group['betas']}")
        added, shrink = (0.0, 1 - rate * decay) if self._decouples_decay else (decay, 1.0)
        return "adam", [rate, 1 - beta1, 1 - beta2, eps, added, shrink, 1.0]


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, and stays out of the running averages."""

    _decouples_decay = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)
