"""Optimizer updates: eager, and fused into the weight gradient of a compiled step."""

from collections.abc import Iterator
from typing import Any

from numpy.random import Generator

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim, reference

from .case import EPSILON, Array, Case, Expected, Problem
from .inputs import EDGES, Shape, normal, whole

_STEPS = 3
_SETTINGS: list[tuple[str, dict[str, Any]]] = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.8, 0.95), "eps": 0.01, "weight_decay": 0.1}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.1}),
]


def _eager(shape: Shape, name: str, settings: dict[str, Any]) -> Case:
    def pose(rng: Generator) -> Problem:
        start = normal(*shape).draw(rng)
        gradients = [normal(*shape).draw(rng) for _ in range(_STEPS)]

        def solve() -> list[Array]:
            parameter = nn.Parameter(mlcore.tensor(start))
            optimizer = getattr(optim, name)([parameter], **settings)
            for gradient in gradients:
                optimizer.zero_grad()
                (parameter * mlcore.tensor(gradient)).sum().backward()
                optimizer.step()
            return [parameter.detach().numpy()]

        end = getattr(reference, name.lower())(start, gradients, **settings)
        return Problem(solve, [Expected("the parameter", end, 16 * EPSILON * (abs(end) + 1))])

    return Case("update", f"{name}({list(shape)}, {settings})", pose)


def _compiled(layer: str, x_shape: Shape, weight_shape: Shape, settings: dict[str, Any]) -> Case:
    """SGD on the loss sum(layer(x) * dy). Whole numbers and settings that are powers of two keep it exact."""

    def pose(rng: Generator) -> Problem:
        x = whole(*x_shape).draw(rng)
        starts = [whole(*weight_shape).draw(rng), whole(weight_shape[0]).draw(rng)]
        y = getattr(reference, layer)(x, *starts)
        dys = [whole(*y.shape).draw(rng) for _ in range(_STEPS)]

        def solve() -> list[Array]:
            parameters = [nn.Parameter(mlcore.tensor(start)) for start in starts]
            step = mlcore.train_step(
                lambda x, dy: (getattr(F, layer)(x, *parameters) * dy).sum(),
                optim.SGD(parameters, **settings),
            )
            for dy in dys:
                step(mlcore.tensor(x), mlcore.tensor(dy))
            return [parameter.detach().numpy() for parameter in parameters]

        # The layer is linear, so these gradients don't depend on the parameters.
        _, *gradients = zip(
            *(getattr(reference, f"{layer}_gradient")(dy, x, *starts) for dy in dys), strict=True
        )
        ends = [reference.sgd(start, each, **settings) for start, each in zip(starts, gradients, strict=True)]
        return Problem(solve, [Expected("the weight", ends[0], 0), Expected("the bias", ends[1], 0)])

    return Case("update", f"compiled SGD({layer}({list(x_shape)}, {list(weight_shape)}), {settings})", pose)


def cases() -> Iterator[Case]:
    for name, settings in _SETTINGS:
        for shape in ((), (67,), (5, 3, 3, 3)):
            yield _eager(shape, name, settings)
    for name, settings in (_SETTINGS[3], _SETTINGS[6]):
        for size in (*EDGES, 150_001):
            yield _eager((size,), name, settings)
    for settings in ({"lr": 0.25}, {"lr": 0.5, "momentum": 0.5, "weight_decay": 0.25}):
        for rows, inputs, outputs in ((1, 5, 3), (9, 33, 17), (20, 3, 40), (1100, 19, 25), (64, 300, 130)):
            yield _compiled("linear", (rows, inputs), (outputs, inputs), settings)
        yield _compiled("conv2d", (6, 17, 12, 12), (20, 17, 3, 3), settings)
