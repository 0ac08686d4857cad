"""Time whole training steps beside the peers."""

import argparse
from dataclasses import dataclass
from statistics import geometric_mean

from bench import chart, harness
from bench.workloads import WORKLOADS, Workload
from mlcore.cli.output import print_table, progress_bar
from mlcore.selftest.timing import format_seconds

_ROUNDS, _RESNET_ROUNDS = 21, 5
_BUDGET_SECONDS = 0.08  # for one library on one workload in one round
_EAGER_MEAN_TARGET, _EAGER_FLOOR = 1.5, 1.0

# label: (library, whether the step is compiled)
_CONTENDERS = {
    "mlcore": ("mlcore", True),
    "mlcore eager": ("mlcore", False),
    "PyTorch": ("torch", False),
    "torch.compile": ("torch", True),
    "JAX": ("jax", True),
}


@dataclass(frozen=True)
class Result:
    workload: Workload
    seconds: dict[str, float]
    first_seconds: dict[str, float]
    peak_bytes: dict[str, int]

    @property
    def peers(self) -> dict[str, float]:
        return {label: value for label, value in self.seconds.items() if _CONTENDERS[label][0] != "mlcore"}

    def ratio(self, label: str) -> float:
        return min(self.peers.values()) / self.seconds[label]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--seed", type=int, metavar="N", help="vary the widths and the batch size")
    parser.add_argument("--chart", metavar="FILE", help="also save the ratios as a picture")
    parser.add_argument("--no-jax", action="store_true", help="compare with PyTorch alone")
    parser.add_argument("--torch-compile", action="store_true", help="add torch.compile, which starts slowly")


def run(arguments: argparse.Namespace) -> int:
    names = arguments.workloads or list(WORKLOADS)
    if unknown := [name for name in names if name not in WORKLOADS]:
        raise ValueError(f"no workload is named {unknown[0]!r}; choose from {', '.join(WORKLOADS)}")
    contenders = {label: library for label, (library, _) in _CONTENDERS.items()}
    if not arguments.torch_compile:
        del contenders["torch.compile"]
    if arguments.no_jax:
        del contenders["JAX"]

    results = []
    with progress_bar("steps", len(names)) as bar:
        for name in names:
            workload = WORKLOADS[name] if arguments.seed is None else WORKLOADS[name].varied(arguments.seed)
            # Fresh processes, so that the first step and the peak memory are this workload's own.
            with harness.start(contenders) as (workers, libraries):
                results.append(_measure(workload, workers))
            bar.update()

    harness.print_setup(libraries, f"{_ROUNDS} (ResNets: {_RESNET_ROUNDS})")
    _report_steps(results)
    if "PyTorch" in results[0].seconds:
        _report_eager(results)
    _report_costs(results)
    if arguments.chart:
        labels = [label for label in results[0].seconds if label != "mlcore eager"]
        chart.save(
            arguments.chart, names, {label: [result.ratio(label) for result in results] for label in labels}
        )
    return 0


def _measure(workload: Workload, workers: dict[str, harness.Worker]) -> Result:
    first = {label: w.call("prepare_step", workload, _CONTENDERS[label][1]) for label, w in workers.items()}
    seconds = harness.interleave(workers, _BUDGET_SECONDS, _RESNET_ROUNDS if workload.trunk else _ROUNDS)
    harness.check_losses(workers, workload)
    return Result(workload, seconds, first, {label: w.call("peak_bytes") for label, w in workers.items()})


def _times(seconds: dict[str, float]) -> dict[str, str]:
    return {label: format_seconds(value) for label, value in seconds.items()}


def _report_steps(results: list[Result]) -> None:
    print("\n## Training steps\n\nThe ratio is the fastest peer's time over that of `Trainer.step`.\n")
    rows, ratios = [], []
    for result in results:
        ratios.append(result.ratio("mlcore"))
        rows.append(
            {
                "workload": result.workload.name,
                "network": result.workload.describe(),
                **_times({"mlcore": result.seconds["mlcore"], **result.peers}),
                "ratio": f"{ratios[-1]:.2f}x",
                "target": harness.verdict(ratios[-1], result.workload.target),
            }
        )
    print_table(rows)
    print(f"\nGeometric mean: **{geometric_mean(ratios):.2f}x**")


def _report_eager(results: list[Result]) -> None:
    print("\n## The plain eager loop\n")
    ratios = [result.seconds["PyTorch"] / result.seconds["mlcore eager"] for result in results]
    print_table(
        [
            {
                "workload": result.workload.name,
                **_times({label: result.seconds[label] for label in ("mlcore eager", "PyTorch")}),
                "ratio": f"{ratio:.2f}x",
                "target": harness.verdict(ratio, _EAGER_FLOOR),
            }
            for result, ratio in zip(results, ratios, strict=True)
        ]
    )
    mean = geometric_mean(ratios)
    print(f"\nGeometric mean: **{mean:.2f}x**, target {harness.verdict(mean, _EAGER_MEAN_TARGET)}")


def _report_costs(results: list[Result]) -> None:
    print("\n## From a built model to the end of the first step\n")
    print_table([{"workload": result.workload.name, **_times(result.first_seconds)} for result in results])
    print("\n## Peak memory of the process\n")
    rows = []
    for result in results:
        peaks = result.peak_bytes
        row = {"workload": result.workload.name} | {k: f"{peak / 2**20:.0f} MiB" for k, peak in peaks.items()}
        if "PyTorch" in peaks:
            row["mlcore of PyTorch"] = f"{peaks['mlcore'] / peaks['PyTorch']:.0%}"
        rows.append(row)
    print_table(rows)
