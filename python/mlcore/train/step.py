"""Forward pass, gradients and update: as one plan, or op by op."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from mlcore import device
from mlcore._native import any_shared, slot_of
from mlcore._tensor import Tensor
from mlcore.autograd import differentiate, unit_gradient
from mlcore.compiled import check_writes, fill, is_array, record, record_writes
from mlcore.compiler.fuse import ALIAS_SAFE_FUSIONS, FUSIONS
from mlcore.creation import guest
from mlcore.nn import Module
from mlcore.nn.utils import clip_grad_norm_, clipping
from mlcore.ops.elementwise import scalar
from mlcore.ops.loss import CheckFinite
from mlcore.optim.optimizer import Optimizer, Rule, record_updates
from mlcore.program import Cache, Program
from mlcore.tape import COMPUTED, INPUT, Tape, apply, mode, needs_eager_error, recording
from mlcore.train.profile import Profile, measure

LossFunction = Callable[..., Tensor]

_UNRELATED = "the loss depends on none of the optimizer's parameters: was it made for another model?"


def train_step(
    loss_fn: LossFunction,
    optimizer: Optimizer,
    max_grad_norm: float | None = None,
    precision: str = "float32",
) -> LossFunction:
    """Returns a function that takes `loss_fn`'s arguments, makes one update, and returns the loss.

    >>> import mlcore
    >>> w = mlcore.nn.Parameter([0.0])
    >>> step = mlcore.train_step(lambda goal: ((w - goal) ** 2).sum(), mlcore.optim.SGD([w], lr=0.5))
    >>> float(step(3.0)), w.item()
    (9.0, 3.0)
    """
    check_settings(optimizer, max_grad_norm, precision)

    def step(*arguments: Any, **keywords: Any) -> Tensor:
        return configured(compiled_step, optimizer, precision)(
            loss_fn, arguments, keywords, optimizer, max_grad_norm
        )

    return step


def configured[T](function: Callable[..., T], optimizer: Optimizer, precision: str) -> Callable[..., T]:
    """The function, in that precision and with the parameters' device as the default, so that arrays go there."""
    if not device.is_gpu_open():
        return function
    if (home := device_of(optimizer)) != device.get_default_device():
        function = device.preferring(home)(function)
    return function if precision == "float32" else device.precision(precision)(function)


def device_of(optimizer: Optimizer) -> str:
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            return str(parameter._data.device)
    return "cpu"


def check_settings(optimizer: Optimizer, max_grad_norm: float | None, precision: str) -> None:
    device.check_precision(precision)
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
    tape, loss, survivors, rules, plan, updated = _prepare(
        loss_fn, arguments, keywords, optimizer, max_grad_norm
    )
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


def profile_step(
    loss_fn: LossFunction, arguments: Sequence[Any], optimizer: Optimizer, max_grad_norm: float | None
) -> Profile:
    """Times the step's plan, at a rate of 0 so that it can't diverge. It still changes the rest of the state."""
    tape, _, _, rules, plan, updated = _prepare(loss_fn, arguments, {}, optimizer, max_grad_norm)
    idle = [(kernel, [0.0, *settings[1:]]) for kernel, settings in rules]
    return measure(plan.program, tape.values, optimizer._update_values(idle, updated))


def _prepare(
    loss_fn: LossFunction,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    optimizer: Optimizer,
    max_grad_norm: float | None,
) -> tuple[Tape, Tensor, list[Tensor], list[Rule], _StepPlan, list[list[Tensor]]]:
    """Records the forward pass and finds its plan. The last result is the parameters to update, by group."""
    if type(optimizer).step is not Optimizer.step:
        raise needs_eager_error("run an optimizer's own `step` method")
    tape = Tape()
    loss = record_loss(tape, loss_fn, arguments, keywords)
    loss_slot = slot_of(tape, loss)
    limit_slot = None if max_grad_norm is None else slot_of(tape, scalar(max_grad_norm))
    survivors, shared = tape.survivors(), any_shared(tape.values)
    if shared:
        check_writes(tape)
    key: list[Any] = [*tape.entries, loss_slot, limit_slot, shared, *tape.writes.values()]
    for x in survivors:
        key.append(x._slot)
    groups, rules, updated = optimizer.param_groups, [], []
    for group in groups:
        rules.append(rule := optimizer._rule(group))
        key += rule[0], *map(tape.leaves.get, group["params"])
    plan = _plans.get(tuple(key)) or _plans.put(
        tuple(key), _StepPlan(tape, loss, survivors, rules, groups, limit_slot, shared)
    )
    for group, positions in zip(groups, plan.updated):
        updated.append(group["params"] if positions is None else [group["params"][i] for i in positions])
    return tape, loss, survivors, rules, plan, updated


