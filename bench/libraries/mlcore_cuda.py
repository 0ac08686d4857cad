"""mlcore on the GPU."""

import contextlib

import mlcore
from bench.libraries.mlcore import RUNNER, batches, build, training_step

__all__ = ["RUNNER", "batches", "build", "training_step"]

mlcore.set_default_device("cuda")
finish = mlcore.cuda.synchronize
_precision = contextlib.ExitStack()


def describe() -> str:
    return f"mlcore {mlcore.__version__}, {mlcore.cuda.get_device_name()}"


def use_precision(name: str) -> None:
    _precision.close()
    _precision.enter_context(mlcore.device.precision(name))
