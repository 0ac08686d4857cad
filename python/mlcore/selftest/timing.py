"""The timer that every benchmark uses."""

import statistics
from collections.abc import Callable
from time import perf_counter

Run = Callable[[], object]

_SAMPLE_SECONDS = 2e-4  # long enough that reading the clock costs nothing
_GPU_SAMPLE_SECONDS = 2e-2  # and that waiting for the last call's work does


def median_seconds(run: Run, budget: float, finish: Run | None = None) -> float:
    """The median time of one `run()`, sampled for about `budget` seconds after a warm-up a third as long.

    `finish` waits for what the calls have left a GPU to do. Each sample includes it.
    """
    warm_up = _samples(run, 1, budget / 3, finish)
    calls = max(1, int((_GPU_SAMPLE_SECONDS if finish else _SAMPLE_SECONDS) / statistics.median(warm_up)))
    return statistics.median(_samples(run, calls, budget, finish))


def _samples(run: Run, calls: int, budget: float, finish: Run | None) -> list[float]:
    """Seconds per call, in groups of `calls`, until the budget is spent. There is at least one group."""
    samples: list[float] = []
    deadline = perf_counter() + budget
    while not samples or perf_counter() < deadline:
        start = perf_counter()
        for _ in range(calls):
            run()
        if finish:
            finish()
        samples.append((perf_counter() - start) / calls)
    return samples


def format_seconds(seconds: float) -> str:
    """Three digits and a unit: "41.3 us", "1.2 ms"."""
    for unit, scale in ("us", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"
