"""Time training on several MPI ranks, and beside another training on the same cores."""

import argparse
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from bench import harness
from mlcore import get_num_threads
from mlcore.cli.output import print_table
from mlcore.selftest.timing import format_seconds

_ROUNDS = 3
_STEPS = {"tabular": 10_000, "mlp": 1000, "lenet5": 200, "resnet20": 10}  # about a second's
_RANKS_TARGET, _SHARING_TARGET = 0.85, 2.5


def run(arguments: argparse.Namespace) -> int:
    if shutil.which("mpiexec") is None:
        raise ValueError("this needs MPI: pip install '.[mpi]' mpich")
    cores = get_num_threads()
    print("## Ranks of one thread each\n")
    counts = [2**power for power in range(1, cores.bit_length())]
    print_table([_ranks_row(name, count) for name in _STEPS for count in counts])
    print(f"\n## Two trainings at once, each with {cores} threads\n")
    print_table([_sharing_row(name) for name in _STEPS])
    return 0


def _ranks_row(name: str, count: int) -> dict[str, str]:
    rounds = [[_time(name, ranks=ranks) for ranks in (1, count)] for _ in range(_ROUNDS)]
    alone, shared = map(statistics.median, zip(*rounds))
    return {
        "workload": name,
        "ranks": str(count),
        "one rank": format_seconds(alone),
        "all": format_seconds(shared),
        "speed-up": f"{alone / shared:.2f}x",
        "target": harness.verdict(alone / shared, _RANKS_TARGET * count) if name == "resnet20" else "",
    }


def _sharing_row(name: str) -> dict[str, str]:
    rounds = [[_time(name, copies=copies) for copies in (1, 2)] for _ in range(_ROUNDS)]
    alone, beside = map(statistics.median, zip(*rounds))
    return {
        "workload": name,
        "alone": format_seconds(alone),
        "the slower of two": format_seconds(beside),
        "slowdown": f"{beside / alone:.2f}x",
        "target": f"{_SHARING_TARGET}x: {'met' if beside / alone <= _SHARING_TARGET else 'MISSED'}",
    }


def _time(name: str, ranks: int = 0, copies: int = 1) -> float:
    """A step's mean seconds, in the slowest copy. They all start at the same moment."""
    command = [sys.executable, "-m", "bench.trainee", name, str(_STEPS[name]), str(int(ranks > 0))]
    launcher = ["mpiexec", "-n", str(ranks)] if ranks else []
    processes = [
        subprocess.Popen(
            launcher + command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parent.parent,
            env=harness.environment("mlcore") | ({"OMP_NUM_THREADS": "1"} if ranks else {}),
            bufsize=0,
        )
        for _ in range(copies)
    ]
    for process in processes:
        assert process.stdout
        process.stdout.readline()
    for process in processes:
        assert process.stdin
        process.stdin.write(b"go\n")
    return max(float(process.communicate()[0]) for process in processes)