def record_loss(
    tape: Tape, loss_fn: LossFunction, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Tensor:
    if mode.tape is not None:
        raise needs_eager_error("take a step")
    loss = record(tape, loss_fn, arguments, keywords)
    if not isinstance(loss, Tensor) or not loss._requires_grad:
        raise _unusable(loss)
    return loss


def record_gradients(
    tape: Tape, loss: Tensor, slots: Iterable[int], weight: Tensor | None = None
) -> dict[int, Tensor]:
    """The gradients of `weight` times the loss, for those of the slots that it reaches."""
    if loss.numel() != 1:
        raise _unusable(loss)
    if any(entry[0] is INPUT and entry[2] == COMPUTED for entry in tape.entries):
        raise RuntimeError(
            "the step uses a tensor that was computed outside it from trainable ones, and its gradient would "
            "be lost: compute it inside the step, or detach() it"
        )
    apply(CheckFinite, (), loss)
    found = differentiate(
        tape, {loss._slot: unit_gradient(loss) if weight is None else weight.expand(loss.shape)}
    )
    if not (gradients := {slot: found[slot] for slot in slots if slot in found}):
        raise ValueError(_UNRELATED)
    return gradients


class _StepPlan:
    """Extends a forward pass's tape with the gradients and the updates, and compiles it."""

    def __init__(
        self,
        forward: Tape,
        loss: Tensor,
        survivors: list[Tensor],
        rules: list[Rule],
        groups: list[dict[str, Any]],
        limit_slot: int | None,
        shared: bool,
    ) -> None:
        tape = forward.copy()
        with recording(tape):
            slots = [[forward.leaves.get(parameter, -1) for parameter in group["params"]] for group in groups]
            total = tape.placeholder(slot_of(forward, loss))
            gradients = record_gradients(tape, total, (slot for group in slots for slot in group))
            if limit_slot is not None:
                norm, scale = clipping(list(gradients.values()), tape.placeholder(limit_slot))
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
    model: Module,
    loss_fn: LossFunction,
    arguments: Sequence[Any],
    optimizer: Optimizer,
    max_grad_norm: float | None,
) -> Tensor:
    """The same step, in which the forward pass may read values."""
    buffers = [(buffer, buffer.detach().clone()) for buffer in model.buffers()]
    try:
        with without_gradients(model, optimizer):
            loss = eager_loss(loss_fn, arguments)
            loss.backward()
            update(optimizer, max_grad_norm)
    except Exception:
        for buffer, earlier in buffers:  # such as batch norm's, which the forward pass has changed
            buffer.detach().copy_(earlier)
        raise
    return loss.detach()


def eager_loss(loss_fn: LossFunction, arguments: Sequence[Any]) -> Tensor:
    loss = loss_fn(*(guest(x) if is_array(x) else x for x in arguments))
    if not isinstance(loss, Tensor) or not loss.requires_grad or loss.numel() != 1:
        raise _unusable(loss)
    apply(CheckFinite, (), loss)
    return loss


@contextlib.contextmanager
def without_gradients(model: Module, optimizer: Optimizer) -> Iterator[None]:
    """A step neither uses earlier gradients nor leaves any."""
    optimizer.zero_grad()
    try:
        yield
    finally:
        optimizer.zero_grad()
        model.zero_grad()


def update(optimizer: Optimizer, max_grad_norm: float | None) -> None:
    """From the parameters' `.grad`."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if all(parameter.grad is None for parameter in parameters):
        raise ValueError(_UNRELATED)
    if max_grad_norm is not None:
        apply(CheckFinite, (), clip_grad_norm_(parameters, max_grad_norm))
    optimizer.step()


def _unusable(loss: Any) -> Exception:
    if not isinstance(loss, Tensor):
        return TypeError(f"the loss must be a tensor, not a {type(loss).__name__}")
    if loss.numel() != 1:
        return ValueError(f"the loss must be a single value, not shape {loss.shape}: take its mean")
    return RuntimeError(
        "the loss has no gradient: the model is frozen, its output is detached, or this is under no_grad"
    )


_plans: Cache[_StepPlan] = Cache()
