"""Gradients: a tape is extended by its ops' gradient rules, and `backward` runs that as one plan."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mlcore._native import Buffer, add_entry, new_tensor, slot_of, write_clock
from mlcore.compiler.spec import Spec
from mlcore.op import Call
from mlcore.ops import copy, elementwise
from mlcore.program import Cache, Program
from mlcore.tape import INPUT, SAVED, Entry, Origin, Tape, mode, needs_eager_error, recording

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


def differentiate(tape: Tape, seeds: dict[int, Tensor]) -> dict[int, Tensor]:
    """Given some slots' gradients, records those of the inputs that need one. Call it while recording."""
    entries, gradients = tape.entries, dict(seeds)
    for slot in range(max(seeds), -1, -1):
        call = entries[slot][0]
        if slot not in gradients or not isinstance(call, Call):
            continue
        sources = entries[slot][2:]
        saved = [add_entry(tape, (SAVED, slot, i), call.outputs[i]) for i in range(1, len(call.outputs))]
        inputs = map(tape.placeholder, sources)
        for source, gradient in zip(
            sources, call.op.gradient(gradients.pop(slot), [tape.placeholder(slot), *saved], *inputs)
        ):
            if gradient is not None and needs_gradient(entries[source]):
                gradients[source] = gradients[source] + gradient if source in gradients else gradient
    return gradients


def unit_gradient(loss: Tensor) -> Tensor:
    return elementwise.scalar(1).expand(loss.shape)


def needs_gradient(entry: Entry) -> bool:
    return bool(entry[2] if entry[0] is INPUT else entry[1])


def backward(root: Tensor, gradient: Tensor | None, retain_graph: bool) -> None:
    """Adds the gradient of `root` to the `.grad` of each leaf that it was computed from."""
    if mode.tape is not None:
        raise needs_eager_error("call backward()")
    history = _History(root)
    values = history.values
    if gradient is not None:
        values.append(gradient._data)
    earlier = [leaf._grad for leaf in history.leaves.values()]
    values += [grad._data for grad in earlier if grad is not None]
    earlier_specs = [None if grad is None else grad._spec for grad in earlier]
    seed_spec = None if gradient is None else gradient._spec

    key = (*history.entries, *earlier_specs, seed_spec, retain_graph)
    plan = _plans.get(key) or _plans.put(key, _BackwardPlan(history, seed_spec, earlier_specs, retain_graph))
    if write_clock() > history.oldest:
        history.check_unchanged(plan.reads)
    if plan.changes_device:
        values = [value.copy_to(root.device) if type(value) is Buffer else value for value in values]
    for (slot, spec), buffer in zip(plan.results, plan.program.run(values)):
        if plan.changes_device:
            buffer.move_to(history.leaves[slot].device)
        history.leaves[slot]._grad = new_tensor(spec, buffer)
    if not retain_graph:
        for origin in history.origins:
            if origin.outputs:  # a view holds no memory of its own, and may be used again
                origin.inputs, origin.outputs = None, []


class _History:
    """All that led to an eager result, written as the entries and values of a tape."""

    __slots__ = ("entries", "leaves", "oldest", "origins", "values")

    def __init__(self, root: Tensor) -> None:
        entries: list[Entry] = []
        values: list[Any] = []
        self.entries, self.values = entries, values
        self.leaves: dict[int, Tensor] = {}  # those that need a gradient, by slot
        self.origins: list[Origin] = []
        self.oldest = write_clock()
        slots: dict[Tensor, int] = {}
        stack = [root]
        while stack:  # depth first, without recursion: a history can be very long
            x = stack[-1]
            origin = x._origin
            if x in slots:
                pass
            elif origin is None:
                slots[x] = len(entries)
                if x._requires_grad:
                    self.leaves[len(entries)] = x
                entries.append((INPUT, x._spec, x._requires_grad))
                values.append(x._data)
            elif origin.inputs is None:
                raise RuntimeError("backward() has already run through this graph: pass it retain_graph=True")
            elif None in (sources := list(map(slots.get, origin.inputs))):
                stack += origin.inputs[::-1]
                continue
            else:
                slots[x] = len(entries)
                entries.append((origin.call, True, *sources))
                values += origin.outputs
                self.origins.append(origin)
                self.oldest = min(self.oldest, origin.time)
            stack.pop()

    def check_unchanged(self, reads: set[int]) -> None:
        """Raises if a value that the gradient reads was written to after an op had used it."""
        tape = Tape()
        tape.entries = self.entries
        origins, position = iter(self.origins), 0
        read_values = []  # by slot
        for slot, (head, _, *sources) in enumerate(self.entries):
            origin = None if head is INPUT else next(origins)
            count = len(origin.outputs) if origin else 1
            read_values.append([self.values[i] for i in range(position, position + count) if i in reads])
            position += count
            if origin and origin.outputs:
                for used in (slot, *map(tape.root, sources)):
                    if any(getattr(value, "version", 0) > origin.time for value in read_values[used]):
                        raise RuntimeError(
                            f"a tensor of shape {tape.placeholder(used).shape} was changed in place after the "
                            "forward pass used it, so its gradient would be wrong. Change it after backward()"
                        )


class _BackwardPlan:
    def __init__(
        self, history: _History, seed: Spec | None, earlier: Iterable[Spec | None], retain_graph: bool
    ) -> None:
        tape = Tape()
        tape.entries, tape.values = list(history.entries), list(history.values)
        replayed, bound = len(tape.entries), len(tape.values)

        with recording(tape):
            dy = unit_gradient(tape.placeholder(replayed - 1)) if seed is None else tape.late_input(seed)
            sums = {slot: tape.late_input(spec) for slot, spec in zip(history.leaves, earlier) if spec}
            gradients = differentiate(tape, {replayed - 1: dy})
            self.results: list[tuple[int, Spec]] = []
            wanted: list[int] = []
            claimed: set[int] = set()
            for slot, gradient in gradients.items():
                gradient = sums[slot] + gradient if slot in sums else gradient
                spec, root = tape.entries[slot][1].compact(), tape.root(slot_of(tape, gradient))
                # A gradient must have its leaf's layout and be nobody else's memory. What an op saved for
                # its gradient rule is free to take when the graph is about to be dropped.
                head = tape.entries[root][0]
                is_free = not retain_graph if head is SAVED else root >= replayed and head is not INPUT
                if gradient._spec is not spec or root in claimed or not is_free:
                    gradient = copy.to_spec(gradient, spec)
                claimed.add(root)
                self.results.append((slot, spec))
                wanted.append(gradient._slot)
        self.program = Program(tape, wanted, bound, replayed)
        self.changes_device = any(type(origin.call.op) is copy.Transfer for origin in history.origins)
        self.reads = self.program.inputs_read()


_plans: Cache[_BackwardPlan] = Cache()
