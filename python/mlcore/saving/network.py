"""A network as JSON and arrays, and back.

A layer is described by its class's name and its attributes. Rebuilding looks the name up in a fixed table and
runs no constructor, so it allocates only what the file holds, and draws no random numbers.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlcore import creation, nn
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.models import Preprocessing, resnet
from mlcore.nn import Module, Parameter
from mlcore.ops import copy

MOST_LAYERS = 20_000  # a shared layer counts once for each of its names
MOST_DEPTH = 100

LAYERS: tuple[type[Module], ...] = (
    *(kind for kind in vars(nn).values() if isinstance(kind, type) and Module in kind.__mro__[1:]),
    resnet.ResNet,
    resnet.BasicBlock,
    resnet.Bottleneck,
    resnet.ZeroPadding,
)

_BOOKKEEPING = {"training", "_frozen", "_buffers", "_hooks"}  # Module's own, which are described apart


def pack(module: Module, layers: Iterable[type[Module]] = ()) -> tuple[dict[str, Any], dict[str, Array]]:
    """The network's JSON and its state dict. `layers` are more classes that `unpack` will be given too."""
    network: dict[str, Any] = {
        "training": module.training,
        "in_other_mode": [
            name for name, layer in module.named_modules() if layer.training != module.training
        ],
    }
    try:
        _check_size(module)
        network["architecture"] = _Describer({*LAYERS, *layers}).value(module, "")
    except _NeedsModelError as error:
        network["needs_model"] = str(error)
    return network, module.state_dict()


def unpack(
    network: Any,
    tensors: Mapping[str, Array],
    model: Module | None = None,
    layers: Iterable[type[Module]] = (),
) -> Module:
    """Rebuilds what `pack` was given, or fills `model`, which is unchanged if the weights don't fit it."""
    try:
        training, in_other_mode = bool(network["training"]), set(network["in_other_mode"])
        if model is None:
            model = _rebuild(network, tensors, layers)
        else:
            _fill(model, tensors)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"its description of the network is malformed ({error!r})") from error
    model.train(training)
    for name, layer in model.named_modules():
        layer.training = training != (name in in_other_mode)
    return model


def _fill(model: Module, tensors: Mapping[str, Array]) -> None:
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(str(error)) from error


def _rebuild(network: Any, tensors: Mapping[str, Array], layers: Iterable[type[Module]]) -> Module:
    if "needs_model" in network:
        raise ValueError(
            f"it holds only the weights, because {network['needs_model']}. "
            "Build the network, and pass it in: mlcore.load(path, model=network)"
        )
    builder = _Builder({kind.__name__: kind for kind in (*LAYERS, *layers)}, dict(tensors))
    model = builder.layer(network["architecture"], "")
    _check_size(model)
    if unmatched := model._saved_tensors().keys() ^ tensors.keys():
        raise ValueError(f"its tensors and its layers don't match, at {min(unmatched)}")
    return model


class _NeedsModelError(ValueError):
    """Says why a network can't be rebuilt from its description."""


def _check_size(module: Module) -> None:
    for count, (prefix, _) in enumerate(module._walk(), 1):
        _check_limits(count, prefix.count("."))


def _check_limits(count: int, depth: int) -> None:
    if count > MOST_LAYERS or depth > MOST_DEPTH:
        raise _NeedsModelError(f"the network is over the limit of {MOST_LAYERS:,} layers, {MOST_DEPTH} deep")


