"""Time training steps and single kernels on the GPU, beside PyTorch."""

import argparse
import math

from bench import harness
from bench.workloads import WORKLOADS, Workload
from mlcore.cli.output import print_table
from mlcore.device import PRECISIONS
from mlcore.selftest.benchmarks import ON_GPU, Case
from mlcore.selftest.timing import format_seconds

_ROUNDS, _BUDGET_SECONDS = 3, 0.06  # the budget is for one library on one case in one round
_STEP_TARGETS = {
    "tabular": 2,
    "mlp": 2,
    "wide-mlp": 0.7,
    "lenet5": 2,
    "convnet": 1,
    "resnet20": 1,
    "resnet18": 0.7,
}
_LARGE_GEMM_FLOPS, _LARGE_GEMM_TARGET = 2 * 2048**3, 0.7

Workers = dict[str, harness.Worker]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="for the steps of varied sizes")


def run(arguments: argparse.Namespace) -> int:
    standard = list(WORKLOADS.values())
    with harness.start({"mlcore": "mlcore_cuda", "PyTorch": "torch_cuda"}) as (workers, libraries):
        harness.print_setup(libraries, _ROUNDS)
        for precision in PRECISIONS:
            for worker in workers.values():
                worker.call("use_precision", precision)
            is_exact = precision == "float32"  # the targets are for this alone
            _report_steps(f"Training steps, {precision}", standard, workers, True, is_exact)
            cases = [case for case in ON_GPU if is_exact or case.flops > _LARGE_GEMM_FLOPS]
            _report(f"Kernels, {precision}", [_kernel_row(case, workers, is_exact) for case in cases])
            if is_exact:
                varied = [workload.varied(arguments.seed) for workload in standard]
                _report_steps("Training steps of varied sizes, float32", varied, workers, True, True)
                _report_steps("The plain eager loop, float32", standard, workers, False, False)
    return 0


def _report(title: str, rows: list[dict[str, str]]) -> None:
    print(f"\n## {title}\n")
    print_table(rows)


def _compared(seconds: dict[str, float], target: float | None) -> dict[str, str]:
    ratio = seconds["PyTorch"] / seconds["mlcore"]
    times = {label: format_seconds(value) for label, value in seconds.items()}
    return {**times, "ratio": f"{ratio:.2f}x", "target": harness.verdict(ratio, target) if target else ""}


def _report_steps(
    title: str, workloads: list[Workload], workers: Workers, compiled: bool, has_targets: bool
) -> None:
    rows = []
    for workload in workloads:
        for worker in workers.values():
            worker.call("prepare_step", workload, compiled)
        seconds = harness.interleave(workers, _BUDGET_SECONDS, _ROUNDS)
        harness.check_losses(workers, workload)
        target = _STEP_TARGETS[workload.name] if has_targets else None
        rows.append({"workload": workload.name, "network": workload.describe(), **_compared(seconds, target)})
    _report(title, rows)


def _kernel_row(case: Case, workers: Workers, has_target: bool) -> dict[str, str]:
    for worker in workers.values():
        worker.call("prepare_kernel", case)
    seconds = harness.interleave(workers, _BUDGET_SECONDS / 3, _ROUNDS)
    is_large_gemm = case.family == "gemm" and case.flops >= _LARGE_GEMM_FLOPS
    rate = case.flops / seconds["mlcore"] / 1e12 if case.family in ("gemm", "conv2d") else math.nan
    return {
        "kernel": case.family,
        "case": case.name,
        "TFLOP/s": "" if math.isnan(rate) else f"{rate:.1f}",
        **_compared(seconds, _LARGE_GEMM_TARGET if has_target and is_large_gemm else None),
    }
