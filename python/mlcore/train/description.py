"""Describing a run's model, optimizer and data, so that a checkpoint can say how another run differs."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mlcore.compiled import is_array_or_tensor
from mlcore.creation import Array
from mlcore.nn import Module
from mlcore.optim.lr_scheduler import LRScheduler
from mlcore.optim.optimizer import Optimizer

_PIECE_BYTES = 2**24
_NOT_A_SETTING = object()


def of_object(name: str, thing: Any) -> dict[str, Any]:
    """A model, a loss or an augmentation, with its public settings."""
    description: dict[str, Any] = {name: _function_name(thing)}
    if isinstance(thing, Module):
        layers = [f"{path} ({type(layer).__name__})" for path, layer in thing.named_modules() if path]
        tensors = [f"{path} {x.shape}" for path, x in thing._saved_tensors().items()]
        description |= {f"the {name}'s layers": layers, f"the {name}'s tensors": tensors}
    for key, owner, field in _places(name, thing):
        value = getattr(owner, field)
        is_function = callable(value) and not isinstance(value, Module)
        description[key] = _function_name(value) if is_function else _setting(value)
    return _kept(description)


def restore_settings(name: str, thing: Any, description: Mapping[str, Any]) -> None:
    """Gives it those of `of_object`'s settings that the description has. A function can't be restored."""
    for key, owner, field in _places(name, thing):
        if key in description and not callable(getattr(owner, field)):
            setattr(owner, field, copy.deepcopy(description[key]))


def _places(name: str, thing: Any) -> Iterator[tuple[str, object, str]]:
    is_module = isinstance(thing, Module)
    for path, owner in thing.named_modules() if is_module else [("", thing)]:
        public = [field for field in getattr(owner, "__dict__", ()) if not field.startswith("_")]
        for field in dict.fromkeys(public + ["training", "_frozen"] * is_module):
            yield ".".join(filter(None, (name, path, field))), owner, field
    for path, parameter in thing.named_parameters() if is_module else ():
        yield f"{name}.{path}.requires_grad", parameter, "requires_grad"


def of_optimizer(optimizer: Optimizer, scheduler: LRScheduler | None, model: Module) -> dict[str, Any]:
    """Without what a schedule changes as it goes, which its own settings stand for."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    moving = {"lr"} if scheduler else set()
    if getattr(scheduler, "cycle_momentum", False):
        moving |= {"momentum", "betas"}
    groups = optimizer.param_groups
    description: dict[str, Any] = {
        "the optimizer": type(optimizer).__name__,
        "the optimizer's parameters": [
            f"{names.get(p, p.shape)} in group {i}" for i, group in enumerate(groups) for p in group["params"]
        ],
        "the scheduler": scheduler and type(scheduler).__name__,
    }
    for i, group in enumerate(groups):
        owner = f"group {i}" if len(groups) > 1 else "the optimizer"
        description |= _kept({f"{owner}'s {key}": _setting(group[key]) for key in group if key not in moving})
    for key, value in vars(scheduler).items() if scheduler else ():
        if key != "last_epoch" and not key.startswith("_"):
            description |= _kept({f"the scheduler's {key}": _setting(value)})
    return description


def of_augmentations(changes: Sequence[Any]) -> dict[str, Any]:
    description: dict[str, Any] = {"the augmentations": list(map(_function_name, changes))}
    for i, change in enumerate(changes):
        description |= of_object(f"augment[{i}]", change)
    return description


def _function_name(function: Any) -> str:
    """It never holds an address, which would differ at each start."""
    if isinstance(function, functools.partial):
        arguments: dict[Any, Any] = {**dict(enumerate(function.args)), **function.keywords}
        return f"{_function_name(function.func)}({', '.join(f'{key}={of_data(x)}' for key, x in arguments.items())})"
    name = str(getattr(function, "__name__", type(function).__name__))
    return f"a lambda that uses {function.__code__.co_names}" if name == "<lambda>" else name


def of_data(data: Any) -> str:
    """Arrays, and containers of them, by their contents. Any other iterable is known by its type and length alone."""
    if is_array_or_tensor(data):
        array = np.asarray(data)
        return f"{array.dtype} {array.shape} with checksum {_checksum(array)}"
    if isinstance(data, (list, tuple, dict)):
        items = data.values() if isinstance(data, dict) else data
        return f"{len(data)} items with checksum {_checksum(np.array([of_data(item) for item in items]))}"
    if isinstance(data, np.random.RandomState):
        return of_data(data.get_state(legacy=True))
    if _setting(data) is not _NOT_A_SETTING:
        return repr(data)
    return type(data).__name__ + (f" of length {len(data)}" if hasattr(data, "__len__") else "")


def _checksum(array: Array) -> str:
    import hashlib  # it loads OpenSSL, which `import mlcore` has no need of

    digest, rows = hashlib.sha256(), np.atleast_1d(array)
    if rows.dtype == object:  # its bytes are addresses
        rows = np.array([of_data(item) for item in rows.flat])
    count = max(1, _PIECE_BYTES // max(1, rows[:1].nbytes))
    for start in range(0, len(rows), count):
        digest.update(rows[start : start + count].tobytes())
    return digest.hexdigest()[:16]


def _setting(value: Any) -> Any:
    """As Python's own number, text, or tuple or list of them."""
    if isinstance(value, (np.bool_, np.integer, np.floating, np.str_)):
        return value.item()
    if type(value) in (tuple, list):
        items = type(value)(map(_setting, value))
        return _NOT_A_SETTING if _NOT_A_SETTING in items else items
    return value if value is None or type(value) in (bool, int, float, str) else _NOT_A_SETTING


def _kept(settings: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in settings.items() if value is not _NOT_A_SETTING}
