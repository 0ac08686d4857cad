"""Element-wise arithmetic, with broadcasting."""

import numpy as np

from ._common import Array, Gradients, Operand, in_float64, unbroadcast

eq, ne, lt, le, gt, ge = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
isnan = np.isnan


@in_float64
def add(a: Operand, b: Operand) -> Array:
    return np.asarray(a + b)


@in_float64
def add_gradient(dy: Array, a: Operand, b: Operand) -> Gradients:
    return unbroadcast(dy, a), unbroadcast(dy, b)


@in_float64
def sub(a: Operand, b: Operand) -> Array:
    return np.asarray(a - b)


@in_float64
def sub_gradient(dy: Array, a: Operand, b: Operand) -> Gradients:
    return unbroadcast(dy, a), unbroadcast(-dy, b)


@in_float64
def mul(a: Operand, b: Operand) -> Array:
    return np.asarray(a * b)


@in_float64
def mul_gradient(dy: Array, a: Operand, b: Operand) -> Gradients:
    return unbroadcast(dy * b, a), unbroadcast(dy * a, b)


@in_float64
def div(a: Operand, b: Operand) -> Array:
    return np.asarray(np.divide(a, b))


@in_float64
def div_gradient(dy: Array, a: Operand, b: Operand) -> Gradients:
    return unbroadcast(dy / b, a), unbroadcast(-dy * a / b**2, b)


@in_float64
def pow(a: Operand, b: Operand) -> Array:
    return np.asarray(np.float_power(a, b))


@in_float64
def pow_gradient(dy: Array, a: Operand, b: Operand) -> Gradients:
    # a ** 0 doesn't vary with a, nor 0 ** b with b, though the formulas give 0 * inf there.
    da = np.where(eq(b, 0), 0, b * pow(a, b - 1))
    db = np.where(eq(a, 0) & ge(b, 0), 0, pow(a, b) * np.log(a))
    return unbroadcast(dy * da, a), unbroadcast(dy * db, b)


@in_float64
def where(condition: Array, a: Operand, b: Operand) -> Array:
    return np.where(condition, a, b)


@in_float64
def where_gradient(dy: Array, condition: Array, a: Operand, b: Operand) -> Gradients:
    return unbroadcast(np.where(condition, dy, 0), a), unbroadcast(np.where(condition, 0, dy), b)


@in_float64
def neg(x: Array) -> Array:
    return -x


@in_float64
def neg_gradient(dy: Array, x: Array) -> Gradients:
    return (-dy,)


@in_float64
def exp(x: Array) -> Array:
    return np.asarray(np.exp(x))


@in_float64
def exp_gradient(dy: Array, x: Array) -> Gradients:
    return (dy * np.exp(x),)


@in_float64
def log(x: Array) -> Array:
    return np.asarray(np.log(x))


@in_float64
def log_gradient(dy: Array, x: Array) -> Gradients:
    return (dy / x,)


@in_float64
def sqrt(x: Array) -> Array:
    return np.asarray(np.sqrt(x))


@in_float64
def sqrt_gradient(dy: Array, x: Array) -> Gradients:
    return (dy / (2 * np.sqrt(x)),)


@in_float64
def abs(x: Array) -> Array:
    return np.asarray(np.abs(x))


@in_float64
def abs_gradient(dy: Array, x: Array) -> Gradients:
    return (dy * np.sign(x),)


@in_float64
def sin(x: Array) -> Array:
    return np.asarray(np.sin(x))


@in_float64
def sin_gradient(dy: Array, x: Array) -> Gradients:
    return (dy * np.cos(x),)


@in_float64
def cos(x: Array) -> Array:
    return np.asarray(np.cos(x))


@in_float64
def cos_gradient(dy: Array, x: Array) -> Gradients:
    return (-dy * np.sin(x),)


@in_float64
def clamp(x: Array, min: float | None = None, max: float | None = None) -> Array:
    return np.asarray(np.clip(x, min, max))


@in_float64
def clamp_gradient(dy: Array, x: Array, min: float | None = None, max: float | None = None) -> Gradients:
    return (np.where(clamp(x, min, max) == x, dy, 0),)
