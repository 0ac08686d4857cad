"""An ONNX graph as Python values that refer to their inputs, and the model that they make."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from mlcore import files
from mlcore.compiler.spec import DType
from mlcore.creation import Array
from mlcore.extras import require

# Pinned, since onnx's own defaults are often newer than any runtime.
IR_VERSION = 8
OPSETS = {"": 18, "ai.onnx.ml": 3}
MOST_BYTES = 2**31 - 2**24  # of weights: an ONNX file is one protobuf message, of under 2 GiB

BATCH = "batch"
INPUT, CONSTANT = "input", "constant"


@dataclass(eq=False, repr=False)
class Value:
    """An input, a constant, or a node's output. A graph's inputs and outputs must have a type and a shape."""

    op: str
    inputs: tuple[Value, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    array: Any = None  # a constant's values
    dtype: DType | None = None
    shape: tuple[Any, ...] = ()  # each a size, BATCH, or None if it isn't known

    def typed(self, dtype: npt.DTypeLike | None, shape: Sequence[int | str | None]) -> Value:
        """Notes this value's type and shape, and returns it."""
        self.dtype, self.shape = None if dtype is None else np.dtype(dtype), tuple(shape)
        return self


def graph_input(name: str, dtype: npt.DTypeLike, shape: Sequence[int | str | None]) -> Value:
    """Text has the dtype `str`."""
    return Value(INPUT, name=name).typed(dtype, shape)


def constant(values: Any, dtype: npt.DTypeLike | None = None, name: str = "") -> Value:
    array = np.asarray(values, dtype)
    return Value(CONSTANT, name=name, array=array, dtype=array.dtype, shape=array.shape)


def integers(values: Iterable[int]) -> Value:
    return constant(list(values), np.int64)


def node(op: str, *inputs: Value, **attributes: Any) -> Value:
    """Any ONNX node of one output. One from outside the standard set takes `domain="ai.onnx.ml"`."""
    return Value(op, inputs, attributes)


def cast(x: Value, dtype: npt.DTypeLike) -> Value:
    if x.dtype is not None and x.dtype == dtype:
        return x
    return node("Cast", x, to=_element_type(dtype)).typed(dtype, x.shape)


def ordered(outputs: Sequence[Value]) -> list[Value]:
    """The outputs and all that they depend on, each after its inputs."""
    done: dict[Value, None] = {}
    stack = list(reversed(outputs))
    while stack:  # a deep network would overflow Python's own stack
        waiting = [x for x in stack[-1].inputs if x not in done]
        if waiting:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def build_model(
    inputs: Sequence[Value], outputs: Mapping[str, Value], metadata: Mapping[str, str] | None = None
) -> Any:
    """The `onnx.ModelProto` that computes the outputs, under their names."""
    onnx = require("onnx", "onnx")
    helper, values = onnx.helper, ordered([*inputs, *outputs.values()])
    names = _names(values, [*(x.name for x in inputs), *outputs])
    weights: dict[str, Array] = {names[x]: x.array for x in values if x.op == CONSTANT}
    if (size := sum(array.nbytes for array in weights.values())) > MOST_BYTES:
        raise ValueError(f"the weights take {size:,} bytes, but an ONNX file holds at most {MOST_BYTES:,}")
    nodes = [
        helper.make_node(x.op, [names[source] for source in x.inputs], [names[x]], names[x], **x.attributes)
        for x in values
        if x.op not in (INPUT, CONSTANT)
    ]
    nodes += [helper.make_node("Identity", [names[x]], [name]) for name, x in outputs.items()]
    graph = helper.make_graph(
        nodes,
        "mlcore",
        [_declared(x.name, x) for x in inputs],
        [_declared(*item) for item in outputs.items()],
    )
    domains = sorted({"", *(made.domain for made in nodes)})
    opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in domains]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="mlcore")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    helper.set_model_props(model, dict(metadata or {}))
    return model


def write_model(model: Any, path: files.PathLike) -> None:
    """Checks an `onnx.ModelProto` and saves it. The file at `path` is replaced whole or not at all."""
    onnx, data = require("onnx", "onnx"), model.SerializeToString()
    try:
        onnx.checker.check_model(data, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"this network has no valid form in ONNX: {error}") from error
    with files.replacing(path) as file:
        file.write(data)


def _names(values: Sequence[Value], public: Sequence[str]) -> dict[Value, str]:
    """Inputs keep their names, and so do weights where that clashes with nothing."""
    taken = set(public)
    if len(taken) < len(public) or not all(name and isinstance(name, str) for name in public):
        raise ValueError(f"a graph's inputs and outputs need names that all differ, not {list(public)}")
    names, numbers = {}, itertools.count()
    for x in values:
        name = x.name
        while x.op != INPUT and (not name or name in taken):
            name = f"{x.name or x.op}_{next(numbers)}"
        names[x] = name
        taken.add(name)
    return names


def _declared(name: str, x: Value) -> Any:
    if x.dtype is None:
        raise ValueError(f"{name!r} needs a type and a shape: give it them with .typed(dtype, shape)")
    return require("onnx", "onnx").helper.make_tensor_value_info(name, _element_type(x.dtype), x.shape)


def _element_type(dtype: npt.DTypeLike) -> int:
    known = np.dtype(dtype)
    helper = require("onnx", "onnx").helper
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(object) if known.kind == "U" else known))
