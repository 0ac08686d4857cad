"""Padding the last dimensions of a tensor."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mlcore._tensor import Tensor
from mlcore.compiler.spec import dense
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.ops import copy

MODES = ("constant", "reflect", "replicate", "circular")
_NUMPY_MODES: dict[str, Literal["reflect", "edge", "wrap"]] = {
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` is (left, right, top, bottom, ...), from the last dimension backwards. A negative amount crops."""
    x = as_tensor(input)
    arguments.choice("mode", mode, MODES)
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad needs two amounts for each of the last dimensions of {x.shape}, not {pad}")
    if value and mode != "constant":
        raise ValueError(f"pad takes a value only with mode='constant', not {mode!r}")
    amounts = [arguments.integer("pad", amount, -(2**31)) for amount in pad] + [0] * (2 * x.ndim - len(pad))
    margins = list(zip(amounts[::2], amounts[1::2]))[::-1]
    kept = [slice(max(-before, 0), n - max(-after, 0)) for n, (before, after) in zip(x.shape, margins)]
    if any(part.start > part.stop for part in kept):
        raise ValueError(f"pad {pad} crops more than shape {x.shape} has")
    if mode == "constant":
        inner = x[tuple(kept)]
        region = tuple((max(before, 0), n, 1) for n, (before, _) in zip(inner.shape, margins))
        shape = tuple(n + sum(margin) for n, margin in zip(x.shape, margins))
        return copy.surround(inner, region, dense(shape, x.dtype, x._spec.order), value or 0)
    for dim, (n, (before, after)) in enumerate(zip(x.shape, margins)):
        if mode != "replicate" and max(before, after) > max(n - (mode == "reflect"), 0):
            raise ValueError(
                f"{mode} padding of {max(before, after)} is too wide for a dimension of size {n}"
            )
        if before or after:
            sources = np.pad(np.arange(n), (max(before, 0), max(after, 0)), _NUMPY_MODES[mode])
            x = x[(*[slice(None)] * dim, sources[max(-before, 0) : len(sources) - max(-after, 0)])]
    return x
