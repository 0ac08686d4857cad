"""The table from op to ONNX nodes.

A rule takes the call and its inputs, and gives its output. It sees fixed shapes in logical order: strides mean
nothing here, and `batch` frees the batch size afterwards.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlcore.compiler.spec import BOOL, FLOAT32, INT64, DType, Shape
from mlcore.export.graph import Value, cast, constant, integers, node
from mlcore.export.pooling import pool
from mlcore.op import Op
from mlcore.ops import conv, copy, elementwise, indexing, matmul, norm, reduce, softmax, views
from mlcore.ops.pool import Pool

Call = Any  # an `op.Call`, whose op has the attributes of the class that the rule is for


def _float(x: Value) -> Value:
    return cast(x, FLOAT32)


def _number(value: float) -> Value:
    return constant(value, FLOAT32)


def _arithmetic(dtype: DType) -> DType:
    """ONNX can't add, order or reduce truth values."""
    return INT64 if dtype == BOOL else dtype


# Element-wise formulas


def _gelu(x: Value) -> Value:
    doubled_chance = node("Add", node("Erf", node("Div", x, _number(math.sqrt(2)))), _number(1))
    return node("Mul", node("Mul", x, doubled_chance), _number(0.5))


FORMULAS: dict[str, Callable[..., Value]] = {
    "add": partial(node, "Add"),
    "subtract": partial(node, "Sub"),
    "multiply": partial(node, "Mul"),
    "divide": partial(node, "Div"),
    "power": partial(node, "Pow"),
    "equal": partial(node, "Equal"),
    "not_equal": lambda a, b: node("Not", node("Equal", a, b)),
    "less": partial(node, "Less"),
    "less_equal": partial(node, "LessOrEqual"),
    "where": partial(node, "Where"),
    "abs": partial(node, "Abs"),
    "exp": partial(node, "Exp"),
    "log": partial(node, "Log"),
    "sqrt": partial(node, "Sqrt"),
    "sin": partial(node, "Sin"),
    "cos": partial(node, "Cos"),
    "relu": partial(node, "Relu"),
    "leaky_relu": lambda x, slope: node("LeakyRelu", x, alpha=float(slope.array)),
    "sigmoid": partial(node, "Sigmoid"),
    "tanh": partial(node, "Tanh"),
    "silu": lambda x: node("Mul", x, node("Sigmoid", x)),
    "gelu": _gelu,
    "softplus": partial(node, "Softplus"),
    "inverse_deviation": lambda variance, eps: node("Reciprocal", node("Sqrt", node("Add", variance, eps))),
}


def _elementwise(call: Call, *inputs: Value) -> Value:
    formula = call.op.kernel
    compares = formula in elementwise.COMPARISONS
    dtype = _arithmetic(elementwise.common_dtype(call.inputs) if compares else call.spec.dtype)
    conditions = int(formula == "where")
    y = FORMULAS[formula](*inputs[:conditions], *(cast(x, dtype) for x in inputs[conditions:]))
    return y if compares or dtype == call.spec.dtype else cast(y, BOOL)


# Views and copies. Those that undo one another leave no node.


def _reshaped(x: Value, shape: Shape) -> Value:
    source = x.inputs[0] if x.op == "Reshape" else x
    if source.shape == shape:
        return source
    return node("Reshape", source, integers(shape), allowzero=1).typed(x.dtype, shape)


def _transposed(x: Value, dims: list[int]) -> Value:
    if x.op == "Transpose":
        x, dims = x.inputs[0], [x.attributes["perm"][dim] for dim in dims]
    if dims == sorted(dims):
        return x
    return node("Transpose", x, perm=dims).typed(x.dtype, [x.shape[dim] for dim in dims])


def _slice(call: Call, x: Value) -> Value:
    cuts = [
        (start, start + count * step, dim, step)
        for dim, (start, count, step) in enumerate(call.op.region)
        if count != x.shape[dim]
    ]
    return node("Slice", x, *map(integers, zip(*cuts))) if cuts else x


def _assemble(call: Call, *inputs: Value) -> Value:
    """A change of layout or type, a `surround`, or a `cat`."""
    shape, whole = call.spec.shape, copy.whole(call.spec.shape)
    pieces = [cast(x, call.spec.dtype) for x in inputs]
    placed = [(x, region) for x, region in zip(pieces, call.op.regions or [whole]) if 0 not in x.shape]
    if not placed:
        return constant(np.zeros(shape, call.spec.dtype))
    (first, first_region), (last, region) = placed[0], placed[-1]
    if region == whole:
        return last
    if first_region == whole:  # the background, which is one number expanded
        after = [n - start - count for n, (start, count, _) in zip(shape, region)]
        return node("Pad", last, integers([start for start, _, _ in region] + after), first.inputs[0])
    axis = next(dim for dim, n in enumerate(shape) if first.shape[dim] != n)
    return node("Concat", *(x for x, _ in placed), axis=axis)


