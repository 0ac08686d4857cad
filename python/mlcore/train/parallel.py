"""One step on several ranks: each takes the gradient of its own rows, and all make the same update."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlcore import compiled, random
from mlcore._native import Buffer, any_shared, new_tensor, slot_of
from mlcore._tensor import Tensor
from mlcore.compiler.spec import FLOAT32, SCALAR
from mlcore.creation import Array, clean_array, guest
from mlcore.distributed import Ranks
from mlcore.nn import CrossEntropyLoss, Module, NLLLoss
from mlcore.nn import functional as F
from mlcore.nn.modules.normalisation import allowing_single_values
from mlcore.ops import copy
from mlcore.ops.elementwise import scalar
from mlcore.optim.optimizer import Optimizer
from mlcore.program import Cache, Program
from mlcore.tape import Tape, no_grad, recording
from mlcore.train import step as stepping
from mlcore.train.batches import row_count
from mlcore.train.step import LossFunction

Batch = Sequence[Any]  # the loss function's arguments
Pieces = list[
    Tensor | None
]  # the loss, each parameter's gradient and each buffer's change, where there is one


def own_rows(ranks: Ranks, x: Any, y: Any) -> Batch | None:
    """This rank's share of a batch that every rank was given. None if it has no rows."""
    check_same(ranks, x, y)
    rows = ranks.share(row_count(x))
    return (_cut(x, rows), _cut(y, rows)) if rows.start < rows.stop else None


def check_same(ranks: Ranks, x: Any, y: Any) -> None:
    """By their number and their labels, since an augmentation may change the rows differently on each rank."""
    seen = ranks.meet("comparing rows", row_count(x), _checksum(y))
    if (differs := (seen != seen[0]).any(1)).any():
        raise ValueError(
            f"rank {differs.argmax()} was given other rows than rank 0. Pass the same arrays on every rank "
            "(seed whatever shuffles them), or give fit an iterable of this rank's own batches"
        )


def _checksum(y: Any) -> int:
    return zlib.crc32(clean_array(y).reshape(-1).data) if compiled.is_array_or_tensor(y) else 0


def _cut(data: Any, rows: slice) -> Any:
    if isinstance(data, dict):
        return {name: _cut(item, rows) for name, item in data.items()}
    if isinstance(data, tuple):
        return tuple(_cut(item, rows) for item in data)
    return None if data is None else (np.asarray(data) if compiled.is_array(data) else data)[rows]


def normaliser(loss: Callable[..., Tensor], x: Any, y: Any) -> float | None:
    """What the loss divides its sum by, up to a factor that all batches share. None if it is a plain sum."""
    settings = getattr(loss, "__dict__", {})
    if isinstance(loss, functools.partial):
        settings, loss = loss.keywords, loss.func
    if settings.get("reduction") == "sum":
        return None
    is_by_class = isinstance(loss, (CrossEntropyLoss, NLLLoss)) or loss in (F.cross_entropy, F.nll_loss)
    if not is_by_class or (labels := clean_array(y)).dtype == FLOAT32:
        return row_count(x)
    labels, weight = labels[labels != settings.get("ignore_index", -100)], settings.get("weight")
    return (
        len(labels)
        if weight is None
        else float(np.asarray(weight).take(labels, mode="clip").sum(dtype=float))
    )


def share_among(counts: Array, rank: int) -> slice:
    """Where a rank's rows lie in the whole batch, given each rank's count."""
    return slice(start := int(counts[:rank].sum()), start + int(counts[rank]))


def shared_step(
    ranks: Ranks,
    model: Module,
    loss_fn: LossFunction,
    batch: Batch | None,
    divisor: float | None,
    optimizer: Optimizer,
    max_grad_norm: float | None = None,
    compile: bool = True,
) -> Tensor:
    """Returns the whole batch's loss. `divisor` is the `normaliser` of this rank's part of it.

    If any rank fails, all do, and nothing has changed.
    """
    with ranks.failing_together():
        count = 0 if batch is None else row_count(batch[0])
        counts, divisors = ranks.meet("a step", count, divisor or 0).T
        weight = 1.0 if divisor is None else float(divisor / (divisors.sum() or 1))
        groups = optimizer.param_groups
        message = _Message(
            [p for one in groups for p in one["params"] if p.requires_grad], [*model.buffers()]
        )
        if batch is not None:
            single = allowing_single_values(model) if count == 1 else contextlib.nullcontext()
            with random.for_share(share_among(counts, ranks.rank)), single:
                (_fill_compiled if compile else _fill_eagerly)(message, loss_fn, batch, weight, count)
        ranks.add_up(message.array)
        if not counts.all():  # a rank without rows drew no numbers
            random.set_state(ranks.gather("the random state", random.get_state())[counts.argmax()])
        return message.apply(model, optimizer, max_grad_norm)


