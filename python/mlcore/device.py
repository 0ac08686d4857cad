"""Where kernels run: the device, its instruction set and its threads."""

import contextlib
import math
import operator
import os
from collections.abc import Iterator

from mlcore import _native
from mlcore._native import has_openmp, instruction_sets, peak_gflops

__all__ = [
    "available",
    "get_num_threads",
    "has_openmp",
    "instruction_set",
    "instruction_sets",
    "overridden",
    "peak_gflops",
    "set_num_threads",
]

MOST_THREADS = 1024

_instruction_set = os.environ.get("MLCORE_ISA") or instruction_sets()[0]


def available() -> list[str]:
    """The devices that tensors can live on."""
    return ["cpu"]


def check(device: object) -> None:
    if device is not None and str(device) not in available():
        raise ValueError(f"device {device!r} is not available: choose from {available()}")


def instruction_set() -> str:
    """The instruction set in use: the best that this processor has, unless MLCORE_ISA names another."""
    return _checked(_instruction_set)


def get_num_threads() -> int:
    return _native.thread_count()


def set_num_threads(count: int) -> None:
    """Sets the most threads that a kernel uses. The default is one for each core that the process may use."""
    if not 1 <= operator.index(count) <= MOST_THREADS:
        raise ValueError(f"the thread count must be from 1 to {MOST_THREADS}, not {count}")
    _native.set_thread_count(count)


@contextlib.contextmanager
def overridden(
    isa: str | None = None, threads: int | None = None, poison: bool = False, winograd: bool | None = None
) -> Iterator[None]:
    """Changes the whole process's settings for a while, to check kernels.

    `poison` fills every output and arena with NaN first, so that an unwritten element shows.
    """
    with contextlib.ExitStack() as restore:
        restore.callback(_native.set_poison, _native.set_poison(poison))
        if winograd is not None:
            restore.callback(_native.allow_winograd, _native.allow_winograd(winograd))
        if isa is not None:
            restore.callback(_use_instruction_set, instruction_set())
            _use_instruction_set(isa)
        if threads is not None:
            restore.callback(_native.set_thread_count, _native.set_thread_count(0))
            set_num_threads(threads)
        yield


def _checked(name: str) -> str:
    if name not in instruction_sets():
        raise ValueError(f"MLCORE_ISA: this processor runs {', '.join(instruction_sets())}, not {name!r}")
    return name


def _use_instruction_set(name: str) -> None:
    global _instruction_set
    _native.load_kernels(os.path.join(os.path.dirname(_native.__file__), f"_kernels_{_checked(name)}.so"))
    _instruction_set = name


def _respect_cpu_quota() -> None:
    # A container sees all the host's cores, though it may use only a few of them.
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())  # without a quota, the first is "max"
        _native.set_cpu_quota(math.ceil(quota / period))


if _instruction_set in instruction_sets():  # otherwise the first kernel raises, where a program can catch it
    _use_instruction_set(_instruction_set)
_native.allow_winograd(os.environ.get("MLCORE_WINOGRAD") != "0")
_respect_cpu_quota()