def _gather(call: Call, table: Value, *indices: Value) -> Value:
    if not call.op.from_end:  # ONNX would count these from the end; out of range, they are an error there too
        zero, sizes = constant(0, INT64), [constant(n, INT64) for n in table.shape]
        indices = tuple(node("Where", node("Less", x, zero), size, x) for x, size in zip(indices, sizes))
    if len(indices) == 1:
        return node("Gather", table, *indices, axis=0)
    columns = [node("Unsqueeze", x, integers([-1])) for x in indices]
    return node("GatherND", table, node("Concat", *columns, axis=-1))


# Products


def _matmul(call: Call, a: Value, b: Value, *bias: Value) -> Value:
    if len(a.shape) > 2:
        return node("MatMul", _float(a), _float(b))
    return node("Gemm", *map(_float, (a, b, *bias)), transB=int(call.op.flipped))


def _convolution(op: str, call: Call, *inputs: Value) -> Value:
    stride, padding, dilation, groups, end_padding = call.op.geometry
    convolved = partial(node, op, *map(_float, inputs), strides=stride, dilations=dilation, group=groups)
    if min(end_padding) >= 0:
        return convolved(pads=padding + end_padding)
    # A transposed one's output_padding reaches past every tap, which ONNX Runtime doesn't always accept.
    grown = node("Pad", convolved(), integers([0] * 6 + [max(-n, 0) for n in end_padding]))
    ends = [start + n for start, n in zip(padding, call.spec.shape[2:])]
    return node("Slice", grown, *map(integers, (padding, ends, (2, 3))))


# Reductions and normalisation


def _sum(call: Call, x: Value) -> Value:
    x, keepdims = cast(x, call.spec.dtype), int(call.op.keepdim)
    return node("ReduceSum", x, integers(call.op.dims), keepdims=keepdims) if call.op.dims else x


def _extreme(call: Call, x: Value) -> Value:
    end, keepdims = "Min" if call.op.smallest else "Max", int(call.op.keepdim)
    x = cast(x, _arithmetic(call.inputs[0].dtype))
    if call.op.gives_position:
        return node(f"Arg{end}", x, axis=call.op.dims[0], keepdims=keepdims)
    y = node(f"Reduce{end}", x, integers(call.op.dims), keepdims=keepdims)
    return cast(y, BOOL) if call.spec.dtype == BOOL else y


def _softmax(call: Call, x: Value) -> Value:
    return node("LogSoftmax" if call.op.logarithm else "Softmax", _float(x), axis=call.op.dim)


def _moments(call: Call, rows: Value) -> Value:
    """For batch norm without running statistics."""
    mean = node("ReduceMean", _float(rows), integers([0]))
    centred = node("Sub", _float(rows), mean)
    return node("Concat", mean, node("ReduceMean", node("Mul", centred, centred), integers([0])), axis=0)


def _normalise(call: Call, rows: Value, mean: Value, scale: Value, shift: Value, *_: Value) -> Value:
    """`scale` has the variance in it already."""

    def normalised(x: Value) -> Value:
        operands = map(_float, (x, scale, shift, mean, constant(np.ones(mean.shape, FLOAT32))))
        return node("BatchNormalization", *operands, epsilon=0.0).typed(FLOAT32, x.shape)

    # Where the rows are images' pixels, go back to the images: a runtime then folds this into the convolution.
    pixels = rows.inputs[0] if rows.op == "Reshape" else rows
    channels_last = [0, *range(2, len(pixels.shape)), 1]
    if pixels.attributes.get("perm") != channels_last or pixels.shape[-1] != rows.shape[-1]:
        return normalised(rows)
    return _reshaped(_transposed(normalised(pixels.inputs[0]), channels_last), rows.shape)


RULES: dict[type[Op], Callable[..., Value]] = {
    elementwise.Elementwise: _elementwise,
    views.Reshape: lambda call, x: _reshaped(x, call.spec.shape),
    views.Permute: lambda call, x: _transposed(x, [dim % len(x.shape) for dim in call.op.dims]),
    views.Expand: lambda call, x: node("Expand", x, integers(call.spec.shape)),
    views.Slice: _slice,
    views.Row: lambda call, x: node("Gather", x, constant(call.op.index, INT64), axis=0),
    copy.Assemble: _assemble,
    indexing.Gather: _gather,
    matmul.MatMul: _matmul,
    conv.Conv2d: partial(_convolution, "Conv"),
    conv.Conv2dInputGradient: partial(_convolution, "ConvTranspose"),
    Pool: lambda call, x: pool(call.op, _float(x)),
    reduce.Sum: _sum,
    reduce.Extreme: _extreme,
    softmax.Softmax: _softmax,
    norm.ChannelSums: _moments,
    norm.Normalise: _normalise,
}


def rule_for(op: Op) -> Callable[..., Value]:
    if type(op) not in RULES or (isinstance(op, elementwise.Elementwise) and op.kernel not in FORMULAS):
        raise ValueError(
            f"its forward uses {op.kernel}, which has no ONNX rule. "
            "Random draws, augmentation and cross-entropy belong to training: leave them out in evaluation mode"
        )
    return RULES[type(op)]
