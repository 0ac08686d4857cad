"""Exchanging tensors with other libraries. Both ways copy, and between tensors on the GPU the copy stays there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlcore import creation
from mlcore import device as devices
from mlcore._native import describe_capsule, from_capsule, new_tensor, to_capsule
from mlcore.compiler.spec import BOOL, FLOAT32, INT64, dense, strided
from mlcore.ops import copy

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

_HOST, _GPU = (1, 0), (2, 0)  # a type of device, and its number
_CODES = {FLOAT32: (2, 32), INT64: (0, 64), BOOL: (6, 8)}  # a kind of number, and its bits
_DTYPES = {code: dtype for dtype, code in _CODES.items()}


def location(x: Tensor) -> tuple[int, int]:
    return _HOST if x.device == "cpu" else _GPU


def export(x: Tensor, **options: Any) -> Any:
    if options.get("copy") is False:
        raise BufferError("a tensor's values can only be exported as a copy")
    wanted = options.get("dl_device") or location(x)
    if wanted == _HOST:
        return x.numpy().__dlpack__(**options)
    if wanted != location(x):
        raise BufferError(f"a tensor on {x.device} can't be exported to DLPack's device {wanted}")
    x._require_value()
    source = copy.eagerly(x, dense(x.shape, x.dtype))
    strides = [step or 1 for step in source._spec.strides]
    return to_capsule(source._data, source._spec.nbytes, x.shape, strides, *_CODES[x.dtype])


def from_dlpack(data: Any, *, device: Any = None) -> Tensor:
    """Copies another library's tensor, by default to the default device."""
    target, source = devices.resolve(device), data.__dlpack_device__()
    if source[0] == _HOST[0]:
        return creation.tensor(np.from_dlpack(data), device=target)
    if source == _GPU and target != "cpu":
        capsule = data.__dlpack__()
        shape, strides, kind, bits = describe_capsule(capsule)
        dtype = _DTYPES.get((kind, bits))
        if dtype is not None and min(strides or [0]) >= 0:
            spec = dense(tuple(shape), dtype) if strides is None else strided(tuple(shape), strides, dtype)
            x = new_tensor(spec, from_capsule(capsule, spec.nbytes, target))
            return x if spec.is_dense else copy.eagerly(x, spec.compact())
    return creation.tensor(np.from_dlpack(data, device="cpu"), device=target)  # NumPy converts the rest
