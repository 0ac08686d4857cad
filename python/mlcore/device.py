"""Where kernels run: the device, its precision, the instruction set and the threads."""

import contextlib
import functools
import itertools
import math
import operator
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from mlcore import _native
from mlcore._native import has_openmp, instruction_sets, peak_gflops

__all__ = [
    "available",
    "get_default_device",
    "get_num_threads",
    "gpu",
    "has_openmp",
    "instruction_set",
    "instruction_sets",
    "overridden",
    "peak_gflops",
    "precision",
    "set_default_device",
    "set_num_threads",
]

MOST_THREADS = 1024
PRECISIONS = ("float32", "tf32", "bf16")  # Precision in backend.h
_GPUS = ("cuda", "cuda-emulated")  # a process opens one at most

_gpu: str | None = None
_obstacles: dict[str, str | None] = {}
_instruction_set = os.environ.get("MLCORE_ISA") or instruction_sets()[0]


class Gpu(NamedTuple):
    name: str
    capability: int  # 90 for compute capability 9.0
    multiprocessors: int
    free_bytes: int
    has_tensor_cores: bool  # that this build can use


def available() -> list[str]:
    """The devices that tensors can live on."""
    default = os.environ.get("MLCORE_DEVICE")
    usable = (name for name in sorted(_GPUS, key=lambda name: name != default) if not obstacle(name))
    return ["cpu", *itertools.islice(usable, 1)]


def obstacle(name: str) -> str | None:
    """Opens a GPU, or says why it can't be used."""
    if name not in _obstacles:
        _obstacles[name] = _open(name)
    return _obstacles[name]


def _open(name: str) -> str | None:
    global _gpu
    path = _library(name.replace("-", "_"))
    if not os.path.exists(path):
        remedy = (
            "install it again with nvcc 12.3 or later on the PATH" if name == "cuda" else "that is for tests"
        )
        return f"this build of mlcore has no kernels for it: {remedy}"
    if _gpu is not None:
        return f"this process already uses {_gpu}"
    try:
        _native.open_gpu(name, path)
    except (RuntimeError, MemoryError) as error:
        return str(error)
    _gpu = name
    os.register_at_fork(after_in_child=functools.partial(_abandon, name))
    return None


def _abandon(name: str) -> None:
    _obstacles[name] = (
        "a forked process can't use its parent's GPU: start it with multiprocessing's \"spawn\" method"
    )
    _native.set_default_device("cpu")


def is_gpu_open() -> bool:
    return _gpu is not None


def resolve(device: object) -> str:
    """The name of a device that is ready for use. None is the default device."""
    if device is None:
        return _native.default_device()
    name = str(device).removesuffix(":0")
    if name == "cpu":
        return name
    if name not in _GPUS:
        hint = ". mlcore uses one GPU, which CUDA_VISIBLE_DEVICES chooses" * name.startswith("cuda:")
        raise ValueError(f"device {device!r} is not available: choose from {available()}{hint}")
    if reason := obstacle(name):
        raise ValueError(f"device {name!r} is not available: {reason}")
    return name


def first_default() -> str:
    """The native code asks for this when it first needs a default device."""
    if not (chosen := os.environ.get("MLCORE_DEVICE")):
        return "cpu" if obstacle("cuda") else "cuda"
    try:
        return resolve(chosen)
    except ValueError as error:
        raise ValueError(f"MLCORE_DEVICE: {error}") from None


def get_default_device() -> str:
    """Where new tensors go: to the GPU if there is a usable one, unless MLCORE_DEVICE names a device."""
    return _native.default_device()


def set_default_device(device: object) -> None:
    _native.set_default_device(first_default() if device is None else resolve(device))


def gpu() -> Gpu:
    """Describes the GPU, once a tensor is on it or `available` has listed it."""
    return Gpu(*_native.gpu_facts())


