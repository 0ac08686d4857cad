"""The base of layers and networks."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from mlcore import creation
from mlcore import device as devices
from mlcore._tensor import Tensor
from mlcore.compiler.spec import FLOAT32, Shape
from mlcore.creation import Array, as_dtype, clean_array
from mlcore.nn.parameter import Parameter
from mlcore.nn.summary import Summary, summarise
from mlcore.tape import no_grad

Hook = Callable[["Module", tuple[Any, ...], Any], Any]


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


@dataclasses.dataclass(eq=False)
class HookHandle:
    module: Module
    hook: Hook

    def remove(self) -> None:
        self.module._hooks = tuple(handle for handle in self.module._hooks if handle is not self)


class Module:
    """Subclass it, keep parameters and other modules as attributes, and define `forward`.

    >>> from mlcore import nn
    >>> class Residual(nn.Module):
    ...     def __init__(self, width):
    ...         super().__init__()
    ...         self.layer = nn.Linear(width, width)
    ...     def forward(self, x):
    ...         return x + self.layer(x).relu()
    >>> list(Residual(3).state_dict())
    ['layer.weight', 'layer.bias']
    """

    # An instance replaces these, and never changes them in place.
    training = True
    _frozen = False
    _hooks: tuple[HookHandle, ...] = ()
    _buffers: Mapping[str, bool] = {}  # by name: whether it is saved

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        output = self.forward(*inputs, **options)
        for handle in self._hooks:
            replacement = handle.hook(self, inputs, output)
            output = output if replacement is None else replacement
        return output

    def register_forward_hook(self, hook: Hook) -> HookHandle:
        """Calls `hook(module, inputs, output)` after each forward pass. What it returns replaces the output."""
        self._hooks += (HookHandle(self, hook),)
        return self._hooks[-1]

    # Members

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        held = getattr(self, name, None)
        if value is not None and isinstance(held, Parameter) and not isinstance(value, Parameter):
            raise TypeError(
                f"{name!r} is a parameter, and a {type(value).__name__} in its place would not be trained: "
                f"assign an nn.Parameter, or call {name}.copy_(values) under mlcore.no_grad()"
            )
        if name in self._buffers and value is not None and not isinstance(value, Tensor):
            value = creation.tensor(value)
            value._data.is_guest = True
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Adds state that isn't trained. It is in `state_dict` if it is persistent."""
        self._buffers = {**self._buffers, name: persistent}
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        setattr(self, name, param)

    def add_module(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, such as nn.ReLU(), not {module!r}")
        setattr(self, name, module)

    def _members[T](self, kind: type[T]) -> list[tuple[str, T]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """Each module with the prefix of its members' names. A shared module comes once for each name."""
        yield prefix, self
        for name, child in self._members(Module):
            yield from child._walk(f"{prefix}{name}.")

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(iter(self._members(Module)))

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        return _distinct((prefix[:-1], module) for prefix, module in self._walk())

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        modules = self._walk() if recurse else [("", self)]
        return _distinct((at + name, p) for at, module in modules for name, p in module._members(Parameter))

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return _distinct(
            (at + name, x)
            for at, module in self._walk()
            for name, x in module._members(Tensor)
            if name in module._buffers
        )

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module within this one, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # State

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {
            prefix + name: x
            for prefix, module in self._walk()
            for name, x in module._members(Tensor)
            if isinstance(x, Parameter) or module._buffers.get(name)
        }

    def state_dict(self) -> dict[str, Array]:
        """NumPy copies of the parameters and buffers, under PyTorch's names and in its shapes."""
        return {name: x.numpy() for name, x in self._saved_tensors().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        """Copies in all the values, or raises and changes nothing. Unless `strict`, names needn't all match."""
        targets = self._saved_tensors()
        values = {name: clean_array(state_dict[name]) for name in targets if name in state_dict}
        missing = [name for name in targets if name not in values]
        unexpected = [name for name in state_dict if name not in targets]
        faults = [
            f"{kind}: {', '.join(names)}"
            for kind, names in (("missing", missing), ("unexpected", unexpected))
            if names and strict
        ]
        faults += [
            f"{name} has shape {value.shape}, not {targets[name].shape}"
            for name, value in values.items()
            if value.shape != targets[name].shape
        ]
        if faults:
            raise RuntimeError(f"the state dict doesn't fit this {type(self).__name__}. " + "; ".join(faults))
        with no_grad():
            for name, value in values.items():
                targets[name].detach().copy_(value)
        return UnmatchedKeys(missing, unexpected)

    # Modes

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(
                f"train() takes True or False and sets the mode; Trainer.fit trains. Got {type(mode).__name__}"
            )
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def freeze(self) -> Self:
        """Stops training everything in this module, until `unfreeze`."""
        self.zero_grad()  # or an eager optimizer would go on applying the last gradients
        return self.apply(lambda module: setattr(module, "_frozen", True)).requires_grad_(False)

    def unfreeze(self) -> Self:
        return self.apply(lambda module: setattr(module, "_frozen", False)).requires_grad_(True)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            parameter._clear_grad(set_to_none)

    def to(self, *targets: Any, dtype: Any = None, device: Any = None) -> Self:
        """Moves the parameters, gradients and buffers to a device, in place. Parameters are always float32."""
        for target in targets:
            device, dtype = (target, dtype) if isinstance(target, str) else (device, target)
        if dtype is not None and as_dtype(dtype) != FLOAT32:
            raise TypeError(f"parameters are float32, and can't become {dtype}")
        if device is not None:
            name = devices.resolve(device)
            for parameter in self.parameters():  # each stays the object that an optimizer holds
                parameter._data.move_to(name)
                parameter.grad = parameter._grad
            for module in self.modules():
                for member, x in module._members(Tensor):
                    if member in module._buffers:
                        setattr(module, member, x.to(name))
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self) -> Self:
        return self.to("cuda")

    # Descriptions

    def summary(self, input_shape: Shape, dtype: Any = FLOAT32) -> Summary:
        """A table of the layers, their output shapes and their parameters. `input_shape` includes the batch."""
        return summarise(self, tuple(input_shape), as_dtype(dtype))

    def extra_repr(self) -> str:
        fields: tuple[Any, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        settings = [(field, getattr(self, field.name)) for field in fields]
        return ", ".join(
            f"{field.name}={value!r}"
            for field, value in settings
            if isinstance(value, Tensor) or value != field.default
        )

    def __repr__(self) -> str:
        lines = [self.extra_repr(), *(f"({name}): {child!r}" for name, child in self._members(Module))]
        inside = (
            "\n" + textwrap.indent("\n".join(filter(None, lines)), "  ") + "\n" if lines[1:] else lines[0]
        )
        return f"{type(self).__name__}({inside})"


def entry_point[T](function: Callable[..., T]) -> Callable[..., T]:
    """What a call of this comes down to. Going straight to a plain module's `forward` is much quicker."""
    is_plain = type(function).__call__ is Module.__call__ and not function._hooks  # type: ignore[attr-defined]
    return function.forward if is_plain else function  # type: ignore[attr-defined]


def _distinct[T](named: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    """Each member under its first name."""
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member
