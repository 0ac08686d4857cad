"""Putting a model in training or evaluation mode for a while."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mlcore.locks import fork_safe_lock
from mlcore.tape import no_grad

if TYPE_CHECKING:
    from mlcore.nn.module import Module

_lock = fork_safe_lock()
_evaluated: dict[int, tuple[int, contextlib.ExitStack]] = {}  # by model: how many use it; the way back


@contextlib.contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Afterwards each layer is back in its own earlier mode."""
    earlier = [(module, module.training) for module in model.modules()]
    try:
        model.train(training)
        yield
    finally:
        for module, was_training in earlier:
            module.training = was_training


@contextlib.contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Evaluation mode, without gradients. With several threads inside, the last to leave restores the mode."""
    with _lock:
        users, restore = _evaluated.get(id(model), (0, contextlib.ExitStack()))
        if not users:
            restore.enter_context(in_mode(model, False))
        _evaluated[id(model)] = users + 1, restore
    try:
        with no_grad():
            yield
    finally:
        with _lock:
            users, restore = _evaluated.pop(id(model))
            if users > 1:
                _evaluated[id(model)] = users - 1, restore
            else:
                restore.close()
