"""Where a step's time goes."""

from __future__ import annotations

import math
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from mlcore.compiler.graph import Node
from mlcore.program import Program
from mlcore.tables import format_table

_SECONDS = 0.5  # spent on timing, after one run to warm up
_FEWEST_RUNS = 5


class Instruction(NamedTuple):
    kernel: str  # with what is fused into it
    shapes: str
    seconds: float
    flops: int  # those of direct convolution, whatever the method; 0 for all but products


class Profile(NamedTuple):
    """A step's instructions in running order. Each time is a median, and leaves out the Python around the plan."""

    instructions: list[Instruction]

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self.instructions)

    def __repr__(self) -> str:
        total = Instruction("total", "", self.seconds, sum(row.flops for row in self.instructions))
        rows = [
            (
                kernel,
                shapes,
                f"{seconds * 1e6:,.1f}",
                f"{seconds / (total.seconds or 1):.1%}",
                f"{flops / seconds / 1e9:,.0f}" if flops and seconds else "",
            )
            for kernel, shapes, seconds, flops in (*self.instructions, total)
        ]
        return format_table(
            [("instruction", "shapes", "microseconds", "share", "GFLOP/s"), *rows], text_columns=2
        )


def measure(program: Program, values: list[Any], late_inputs: list[Any]) -> Profile:
    program.run(values, late_inputs)
    runs: list[list[float]] = []
    deadline = perf_counter() + _SECONDS
    while len(runs) < _FEWEST_RUNS or perf_counter() < deadline:
        runs.append(program.time(values, late_inputs))
    nodes = zip(program.graph.nodes, np.median(runs, axis=0).tolist())
    return Profile(
        [Instruction(_name(node), _shapes(node), seconds, _flops(node)) for node, seconds in nodes]
    )


def _name(node: Node) -> str:
    return " + ".join(
        part.kernel for part in (*node.prologue, node, *node.epilogue) if part.kernel != "stages"
    )


def _shapes(node: Node) -> str:
    shapes = (
        [node.parameters]
        if node.kernel == "stages"
        else [ref.spec.shape for ref in node.inputs[:2] if ref.spec.shape]
    )
    return ", ".join("x".join(map(str, shape)) for shape in shapes)


def _flops(node: Node) -> int:
    specs = [ref.spec for ref in (*node.inputs[:2], *filter(None, node.outputs))]
    if node.kernel == "matmul":
        return 2 * specs[0].size * specs[1].shape[-2 if node.parameters[0] else -1]
    # Where the layer's output and its weight are among those.
    places = {"conv2d": (2, 1), "conv2d_input_gradient": (0, 1), "conv2d_weight_gradient": (1, 2)}.get(
        node.kernel
    )
    return 2 * specs[places[0]].size * math.prod(specs[places[1]].shape[1:]) if places else 0
