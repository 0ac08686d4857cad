"""Fair timing: one library a process, one process awake at a time, interleaved rounds, medians."""

import math
import os
import pickle
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mlcore
from bench.workloads import Workload
from mlcore.cli.info import describe

# With these PyTorch reuses freed memory rather than faulting in fresh pages.
_PYTORCH_MALLOC = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "8000000000"}
# These hold NumPy to kernels for an older processor.
_OPENBLAS_LIMITS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def environment(library: str) -> dict[str, str]:
    dropped = {*_PYTORCH_MALLOC, *_OPENBLAS_LIMITS}
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    variables |= {
        "MLCORE_DEVICE": "cpu",
        "JAX_PLATFORMS": "cpu",
    }  # the GPU's libraries ask for it themselves
    if not library.startswith("mlcore"):  # JAX ignores this and takes every core that it may run on
        variables["OMP_NUM_THREADS"] = str(mlcore.get_num_threads())
    if library == "torch":
        variables.update(_PYTORCH_MALLOC)
    return variables


class Worker:
    """A process with one library in it, stopped between calls so that its idle threads can't spin."""

    def __init__(self, library: str) -> None:
        self.library = library
        self._process = subprocess.Popen(
            [sys.executable, "-m", "bench.worker", library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parent.parent,
            env=environment(library),
        )

    def call(self, method: str, *arguments: object) -> Any:
        """Call a method of `bench.worker.Service` in the process."""
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        try:
            pickle.dump((method, arguments), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            raise RuntimeError(f"the {self.library} worker ended with status {process.wait()}") from None
        finally:
            process.send_signal(signal.SIGSTOP)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


@contextmanager
def start(libraries: dict[str, str]) -> Iterator[tuple[dict[str, Worker], list[str]]]:
    """A worker for each `label: library` that is installed, and a description of each library."""
    with ExitStack() as stack:
        workers = {
            label: stack.enter_context(closing(Worker(library)))
            for label, library in libraries.items()
            if find_spec(library.removesuffix("_cuda"))
        }
        # An answer also shows that the worker has finished importing, and leaves it stopped.
        found = {worker.library: worker.call("describe") for worker in workers.values()}
        if all(name.startswith("mlcore") for name in found):
            raise ValueError("no peer is installed; run: pip install '.[bench]'")
        yield (
            workers,
            [found.get(name, f"{name}: not installed") for name in dict.fromkeys(libraries.values())],
        )


def interleave(workers: dict[str, Worker], budget: float, count: int) -> dict[str, float]:
    """Each worker's median seconds. They take turns, so that the machine's slow spells fall on all alike."""
    rounds = [{label: worker.call("time", budget) for label, worker in workers.items()} for _ in range(count)]
    return {label: statistics.median(times[label] for times in rounds) for label in workers}


def check_losses(workers: dict[str, Worker], workload: Workload) -> None:
    """Labels are random, so a sound run stays near chance."""
    for label, worker in workers.items():
        if not math.isclose(loss := worker.call("loss"), math.log(workload.classes), rel_tol=0.25):
            raise RuntimeError(f"{label} ended {workload.name} with a loss of {loss}, far from chance")


def print_setup(libraries: Iterable[str], rounds: int | str) -> None:
    print(f"{describe()['processor']}. Medians of {rounds} interleaved rounds.\n")
    print(*(f"- {library}" for library in libraries), sep="\n")


def verdict(ratio: float, target: float) -> str:
    return f"{target:.2f}x: {'met' if ratio >= target else 'MISSED'}"
