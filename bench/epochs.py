"""Time `fit` beside its steps alone, with shuffling and, for images, augmentation."""

import argparse
import statistics
from time import perf_counter

import numpy as np

from bench.libraries.mlcore import build
from bench.workloads import LEARNING_RATE, MOMENTUM, WORKLOADS, Workload
from mlcore import Trainer, nn, optim
from mlcore.cli.output import print_table
from mlcore.data import augment
from mlcore.selftest.timing import format_seconds

_ROUNDS = 5
_STEPS = {
    "tabular": 2000,
    "mlp": 300,
    "lenet5": 100,
    "convnet": 30,
    "resnet20": 8,
    "resnet18": 3,
}  # in an epoch


def run(arguments: argparse.Namespace) -> int:
    print_table([_measure(WORKLOADS[name], steps) for name, steps in _STEPS.items()])
    return 0


def _measure(workload: Workload, steps: int) -> dict[str, str]:
    model, rng, size = build(workload), np.random.default_rng(0), workload.batch
    trainer = Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM))
    x = rng.random((steps * size, *workload.input_shape), dtype=np.float32)
    y = rng.integers(workload.classes, size=len(x))
    crop = augment.ResizedCrop() if x.shape[-1] > 64 else augment.PaddedCrop()
    changes = [crop, augment.Flip()] if x.ndim == 4 else None
    batches = [(x[i : i + size], y[i : i + size]) for i in range(0, len(x), size)]
    alone, fitted = [], []
    for _ in range(_ROUNDS + 1):  # the first warms up
        start = perf_counter()
        for batch in batches:
            float(trainer.step(*batch))
        middle = perf_counter()
        trainer.fit(x, y, epochs=1, batch_size=size, augment=changes, progress=False)
        alone.append(middle - start)
        fitted.append(perf_counter() - middle)
    extra = statistics.median(fit / bare for fit, bare in zip(fitted[1:], alone[1:])) - 1
    return {
        "workload": workload.name,
        "steps": str(steps),
        "steps alone": format_seconds(statistics.median(alone[1:])),
        "fit": format_seconds(statistics.median(fitted[1:])),
        "extra": f"{extra:+.0%}",
    }