def _within(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _is_settable(kind: type[Module], name: str) -> bool:
    """A description holds data, and may not stand in for a method or for Python's own attributes."""
    return not (name in _BOOKKEEPING or name.startswith("__") or callable(getattr(kind, name, None)))


@dataclasses.dataclass
class _Describer:
    kinds: set[type[Module]]
    paths: dict[int, str] = dataclasses.field(
        default_factory=dict
    )  # where each layer or tensor was first met

    def value(self, value: Any, path: str) -> Any:
        if not isinstance(value, (Module, Tensor)):
            return self.setting(value, path)
        if id(value) in self.paths:
            return {"same_as": self.paths[id(value)]}
        self.paths[id(value)] = path
        if isinstance(value, Module):
            return self.layer(value, path)
        role = "parameter" if isinstance(value, Parameter) else "buffer"
        return {"tensor": role, "order": value._spec.order, "requires_grad": value.requires_grad}

    def layer(self, module: Module, path: str) -> dict[str, Any]:
        kind, where = type(module), f"layer {path}" if path else "the network"
        if kind not in self.kinds:
            raise _NeedsModelError(f"{where} is a {kind.__name__}, which is not one of mlcore's classes")
        if module._hooks:
            raise _NeedsModelError(f"{where} had a forward hook")
        attributes = {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}
        for name, value in attributes.items():
            is_plain_tensor = isinstance(value, Tensor) and not isinstance(value, Parameter)
            if not _is_settable(kind, name) or (is_plain_tensor and not module._buffers.get(name)):
                raise _NeedsModelError(f"{_within(path, name)} is not a setting, parameter or saved buffer")
        return {
            "layer": kind.__name__,
            "frozen": module._frozen,
            "buffers": dict(module._buffers),
            "attributes": {name: self.value(x, _within(path, name)) for name, x in attributes.items()},
        }

    def setting(self, value: Any, path: str) -> Any:
        if value is None or isinstance(value, (str, int, float, np.bool_, np.integer, np.floating)):
            return value
        if type(value) is tuple:
            return [self.setting(item, path) for item in value]
        if type(value) is list:
            return {"list": self.setting(tuple(value), path)}
        if type(value) is dict:
            return {"dict": self.setting(tuple(value.items()), path)}
        if type(value) is Preprocessing:
            return {"preprocessing": {name: self.setting(x, path) for name, x in vars(value).items()}}
        raise _NeedsModelError(f"{path} holds a {type(value).__name__}, which can't be saved")


@dataclasses.dataclass
class _Builder:
    kinds: dict[str, type[Module]]
    unused: dict[str, Array]
    built: dict[str, Any] = dataclasses.field(
        default_factory=dict
    )  # only once finished, so there is no cycle
    count: int = 0

    def value(self, described: Any, path: str) -> Any:
        match described:
            case {"layer": _}:
                self.built[path] = self.layer(described, path)
            case {"tensor": role, "order": order, "requires_grad": requires_grad}:
                x = self.tensor(tuple(order), path)
                self.built[path] = (Parameter(x) if role == "parameter" else x).requires_grad_(requires_grad)
            case {"same_as": first}:
                return self.built[first]
            case _:
                return self.setting(described)
        return self.built[path]

    def layer(self, described: Any, path: str) -> Module:
        self.count += 1
        _check_limits(self.count, path.count("."))
        kind = self.kinds.get(described["layer"])
        if kind is None:
            raise ValueError(f"this mlcore has no layer {described['layer']!r}: it may need upgrading")
        module = kind.__new__(kind)
        for name, value in described["attributes"].items():
            if not _is_settable(kind, name):
                raise ValueError(f"a {kind.__name__} has no setting {name!r}")
            vars(module)[name] = self.value(value, _within(path, name))
        module._frozen, module._buffers = bool(described["frozen"]), dict(described["buffers"])
        return module

    def tensor(self, order: tuple[int, ...], path: str) -> Tensor:
        """In the layout that it had, which is the one that its kernel reads fastest."""
        values = self.unused.pop(path)
        if sorted(order) != list(range(values.ndim)):
            raise ValueError(f"{path} has shape {values.shape}, but its dimensions are listed as {order}")
        return copy.to_order(creation.tensor(values), order)

    def setting(self, described: Any) -> Any:
        match described:
            case list(items):
                return tuple(map(self.setting, items))
            case {"list": items}:
                return list(self.setting(items))
            case {"dict": items}:
                return dict(self.setting(items))
            case {"preprocessing": fields}:
                return Preprocessing(**{name: self.setting(x) for name, x in fields.items()})
            case dict():
                raise ValueError(f"this mlcore has no setting like {list(described)}: it may need upgrading")
        return described
