"""Fully connected layers and lookup tables."""

from typing import Any

import numpy as np

from mlcore._tensor import Tensor
from mlcore.compiler.spec import INT64
from mlcore.creation import as_tensor, guest
from mlcore.nn import arguments
from mlcore.ops.elementwise import where
from mlcore.ops.indexing import Gather
from mlcore.ops.matmul import MatMul, by_rows
from mlcore.tape import apply


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """(..., in) with a weight (out, in) and a bias (out) -> (..., out)."""
    x = as_tensor(input)
    if len(x._spec.shape) == 2:
        return apply(MatMul, (True,), x, weight) if bias is None else apply(MatMul, (True,), x, weight, bias)
    if not x.shape:
        raise ValueError("linear: the input is a single number, but needs a dimension of features")
    return by_rows(x, True, weight, *([] if bias is None else [bias]))


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that the indices name. The row at `padding_idx` gets no gradient."""
    indices, table = _indices("embedding", input), as_tensor(weight)
    if table.ndim != 2:
        raise ValueError(f"embedding: the weight must be (num_embeddings, embedding_dim), not {table.shape}")
    rows = apply(Gather, (False,), table, indices)
    if padding_idx is None:
        return rows
    return where((indices == padding_row(padding_idx, len(table))).unsqueeze(-1), rows.detach(), rows)


def padding_row(padding_idx: int, rows: int) -> int:
    if not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx {padding_idx} is outside a table of {rows} rows")
    return padding_idx % rows


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Labels (...) -> int64 (..., num_classes). By default the largest label sets the number of classes."""
    labels = _indices("one_hot", tensor)
    count = arguments.integer("num_classes", int(labels.max()) + 1 if num_classes == -1 else num_classes, 1)
    classes = guest(np.arange(count))
    checked = apply(Gather, (False,), classes, labels)
    return (checked.unsqueeze(-1) == classes).long()


def _indices(function: str, values: Any) -> Tensor:
    indices = as_tensor(values)
    if indices.dtype != INT64:
        raise TypeError(
            f"{function}: the indices must be integers, not {indices.dtype}: convert them with .long()"
        )
    return indices
