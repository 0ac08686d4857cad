"""Time single kernels beside the peers."""

import argparse
from dataclasses import dataclass
from itertools import groupby
from statistics import geometric_mean

from bench import harness
from mlcore import device
from mlcore.cli.bench import configure
from mlcore.cli.output import print_table, progress_bar
from mlcore.selftest.benchmarks import DENSE_3X3, DENSE_WIDE, OTHER, Case, copy_of, select
from mlcore.selftest.timing import format_seconds

__all__ = ["configure", "run"]

_PEERS = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax"}
_BUDGET_SECONDS = 0.04  # for one library on one case in one round

# Geometric means to reach, by family and tag. The tag None takes the whole family.
_TARGETS: dict[str, dict[str | None, float]] = {
    "gemm": {None: 1.2},
    "conv2d": {DENSE_WIDE: 1.0, DENSE_3X3: 2.0, OTHER: 1.2},
    "activation": {None: 1.2},
    "cross-entropy": {None: 2.0},
    "sgd": {None: 1.5},
}
_ROUNDS = 7
_FLOOR = 0.9  # for every case in the means
_TINY_SECONDS, _TINY_ALLOWANCE = 20e-6, 5e-6
_AT_LIMIT_SHARE, _AT_LIMIT_TARGET = 0.8, 0.95

_LEGEND = """
The ratio is the fastest peer's time over mlcore's. That peer's share is given of the peak that is
measured beside each case, and of the bandwidth of a threaded copy with the case's working set. Two kinds of case
stay out of the means: "tiny", where the peer takes under 20 us and mlcore may take 5 us more, and "limit",
where the peer reaches 80% of either."""


@dataclass(frozen=True)
class Result:
    case: Case
    seconds: dict[str, float]  # by library, and for "copy"
    peak_gflops: float

    @property
    def peer_seconds(self) -> float:
        return min(self.seconds[peer] for peer in _PEERS if peer in self.seconds)

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds["mlcore"]

    @property
    def peer_shares(self) -> tuple[float, float]:
        return self.case.share_of_peak(self.peer_seconds, self.peak_gflops, self.seconds["copy"])

    @property
    def exclusion(self) -> str:
        """Why the case stays out of the means, or "" if it counts."""
        if self.peer_seconds < _TINY_SECONDS:
            return "tiny"
        return "limit" if max(self.peer_shares) >= _AT_LIMIT_SHARE else ""

    @property
    def target(self) -> float:
        """The least ratio that this case should have."""
        if self.exclusion == "tiny":
            return self.peer_seconds / (self.peer_seconds + _TINY_ALLOWANCE)
        return _AT_LIMIT_TARGET if self.exclusion else _FLOOR

    def row(self) -> dict[str, str]:
        times = {name: format_seconds(seconds) for name, seconds in self.seconds.items()}
        return {
            "case": self.case.name,
            **{name: times.get(name, "-") for name in ("mlcore", *_PEERS)},
            "peer of peak, copy": "{:.0%}, {:.0%}".format(*self.peer_shares),
            "ratio": f"{self.ratio:.2f}x",
            "excluded": self.exclusion,
            "target": harness.verdict(self.ratio, self.target),
        }


def run(arguments: argparse.Namespace) -> int:
    device.set_default_device("cpu")  # for the peak
    cases = select(arguments.kernel, arguments.seed, arguments.filter)
    with harness.start({"mlcore": "mlcore", "copy": "mlcore", **_PEERS}) as (workers, libraries):
        harness.print_setup(libraries, _ROUNDS)
        print(_LEGEND)
        for family, group in groupby(cases, lambda case: case.family):
            _report(family, _measure(list(group), workers))
    return 0


def _measure(cases: list[Case], workers: dict[str, harness.Worker]) -> list[Result]:
    results = []
    with progress_bar(cases[0].family, len(cases)) as bar:
        for case in cases:
            able = {
                label: worker
                for label, worker in workers.items()
                if worker.call("prepare_kernel", copy_of(case) if label == "copy" else case)
            }
            if able.keys() & _PEERS.keys():
                results.append(
                    Result(case, harness.interleave(able, _BUDGET_SECONDS, _ROUNDS), device.peak_gflops())
                )
            bar.update()
    return results


def _report(family: str, results: list[Result]) -> None:
    print(f"\n## {family}\n")
    if not results:
        print("No installed peer has these kernels.")
        return
    print_table([result.row() for result in results])
    print()
    for tag, target in _TARGETS[family].items():
        if ratios := [r.ratio for r in results if not r.exclusion and tag in (None, *r.case.tags)]:
            mean, scope = geometric_mean(ratios), f"{tag or family}; cases: {len(ratios)}"
            print(f"- Geometric mean ({scope}): **{mean:.2f}x**, target {harness.verdict(mean, target)}")
    missed = sum(result.ratio < result.target for result in results)
    print(f"- Cases below their own target: {missed} of {len(results)}", flush=True)
