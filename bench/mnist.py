"""Train two networks on MNIST, and fail if either falls short of its test accuracy."""

import argparse
import math
from time import perf_counter

import mlcore
from mlcore import models, nn, optim
from mlcore.cli.output import print_table
from mlcore.data import load_mnist
from mlcore.optim.lr_scheduler import OneCycleLR
from mlcore.selftest.timing import format_seconds

_BATCH = 128


def _sigmoid_network(total_steps: int) -> mlcore.Trainer:
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.Sigmoid(), nn.Linear(256, 10))
    return mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), lr=0.5))


def _lenet5(total_steps: int) -> mlcore.Trainer:
    model = models.create("lenet5")
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
    scheduler = OneCycleLR(optimizer, max_lr=0.1, total_steps=total_steps)
    return mlcore.Trainer(model, nn.CrossEntropyLoss(), optimizer, scheduler=scheduler)


# name, trainer, epochs, least accuracy
_RUNS = [("784-256-10, sigmoid", _sigmoid_network, 15, 0.965), ("LeNet-5", _lenet5, 10, 0.99)]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the folder with MNIST's four files")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the weights and the shuffling")


def run(arguments: argparse.Namespace) -> int:
    (x, y), (x_test, y_test) = load_mnist(arguments.folder)
    rows, passed = [], True
    for name, make_trainer, epochs, least in _RUNS:
        mlcore.manual_seed(arguments.seed)
        trainer = make_trainer(epochs * math.ceil(len(x) / _BATCH))
        start = perf_counter()
        trainer.fit(x, y, epochs=epochs, batch_size=_BATCH, progress=False)
        seconds = perf_counter() - start
        accuracy = float((trainer.predict(x_test).argmax(axis=1) == y_test).mean())
        passed &= accuracy >= least
        rows.append(
            {
                "network": name,
                "epochs": str(epochs),
                "time": format_seconds(seconds),
                "test accuracy": f"{accuracy:.2%}",
                "target": f"{least:.1%}: {'met' if accuracy >= least else 'MISSED'}",
            }
        )
    print_table(rows)
    return 0 if passed else 1
