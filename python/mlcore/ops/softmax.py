"""Softmax, and the logarithm, which looks through one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from mlcore import creation
from mlcore._native import write_clock
from mlcore.compiler.spec import FLOAT32, Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import elementwise, views
from mlcore.tape import apply, mode

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


class Logits(NamedTuple):
    """What a softmax's output remembers."""

    x: Tensor
    dim: int
    time: int
    steps: tuple[tuple[type[Op], tuple[Any, ...], tuple[Tensor, ...]], ...] = ()  # views and picks since


@dataclass
class Softmax(Op):
    dim: int
    logarithm: bool
    kernel = "softmax"

    def infer(self, x: Spec) -> tuple[Spec]:
        return (dense(x.shape, FLOAT32, sorted(x.order, key=lambda dim: dim == self.dim)),)

    layouts = infer

    def parameters(self, x: Spec) -> Shape:
        return x.shape[self.dim] if x.shape else 1, self.logarithm

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        (y,) = outputs
        if self.logarithm:
            return (dy - y.exp() * dy.sum(self.dim, keepdim=True),)
        return (y * (dy - (y * dy).sum(self.dim, keepdim=True)),)


def softmax(input: Any, dim: int) -> Tensor:
    x = creation.as_tensor(input)
    dim = views.axis(dim, x.ndim)
    y = apply(Softmax, (dim, False), x)
    y._logits = Logits(x, dim, write_clock())
    return y


def log_softmax(input: Any, dim: int) -> Tensor:
    x = creation.as_tensor(input)
    return apply(Softmax, (views.axis(dim, x.ndim), True), x)


def logits_of(y: Tensor) -> Logits | None:
    """The logits that `y` is the softmax of, unless either has been written to since."""
    logits = y._logits
    if logits is None:
        return None
    pending = mode.tape.writes if mode.tape else {}
    sources = y, logits.x, *(index for _, _, indices in logits.steps for index in indices)
    is_stale = any(t in pending or getattr(t._data, "version", 0) > logits.time for t in sources)
    return None if is_stale else logits


def log(x: Tensor) -> Tensor:
    """The natural logarithm. That of a softmax is computed as `log_softmax`, so that it stays finite."""
    logits = logits_of(x)
    if logits is None:
        return elementwise.formula("log", x)
    result = log_softmax(logits.x if x._requires_grad else logits.x.detach(), logits.dim)
    for op, attributes, indices in logits.steps:
        result = apply(op, attributes, result, *indices)
    return result
