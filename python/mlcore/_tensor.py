"""The tensor. Its methods hand over to `ops`, which say what is computed."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import Any

import numpy as np

from mlcore import autograd, creation, dlpack, random, tape
from mlcore import device as devices
from mlcore._native import Buffer, start_recorder
from mlcore.compiler.spec import BOOL, FLOAT32, INT64, SCALAR, DType, Shape, Spec
from mlcore.ops import copy, elementwise, indexing, matmul, reduce, softmax, views, writing


class Tensor:
    """An array of float32, int64 or bool that can track gradients. Make one with `mlcore.tensor`."""

    __slots__ = (
        "__weakref__",
        "_data",
        "_derived",
        "_grad",
        "_logits",
        "_origin",
        "_requires_grad",
        "_slot",
        "_spec",
        "_tape",
    )
    __array_priority__ = 1000  # array + tensor is the tensor's to compute
    __hash__ = object.__hash__

    _spec: Spec
    _data: Any  # a Buffer; for a scalar operand, a Python number; None in a placeholder
    _requires_grad: builtins.bool
    _grad: Tensor | None
    _origin: tape.Origin | None  # how an eager result was computed
    _tape: tape.Tape | None  # for a placeholder: the tape it is on, and its slot there
    _slot: int
    _derived: builtins.bool  # computed from parameters, though without a history
    _logits: softmax.Logits | None  # for a softmax's output

    def __init__(self, data: Any) -> None:
        self._become(creation.tensor(data, FLOAT32))

    def _become(self, other: Tensor) -> None:
        for name in Tensor.__slots__[1:]:
            setattr(self, name, getattr(other, name))

    # What it is

    @property
    def shape(self) -> Shape:
        return self._spec.shape

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return len(self._spec.shape)

    @property
    def device(self) -> str:
        return self._home() or devices.get_default_device()

    def _home(self) -> str | None:
        """The device, unless this is a guest, or is being recorded from guests alone."""
        values = [self._data] if self._tape is None else self._tape.values
        return next((value.device for value in values if type(value) is Buffer and not value.is_guest), None)

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device != "cpu"

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[views.axis(dim, self.ndim)]

    def numel(self) -> int:
        return self._spec.size

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        if self._tape is not None:
            return f"tensor(<not computed yet>, shape={self.shape})"
        values = np.array2string(self.numpy(), precision=4, separator=", ", prefix="tensor(")
        device = f", device={self.device!r}" * (self.device != devices.get_default_device())
        return f"tensor({values}{device}{', requires_grad=True' * self._requires_grad})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    # Its values

    def _require_value(self) -> None:
        if self._tape is not None or (tape.mode.tape is not None and self in tape.mode.tape.writes):
            raise (
                tape.stranded_error()
                if tape.mode.tape is None
                else tape.needs_eager_error("read a tensor's value")
            )

    def numpy(self) -> creation.Array:
        """A C-contiguous copy of the values, from any device."""
        self._require_value()
        source = self
        if not self._spec.is_contiguous:
            with tape.recording(None):
                source = self.contiguous()
        array = np.empty(self.shape, self.dtype)
        source._data.read_into(array)
        return array

    def item(self) -> Any:
        if self._spec is SCALAR and self._tape is None and tape.mode.tape is None:
            return self._data.read_float()
        if self._spec.size != 1:
            raise ValueError(
                f"only a tensor of one element is a number or a truth value, not one of shape {self.shape}"
            )
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype != INT64 or self._spec.size != 1:
            raise TypeError(f"only a single int64 can be an index, not {self.dtype} of shape {self.shape}")
        return int(self)

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> creation.Array:
        if copy is False:
            raise ValueError("a tensor's values can only be exported as a copy")
        return np.asarray(self.numpy(), dtype)

    __dlpack__ = dlpack.export
    __dlpack_device__ = dlpack.location

    def __getstate__(self) -> Any:
        device = None if self.device == devices.get_default_device() else self.device
        return self.numpy(), self._spec.order, self._requires_grad, device

    def __setstate__(self, state: Any) -> None:
        values, order, requires_grad, device = state
        device = device if device in (None, "cpu") or device in devices.available() else None
        with tape.recording(None):
            self._become(copy.to_order(creation.tensor(values, device=device), order))
        self._requires_grad = requires_grad

    # Gradients

    @property
    def requires_grad(self) -> builtins.bool:
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        if value == self._requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("requires_grad can be changed on a leaf only: use detach()")
        if self.dtype != FLOAT32:
            raise TypeError(f"only float32 tensors can require gradients, not {self.dtype}")
        self._requires_grad, self._logits, self._derived = builtins.bool(value), None, False

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        return self._origin is None and self._tape is None

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, value: Any) -> None:
        value = None if value is None else creation.as_tensor(value).float().to(self.device)
        if value is not None and value.shape != self.shape:
            raise ValueError(f"a gradient of shape {value.shape} doesn't fit a tensor of shape {self.shape}")
        self._grad = value

    def _clear_grad(self, set_to_none: builtins.bool) -> None:
        self._grad = (
            None
            if set_to_none or self._grad is None
            else creation.filled(self._spec.compact(), 0.0, self.device)
        )

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        if np.shape(value) != self.shape:
            raise ValueError(
                f".data of shape {self.shape} can't take shape {np.shape(value)}: make a new tensor"
            )
        with tape.no_grad():
            self.copy_(value)

    def backward(self, gradient: Any = None, retain_graph: builtins.bool = False) -> None:
        """Adds this tensor's gradient to the `.grad` of each leaf that it was computed from."""
        if not self._requires_grad:
            raise RuntimeError(
                "backward() needs a tensor computed from one with requires_grad=True, outside no_grad"
            )
        if gradient is not None:
            gradient = creation.as_tensor(gradient).float()
            if gradient.shape != self.shape:
                raise ValueError(
                    f"backward() got a gradient of shape {gradient.shape} for shape {self.shape}"
                )
        elif self._spec.size != 1:
            raise RuntimeError(
                f"backward() needs a single value, not shape {self.shape}: take a sum or a mean"
            )
        autograd.backward(self, gradient, retain_graph)

    def detach(self) -> Tensor:
        return views.detach(self)

    # Types and copies

    def to(
        self, *targets: Any, dtype: Any = None, device: Any = None, non_blocking: builtins.bool = False
    ) -> Tensor:
        """Takes a device, a dtype, both, or a tensor that has them.

        `non_blocking` changes nothing: a copy waits only as long as it must.
        """
        for target in targets:
            if isinstance(target, Tensor):
                device, dtype = target.device, target.dtype
            else:
                device, dtype = (target, dtype) if isinstance(target, str) else (device, target)
        x = self if device is None else copy.to_device(self, devices.resolve(device))
        if dtype is None or x.dtype == dtype:
            return x
        return copy.to_spec(x, x._spec.compact(creation.as_dtype(dtype)))

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self) -> Tensor:
        return self.to("cuda")

    def float(self) -> Tensor:
        return self if self._spec.dtype is FLOAT32 else self.to(FLOAT32)

    def long(self) -> Tensor:
        return self.to(INT64)

    def bool(self) -> Tensor:
        return self.to(BOOL)

    def clone(self) -> Tensor:
        result = copy.to_spec(self, self._spec.compact())
        result._derived = False
        return result

    def contiguous(self) -> Tensor:
        return self if self._spec.is_contiguous else copy.to_order(self, None)

    # Shapes

    reshape = view = views.reshape
    flatten = views.flatten
    squeeze = views.squeeze
    unsqueeze = views.unsqueeze
    transpose = views.transpose
    permute = views.permute
    expand = views.expand
    __getitem__ = indexing.index

    @property
    def T(self) -> Tensor:
        return self.permute(*reversed(range(self.ndim)))

    def t(self) -> Tensor:
        if self.ndim > 2:
            raise ValueError(f"t() takes at most two dimensions, not shape {self.shape}: use transpose")
        return self.T

    def view_as(self, other: Tensor) -> Tensor:
        return self.reshape(other.shape)

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    # Arithmetic

    add = __add__ = __radd__ = elementwise.add
    mul = __mul__ = __rmul__ = elementwise.multiply
    sub = __sub__ = elementwise.subtract
    div = __truediv__ = elementwise.divide
    pow = __pow__ = elementwise.power
    __rsub__ = elementwise.reflected(elementwise.subtract)
    __rtruediv__ = elementwise.reflected(elementwise.divide)
    __rpow__ = elementwise.reflected(elementwise.power)
    __rmatmul__ = elementwise.reflected(matmul.matmul)
    matmul = __matmul__ = matmul.matmul
    neg = __neg__ = elementwise.negate
    abs = __abs__ = elementwise.absolute
    exp = elementwise.unary("exp")
    sqrt = elementwise.unary("sqrt")
    sin = elementwise.unary("sin")
    cos = elementwise.unary("cos")
    relu = elementwise.unary("relu")
    sigmoid = elementwise.unary("sigmoid")
    tanh = elementwise.unary("tanh")
    clamp = elementwise.clamp
    log = softmax.log
    log_softmax = softmax.log_softmax
    softmax = softmax.softmax

    eq = __eq__ = elementwise.equal  # type: ignore[assignment]
    ne = __ne__ = elementwise.not_equal  # type: ignore[assignment]
    __lt__ = elementwise.less
    __le__ = elementwise.less_equal
    __gt__ = elementwise.reflected(elementwise.less)
    __ge__ = elementwise.reflected(elementwise.less_equal)
    __and__ = __rand__ = elementwise.logical("multiply")
    __or__ = __ror__ = elementwise.logical("add")
    __xor__ = __rxor__ = elementwise.logical("not_equal")

    def __invert__(self) -> Tensor:
        return self ^ np.True_

    def isnan(self) -> Tensor:
        return self != self

    sum = reduce.total
    mean = reduce.mean
    max = reduce.maximum
    min = reduce.minimum
    argmax = reduce.argmax
    argmin = reduce.argmin

    # Writes

    copy_ = fill_ = writing.write
    __setitem__ = writing.write_items
    add_ = writing.in_place(elementwise.add)
    sub_ = writing.in_place(elementwise.subtract)
    mul_ = writing.in_place(elementwise.multiply)
    div_ = writing.in_place(elementwise.divide)
    clamp_ = writing.in_place(elementwise.clamp)
    __iadd__ = writing.augmented(elementwise.add)
    __isub__ = writing.augmented(elementwise.subtract)
    __imul__ = writing.augmented(elementwise.multiply)
    __itruediv__ = writing.augmented(elementwise.divide)

    def normal_(self, mean: builtins.float = 0.0, std: builtins.float = 1.0) -> Tensor:
        if not std >= 0:
            raise ValueError(f"std must not be negative, but is {std}")
        return self.copy_(mean + std * random.generator().standard_normal(self.shape, np.float32))

    def uniform_(self, a: builtins.float = 0.0, b: builtins.float = 1.0) -> Tensor:
        if not a <= b:
            raise ValueError(f"uniform_ needs a <= b, not {a} and {b}")
        return self.copy_(a + (b - a) * random.generator().random(self.shape, np.float32))

    def zero_(self) -> Tensor:
        return self.copy_(0)


start_recorder(tape, Tensor, creation.guest)
