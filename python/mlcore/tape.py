"""Applying an op: at once in eager mode, or as a line on the tape while a step is being recorded."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mlcore import _tensor
from mlcore._native import add_entry, new_tensor, slot_of, write_clock
from mlcore._native import apply as apply
from mlcore.compiler.spec import Spec
from mlcore.op import Call, Op, find_call

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

# A value's slot is the position of its entry on the tape. An entry is one of:
#   (INPUT, spec, role)                 bound anew on every run
#   (call, tracked, *input slots)       the call's first output; a tracked one passes gradients on
#   (SAVED, slot, index)                a later output of the call in that slot
Entry = tuple[Any, ...]
INPUT, SAVED = "input", "saved"
CONSTANT, TRAINABLE, COMPUTED = 0, 1, 2  # an input needs no gradient, is a leaf that does, or has a history


class _Mode(threading.local):
    def __init__(self) -> None:
        self.tape: Tape | None = None
        self.grad_enabled = True


mode = _Mode()


class Origin:
    """How an eager result was made: what `backward` needs to differentiate it."""

    __slots__ = ("call", "inputs", "outputs", "time")

    def __init__(self, call: Call, inputs: tuple[Tensor, ...], outputs: list[Any]) -> None:
        self.call = call
        self.inputs: tuple[Tensor, ...] | None = inputs  # None once backward has freed them
        self.outputs = outputs  # buffers; none for a view
        self.time = write_clock()


def run_eagerly(op: Callable[..., Op], attributes: tuple[Any, ...], *inputs: Tensor) -> Tensor:
    """What `apply` does when no tape is recording."""
    specs, values, tracked = [], [], False
    for x in inputs:
        if x._tape is not None:
            raise stranded_error()
        specs.append(x._spec)
        values.append(x._data)
        tracked = tracked or x._requires_grad
    call = find_call(op, attributes, *specs)
    tracked = tracked and call.differentiable and mode.grad_enabled
    if call.offset is None:
        outputs = (call.plans[tracked] or call.build(tracked)).run(values)
        result = new_tensor(call.spec, outputs[0] if outputs else None, tracked)
    else:
        outputs = []
        result = new_tensor(call.spec, values[0].shifted(call.offset) if call.offset else values[0], tracked)
    if tracked:
        result._origin = Origin(call, inputs, outputs)
    elif call.offset is not None:
        result._derived = inputs[0]._derived
    else:
        for x in inputs:
            if (
                x._derived or x._requires_grad or type(x) is not _tensor.Tensor
            ):  # the last is a frozen parameter
                result._derived = call.differentiable
    return result


class Tape:
    """The ops of one step, in order. Its entries hold no values, so they can be the key to a plan."""

    __slots__ = ("entries", "leaves", "placeholders", "values", "writes")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.values: list[Any] = []  # what the inputs are bound to, in order
        self.leaves: dict[Tensor, int] = {}  # the slots of tensors made outside the tape
        self.placeholders: list[weakref.ref[Tensor]] = []
        self.writes: dict[Tensor, tuple[int, int]] = {}  # slots: a leaf's own, and its value after the run

    def late_input(self, spec: Spec) -> Tensor:
        """A placeholder for an input whose value the caller passes, in the order of the inputs."""
        return add_entry(self, (INPUT, spec, CONSTANT), spec)

    def copy(self) -> Tape:
        """A tape to extend, with the same entries and values."""
        other = Tape()
        other.entries, other.values, other.writes = list(self.entries), list(self.values), self.writes
        return other

    def defer_write(self, leaf: Tensor, value: Tensor) -> None:
        """Later ops see `value` in the leaf's place. The leaf itself changes once the run has succeeded."""
        own = self.writes[leaf][0] if leaf in self.writes else slot_of(self, leaf)
        self.writes[leaf] = own, value._slot
        self.leaves[leaf] = value._slot

    def placeholder(self, slot: int) -> Tensor:
        entry = self.entries[slot]
        if entry[0] is SAVED:
            spec = self.entries[entry[1]][0].outputs[entry[2]]
        else:
            spec = entry[1] if entry[0] is INPUT else entry[0].spec
        x = new_tensor(spec, None)
        x._tape, x._slot = self, slot
        return x

    def root(self, slot: int) -> int:
        """The slot that owns the memory which this one is, or is a view of."""
        while isinstance(call := self.entries[slot][0], Call) and call.offset is not None:
            slot = self.entries[slot][2]
        return slot

    def survivors(self) -> list[Tensor]:
        """The placeholders that someone still holds: the results, and whatever a hook or attribute kept."""
        return [x for reference in self.placeholders if (x := reference()) is not None]


@contextlib.contextmanager
def recording(tape: Tape | None) -> Iterator[None]:
    """Records on `tape`, or with None runs eagerly, and in either case tracks no gradients."""
    earlier = mode.tape, mode.grad_enabled
    mode.tape, mode.grad_enabled = tape, False
    try:
        yield
    finally:
        mode.tape, mode.grad_enabled = earlier


def stranded_error() -> RuntimeError:
    return RuntimeError(
        "this tensor has no value: it comes from a compiled call that failed or is still running"
    )


def needs_eager_error(action: str) -> RuntimeError:
    return RuntimeError(
        f"can't {action} inside a compiled function, where tensors have no values yet. "
        "Use mlcore.where in place of an `if`, keep the tensor and read it after the call, "
        "or run eagerly with Trainer(..., compile=False)"
    )


@contextlib.contextmanager
def _grad_mode(enabled: bool) -> Iterator[None]:
    earlier, mode.grad_enabled = mode.grad_enabled, enabled
    try:
        yield
    finally:
        mode.grad_enabled = earlier


def no_grad() -> contextlib._GeneratorContextManager[None]:
    """A context, or decorator, in which results don't track gradients."""
    return _grad_mode(False)


def enable_grad() -> contextlib._GeneratorContextManager[None]:
    """Undoes `no_grad` for a while."""
    return _grad_mode(True)


def is_grad_enabled() -> bool:
    return mode.grad_enabled
