"""Modules that hold other modules."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from mlcore.nn.module import Module, entry_point


class _Container(Module):
    """A list whose items are its attributes "0", "1", ... unless they were given names."""

    def __iter__(self) -> Iterator[Module]:
        return (module for _, module in self._members(Module))

    def __len__(self) -> int:
        return len(self._members(Module))

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return getattr(self, self._name(index))
        members = self._members(Module)[index]
        return (
            Sequential(dict(members)) if isinstance(self, Sequential) else ModuleList(m for _, m in members)
        )

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def append(self, module: Module) -> Self:
        number = len(self)
        while str(number) in vars(self):  # a slice keeps its modules' numbers
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> None:
        modules = list(self.append(module))
        modules.insert(index, modules.pop())
        self._renumber(modules)

    def _renumber(self, modules: list[Module]) -> None:
        for name, _ in self._members(Module):
            delattr(self, name)
        self.extend(modules)

    def _name(self, index: int) -> str:
        members = self._members(Module)
        if not -len(members) <= operator.index(index) < len(members):
            raise IndexError(f"index {index} is out of range for {len(members)} modules")
        return members[index][0]


class Sequential(_Container):
    """Runs modules one after another. It takes the modules, or one dictionary of them by name."""

    def __init__(self, *modules: Any) -> None:
        is_named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if is_named else enumerate(modules):
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for member in [*self.__dict__.values()]:
            if isinstance(member, Module):
                input = entry_point(member)(input)
        return input


class ModuleList(_Container):
    """A list whose modules' parameters count as its owner's."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)
