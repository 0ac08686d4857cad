"""Turns a function's name and arguments into a case that checks its result and gradients."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

import mlcore
import mlcore.nn.functional as F
from mlcore import reference

from .case import EPSILON, Array, Case, Expected, Problem
from .inputs import Input, normal, whole


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `units` * epsilon * (|its reference value| + `floor`).

    With `of_terms`, for sums of products, it may be off by `units` * epsilon * sum(|a| * |b|). With
    `of_norm`, the error's norm may be that share of the result's.
    """

    units: float
    floor: float = 0
    of_terms: bool = False
    of_norm: float = 0


EXACT = Tolerance(0)
SUMMED = Tolerance(16, of_terms=True)
RELATIVE = Tolerance(8)
CLOSE = Tolerance(8, floor=1)  # for results near 1 whose formulas subtract

_OPERATORS = ("add", "sub", "mul", "pow", "neg", "eq", "ne", "lt", "le", "gt", "ge", "getitem")


def _public(name: str) -> Callable[..., Any]:
    """The public function, operator or method that has this name in the reference."""
    if name == "div":
        return operator.truediv
    homes = [operator] if name in _OPERATORS else [F, mlcore.Tensor, mlcore]
    if name == "where":  # the method of that name takes its arguments in another order
        homes = [mlcore]
    function: Callable[..., Any] = next(getattr(home, name) for home in homes if hasattr(home, name))
    return function


def _inputs(argument: Any) -> Iterator[Input]:
    if isinstance(argument, Input):
        yield argument
    elif isinstance(argument, list | tuple | dict):
        for item in argument.values() if isinstance(argument, dict) else argument:
            yield from _inputs(item)


def _fill(argument: Any, values: Mapping[Input, Any]) -> Any:
    """The argument with a value in place of each Input."""
    if isinstance(argument, dict):
        return {name: _fill(item, values) for name, item in argument.items()}
    if isinstance(argument, list | tuple):
        return type(argument)(_fill(item, values) for item in argument)
    return values[argument] if isinstance(argument, Input) else argument


def _several(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]


@dataclass(frozen=True)
class _Call:
    function: str
    args: tuple[Any, ...]
    options: dict[str, Any]
    tolerance: Tolerance
    then: str | None

    def __str__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.options.items())]
        text = f"{self.function}({', '.join(arguments)})"
        return f"compiled {self.then}({text})" if self.then else text

    def pose(self, rng: Generator) -> Problem:
        arrays = {each: each.draw(rng) for each in _inputs((self.args, self.options))}
        results = self._reference_results(arrays)
        names = ["the result", "the indices"][: len(results)]
        dy = (whole if self.tolerance == EXACT else normal)(*results[0].shape).draw(rng)
        gradients = self._reference_gradients(arrays, dy)
        names += [f"the gradient of {each}" for each in arrays if each.differentiable]
        values = sizes = results + gradients
        if self.tolerance.of_terms:
            positive = {each: np.abs(a) if a.dtype.kind == "f" else a for each, a in arrays.items()}
            sizes = self._reference_results(positive) + self._reference_gradients(positive, np.abs(dy))
        unit, floor = self.tolerance.units * EPSILON, self.tolerance.floor
        expected = [
            Expected(name, value, unit * (np.abs(size) + floor) if unit else 0, self.tolerance.of_norm)
            for name, value, size in zip(names, values, sizes, strict=True)
        ]
        return Problem(lambda: self._solve(arrays, dy), expected)

    def _apply(self, function: Callable[..., Any], values: Mapping[Input, Any], *first: Any) -> Any:
        return function(*first, *_fill(self.args, values), **_fill(self.options, values))

    def _reference_results(self, arrays: dict[Input, Array]) -> list[Array]:
        result = self._apply(getattr(reference, self.function), arrays)
        return [
            np.asarray(y) for y in _several(getattr(reference, self.then)(result) if self.then else result)
        ]

    def _reference_gradients(self, arrays: dict[Input, Array], dy: Array) -> list[Array]:
        if not any(each.differentiable for each in arrays):
            return []
        if self.then:
            result = self._apply(getattr(reference, self.function), arrays)
            (dy,) = getattr(reference, f"{self.then}_gradient")(dy, result)
        gradients = self._apply(getattr(reference, f"{self.function}_gradient"), arrays, dy)
        operands = [each for each, array in arrays.items() if array.dtype.kind == "f"]
        if isinstance(self.args[0], float):  # a number on the left of an operator
            gradients = gradients[1:]
        pairs = zip(operands, gradients, strict=False)  # class weights come last, and have no gradient
        return [np.asarray(gradient, np.float64) for each, gradient in pairs if each.differentiable]

    def _solve(self, arrays: dict[Input, Array], dy: Array) -> list[Array]:
        def forward(*operands: mlcore.Tensor) -> Any:
            result = self._apply(_public(self.function), dict(zip(arrays, operands, strict=True)))
            return _public(self.then)(result) if self.then else result

        leaves: dict[Input, Any] = {each: each.leaf(array) for each, array in arrays.items()}
        operands = [each.view(leaf) for each, leaf in leaves.items()]
        results = _several(mlcore.compile(forward)(*operands) if self.then else forward(*operands))
        if differentiable := [each for each in arrays if each.differentiable]:
            results[0].backward(mlcore.tensor(dy))
            results += [each.view(leaves[each].grad) for each in differentiable]
        return [result.numpy() for result in results]


@dataclass(frozen=True)
class Family:
    """Makes cases that are written like calls: `case("sum", whole(3, 4), dim=1)`.

    Results must be exact unless `within` says otherwise. `then` names an activation to compile together
    with the call, so that the fused kernel runs.
    """

    name: str

    def __call__(
        self, function: str, *args: Any, within: Tolerance = EXACT, then: str | None = None, **options: Any
    ) -> Case:
        call = _Call(function, args, options, within, then)
        return Case(self.name, str(call), call.pose)
