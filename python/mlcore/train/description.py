"""Describing a run's model, optimizer and data, so that a checkpoint can say how another run differs."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mlcore._tensor import Tensor
from mlcore.compiled import is_array
from mlcore.creation import Array
from mlcore.nn import Module
from mlcore.optim.lr_scheduler import LRScheduler
from mlcore.optim.optimizer import Optimizer

_PIECE_BYTES = 2**24
_NOT_A_SETTING = object()


def of_module(name: str, module: Module) -> dict[str, Any]:
    """Its structure and settings, but not its weights, which an unseeded program draws anew at each start."""
    layers = [f"{path or name} ({type(layer).__name__})" for path, layer in module.named_modules()]
    tensors = [f"{path} {x.shape}" for path, x in module._saved_tensors().items()]
    settings = {key: _setting(getattr(owner, field)) for key, owner, field in _places(name, module)}
    return {f"the {name}'s layers": layers, f"the {name}'s tensors": tensors, **_kept(settings)}


def restore_settings(name: str, module: Module, description: Mapping[str, Any]) -> None:
    """Gives the module those of `of_module`'s settings that the description has."""
    for key, owner, field in _places(name, module):
        if key in description:
            setattr(owner, field, description[key])


def _places(name: str, module: Module) -> Iterator[tuple[str, object, str]]:
    for path, layer in module.named_modules():
        public = [field for field in vars(layer) if not field.startswith("_")]
        for field in dict.fromkeys([*public, "training", "_frozen"]):
            yield ".".join(filter(None, (name, path, field))), layer, field
    for path, parameter in module.named_parameters():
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
            setting = _setting(tuple(value) if isinstance(value, list) else value)
            description |= _kept({f"the scheduler's {key}": setting})
    return description


def of_function(function: Any) -> str:
    """Of a loss or an augmentation. It never holds an address, which would differ at each start."""
    if isinstance(function, functools.partial):
        return of_function(function.func) + _listed({**dict(enumerate(function.args)), **function.keywords})
    if dataclasses.is_dataclass(function):
        fields = {field.name: getattr(function, field.name) for field in dataclasses.fields(function)}
        return type(function).__name__ + _listed(fields)
    return str(getattr(function, "__name__", type(function).__name__))


def _listed(arguments: Mapping[Any, Any]) -> str:
    shown = {key: of_data(x) if _holds_numbers(x) else _setting(x) for key, x in arguments.items()}
    return f"({', '.join(f'{key}={value}' for key, value in _kept(shown).items())})"


def of_data(data: Any) -> str:
    """Arrays, and containers of them, by their contents. Any other iterable is known by its type and length alone."""
    if _holds_numbers(data):
        array = np.asarray(data)
        return f"{array.dtype} {array.shape} with checksum {_checksum(array)}"
    if isinstance(data, (list, tuple, dict)):
        items = data.values() if isinstance(data, dict) else data
        return f"{len(data)} items with checksum {_checksum(np.array([of_data(item) for item in items]))}"
    if _setting(data) is not _NOT_A_SETTING:
        return repr(data)
    return type(data).__name__ + (f" of length {len(data)}" if hasattr(data, "__len__") else "")


def _holds_numbers(data: Any) -> bool:
    return is_array(data) or isinstance(data, Tensor)


def _checksum(array: Array) -> str:
    digest, rows = hashlib.sha256(), np.atleast_1d(array)
    if rows.dtype == object:  # its bytes are addresses
        rows = np.array([of_data(item) for item in rows.flat])
    count = max(1, _PIECE_BYTES // max(1, rows[:1].nbytes))
    for start in range(0, len(rows), count):
        digest.update(rows[start : start + count].tobytes())
    return digest.hexdigest()[:16]


def _setting(value: Any) -> Any:
    """As Python's own number, text or tuple of them."""
    if isinstance(value, (np.bool_, np.integer, np.floating, np.str_)):
        return value.item()
    if type(value) is tuple:
        items = tuple(map(_setting, value))
        return _NOT_A_SETTING if _NOT_A_SETTING in items else items
    return value if value is None or type(value) in (bool, int, float, str) else _NOT_A_SETTING


def _kept(settings: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in settings.items() if value is not _NOT_A_SETTING}