def check_precision(name: str) -> str:
    if name not in PRECISIONS:
        raise ValueError(f"precision must be 'float32', 'tf32' or 'bf16', not {name!r}")
    return name


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Inside, this thread's products and convolutions may round their operands to "tf32" or "bf16".

    That lets a GPU use its tensor cores. Storage, sums and updates stay float32, as does all else without them.
    """
    earlier = _native.set_precision(PRECISIONS.index(check_precision(name)))
    try:
        yield
    finally:
        _native.set_precision(earlier)


@contextlib.contextmanager
def preferring(name: str) -> Iterator[None]:
    """Inside, this is the thread's default device."""
    earlier = _native.set_thread_device(name)
    try:
        yield
    finally:
        _native.set_thread_device(earlier)


@contextlib.contextmanager
def deferring_faults() -> Iterator[None]:
    """Inside, a step on the GPU returns at once, and raises what it finds wrong when its loss is read."""
    earlier = _native.defer_faults(True)
    try:
        yield
    finally:
        _native.defer_faults(earlier)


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
    isa: str | None = None,
    threads: int | None = None,
    poison: bool = False,
    winograd: bool | None = None,
    device: str | None = None,
    multiprocessors: int | None = None,
) -> Iterator[None]:
    """Changes the whole process's settings for a while, to check kernels.

    `poison` fills every output and arena with NaN first, so that an unwritten element shows. `device` becomes the
    default, and a GPU cuts its work as if it had that many `multiprocessors`.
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
        if device is not None:
            restore.callback(set_default_device, get_default_device())
            set_default_device(device)
        if multiprocessors is not None:
            restore.callback(_native.assume_multiprocessors, _native.assume_multiprocessors(multiprocessors))
        yield


def _library(name: str) -> str:
    return os.path.join(os.path.dirname(_native.__file__), f"_kernels_{name}.so")


def _checked(name: str) -> str:
    if name not in instruction_sets():
        raise ValueError(f"MLCORE_ISA: this processor runs {', '.join(instruction_sets())}, not {name!r}")
    return name


def _use_instruction_set(name: str) -> None:
    global _instruction_set
    _native.load_kernels(_library(_checked(name)))
    _instruction_set = name


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def share_cores(neighbours: list[set[int]]) -> None:
    """Lowers the default thread count to a fair share, given the `allowed_cores` of each process, this one too."""
    share = sum(1 / sum(core in theirs for theirs in neighbours) for core in allowed_cores())
    _native.set_cpu_quota(max(1, int(min(share + 1e-6, cpu_quota() / len(neighbours)))))


def cpu_quota(root: str = "/") -> int:
    """How many cores' time the process may use. A container or a service sees all the host's cores all the same."""
    cores = float(MOST_THREADS)
    with contextlib.suppress(OSError), open(f"{root}proc/self/cgroup") as groups:
        for _, controllers, path in (line.strip().split(":", 2) for line in groups):
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = (
                ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            )  # versions 1 and 2
            parts = path.split("/")
            for depth in range(1, len(parts) + 1):  # each group above it limits it too
                folder = f"{root}sys/fs/cgroup/{controllers}{'/'.join(parts[:depth])}"
                with contextlib.suppress(OSError, ValueError):  # no quota is "max", or -1
                    quota, period = map(int, " ".join(_text(f"{folder}/{name}") for name in names).split())
                    cores = min(cores, quota / period) if quota > 0 else cores
    return math.ceil(cores)


def _text(path: str) -> str:
    with open(path) as file:
        return file.read()


class _CallableModule(ModuleType):
    """`mlcore.device("cuda")` stands for `torch.device("cuda")`, and gives the device's name."""

    def __call__(self, device: object) -> str:
        return resolve(device)


sys.modules[__name__].__class__ = _CallableModule
if _instruction_set in instruction_sets():  # otherwise the first kernel raises, where a program can catch it
    _use_instruction_set(_instruction_set)
_native.allow_winograd(os.environ.get("MLCORE_WINOGRAD") != "0")
_native.set_cpu_quota(cpu_quota())
