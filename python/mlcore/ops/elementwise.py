"""Formulas applied element by element, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlcore import _tensor, creation
from mlcore._native import new_tensor
from mlcore.compiler.spec import BOOL, FLOAT32, INT64, INTEGER, SCALAR, DType, Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import reduce
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

Binary = Callable[[Any, Any], "Tensor"]

COMPARISONS = {"equal", "not_equal", "less", "less_equal"}
EXACT_ON_INTEGERS = {"add", "subtract", "multiply", "where", *COMPARISONS}  # so labels and indices stay whole

# By formula: (dy, y, *inputs) -> the inputs' gradients, before broadcasting is undone.
GRADIENTS: dict[str, Callable[..., Gradients]] = {
    "add": lambda dy, y, a, b: (dy, dy),
    "subtract": lambda dy, y, a, b: (dy, -dy),
    "multiply": lambda dy, y, a, b: (dy * b, dy * a),
    "divide": lambda dy, y, a, b: (dy / b, -dy * y / b),
    "power": lambda dy, y, a, b: (
        where(b == 0, 0.0, dy * b * a ** (b - 1)),
        where((a == 0) & (b >= 0), 0.0, dy * y * a.log()),
    ),
    "where": lambda dy, y, condition, a, b: (None, where(condition, dy, 0.0), where(condition, 0.0, dy)),
    "abs": lambda dy, y, x: (formula("abs_gradient", x, dy),),
    "exp": lambda dy, y, x: (y * dy,),
    "log": lambda dy, y, x: (dy / x,),
    "sqrt": lambda dy, y, x: (dy / (y + y),),
    "sin": lambda dy, y, x: (x.cos() * dy,),
    "cos": lambda dy, y, x: (-x.sin() * dy,),
    "relu": lambda dy, y, x: (formula("relu_gradient", y, dy),),
    "leaky_relu": lambda dy, y, x, slope: (formula("leaky_relu_gradient", x, dy, slope), None),
    "sigmoid": lambda dy, y, x: (formula("sigmoid_gradient", y, dy),),
    "tanh": lambda dy, y, x: (formula("tanh_gradient", y, dy),),
    "silu": lambda dy, y, x: (formula("silu_gradient", x, dy),),
    "gelu": lambda dy, y, x: (formula("gelu_gradient", x, dy),),
    "softplus": lambda dy, y, x: (x.sigmoid() * dy,),
}


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    sizes = [set(column) - {1} for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))]
    if any(len(size) > 1 for size in sizes):
        raise ValueError(f"shapes {' and '.join(map(str, shapes))} can't be broadcast together")
    return tuple(size.pop() if size else 1 for size in sizes)


def common_dtype(specs: Sequence[Spec]) -> DType:
    return next(dtype for dtype in (FLOAT32, INT64, BOOL) if any(spec.dtype == dtype for spec in specs))


@dataclass
class Elementwise(Op):
    kernel: str  # the formula

    def _value_dtype(self, inputs: Sequence[Spec]) -> DType:
        dtype = common_dtype(inputs) if self.kernel in EXACT_ON_INTEGERS else FLOAT32
        return INT64 if dtype == BOOL and self.kernel == "subtract" else dtype

    def infer(self, *inputs: Spec) -> tuple[Spec]:
        shape = broadcast(*(x.shape for x in inputs))
        order = next((x.order for x in inputs if x.shape == shape and not x.repeats), None)
        return (dense(shape, BOOL if self.kernel in COMPARISONS else self._value_dtype(inputs), order),)

    def layouts(self, *inputs: Spec) -> tuple[Spec, ...]:
        # The kernel reads any strides, but a transposing copy is far quicker than reading against the grain.
        (out,) = self.infer(*inputs)
        return tuple(out.compact(x.dtype) if x.shape == out.shape and x.is_dense else x for x in inputs)

    def parameters(self, *inputs: Spec) -> Shape:
        return (int(self._value_dtype(inputs) == INT64),)

    def is_formula(self, *inputs: Spec) -> bool:
        return self.kernel not in COMPARISONS and all(x.dtype == FLOAT32 for x in inputs)

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        if self.kernel not in GRADIENTS:
            raise NotImplementedError(f"{self.kernel} has no gradient")
        gradients = GRADIENTS[self.kernel](dy, outputs[0], *inputs)
        return [None if g is None else reduce.sum_to(g, x.shape) for g, x in zip(gradients, inputs)]


def scalar(value: float) -> Tensor:
    """A number as an op's input. It travels with each run, so a new value needs no new plan."""
    return new_tensor(SCALAR, float(value))


