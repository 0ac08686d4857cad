"""Exporting networks to ONNX.

`export_onnx` does the whole job. To put nodes of your own around a network, make its inputs with `graph_input`
and `node`, pass them to `trace`, and give the outputs to `build_model` and that to `write_model`.
"""

from collections.abc import Sequence
from typing import Any

from mlcore import files
from mlcore.compiled import Compiled
from mlcore.export.graph import BATCH, Value, build_model, cast, constant, graph_input, node, write_model
from mlcore.export.tracing import example_specs, trace
from mlcore.extras import require
from mlcore.nn import Module
from mlcore.saving import as_module

__all__ = [
    "BATCH",
    "Value",
    "build_model",
    "cast",
    "constant",
    "export_onnx",
    "graph_input",
    "node",
    "trace",
    "write_model",
]


def export_onnx(
    module: Module | Compiled[Any],
    example: Any,
    path: files.PathLike,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Saves what the module computes in evaluation mode as an ONNX file, which takes any size of batch.

    `example` is a batch of inputs, or a tuple of batches if `forward` takes several. Only its shape and type count.
    """
    require("onnx", "onnx")
    network, specs = as_module("export_onnx(module, example, path)", module), example_specs(example)
    usual = ["input"] if len(specs) == 1 else [f"input_{i}" for i in range(len(specs))]
    names = _names("input_names", input_names, usual)
    inputs = [graph_input(name, spec.dtype, (BATCH, *spec.shape[1:])) for name, spec in zip(names, specs)]
    outputs = trace(network, example, inputs)
    names = _names("output_names", output_names, list(outputs))
    write_model(build_model(inputs, dict(zip(names, outputs.values()))), path)


def _names(argument: str, given: Sequence[str] | None, usual: list[str]) -> Sequence[str]:
    if given is not None and (isinstance(given, str) or not len(given) == len(set(given)) == len(usual)):
        raise ValueError(f"{argument} must be a list of different names, in place of {usual}, not {given!r}")
    return usual if given is None else given
