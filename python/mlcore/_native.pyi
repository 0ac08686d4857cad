from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, final, overload

import numpy.typing as npt

from mlcore._tensor import Tensor
from mlcore.compiler.spec import Spec
from mlcore.op import Op
from mlcore.tape import Tape

@final
class Buffer:
    """A position in a block of device memory, which views of a tensor share."""

    is_stand_in: bool  # the memory is a copy made where a view was asked for

    @staticmethod
    def from_array(array: npt.NDArray[Any], /) -> Buffer: ...
    def read_into(self, array: npt.NDArray[Any], /) -> None: ...
    def read_float(self) -> float: ...
    def shifted(self, bytes: int, /) -> Buffer: ...
    @property
    def version(self) -> int:
        """The write clock's reading when the memory was last written to."""

class Operand:
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(
        self, slot: int, offset: int, dtype: int, shape: Sequence[int], strides: Sequence[int], /
    ) -> None: ...

class Instruction:
    def __init__(
        self,
        kernel: str,
        operands: Sequence[Operand],
        parameters: Sequence[int],
        epilogue: Sequence[Instruction],
        prologue: Sequence[Instruction],
        /,
    ) -> None: ...

class Plan:
    def __init__(
        self,
        instructions: Sequence[Instruction],
        input_bytes: Sequence[int],
        output_bytes: Sequence[int],
        arena_bytes: int,
        written: Sequence[int],
        /,
    ) -> None: ...
    def run(self, inputs: list[Any], /) -> list[Buffer]:
        """Each input is a buffer, a C-contiguous array or a number. One of no bytes may be anything."""
    def time(self, inputs: list[Any], /) -> list[float]:
        """Runs the plan, and gives each instruction's seconds."""

def start_recorder(
    tape_module: ModuleType, tensor_type: type[Tensor], to_tensor: Callable[[Any], Tensor], /
) -> None: ...
def apply(op: Callable[..., Op], attributes: tuple[Any, ...], /, *inputs: Any) -> Tensor:
    """The result of `op(*attributes)` on the inputs, which may be arrays. Every op passes through here."""

def new_tensor(spec: Spec, data: Any, requires_grad: bool = False, /) -> Tensor: ...
def add_entry(tape: Tape, entry: tuple[Any, ...], spec: Spec, /) -> Tensor:
    """Appends an entry, and returns the placeholder for its value."""

def bind(tape: Tape, spec: Spec, value: Any, /) -> Tensor:
    """A placeholder for an input. An array is read in place when the plan runs."""

def slot_of(tape: Tape, x: Tensor, /) -> int:
    """A tensor from outside the tape becomes an input the first time."""

def write_clock() -> int: ...
def any_shared(items: list[Any], /) -> bool: ...
def set_poison(on: bool, /) -> bool: ...
def instruction_sets() -> list[str]: ...
def load_kernels(path: str, /) -> None: ...
def has_openmp() -> bool: ...
def thread_count() -> int: ...
def set_thread_count(count: int, /) -> int: ...
def set_cpu_quota(cores: int, /) -> None: ...
def allow_winograd(allowed: bool, /) -> bool: ...
def peak_gflops() -> float: ...
