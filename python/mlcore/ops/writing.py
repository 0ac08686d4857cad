"""Changing a tensor's values. Real writes are for leaves, and happen outside autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mlcore import _tensor, creation
from mlcore._native import any_shared
from mlcore.compiler.spec import FLOAT32
from mlcore.ops import copy, indexing
from mlcore.tape import mode, needs_eager_error, no_grad

if TYPE_CHECKING:
    from mlcore._tensor import Tensor


def _check_writable(target: Tensor, value: Any) -> None:
    if target._tape is not None and not target._requires_grad:
        raise needs_eager_error("write to a computed tensor or a view")
    if not target.is_leaf:
        raise RuntimeError(
            "a computed tensor can't be written to: build a new one, with where or cat for instance"
        )
    if mode.grad_enabled and (target._requires_grad or getattr(value, "requires_grad", False)):
        raise RuntimeError(
            "a write in place isn't differentiable: do it under mlcore.no_grad(), or build a new tensor"
        )
    if getattr(target._data, "is_stand_in", False):
        raise RuntimeError(
            "reshaping a weight or a transpose made a copy, so a write to this wouldn't reach the original: "
            "index the original or copy_ into it, or clone() this if a copy is what you want"
        )
    if target._spec.repeats:
        raise RuntimeError(
            "an expanded tensor can't be written to, since its elements share memory: clone it"
        )


def write(target: Tensor, value: Any) -> Tensor:
    """Overwrites the tensor with `value`, which is broadcast and converted to fit."""
    _check_writable(target, value)
    with no_grad():
        source = creation.as_tensor(value)
        if source._home() and (home := target._home()):
            source = copy.to_device(source, home)
        source = source.expand(target.shape)
        if mode.tape is None:
            copy.assign(target, source.clone() if any_shared([target._data, source._data]) else source)
        elif target._requires_grad or not target._spec.is_dense:
            raise needs_eager_error("write to a parameter or a slice")
        else:
            mode.tape.defer_write(target, copy.to_spec(source, target._spec))
    return target


def write_items(target: Tensor, key: Any, value: Any) -> None:
    _check_writable(target, value)
    if mode.tape is not None:
        raise needs_eager_error("assign to part of a tensor")
    key = key if isinstance(key, tuple) else (key,)
    with no_grad():
        if all(map(indexing.is_basic, key)):
            write(target[key], value)
        else:
            values = target.numpy()
            values[tuple(item.numpy() if isinstance(item, _tensor.Tensor) else item for item in key)] = value
            write(target, values)


def _write_result(target: Tensor, result: Tensor) -> Tensor:
    if result.dtype == FLOAT32 and target.dtype != FLOAT32:
        raise TypeError(
            f"a float32 result can't be written into {target.dtype}: convert it with .float() first"
        )
    return write(target, result)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`x.add_(y)` and its kin."""
    return lambda x, *arguments, **keywords: _write_result(x, function(x, *arguments, **keywords))


def augmented(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    """`x += y` and its kin: a write to a leaf, and a new tensor on an intermediate, with or without no_grad."""

    def method(x: Tensor, other: Any) -> Tensor:
        result = function(x, other)
        if result.shape != x.shape:
            raise ValueError(f"a result of shape {result.shape} doesn't fit in place of shape {x.shape}")
        rebinds = not x.is_leaf or x._derived or (result._requires_grad and not x._requires_grad)
        return result if rebinds else _write_result(x, result)

    return method
