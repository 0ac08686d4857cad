"""Running a Python function as one plan. It is recorded on every call, so the plan can never be stale."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlcore._native import Buffer, add_entry, any_shared, bind
from mlcore._tensor import Tensor
from mlcore.autograd import differentiate, needs_gradient
from mlcore.compiler.spec import FLOAT32, INT64
from mlcore.creation import clean_array, contiguous_spec
from mlcore.op import Call
from mlcore.ops import copy
from mlcore.program import Cache, Program, owned
from mlcore.tape import INPUT, SAVED, Origin, Tape, mode, needs_eager_error, recording


def compile[T](function: Callable[..., T]) -> Compiled[T]:
    """Runs a function of tensors, or a module, as one fused plan. The results are differentiable.

    >>> import mlcore
    >>> norm = mlcore.compile(lambda x: (x * x).sum().sqrt())
    >>> float(norm(mlcore.tensor([3.0, 4.0])))
    5.0
    """
    return Compiled(function)


class Compiled[T]:
    """A compiled function or module. Its attributes, such as `parameters` and `eval`, are the original's."""

    def __init__(self, function: Callable[..., T]) -> None:
        self.__wrapped__ = function

    def __call__(self, *arguments: Any, **keywords: Any) -> T:
        return call(self.__wrapped__, arguments, keywords)

    def __get__(self, owner: object, kind: type | None = None) -> Callable[..., T]:
        return self if owner is None else functools.partial(self, owner)  # as a decorated method

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


def call[T](function: Callable[..., T], arguments: Sequence[Any], keywords: dict[str, Any]) -> T:
    if mode.tape is not None:  # it becomes part of the plan being recorded
        return record(mode.tape, function, arguments, keywords)
    tape = Tape()
    result = record(tape, function, arguments, keywords)
    run(tape)
    return result


def is_array(value: Any) -> bool:
    """Whether this is NumPy's or another library's array."""
    return isinstance(value, np.ndarray) or (
        hasattr(value, "__array__") and not isinstance(value, (Tensor, np.generic))
    )


def is_array_or_tensor(value: Any) -> bool:
    return is_array(value) or isinstance(value, Tensor)


def _bound(tape: Tape, argument: Any) -> Any:
    is_clean = (
        type(argument) is np.ndarray
        and (argument.dtype is FLOAT32 or argument.dtype is INT64)
        and argument.flags.carray
    )
    if not is_clean and not is_array(argument):
        return argument
    array = argument if is_clean else clean_array(argument)
    return bind(tape, contiguous_spec(array.shape, array.dtype), array)


def record[T](
    tape: Tape, function: Callable[..., T], arguments: Sequence[Any], keywords: dict[str, Any]
) -> T:
    """Calls the function on the tape, with a placeholder for each array among its arguments."""
    earlier, mode.tape = mode.tape, tape
    try:
        if keywords:
            keywords = {name: _bound(tape, value) for name, value in keywords.items()}
        return function(*map(_bound, itertools.repeat(tape), arguments), **keywords)
    finally:
        mode.tape = earlier


def check_writes(tape: Tape) -> None:
    """A deferred write reaches later readers of the same tensor, but would miss those of a view of it."""
    for written in tape.writes:
        if any(x is not written and any_shared([written._data, x._data]) for x in tape.leaves):
            raise needs_eager_error("write to a tensor and also use another view of it")


def record_writes(tape: Tape) -> None:
    """Adds the deferred writes to leaves, which go last."""
    for own, value in tape.writes.values():
        copy.assign(tape.placeholder(own), tape.placeholder(value))


def fill(placeholders: Sequence[Tensor], buffers: Sequence[Buffer]) -> None:
    for x, buffer in zip(placeholders, buffers):
        x._data, x._tape, x._requires_grad = buffer, None, False


def run(tape: Tape) -> None:
    """Runs a recorded function, and gives their values to the placeholders that outlived it."""
    if tape.writes and any_shared(tape.values):
        check_writes(tape)
    survivors = tape.survivors()
    slots = [x._slot for x in survivors]
    key = (*tape.entries, *slots, *tape.writes.values())
    plan = _plans.get(key) or _plans.put(key, _ForwardPlan(tape, slots))
    buffers = plan.program.run(tape.values[: plan.bound])
    if plan.differentiable:
        _attach_history(tape, plan, dict(zip(slots, survivors)), buffers)
    else:
        fill(survivors, buffers)


class _ForwardPlan:
    def __init__(self, tape: Tape, slots: list[int]) -> None:
        self.bound, self.length = len(tape.values), len(tape.entries)
        self.differentiable = any(needs_gradient(tape.entries[slot]) for slot in slots)
        # (slot, which of its outputs) for each buffer that a run returns
        self.kept = _needed_later(tape, slots) if self.differentiable else [(slot, 0) for slot in slots]
        with recording(tape):
            wanted = [
                add_entry(tape, (SAVED, slot, i), tape.entries[slot][0].outputs[i])._slot if i else slot
                for slot, i in self.kept
            ]
            record_writes(tape)
        self.program = Program(tape, wanted, self.bound)


def _needed_later(forward: Tape, slots: list[int]) -> list[tuple[int, int]]:
    """The outputs of calls that hold the results, or that the results' gradient rules read."""
    tape, length = forward.copy(), len(forward.entries)
    with recording(tape):
        tracked = [slot for slot in slots if needs_gradient(tape.entries[slot])]
        differentiate(tape, {slot: bind(tape, tape.placeholder(slot)._spec, None) for slot in tracked})
    read, saved = list(slots), []
    for head, *rest in tape.entries[length:]:
        if head is SAVED:
            saved.append((rest[0], rest[1]))
        elif head is not INPUT:
            read += [source for source in rest[1:] if source < length]
    roots = sorted(set(map(tape.root, read)))
    return [(slot, 0) for slot in roots if tape.entries[slot][0] is not INPUT] + saved


def _attach_history(
    tape: Tape, plan: _ForwardPlan, survivors: dict[int, Tensor], buffers: list[Buffer]
) -> None:
    """Leaves the results as eager mode would have, but with values only where backward will look."""
    kept = dict(zip(plan.kept, buffers))
    leaves = {tape.writes[x][0] if x in tape.writes else slot: x for x, slot in tape.leaves.items()}
    values = iter(tape.values)
    tensors: list[Tensor] = []
    for slot, (call, tracked, *sources) in enumerate(tape.entries[: plan.length]):
        value = next(values) if call is INPUT else None
        if slot in leaves:
            tensors.append(leaves[slot])
            continue
        x = survivors[slot] if slot in survivors else tape.placeholder(slot)
        tensors.append(x)
        if not isinstance(call, Call):
            fill([x], [owned(value)])
            continue
        inputs = tuple(tensors[source] for source in sources)
        outputs = [kept.get((slot, i)) for i in range(len(call.outputs))] if call.offset is None else []
        base = inputs[0]._data
        x._data, x._tape, x._requires_grad = (
            outputs[0] if outputs else base and base.shifted(call.offset),
            None,
            tracked,
        )
        if tracked:
            x._origin = Origin(call, inputs, outputs)
            x._origin.time -= bool(tape.writes)  # the run's own writes came after its reads


_plans: Cache[_ForwardPlan] = Cache()