class _Message:
    """The flat array that ranks add up: the pieces, and then for each the rows that had a part in it.

    The loss and the gradients are weighted so that their sums are the whole batch's. Buffers' changes are
    weighted by rows. Ranks may reach different parameters, so all have a place.
    """

    def __init__(self, parameters: list[Tensor], buffers: list[Tensor]) -> None:
        self.parameters, self.buffers = parameters, buffers
        self.specs = [SCALAR, *(x._spec.compact(FLOAT32) for x in (*parameters, *buffers))]
        self.starts = list(itertools.accumulate((spec.size for spec in self.specs), initial=0))
        self.array = np.zeros(self.starts[-1] + len(self.specs), np.float32)
        self.values, self.rows = np.split(self.array, self.starts[-1:])

    def joined(self, pieces: Pieces) -> Tensor:
        """Each piece in its own order in memory, so that none is transposed."""
        return copy.cat(
            guest(0.0).expand(spec.size) if piece is None else piece.float().permute(spec.order).reshape(-1)
            for piece, spec in zip(pieces, self.specs)
        )

    def fill(self, joined: Buffer, has_piece: list[bool], rows: int) -> None:
        joined.read_into(self.values)
        self.rows[has_piece] = rows

    def apply(self, model: Module, optimizer: Optimizer, max_grad_norm: float | None) -> Tensor:
        if not math.isfinite(loss := self.values[0]):
            raise FloatingPointError(
                "the sum of the ranks' losses is not finite, so the step changed nothing"
            )
        data = Buffer.from_array(self.values, stepping.device_of(optimizer))
        pieces = zip(self.specs[1:], self.starts[1:], self.rows[1:].tolist())
        with stepping.without_gradients(model, optimizer):
            for parameter, (spec, start, rows) in zip(self.parameters, pieces):
                if rows:
                    parameter._grad = new_tensor(spec, data.shifted(start * FLOAT32.itemsize))
            stepping.update(optimizer, max_grad_norm)
        changes = [
            (buffer, new_tensor(spec, data.shifted(start * FLOAT32.itemsize)), 1 / rows)
            for buffer, (spec, start, rows) in zip(self.buffers, pieces)
            if rows
        ]
        if changes:
            with no_grad():
                compiled.call(_change, (changes,), {})
        return guest(loss)


def _change(changes: list[tuple[Tensor, Tensor, float]]) -> None:
    for buffer, total, scale in changes:
        mean = total * scale
        if buffer.dtype != FLOAT32:  # rounded to the nearest
            mean = (mean + ((mean > 0).float() - 0.5)).long()
        buffer.copy_(buffer + mean)


def _fill_compiled(message: _Message, loss_fn: LossFunction, batch: Batch, weight: float, rows: int) -> None:
    tape = Tape()
    loss = stepping.record_loss(tape, loss_fn, batch, {})
    scalars = tuple(slot_of(tape, x) for x in (loss, scalar(weight), scalar(rows)))
    if tape.writes and any_shared(tape.values):
        compiled.check_writes(tape)
    if not tape.writes.keys() <= set(message.buffers):
        raise RuntimeError("with distributed=True, a tensor that forward changes must be a registered buffer")
    survivors = tape.survivors()
    slots = tuple(tape.leaves.get(parameter, -1) for parameter in message.parameters)
    writes = tuple(map(tape.writes.get, message.buffers))
    kept = tuple(x._slot for x in survivors)
    key = (*tape.entries, scalars, slots, writes, kept, *message.specs)
    plan = _plans.get(key) or _plans.put(key, _GradientPlan(tape, message, scalars, slots, writes, kept))
    *values, joined = plan.program.run(tape.values)
    compiled.fill(survivors, values)
    message.fill(joined, plan.has_piece, rows)


class _GradientPlan:
    """The forward pass and the gradients, as far as the message. It writes no state."""

    def __init__(
        self,
        forward: Tape,
        message: _Message,
        scalars: Sequence[int],
        slots: Sequence[int],
        writes: Sequence[tuple[int, int] | None],
        kept: Sequence[int],
    ) -> None:
        tape = forward.copy()
        with recording(tape):
            loss, weight, rows = map(tape.placeholder, scalars)
            gradients = stepping.record_gradients(tape, loss, slots, weight)
            pieces: Pieces = [loss.reshape(()) * weight, *map(gradients.get, slots)]
            pieces += [write and _difference(rows, *map(tape.placeholder, write)) for write in writes]
            joined = message.joined(pieces)
        self.has_piece = [piece is not None for piece in pieces]
        self.program = Program(tape, [*kept, joined._slot], len(forward.values))


def _difference(rows: Tensor | float, earlier: Tensor, later: Tensor) -> Tensor:
    return (later - earlier).float() * rows


def _fill_eagerly(message: _Message, loss_fn: LossFunction, batch: Batch, weight: float, rows: int) -> None:
    earlier = [(buffer._data.version, buffer.detach().clone()) for buffer in message.buffers]
    for parameter in message.parameters:
        parameter.grad = None
    try:
        loss = stepping.eager_loss(loss_fn, batch).reshape(()) * weight
        loss.backward()
        with no_grad():
            pieces: Pieces = [loss, *(parameter.grad for parameter in message.parameters)]
            pieces += [
                _difference(float(rows), value, buffer) if buffer._data.version != version else None
                for buffer, (version, value) in zip(message.buffers, earlier)
            ]
            message.fill(message.joined(pieces)._data, [piece is not None for piece in pieces], rows)
    finally:
        for parameter in message.parameters:
            parameter.grad = None
        for buffer, (_, value) in zip(message.buffers, earlier):
            buffer.detach().copy_(value)


_plans: Cache[_GradientPlan] = Cache()
