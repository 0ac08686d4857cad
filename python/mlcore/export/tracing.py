"""From a module to ONNX nodes, by recording its forward on a tape. Nothing is computed."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mlcore import random
from mlcore._native import Buffer, bind, new_tensor, slot_of
from mlcore._tensor import Tensor
from mlcore.compiler.spec import Spec, dense
from mlcore.creation import clean_array
from mlcore.export import batch
from mlcore.export.graph import INPUT, Value, constant
from mlcore.export.rules import rule_for
from mlcore.nn import Module
from mlcore.nn.modes import evaluating
from mlcore.op import Call
from mlcore.tape import Tape, recording


def example_specs(example: Any) -> list[Spec]:
    """Of an example input, or of a tuple of them for a module that takes several."""
    examples = example if isinstance(example, tuple) else (example,)
    arrays = [x if isinstance(x, Tensor) else clean_array(x) for x in examples]
    if len({x.shape[:1] for x in arrays}) != 1 or not arrays[0].shape:
        raise ValueError(
            f"example must have the batch as its first dimension, of one size, not shapes {[x.shape for x in arrays]}"
        )
    return [dense(x.shape, x.dtype) for x in arrays]


def trace(module: Module, example: Any, inputs: Sequence[Value]) -> dict[str, Value]:
    """The module's outputs in evaluation mode, by name, as computed from `inputs` at any batch size.

    `inputs` may be any values, such as the end of some preprocessing, with the example's types and shapes.
    """
    specs = example_specs(example)
    if len(inputs) != len(specs):
        raise ValueError(f"the example is of {len(specs)} inputs, but {len(inputs)} were named")
    sizes = batch.probe_sizes(specs[0].shape[0])
    try:
        with random.undone():
            graphs = _graphs(module, specs, sizes)
        outputs = batch.merge([list(graph.values()) for graph in graphs], sizes, inputs)
    except ValueError as error:
        raise ValueError(f"can't export this {type(module).__name__} to ONNX: {error}") from error
    return dict(zip(graphs[0], outputs))


def _graphs(module: Module, specs: Sequence[Spec], sizes: Sequence[int]) -> list[dict[str, Value]]:
    """The outputs at each batch size. The graphs share their weights."""
    tensors = module._saved_tensors()
    weights = {x._data: (x._spec, constant(x.numpy(), name=name)) for name, x in tensors.items()}
    graphs: list[dict[str, Value]] = []
    for size in sizes:
        tape, slots = _record(module, [dense((size, *spec.shape[1:]), spec.dtype) for spec in specs])
        graphs.append(dict(zip(slots, _translate(tape, list(slots.values()), weights))))
        if batch.wiring(graphs[-1]) != batch.wiring(graphs[0]):
            raise ValueError(
                f"its forward takes other steps for a batch of {size} than for one of {sizes[0]}"
            )
    return graphs


def _record(module: Module, specs: Sequence[Spec]) -> tuple[Tape, dict[str, int]]:
    """The tape, whose first entries are the inputs, and each output's slot."""
    tape = Tape()
    with evaluating(module), _attributes_kept(module), recording(tape):
        try:
            result = module(*[bind(tape, spec, None) for spec in specs])
        except (ValueError, IndexError) as error:
            shapes = " and ".join(str(spec.shape) for spec in specs)
            raise ValueError(
                f"it must take any size of batch, but fails on shape {shapes}: {error}"
            ) from error
        except NotImplementedError:
            raise
        except RuntimeError as error:
            raise ValueError(f"it must work under mlcore.compile, but: {error}") from error
    if tape.writes:
        raise ValueError(
            "its forward changes a buffer even in evaluation mode, and an ONNX graph has no state"
        )
    return tape, {name: slot_of(tape, x) for name, x in _named(result).items()}


@contextlib.contextmanager
def _attributes_kept(module: Module) -> Iterator[None]:
    """The tape never runs, so a result that `forward` keeps in an attribute would be left without a value."""
    earlier = [(vars(layer), dict(vars(layer))) for layer in module.modules()]
    try:
        yield
    finally:
        for attributes, kept in earlier:
            attributes.update(kept)
            for name in attributes.keys() - kept.keys():
                del attributes[name]


def _named(result: Any) -> dict[str, Tensor]:
    if isinstance(result, Mapping):
        outputs = dict(result)
    elif isinstance(result, (tuple, list)):
        outputs = dict(zip(getattr(result, "_fields", [f"output_{i}" for i in range(len(result))]), result))
    else:
        outputs = {"output": result}
    if not outputs or not all(isinstance(x, Tensor) for x in outputs.values()):
        raise ValueError(f"its forward must return a tensor, or a tuple or dict of them, not {result!r}")
    return outputs


def _translate(tape: Tape, wanted: list[int], weights: Mapping[Buffer, tuple[Spec, Value]]) -> list[Value]:
    needed = set(wanted)
    for slot in reversed(range(len(tape.entries))):
        if slot in needed and isinstance(tape.entries[slot][0], Call):
            needed.update(tape.entries[slot][2:])
    values: dict[int, Value] = {}
    bound = iter(tape.values)
    for slot, (call, *rest) in enumerate(tape.entries):
        if not isinstance(call, Call):
            values[slot] = _leaf(slot, rest[0], next(bound), weights)
        elif slot in needed:
            y = rule_for(call.op)(call, *(values[source] for source in rest[1:]))
            values[slot] = y.typed(call.spec.dtype, call.spec.shape)
    return [values[slot] for slot in wanted]


def _leaf(slot: int, spec: Spec, data: Any, weights: Mapping[Buffer, tuple[Spec, Value]]) -> Value:
    if data is None:
        return Value(INPUT, attributes={"position": slot}).typed(spec.dtype, spec.shape)
    if not isinstance(data, Buffer):  # a number or an array
        return constant(np.array(data, spec.dtype))
    if data in weights and weights[data][0] is spec:
        return weights[data][1]
    return constant(new_tensor(spec, data).numpy())
