"""Forward pass, gradients and update: as one plan, or op by op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mlcore._native import any_shared
from mlcore._tensor import Tensor
from mlcore.autograd import differentiate, unit_gradient
from mlcore.compiled import fill, is_array, record, record_writes
from mlcore.compiler.fuse import ALIAS_SAFE_FUSIONS, FUSIONS
from mlcore.creation import tensor
from mlcore.nn.utils import clip_grad_norm_, clipping
from mlcore.ops.loss import CheckFinite
from mlcore.optim.optimizer import Optimizer, Rule, record_updates
from mlcore.program import Cache, Program
from mlcore.tape import COMPUTED, INPUT, Tape, apply, mode, needs_eager_error, recording

LossFunction = Callable[..., Tensor]


def train_step(
    loss_fn: LossFunction, optimizer: Optimizer, max_grad_norm: float | None = None
) -> LossFunction:
    """Returns a function that takes `loss_fn`'s arguments, makes one update, and returns the loss.

    >>> import mlcore
    >>> w = mlcore.nn.Parameter([0.0])
    >>> step = mlcore.train_step(lambda goal: ((w - goal) ** 2).sum(), mlcore.optim.SGD([w], lr=0.5))
    >>> float(step(3.0)), w.item()
    (9.0, 3.0)
    """
    check_settings(optimizer, max_grad_norm)

    def step(*arguments: Any, **keywords: Any) -> Tensor:
        return compiled_step(loss_fn, arguments, keywords, optimizer, max_grad_norm)

    return step


def check_settings(optimizer: Optimizer, max_grad_norm: float | None) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must come from mlcore.optim, as in SGD(model.parameters(), lr=0.1), not {optimizer!r}"
        )
    if max_grad_norm is not None and not max_grad_norm > 0:
        raise ValueError(f"max_grad_norm must be above 0, or None, not {max_grad_norm}")


def compiled_step(
    loss_fn: LossFunction,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    optimizer: Optimizer,
    max_grad_norm: float | None,
) -> Tensor:
    if mode.tape is not None or type(optimizer).step is not Optimizer.step:
        raise needs_eager_error("take a step, or run an optimizer's own `step` method,")
    tape = Tape()
    loss = record(tape, loss_fn, arguments, keywords)
    if not isinstance(loss, Tensor) or not loss._requires_grad:
        raise _unusable(loss)
    loss_slot, survivors, slot_of = tape.slot_of(loss), tape.survivors(), tape.leaves.get
    groups = optimizer.param_groups
    rules = [optimizer._rule(group) for group in groups]
    shared = any_shared(tape.values)
    key: list[Any] = [
        *tape.entries,
        loss_slot,
        max_grad_norm,
        shared,
        *tape.writes.values(),
        *[x._slot for x in survivors],
    ]
    for rule, group in zip(rules, groups):
        key += rule[0], *map(slot_of, group["params"])
    plan = _plans.get(tuple(key)) or _plans.put(
        tuple(key), _StepPlan(tape, loss, survivors, rules, groups, max_grad_norm, shared)
    )

    updated = [
        group["params"] if positions is None else [group["params"][i] for i in positions]
        for group, positions in zip(groups, plan.updated)
    ]
    earlier_state = len(optimizer._state)
    try:
        fill(survivors, plan.program.run(tape.values, optimizer._update_values(rules, updated)))
    except (IndexError, FloatingPointError):  # the plan stopped before it wrote anything
        while len(optimizer._state) > earlier_state:
            optimizer._state.popitem()
        raise
    for parameters in updated:
        for parameter in parameters:
            parameter._grad = None
    return loss


class _StepPlan:
    """Extends a forward pass's tape with the gradients and the updates, and compiles it."""

    def __init__(
        self,
        forward: Tape,
        loss: Tensor,
        survivors: list[Tensor],
        rules: list[Rule],
        groups: list[dict[str, Any]],
        max_grad_norm: float | None,
        shared: bool,
    ) -> None:
        if loss.numel() != 1:
            raise _unusable(loss)
        if any(entry[0] is INPUT and entry[2] == COMPUTED for entry in forward.entries):
            raise RuntimeError(
                "the step uses a tensor that was computed outside it from trainable ones, and its gradient would "
                "be lost: compute it inside the step, or detach() it"
            )
        tape = forward.copy()
        with recording(tape):
            total = tape.placeholder(forward.slot_of(loss))
            apply(CheckFinite, (), total)
            gradients = differentiate(tape, {total._slot: unit_gradient(total)})
            slots = [[forward.leaves.get(parameter, -1) for parameter in group["params"]] for group in groups]
            gradients = {slot: gradients[slot] for group in slots for slot in group if slot in gradients}
            if not gradients:
                raise ValueError(
                    "the loss depends on none of the optimizer's parameters: was it made for another model?"
                )
            if max_grad_norm is not None:
                norm, scale = clipping(list(gradients.values()), max_grad_norm)
                apply(CheckFinite, (), norm)
                gradients = {slot: gradient * scale for slot, gradient in gradients.items()}
            for rule, group in zip(rules, slots):
                record_updates(
                    tape,
                    rule,
                    [(tape.placeholder(slot), gradients[slot]) for slot in group if slot in gradients],
                )
            record_writes(tape)
        # By group: the positions of the parameters that the loss reaches, or None for all.
        reached = [[i for i, slot in enumerate(group) if slot in gradients] for group in slots]
        self.updated = [
            None if len(positions) == len(group) else positions for positions, group in zip(reached, slots)
        ]
        wanted = [x._slot for x in survivors]
        self.program = Program(
            tape, wanted, len(forward.values), fusions=ALIAS_SAFE_FUSIONS if shared else FUSIONS
        )


def eager_step(
    loss_fn: LossFunction,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    optimizer: Optimizer,
    max_grad_norm: float | None,
) -> Tensor:
    """The same step, in which the forward pass may read values."""
    loss = loss_fn(*(tensor(x) if is_array(x) else x for x in arguments), **keywords)
    if not isinstance(loss, Tensor) or not loss.requires_grad or loss.numel() != 1:
        raise _unusable(loss)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    apply(CheckFinite, (), loss)
    optimizer.zero_grad()
    try:
        loss.backward()
        if all(parameter.grad is None for parameter in parameters):
            raise ValueError(
                "the loss depends on none of the optimizer's parameters: was it made for another model?"
            )
        if max_grad_norm is not None:
            apply(CheckFinite, (), clip_grad_norm_(parameters, max_grad_norm))
        optimizer.step()
    finally:
        optimizer.zero_grad()
    return loss.detach()


def _unusable(loss: Any) -> Exception:
    if not isinstance(loss, Tensor):
        return TypeError(f"the loss must be a tensor, not a {type(loss).__name__}")
    if loss.numel() != 1:
        return ValueError(f"the loss must be a single value, not shape {loss.shape}: take its mean")
    return RuntimeError(
        "the loss has no gradient: the model is frozen, its output is detached, or this is under no_grad"
    )


_plans: Cache[_StepPlan] = Cache()
