"""Seeded fuzzing: python tests/fuzz [--seconds N] [--first SEED] [--cases N]. .ci/fuzz runs it under the sanitizers.

A worker says each seed before it tries it, so a crash or a hang is reported with its seed, and the rest goes on.
"""

import argparse
import faulthandler
import itertools
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

HANG_SECONDS = 60
MOST_BYTES = 3 << 30


def work(first, last, seconds):
    import calls
    import readers

    import mlcore

    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # which reserves terabytes, and has its own limit
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    deadline = time.monotonic() + seconds
    targets = [calls.chain] * 4 + [readers.idx, readers.cifar, readers.model_file, readers.checkpoint]
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, range(first, last)):
        print(seed, flush=True)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        rng = random.Random(seed)
        mlcore.manual_seed(seed)
        isa, threads = rng.choice(mlcore.device.instruction_sets()), rng.choice([1, 1, 2, 3, 7])
        with (
            mlcore.device.overridden(isa, threads, poison=True, device="cpu"),
            tempfile.TemporaryDirectory() as folder,
        ):
            rng.choice(targets)(rng, Path(folder))


def supervise(first, last, seconds):
    deadline, start, failures = time.monotonic() + seconds, first, []
    while start < last and (left := deadline - time.monotonic()) > 0 and len(failures) < 20:
        command = [sys.executable, __file__, "--worker", f"--first={start}", f"--cases={last - start}"]
        worker = subprocess.run([*command, f"--seconds={left}"], stdout=subprocess.PIPE)
        start = int([start, *worker.stdout.split()][-1]) + 1
        if worker.returncode:
            failures.append(start - 1)
            print(
                f"FAILED with status {worker.returncode}. To repeat it: --first {start - 1} --cases 1",
                flush=True,
            )
    print(f"{start - first:,} cases from seed {first}, of which {len(failures)} failed")
    return bool(failures)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=float("inf"))
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--cases", type=int, default=10**12)
parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
arguments = parser.parse_args()
run = work if arguments.worker else supervise
sys.exit(run(arguments.first, arguments.first + arguments.cases, arguments.seconds))
