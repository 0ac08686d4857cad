"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlcore import creation
from mlcore.compiler.spec import Shape, Spec, dense
from mlcore.op import Gradients, Op
from mlcore.ops import elementwise, reduce
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


@dataclass
class MatMul(Op):
    """(..., m, k) @ (..., k, n) + bias (n) -> (..., m, n), for operands of any strides."""

    flipped: bool  # b is (..., n, k), as a linear layer's weight is
    kernel = "matmul"

    def infer(self, a: Spec, b: Spec, *bias: Spec) -> tuple[Spec]:
        if len(b.shape) != len(a.shape):
            raise ValueError(f"linear: the weight must be (out_features, in_features), not {b.shape}")
        k, n = b.shape[:-3:-1] if self.flipped else b.shape[-2:]
        if a.shape[-1] != k and self.flipped:
            raise ValueError(
                f"linear: the input {a.shape} has {a.shape[-1]} features but the weight {b.shape} takes {k}"
            )
        if a.shape[-1] != k:
            raise ValueError(f"matmul: {a.shape} has {a.shape[-1]} columns but {b.shape} has {k} rows")
        if bias and bias[0].shape != (n,):
            raise ValueError(f"linear: the bias must have shape {(n,)}, not {bias[0].shape}")
        return (dense((*a.shape[:-1], n)),)

    def layouts(self, a: Spec, b: Spec, *bias: Spec) -> tuple[Spec, ...]:
        return a.as_float(), b.as_float(), *(dense(spec.shape) for spec in bias)

    def parameters(self, *inputs: Spec) -> Shape:
        return (self.flipped,)

    def gradient(
        self, dy: Tensor, outputs: Sequence[Tensor], a: Tensor, b: Tensor, *bias: Tensor
    ) -> Gradients:
        right = b.mT if self.flipped else b
        da = dy @ right.mT  # first, so that a fused update of b finds it read
        # Of the two ways round, the one that leaves b's gradient in b's layout.
        by_columns = right._spec.strides[-1] > right._spec.strides[-2] > 0
        d_right = (dy.mT @ a).mT if by_columns else a.mT @ dy
        return da, d_right.mT if self.flipped else d_right, *(reduce.sum_to(dy, one.shape) for one in bias)


def by_rows(x: Tensor, flipped: bool, matrix: Tensor, *bias: Tensor) -> Tensor:
    """One matrix applied along the last dimension of `x`: all the others make up the rows of one product."""
    *leading, features = x._spec.shape
    y = apply(MatMul, (flipped,), x.reshape(math.prod(leading), features), matrix, *bias)
    return y.reshape(*leading, y.shape[1])


def matmul(input: Any, other: Any) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for broadcasting batches."""
    a, b = creation.as_tensor(input), creation.as_tensor(other)
    a_shape, b_shape = a._spec.shape, b._spec.shape
    if len(a_shape) == len(b_shape) >= 2 and a_shape[:-2] == b_shape[:-2]:
        return apply(MatMul, (False,), a, b)
    if not a_shape or not b_shape:
        raise ValueError(f"matmul needs at least one dimension on each side, not {a_shape} and {b_shape}")
    if a_shape[-1] != b_shape[-2:][0]:
        raise ValueError(
            f"matmul: {a_shape} has {a_shape[-1]} columns but {b_shape} has {b_shape[-2:][0]} rows"
        )
    if len(b_shape) == 1:
        return by_rows(a, False, b.unsqueeze(1)).squeeze(-1)
    if len(b_shape) == 2:
        return by_rows(a, False, b)
    if len(a_shape) == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    batch = elementwise.broadcast(a_shape[:-2], b_shape[:-2])
    return matmul(a.expand(batch + a_shape[-2:]), b.expand(batch + b_shape[-2:]))
