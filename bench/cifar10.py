"""Train ResNet-20 with Winograd, without it and in PyTorch, and fail if they differ by more than seeds do."""

import argparse
import importlib.util
import itertools
from collections.abc import Callable

import numpy as np

import mlcore
from bench.libraries.sequential import network, plain_loop
from bench.workloads import WORKLOADS, Step
from mlcore import models, nn, optim
from mlcore.cli.output import print_table
from mlcore.data import load_cifar10
from mlcore.selftest.runners import Array

_BATCH = 128
_RATE, _MOMENTUM = 0.05, 0.9


def _mlcore_step(weights: dict[str, Array], winograd: bool) -> Step:
    model = models.create("resnet20")
    model.load_state_dict(weights)
    optimizer = optim.SGD(model.parameters(), _RATE, momentum=_MOMENTUM)
    trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optimizer)

    def step(x: Array, y: Array) -> float:
        with mlcore.device.overridden(winograd=winograd):
            return float(trainer.step(x, y))

    return step


def _torch_step(weights: dict[str, Array]) -> Step:
    import torch

    model = network(torch.nn, WORKLOADS["resnet20"])
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, weights.values()), strict=True)))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), _RATE, momentum=_MOMENTUM)
    return plain_loop(
        lambda x, y: torch.nn.functional.cross_entropy(model(x), y), optimizer, torch.from_numpy
    )


_WAYS: dict[str, Callable[[dict[str, Array]], Step]] = {
    "Winograd": lambda weights: _mlcore_step(weights, winograd=True),
    "direct": lambda weights: _mlcore_step(weights, winograd=False),
    "PyTorch": _torch_step,
}


def _curves(x: Array, y: Array, seed: int, epochs: int) -> list[list[float]]:
    """Each way's mean loss by epoch, from the same weights and the same batches."""
    mlcore.manual_seed(seed)
    weights = models.create("resnet20").state_dict()
    rng, size = np.random.default_rng(seed), min(_BATCH, len(x))
    orders = [rng.permutation(len(x))[: len(x) // size * size].reshape(-1, size) for _ in range(epochs)]
    return [
        [float(np.mean([step(x[rows], y[rows]) for rows in order])) for order in orders]
        for step in (make_step(weights) for make_step in _WAYS.values())
    ]


def _distances(losses: Array) -> Array:
    """The root-mean-square difference by epoch, for each pair along the first dimension."""
    return np.array([np.sqrt(((a - b) ** 2).mean(0)) for a, b in itertools.combinations(losses, 2)])


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the folder with CIFAR-10's batches")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="how many to try (default: 3)")
    parser.add_argument("--epochs", type=int, default=2, metavar="N", help="for each run (default: 2)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.seeds < 2 or arguments.epochs < 1:
        raise ValueError("--seeds must be at least 2, and --epochs at least 1")
    if importlib.util.find_spec("torch") is None:
        raise ValueError("this comparison needs PyTorch: pip install torch")
    (x, y), _ = load_cifar10(arguments.folder)
    x = (x - x.mean((0, 2, 3), keepdims=True)) / x.std((0, 2, 3), keepdims=True)
    # By seed, way and epoch.
    losses = np.array([_curves(x, y, seed, arguments.epochs) for seed in range(arguments.seeds)])
    # Both compare two runs: the typical pair of seeds, and the pair of ways that is furthest apart.
    spread = np.sqrt((_distances(losses) ** 2).mean(0))
    gaps = _distances(losses.swapaxes(0, 1))
    print_table(
        [
            {
                "epoch": str(epoch + 1),
                **{way: f"{loss:.4f}" for way, loss in zip(_WAYS, losses[:, :, epoch].mean(0))},
                "between seeds": f"{spread[epoch]:.4f}",
                "between ways": f"{gaps[:, epoch].max():.4f}",
            }
            for epoch in range(arguments.epochs)
        ]
    )
    between_seeds, between_ways = np.sqrt((spread**2).mean()), np.sqrt((gaps**2).mean(1)).max()
    passed = bool(between_ways <= between_seeds)
    print(
        f"\nOver all epochs, runs differ by {between_ways:.4f} between ways and by {between_seeds:.4f} "
        f"between seeds (root mean square): {'met' if passed else 'MISSED'}"
    )
    return 0 if passed else 1
