"""Runs the case table and compares each result with the reference."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from mlcore import device, get_num_threads

from .cases import CASES
from .cases.case import Array, Case, Expected, Problem


@dataclass(frozen=True)
class Result:
    """One case on one instruction set and thread count. `error` is None if it passed."""

    family: str
    case: str
    isa: str
    threads: int
    error: str | None


def run(progress: Callable[[], object] | None = None) -> list[Result]:
    """Check every case on every instruction set of this machine. `progress` is called after each case."""
    results: list[Result] = []
    for case in CASES:
        results += check([case], [get_num_threads()])
        if progress is not None:
            progress()
    return results


def check(cases: Iterable[Case], thread_counts: Sequence[int]) -> Iterator[Result]:
    """Run each case on every instruction set and thread count, in memory that is first filled with NaN."""
    for case in cases:
        problem = case.build()
        for isa, threads in product(device.instruction_sets(), thread_counts):
            with device.overridden(isa=isa, threads=threads, poison=True, winograd=case.allows_winograd):
                error = _first_error(problem)
            yield Result(case.family, case.name, isa, threads, error)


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
