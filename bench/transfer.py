"""Time `mlcore train` on a folder of photos beside the same job in PyTorch, each from start to exit."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from bench import harness
from mlcore.cli.output import print_table
from mlcore.selftest.timing import format_seconds

_ROUNDS, _TARGET = 5, 2.0


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", help="with train/ and val/, which have a subfolder for each class"
    )


def run(arguments: argparse.Namespace) -> int:
    seconds: dict[str, list[float]] = {"mlcore": [], "torch": []}
    scores = {}
    with tempfile.TemporaryDirectory() as scratch:
        out, folder = os.path.join(scratch, "model"), os.path.abspath(arguments.folder)
        commands = {
            "mlcore": ["mlcore", "train", folder, "--json", "--out", out],
            "torch": ["bench.libraries.torch_transfer", folder, out],
        }
        for _ in range(1 + _ROUNDS):  # the first downloads the weights, and warms the disk's cache
            for library, command in commands.items():
                start = perf_counter()
                output = subprocess.check_output(
                    [sys.executable, "-m", *command],
                    cwd=Path(__file__).parent.parent,
                    env=harness.environment(library),
                )
                seconds[library].append(perf_counter() - start)
                scores[library] = json.loads(output)["score"]
    medians = {library: statistics.median(times[1:]) for library, times in seconds.items()}
    harness.print_setup([], _ROUNDS)
    print_table(
        [
            {"library": name, "accuracy": f"{scores[name]:.3f}", "time": format_seconds(medians[name])}
            for name in medians
        ]
    )
    ratio = medians["torch"] / medians["mlcore"]
    print(f"\nRatio: **{ratio:.2f}x**, target {harness.verdict(ratio, _TARGET)}")
    return 0
