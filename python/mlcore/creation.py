"""Making tensors. Those made here have their values at once, even while a step is being recorded."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from mlcore import _tensor, random
from mlcore import device as devices
from mlcore._native import Buffer, new_tensor
from mlcore.compiler.spec import BOOL, FLOAT32, INT64, DType, Shape, Spec, dense
from mlcore.ops import copy
from mlcore.tape import mode, recording

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

Array = npt.NDArray[Any]

_DTYPE_BY_KIND = {"f": FLOAT32, "i": INT64, "u": INT64, "b": BOOL}

contiguous_spec = functools.lru_cache(maxsize=1024)(dense)


def as_dtype(dtype: Any) -> DType:
    for known in (FLOAT32, INT64, BOOL):
        if known == dtype:
            return known
    raise TypeError(f"dtype {dtype!r} is not supported: tensors are float32, int64 or bool")


def as_shape(sizes: tuple[Any, ...]) -> Shape:
    """From the arguments of a call such as f(2, 3) or f((2, 3))."""
    if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)):
        sizes = tuple(sizes[0])
    return tuple(map(operator.index, sizes))


def clean_array(data: Any, dtype: DType | None = None) -> Array:
    """`data` as an aligned, C-contiguous array of a tensor's type. It isn't copied if it is one already."""
    array = np.asarray(data)
    natural = _DTYPE_BY_KIND.get(array.dtype.kind)
    if natural is None:
        raise TypeError(f"a tensor holds numbers, but this {type(data).__name__} has dtype {array.dtype}")
    dtype = natural if dtype is None else dtype
    flags = array.flags
    if array.dtype is dtype and flags.c_contiguous and flags.aligned:
        return array
    if array.dtype == np.uint64 and dtype is INT64 and array.size and array.max() >= 2**63:
        raise ValueError(f"{array.max()} is too large for int64")
    return np.array(array, dtype, order="C")


def as_tensor(data: Any) -> Tensor:
    """A tensor as it is; anything else, copied into a guest."""
    return data if isinstance(data, _tensor.Tensor) else guest(data)


def guest(data: Any, dtype: DType | None = None) -> Tensor:
    """A tensor without a device of its own. It goes wherever it is used, as does what is computed from guests alone."""
    return _copied(clean_array(data, dtype), None)


def _copied(array: Array, device: str | None) -> Tensor:
    return new_tensor(contiguous_spec(array.shape, array.dtype), Buffer.from_array(array, device))


def _home(device: Any) -> str | None:
    """What a recorded function makes is a guest, since its plan has no device until it runs."""
    name = devices.resolve(device)
    return name if mode.tape is None else None


def tensor(data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """Copies an array, a list or a number. Floats become float32, and integers int64."""
    result = _copied(clean_array(data, None if dtype is None else as_dtype(dtype)), _home(device))
    return result.requires_grad_() if requires_grad else result


def filled(spec: Spec, value: float, device: str | None) -> Tensor:
    """Without a device, it is a guest."""
    with recording(None):
        return copy.to_spec(_copied(clean_array(value, spec.dtype), device).expand(spec.shape), spec)


def _sizes(sizes: tuple[Any, ...]) -> Shape:
    shape = as_shape(sizes)
    if any(n < 0 for n in shape):
        raise ValueError(f"shape {shape} has a negative size")
    return shape


def full(
    size: Any, fill_value: float, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    dtype = clean_array(fill_value).dtype if dtype is None else as_dtype(dtype)
    return filled(dense(_sizes((size,)), dtype), fill_value, _home(device)).requires_grad_(requires_grad)


def zeros(*size: Any, **options: Any) -> Tensor:
    """Takes `dtype`, `device` and `requires_grad`, as do the other functions that make tensors."""
    return full(as_shape(size), 0.0, **options)


def ones(*size: Any, **options: Any) -> Tensor:
    return full(as_shape(size), 1.0, **options)


def randn(*size: Any, **options: Any) -> Tensor:
    return tensor(random.generator().standard_normal(_sizes(size), np.float32), **options)


def rand(*size: Any, **options: Any) -> Tensor:
    return tensor(random.generator().random(_sizes(size), np.float32), **options)


def _like(make: Callable[..., Tensor], input: Any, options: dict[str, Any]) -> Tensor:
    x = as_tensor(input)
    result = make(x.shape, **{"dtype": x.dtype, "device": x.device, **options})
    result._data.is_guest |= x._home() is None and "device" not in options
    return result


def zeros_like(input: Any, **options: Any) -> Tensor:
    return _like(zeros, input, options)


def ones_like(input: Any, **options: Any) -> Tensor:
    return _like(ones, input, options)


def randn_like(input: Any, **options: Any) -> Tensor:
    return _like(randn, input, {"dtype": FLOAT32, **options})


def randperm(n: int, **options: Any) -> Tensor:
    return tensor(random.generator().permutation(operator.index(n)), **options)


def arange(start: float, end: float | None = None, step: float = 1, **options: Any) -> Tensor:
    return tensor(np.arange(0, start, step) if end is None else np.arange(start, end, step), **options)
