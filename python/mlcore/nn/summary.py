"""The table that `Module.summary` returns."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, NamedTuple

from mlcore.compiler.spec import DType, Shape, dense
from mlcore.creation import filled
from mlcore.nn.modes import evaluating
from mlcore.tables import format_table

if TYPE_CHECKING:
    from mlcore.nn.module import Module


class Layer(NamedTuple):
    name: str
    kind: str
    output_shape: Shape | None
    parameters: int


class Summary(NamedTuple):
    layers: list[Layer]  # in the order in which they ran
    parameters: int
    trainable: int

    def __repr__(self) -> str:
        rows = [("layer", "type", "output shape", "parameters")]
        rows += [(name, kind, str(shape or ""), f"{count:,}") for name, kind, shape, count in self.layers]
        return f"{format_table(rows, text_columns=3)}\n{self.parameters:,} parameters, {self.trainable:,} trainable"


def summarise(model: Module, input_shape: Shape, dtype: DType) -> Summary:
    names = {module: name for name, module in model.named_modules()}
    layers = []

    def note(module: Module, inputs: Any, output: Any) -> None:
        count = sum(parameter.numel() for parameter in module.parameters(recurse=False))
        if count or not any(True for _ in module.children()):
            layers.append(Layer(names[module], type(module).__name__, getattr(output, "shape", None), count))

    with evaluating(model), contextlib.ExitStack() as hooks:
        for module in names:
            hooks.callback(module.register_forward_hook(note).remove)
        try:
            model(filled(dense(input_shape, dtype), 0, None))
        except ValueError as error:
            raise ValueError(
                f"summary's input_shape {input_shape}, batch first, doesn't fit: {error}"
            ) from error
    sizes = [(parameter.numel(), parameter.requires_grad) for parameter in model.parameters()]
    return Summary(layers, sum(size for size, _ in sizes), sum(size for size, trained in sizes if trained))
