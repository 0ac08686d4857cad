"""Time the kernels on the default device, beside its measured peak."""

import argparse
from typing import Any

import mlcore
from mlcore import device
from mlcore.cli.info import describe
from mlcore.cli.output import print_json, print_table, progress_bar
from mlcore.selftest.benchmarks import FAMILIES, Case, copy_of, select
from mlcore.selftest.runners import TensorRunner
from mlcore.selftest.timing import format_seconds, median_seconds

_BUDGET_SECONDS = 0.1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", nargs="?", choices=FAMILIES, help="one family of kernels (default: all)")
    parser.add_argument("--seed", type=int, metavar="N", help="time random sizes, not the standard ones")
    parser.add_argument("--filter", default="", metavar="TEXT", help="only the cases with TEXT in their name")


def run(arguments: argparse.Namespace) -> int:
    on_gpu = device.get_default_device() != "cpu"
    cases = select(arguments.kernel, arguments.seed, arguments.filter, on_gpu)
    facts, peak = describe(), device.peak_gflops()
    results = []
    with progress_bar("timing", len(cases)) as bar:
        for case in cases:
            results.append(_measure(case, peak))
            bar.update()

    if arguments.json:
        print_json({**facts, "peak_gflops": peak, "results": results})
    else:
        print(
            ("{gpu}." if on_gpu else "{processor}, {instruction_set}, threads: {threads}.").format(**facts),
            end=" ",
        )
        print(f"Measured peak: {peak:.0f} GFLOP/s.")
        print("Bandwidth is compared with a plain copy of the same working set.\n")
        print_table([_row(result) for result in results])
    return 0


def _seconds(case: Case) -> float:
    call = TensorRunner(mlcore).prepare(case)
    assert call is not None, "mlcore has every kernel"
    on_gpu = device.get_default_device() != "cpu"
    return median_seconds(call, _BUDGET_SECONDS, mlcore.cuda.synchronize if on_gpu else None)


def _measure(case: Case, peak_gflops: float) -> dict[str, Any]:
    seconds = _seconds(case)
    arithmetic, bandwidth = case.share_of_peak(seconds, peak_gflops, _seconds(copy_of(case)))
    return {
        "family": case.family,
        "case": case.name,
        "seconds": seconds,
        "gflops": case.flops / seconds / 1e9,
        "share_of_peak": arithmetic,
        "gigabytes_per_second": case.bytes_moved / seconds / 1e9,
        "share_of_copy": bandwidth,
    }


def _row(result: dict[str, Any]) -> dict[str, str]:
    return {
        "kernel": result["family"],
        "case": result["case"],
        "time": format_seconds(result["seconds"]),
        "GFLOP/s": f"{result['gflops']:.1f}",
        "of peak": f"{result['share_of_peak']:.0%}",
        "GB/s": f"{result['gigabytes_per_second']:.1f}",
        "of copy": f"{result['share_of_copy']:.0%}",
    }
