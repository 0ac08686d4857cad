"""Runs the case table and compares each result with the reference."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mlcore import device, get_num_threads

from .cases import CASES
from .cases.case import Array, Case, Expected, Problem


@dataclass(frozen=True)
class Result:
    """One case on one set of kernels. `error` is None if it passed."""

    family: str
    case: str
    kernels: str  # an instruction set, or a GPU
    width: int  # the threads, or the multiprocessors that the work was cut for
    error: str | None


def run(progress: Callable[[], object] | None = None, only: str | None = None) -> list[Result]:
    """Check every case on the CPU and on the default device, or `only` on one. `progress` is called after each."""
    devices = dict.fromkeys([device.resolve(only)] if only else ["cpu", device.get_default_device()])
    # With one multiprocessor, small cases get the tiles that large ones would.
    widths = {
        name: [get_num_threads()] if name == "cpu" else [device.gpu().multiprocessors, 1] for name in devices
    }
    results: list[Result] = []
    for case in CASES:
        results += check(case, widths)
        if progress is not None:
            progress()
    return results


def check(case: Case, widths: Mapping[str, Sequence[int]]) -> Iterator[Result]:
    """Run a case on each device at each of its widths, and on every instruction set, in memory filled with NaN."""
    problem = case.build()
    for name, counts in widths.items():
        for kernels, width in product(device.instruction_sets() if name == "cpu" else [name], counts):
            settings: dict[str, Any] = (
                {"isa": kernels, "threads": width} if name == "cpu" else {"multiprocessors": width}
            )
            with device.overridden(device=name, poison=True, winograd=case.allows_winograd, **settings):
                error = _first_error(problem)
            yield Result(case.family, case.name, kernels, width, error)


def _first_error(problem: Problem) -> str | None:
    try:
        results = problem.solve()
    except Exception as error:  # one broken kernel shouldn't hide the state of the others
        return f"{type(error).__name__}: {error}"
    for result, expected in zip(results, problem.expected, strict=True):
        if mismatch := _mismatch(result, expected):
            return f"{expected.name} {mismatch}"
    return None


def _mismatch(result: Array, expected: Expected) -> str | None:
    value = expected.value
    dtype = np.dtype(np.float32) if value.dtype.kind == "f" else value.dtype
    if (result.shape, result.dtype) != (value.shape, dtype):
        return f"is {result.dtype} {result.shape}, not {dtype} {value.shape}"
    if expected.of_norm:
        error, allowed_error = np.linalg.norm(result - value), expected.of_norm * np.linalg.norm(value)
        return (
            None if error <= allowed_error else f"has an error of norm {error:.3g}, above {allowed_error:.3g}"
        )
    right = result == value
    if value.dtype.kind == "f" and not right.all():
        with np.errstate(invalid="ignore"):
            right |= np.isfinite(value) & (np.abs(result - value) <= expected.tolerance)
        right |= np.isnan(result) & np.isnan(value)
    if right.all():
        return None
    wrong = np.argwhere(~right)
    first = tuple(wrong[0].tolist())
    allowed = np.broadcast_to(expected.tolerance, value.shape)[first]
    return (
        f"is wrong in {len(wrong)} of {value.size} elements: "
        f"{result[first]:.9g} at {first} should be {value[first]:.9g} ± {allowed:.2g}"
    )
