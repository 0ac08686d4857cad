"""What an op is, and an op together with the specs of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mlcore._native import Plan
from mlcore.compiler import build_plan
from mlcore.compiler.graph import Graph, Node, Ref
from mlcore.compiler.spec import SCALAR, Spec

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

Gradients = Sequence["Tensor | None"]


class Op:
    """A shape rule, a gradient rule and the name of a kernel. Subclasses are dataclasses of attributes.

    Each rule takes the op's inputs last, under the op's own names for them.
    """

    kernel: str
    writes: tuple[int, ...] = ()  # the inputs that the kernel changes

    # Checks the inputs and gives the outputs' specs. Those after the first are for the gradient rule alone.
    infer: Callable[..., tuple[Spec, ...]]

    def layouts(self, *inputs: Any, **_: Any) -> tuple[Spec, ...]:
        """The spec that the kernel needs each input in. The compiler inserts the copies."""
        return inputs

    def parameters(self, *inputs: Any, **_: Any) -> tuple[int, ...]:
        """The kernel's integer arguments, given the inputs as `layouts` has them."""
        return ()

    def is_formula(self, *inputs: Spec) -> bool:
        """Whether the op works element by element on float32, and so can join another kernel's epilogue."""
        return False

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], *inputs: Any, **_: Any) -> Gradients:
        """The gradient for each input. The compiler drops those that nobody needs."""
        raise NotImplementedError(f"{type(self).__name__} has no gradient")


class View(Op):
    """An op that runs no kernel: its output is its input's memory under another spec."""

    def offset(self, x: Spec) -> int:
        """Where the output starts, in elements."""
        return 0


class Call:
    """An op on inputs of given specs. Equal calls are one object, so a tape is quick to hash."""

    __slots__ = ("differentiable", "inputs", "offset", "op", "outputs", "plans", "spec")

    def __init__(self, op: Op, inputs: tuple[Spec, ...]) -> None:
        self.op, self.inputs = op, inputs
        self.outputs = op.infer(*inputs)
        self.spec = self.outputs[0] if self.outputs else SCALAR
        self.differentiable = bool(self.outputs) and self.spec.dtype.kind == "f"
        self.offset: int | None = None  # bytes, for a view
        if isinstance(op, View):
            self.offset = op.offset(*inputs) * self.spec.dtype.itemsize if self.spec.size else 0
        self.plans: list[Plan | None] = [None, None]  # by whether a gradient will be needed

    def add_to(self, graph: Graph, inputs: list[Ref]) -> list[Ref]:
        """Adds the call to a graph, and returns its outputs there."""
        if self.offset is not None:
            return [Ref(inputs[0].block, inputs[0].offset + self.offset, self.spec)]
        op, outputs = self.op, [graph.new_block(spec) for spec in self.outputs]
        layouts = op.layouts(*self.inputs)
        parameters = op.parameters(*layouts)
        graph.nodes.append(
            Node(op.kernel, [*outputs], inputs, parameters, layouts, op.writes, op.is_formula(*layouts))
        )
        return outputs

    def build(self, for_gradient: bool) -> Plan:
        """The plan that runs this call alone, as eager mode does."""
        graph = Graph()
        outputs = self.add_to(graph, [graph.new_input(spec) for spec in self.inputs])
        graph.outputs = [ref.block for ref in (outputs if for_gradient else outputs[:1])]
        self.plans[for_gradient] = plan = build_plan(graph)
        return plan


@functools.lru_cache(maxsize=8192)
def find_call(op: Callable[..., Op], attributes: tuple[Any, ...], *inputs: Spec) -> Call:
    return Call(op(*attributes), inputs)
