"""The networks that a table gets, and how long they train."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from mlcore import device, nn
from mlcore.creation import Array, zeros
from mlcore.estimators import features
from mlcore.estimators.folds import FOLDS
from mlcore.estimators.inputs import Recipe, Rows
from mlcore.nn import Module

MODELS = ("auto", "linear", "mlp")

_WIDTH, _DEPTH, _DROPOUT = 128, 3, 0.15
_RATE, _DECAY = 1e-2, 0.25
_MOST_BINS, _MOST_RAMPS = 48, 768  # for one number, and for all
_WORK = 1e11  # the floating-point operations that one network should take
_FEWEST_EPOCHS, _MOST_EPOCHS, _MOST_STEPS = 5, 60, 3000


def for_table(model: str | Module, rows: Rows, levels: Sequence[int], outputs: int) -> list[Recipe]:
    """`rows` ends with categories that have these numbers of levels."""
    count, numbers = rows.shape[0], rows.shape[1] - len(levels)
    width, batch_size = numbers + sum(levels), int(np.clip(count // 20, 32, 256))

    def front(robust: bool, bins: int = 0, plain: bool = False) -> Callable[[Array], Module]:
        return lambda training: features.learn(rows[training], levels, robust, bins, plain)

    def mlp(name: str, bins: int) -> Recipe:
        weights = _WIDTH * (width + numbers * bins + (_DEPTH - 1) * _WIDTH + outputs)
        epochs, folds = _schedule(count, batch_size, weights)
        return Recipe(
            name, front(True, bins), _mlp, epochs, folds, rate=_RATE, batch_size=batch_size, decay=_DECAY
        )

    if isinstance(model, Module):  # its cost isn't known, and a lower rate suits more kinds of network
        body, epochs = partial(copy_of, model), int(np.clip(10_000 * batch_size / count, _FEWEST_EPOCHS, 200))
        return [Recipe("module", front(False, plain=True), body, epochs, 1, rate=3e-3, batch_size=batch_size)]
    if model not in MODELS:
        raise ValueError(f"for a table, model must be 'auto', 'linear', 'mlp' or an nn.Module, not {model!r}")
    solved = Recipe("linear", front(False), linear, _iterations(rows, width, outputs), FOLDS, is_linear=True)
    bins = 0 if sparse.issparse(rows) or not numbers else min(_MOST_BINS, _MOST_RAMPS // numbers, count // 30)
    mlps = [mlp("mlp", 0), *([mlp("mlp on bins", bins)] if bins >= 4 else [])]
    return {"auto": [solved, *mlps], "linear": [solved], "mlp": mlps}[model]


def on_features(model: str, source: str, rows: Rows, outputs: int) -> list[Recipe]:
    """For a trunk's outputs, which are too many and too alike for bins."""
    first = for_table(model, rows, [], outputs)[0]
    return [replace(first, name=f"{first.name} on {source}")]


def _iterations(rows: Rows, width: int, outputs: int) -> int:
    """Of L-BFGS, for each penalty. One costs a little for a value, more for an output, and most for a weight."""
    cost = rows.size + (20 * rows.shape[0] + 100 * width) * outputs
    return int(np.clip(2e7 / cost, 15, 200))


def _schedule(rows: int, batch_size: int, weights: int) -> tuple[int, int]:
    """An MLP's epochs and folds. A larger table gets fewer epochs, and then fewer networks."""
    training = rows * (FOLDS - 1) / FOLDS
    affordable = _WORK / (6 * weights * training)
    useful = min(_MOST_EPOCHS, _MOST_STEPS / math.ceil(training / batch_size))
    epochs = max(_FEWEST_EPOCHS, min(useful, affordable))
    return round(epochs), int(np.clip(2 * FOLDS * affordable / epochs, 2, FOLDS))


def linear(shape: tuple[int, ...], constant: Array) -> Module:
    """It starts as the best constant prediction."""
    layer = nn.Linear(shape[0], len(constant))
    layer.load_state_dict({"weight": np.zeros(layer.weight.shape), "bias": constant})
    return layer


def _mlp(shape: tuple[int, ...], constant: Array) -> Module:
    layers: list[Module] = []
    for width in [shape[0], *[_WIDTH] * (_DEPTH - 1)]:
        layers += nn.Linear(width, _WIDTH), nn.SiLU(), nn.Dropout(_DROPOUT)
    return nn.Sequential(*layers, linear((_WIDTH,), constant))


def copy_of(model: Module, shape: tuple[int, ...], constant: Array) -> Module:
    body = deepcopy(model).to(device.get_default_device()).eval()
    needs = (
        f"model must turn a batch of shape {(2, *shape)} into one of shape {(2, len(constant))} for this data"
    )
    try:
        result = body(zeros(2, *shape))
    except ValueError as error:
        raise ValueError(f"{needs}, but: {error}") from error
    if (found := getattr(result, "shape", type(result).__name__)) != (2, len(constant)):
        raise ValueError(f"{needs}, but it gives {found}")
    if not any(parameter.requires_grad for parameter in body.parameters()):
        raise ValueError(f"model has no parameter to train: {model!r:.200}")
    return body
