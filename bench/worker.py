"""The process that holds one library. It answers pickled `(method, arguments)` until its input closes."""

import os
import pickle
import re
import resource
import sys
from contextlib import nullcontext
from importlib import import_module, util
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bench.workloads import Workload
    from mlcore.selftest.benchmarks import Case
    from mlcore.selftest.timing import Run


class Service:
    """What the parent can ask of `bench.libraries.<library>`."""

    run: "Run"

    def __init__(self, library: str) -> None:
        self.library = import_module(f"bench.libraries.{library}")

    def describe(self) -> str:
        return str(self.library.describe())

    def use_precision(self, name: str) -> None:
        self.library.use_precision(name)

    def prepare_kernel(self, case: "Case") -> bool:
        """Get ready to time `case`, if the library has that kernel."""
        with getattr(self.library, "kernel_context", nullcontext)():
            self.run = self.library.RUNNER.prepare(case)
        if self.run is not None:
            self.run()  # whatever compiles on first use does so now
        return self.run is not None

    def prepare_step(self, workload: "Workload", compiled: bool) -> float:
        """Get ready to time `workload`. Returns the seconds from a built model to the first step's end."""
        model, batches = self.library.build(workload), self.library.batches(workload)
        start = perf_counter()
        step = self.library.training_step(model, compiled)
        self.run = lambda: step(*next(batches))
        self.run()
        return perf_counter() - start

    def time(self, budget: float) -> float:
        from mlcore.selftest.timing import median_seconds

        return median_seconds(self.run, budget, getattr(self.library, "finish", None))

    def loss(self) -> object:
        return self.run()

    def peak_bytes(self) -> int:
        status = Path("/proc/self/status")  # Linux's ru_maxrss would count the parent's memory before exec
        if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
            return int(peak[1]) * 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(library: str) -> None:
    os.setpgrp()  # in a group of its own, a stopped worker is hung up on if the parent dies
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what a library prints must not get among the replies

    if not library.startswith("mlcore") and (spec := util.find_spec("mlcore")):
        # A peer needs mlcore's cases and timer, but neither its native code nor its OpenMP runtime.
        # So the package is registered without being run, and this file imports from it only afterwards.
        sys.modules["mlcore"] = util.module_from_spec(spec)

    service = Service(library)
    requests = os.fdopen(0, "rb")
    while requests.peek():
        method, arguments = pickle.load(requests)
        pickle.dump(getattr(service, method)(*arguments), replies)


if __name__ == "__main__":
    main(sys.argv[1])
