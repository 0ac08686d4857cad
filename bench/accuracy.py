"""Train the networks that have a published test error, and fail if one falls short of it."""

import argparse
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import mlcore
from mlcore import models, nn, optim
from mlcore.cli.output import print_table
from mlcore.creation import Array
from mlcore.data import augment, load_cifar10, load_mnist
from mlcore.optim.lr_scheduler import MultiStepLR, OneCycleLR
from mlcore.selftest.timing import format_seconds

_BATCH = 128

Training = Callable[[nn.Module, Array, Array], mlcore.Trainer]


def _one_cycle(model: nn.Module, x: Array, y: Array, epochs: int, smoothing: float) -> mlcore.Trainer:
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
    scheduler = OneCycleLR(optimizer, max_lr=0.1, total_steps=epochs * math.ceil(len(x) / _BATCH))
    trainer = mlcore.Trainer(
        model, nn.CrossEntropyLoss(label_smoothing=smoothing), optimizer, scheduler=scheduler
    )
    trainer.fit(x, y, epochs, _BATCH)
    return trainer


def _as_he_et_al(model: nn.Module, x: Array, y: Array) -> mlcore.Trainer:
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
    scheduler = MultiStepLR(optimizer, [32_000, 48_000], gamma=0.1)
    trainer = mlcore.Trainer(
        model, nn.CrossEntropyLoss(), optimizer, scheduler=scheduler, schedule_every="batch"
    )
    epochs = round(64_000 / math.ceil(len(x) / _BATCH))
    trainer.fit(x, y, epochs, _BATCH, augment=[augment.PaddedCrop(4), augment.Flip()])
    return trainer


def _dense(*widths: int) -> nn.Module:
    model = nn.Sequential(nn.Flatten())
    for ins, outs in zip((784, *widths), widths):
        model.extend([nn.Linear(ins, outs), nn.ReLU()])
    return model.append(nn.Linear(widths[-1], 10))


@dataclass
class Run:
    data: str
    network: str
    build: Callable[[], nn.Module]
    train: Training
    published: float  # the test error
    allowance: float = 0.0


def _epochs(count: int, smoothing: float = 0.0) -> Training:
    return functools.partial(_one_cycle, epochs=count, smoothing=smoothing)


_RUNS = [
    Run("mnist", "784-800-10", lambda: _dense(800), _epochs(20, smoothing=0.1), 0.016),
    Run("mnist", "LeNet-5", lambda: models.create("lenet5"), _epochs(10), 0.0095),
    Run("fashion", "784-256-128-100-10", lambda: _dense(256, 128, 100), _epochs(20), 1 - 0.8833),
    Run("fashion", "two convolutions", lambda: models.create("convnet"), _epochs(10), 1 - 0.916),
    Run(
        "cifar10",
        "ResNet-20",
        lambda: models.create("resnet20", shortcut="zero-padding"),
        _as_he_et_al,
        published=0.0875,
        allowance=0.005,
    ),
]
_NAMES = {"mnist": "MNIST", "fashion": "Fashion-MNIST", "cifar10": "CIFAR-10"}


def configure(parser: argparse.ArgumentParser) -> None:
    for data, name in _NAMES.items():
        parser.add_argument(f"--{data}", metavar="FOLDER", help=f"the folder with {name}'s files")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the weights and the shuffling")


def _test_error(run: Run, folder: str) -> float:
    if run.data == "cifar10":
        (x, y), (x_test, y_test) = load_cifar10(folder)
        mean, std = x.mean(0), x.std()  # the paper subtracts each pixel's mean
        x, x_test = (x - mean) / std, (x_test - mean) / std
    else:
        (x, y), (x_test, y_test) = load_mnist(folder)
    return float((run.train(run.build(), x, y).predict(x_test).argmax(1) != y_test).mean())


def run(arguments: argparse.Namespace) -> int:
    runs = [run for run in _RUNS if getattr(arguments, run.data)]
    if not runs:
        raise ValueError("give at least one of --mnist, --fashion and --cifar10")
    rows = []
    for each in runs:
        mlcore.manual_seed(arguments.seed)
        start = perf_counter()
        error = _test_error(each, getattr(arguments, each.data))
        rows.append(
            {
                "data": _NAMES[each.data],
                "network": each.network,
                "time": format_seconds(perf_counter() - start),
                "test error": f"{error:.2%}",
                "published": f"{each.published:.2%}",
                "target": "met" if round(error - each.published - each.allowance, 6) <= 0 else "MISSED",
            }
        )
    print_table(rows)
    return int(any(row["target"] == "MISSED" for row in rows))