def operand(value: Any) -> Tensor:
    if isinstance(value, _tensor.Tensor):
        return value
    if isinstance(value, float):
        return scalar(value)
    if type(value) is int:
        return new_tensor(INTEGER, value) if abs(value) < 2**63 else scalar(value)
    return creation.guest(value)


def formula(name: str, *inputs: Tensor) -> Tensor:
    return apply(Elementwise, (name,), *inputs)


def unary(name: str) -> Callable[[Any], Tensor]:
    attributes = (name,)

    def function(input: Any) -> Tensor:
        return apply(Elementwise, attributes, input)

    function.__name__ = function.__qualname__ = name
    return function


def binary(name: str) -> Binary:
    attributes = (name,)

    def function(a: Any, b: Any) -> Tensor:
        # A whole number beside floats is a float, so that `x * 2` and `x * 2.5` share a plan and can fuse.
        if type(b) is int and a.dtype is FLOAT32:
            b = float(b)
        elif type(a) is int and b.dtype is FLOAT32:
            a = float(a)
        return apply(Elementwise, attributes, operand(a), operand(b))

    return function


def reflected(function: Binary) -> Binary:
    return lambda a, b: function(b, a)


def logical(name: str) -> Binary:
    def function(a: Any, b: Any) -> Tensor:
        a, b = operand(a), operand(b)
        if a.dtype != BOOL or b.dtype != BOOL:
            raise TypeError(f"& | ^ and ~ take bool tensors, not {a.dtype} and {b.dtype}")
        return formula(name, a, b)

    return function


def _equality(name: str) -> Binary:
    compare = binary(name)
    return lambda a, b: NotImplemented if b is None or isinstance(b, str) else compare(a, b)


add: Binary = binary("add")
subtract: Binary = binary("subtract")
multiply: Binary = binary("multiply")
divide: Binary = binary("divide")
less: Binary = binary("less")
less_equal: Binary = binary("less_equal")
equal: Binary = _equality("equal")
not_equal: Binary = _equality("not_equal")


def negate(x: Tensor) -> Tensor:
    return multiply(x, -1)


def absolute(x: Tensor) -> Tensor:
    return formula("abs", x) if x.dtype == FLOAT32 else where(x < 0, -x, x)


def power(base: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, (int, float, np.number)) and exponent in (2, 3):  # far quicker than the C library
        x = operand(base)
        x = x if x.dtype == INT64 and isinstance(exponent, (int, np.integer)) else x.float()
        return x * x if exponent == 2 else x * x * x
    return formula("power", operand(base), operand(exponent))


def where(condition: Any, input: Any, other: Any) -> Tensor:
    """`input` where the condition holds, and `other` elsewhere."""
    condition = creation.as_tensor(condition)
    if condition.dtype != BOOL:
        raise TypeError(f"where: the condition must be bool, not {condition.dtype}")
    return formula("where", condition, operand(input), operand(other))


def clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both")
    if min is not None:
        x = where(x < min, min, x)
    return x if max is None else where(x > max, max, x)


def is_one(dy: Tensor) -> bool:
    """Whether a gradient is the constant 1 that `backward` starts from."""
    return type(dy._data) is float and dy._data == 1
