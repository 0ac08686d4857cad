"""The networks that images get, and how long they train."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlcore import models, nn
from mlcore._tensor import Tensor
from mlcore.creation import Array, tensor
from mlcore.data import augment
from mlcore.estimators import recipes
from mlcore.estimators.folds import FOLDS
from mlcore.estimators.inputs import Choice, Plan, Recipe
from mlcore.estimators.pixels import Pixels
from mlcore.models.pretrained import A1_IN1K, REPOSITORIES, Preprocessing
from mlcore.nn import Module
from mlcore.train.fitting import augmentations

Shape = tuple[int, int, int]

LARGEST_SMALL_SIDE = 64  # larger images are photos
_FLAT_SIDE = 32  # the most, where pixels become a table's columns
_WIDTHS = (32, 64, 128, 128)
_WORK = 8e12  # the floating-point operations that the small network's training should take
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 40
_STATISTICS_VALUES = 2**22  # are enough for each channel's mean and deviation


class Standardise(Module):
    """An image network's first module. Nothing in it is trained."""

    def __init__(self, mean: Any, deviation: Any) -> None:
        for name, values in (("mean", mean), ("deviation", deviation)):
            self.register_buffer(name, tensor(np.asarray(values, np.float32).reshape(-1, 1, 1)))

    def forward(self, x: Any) -> Tensor:
        result: Tensor = (x - self.mean) / self.deviation
        return result


def wanted_shape(choice: Choice, shape: Shape, is_picture: bool) -> tuple[Shape, float]:
    """What images that are typically of this shape are resized to, and their crop.

    `is_picture` says that their values run from black to white.
    """
    model, channels, side = choice.model, shape[0], min(shape[1:])
    if isinstance(model, str) and model not in (known := (*recipes.MODELS, *models.names())):
        raise ValueError(
            f"for images, model must be one of {', '.join(known)}, or an nn.Module, not {model!r}"
        )
    suits_weights = is_picture and channels in (1, 3)
    if choice.pretrained is None:  # settled here, once the images are known
        is_photo = side > LARGEST_SMALL_SIDE or choice.fine_tune
        choice.pretrained = suits_weights and (model in list(REPOSITORIES) or (model == "auto" and is_photo))
    if choice.pretrained and isinstance(model, Module):
        raise ValueError(
            "pretrained is for a model's name: build a Module with models.create(name, pretrained=True)"
        )
    facts = _preprocessing(choice)
    if choice.fine_tune and (not facts or model in ("linear", "mlp")):
        raise ValueError(f"fine_tune=True needs pretrained weights and one of {', '.join(REPOSITORIES)}")
    if facts:
        if not suits_weights:
            raise ValueError(
                "pretrained weights take grey or RGB images with values from 0 to 1, or 0 to 255"
            )
        return (3, facts.size, facts.size), facts.crop
    is_large = isinstance(model, Module) or model in list(REPOSITORIES)
    most = A1_IN1K.size if is_large else _FLAT_SIDE if model in ("linear", "mlp") else LARGEST_SMALL_SIDE
    scale = min(1, most / math.sqrt(shape[1] * shape[2]))
    return (channels, max(1, round(shape[1] * scale)), max(1, round(shape[2] * scale))), 1.0


def _preprocessing(choice: Choice) -> Preprocessing | None:
    return A1_IN1K if choice.pretrained else getattr(choice.model, "preprocessing", None)


def plan(choice: Choice, rows: Pixels, outputs: int) -> Plan:
    if choice.model in ("linear", "mlp") or (choice.pretrained and not choice.fine_tune):
        return _head_alone(choice, outputs)
    rows.keep_decoded()
    return Plan(None, lambda _: [_whole_network(choice, rows)])


def _architecture(choice: Choice) -> str:
    return (
        choice.model if isinstance(choice.model, str) and choice.model not in recipes.MODELS else "resnet18"
    )


def _head_alone(choice: Choice, outputs: int) -> Plan:
    if choice.augment is not None:
        raise ValueError(
            "augment needs a network that sees the images in every epoch, as with fine_tune=True"
        )
    head, name = "mlp" if choice.model == "mlp" else "linear", _architecture(choice)
    trunk = _trunk(name, choice.pretrained) if choice.pretrained else nn.Flatten()
    source = f"pretrained {name}" if choice.pretrained else "pixels"
    return Plan(
        trunk, lambda features: recipes.on_features(head, source, features, outputs), head == "linear"
    )


def _whole_network(choice: Choice, rows: Pixels) -> Recipe:
    count, shape, facts = rows.shape[0], rows.image_shape, _preprocessing(choice)

    def front(training: Array) -> Module:
        if facts:
            return Standardise(facts.mean, facts.std)
        sample = rows[training[:: math.ceil(len(training) * math.prod(shape) / _STATISTICS_VALUES)]]
        deviation = sample.std((0, 2, 3), np.float64)
        return Standardise(sample.mean((0, 2, 3), np.float64), np.where(deviation > 0, deviation, np.inf))

    recipe = Recipe(
        name=_architecture(choice),
        front=front,
        body=partial(_named_network, _architecture(choice), choice.pretrained),
        epochs=int(np.clip(300_000 / count, _FEWEST_EPOCHS, _MOST_EPOCHS)),
        folds=1,
        rate=3e-3,
        batch_size=int(np.clip(count // 30, 16, 128 if min(shape[1:]) <= LARGEST_SMALL_SIDE else 32)),
        decay=0.05,
        augment=_augmentations(choice, shape),
    )
    if isinstance(choice.model, Module):
        recipe = replace(recipe, name="module", body=partial(recipes.copy_of, choice.model))
    if facts:  # most of it is right already
        epochs = int(np.clip(1500 / count, 2, 10))
        return replace(
            recipe, name=f"fine-tuned {recipe.name}", epochs=epochs, rate=1e-4, head_boost=30, batch_size=16
        )
    if choice.model != "auto":
        return recipe
    affordable = _WORK / (_training_operations(shape) * count * (FOLDS - 1) / FOLDS)
    epochs = int(np.clip(affordable, _FEWEST_EPOCHS, _MOST_EPOCHS))
    folds = int(np.clip(affordable / epochs / 4, 1, FOLDS))
    return replace(
        recipe, name="small convolutional network", body=_small_network, epochs=epochs, folds=folds, rate=1e-2
    )


def _augmentations(choice: Choice, shape: Shape) -> list[Callable[[Any], Any]]:
    """A small shift changes no class. A flip could, and so could a shift change a quantity."""
    if choice.augment is not None:
        return augmentations(choice.augment)
    shift = min(shape[1:]) // 12
    return [augment.PaddedCrop(shift)] if choice.classifies and shift else []


def _trunk(name: str, weights: Any) -> Module:
    """Images -> the features under a pretrained network's head."""
    network = models.create(name, pretrained=weights)
    network.fc = nn.Identity()
    return nn.Sequential(Standardise(A1_IN1K.mean, A1_IN1K.std), network).eval().freeze()


def _named_network(name: str, weights: Any, shape: tuple[int, ...], constant: Array) -> Module:
    settings: dict[str, Any] = {} if name.startswith("resnet") else {"image_size": shape[1:]}
    network = models.create(
        name, pretrained=weights, in_channels=shape[0], num_classes=len(constant), **settings
    )
    if weights:
        network.fc = recipes.linear(network.fc.weight.shape[1:], constant)
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):  # a small batch's statistics would be worse than ImageNet's
                layer.freeze()
    return network


def _stages(shape: tuple[int, ...]) -> list[tuple[int, int, int, int]]:
    """Of the small network: the channels in and out, and the height and width before pooling."""
    channels, height, width = shape
    stages: list[tuple[int, int, int, int]] = []
    for out in _WIDTHS:
        if not stages or (min(height, width) >= 4 and (len(stages) < 3 or min(height, width) > 4)):
            stages.append((channels, out, height, width))
            channels, height, width = out, math.ceil(height / 2), math.ceil(width / 2)
    return stages


def _training_operations(shape: Shape) -> int:
    """For one image: three passes of 3 x 3 multiplications and additions, and as many as 16 channels' for the rest."""
    return sum(54 * (ins + 16) * outs * height * width for ins, outs, height, width in _stages(shape))


def _small_network(shape: tuple[int, ...], constant: Array) -> Module:
    layers: list[Module] = []
    for ins, outs, height, width in _stages(shape):
        layers += nn.Conv2d(ins, outs, 3, padding=1, bias=False), nn.BatchNorm2d(outs), nn.ReLU()
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
        features = outs * math.ceil(height / 2) * math.ceil(width / 2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), recipes.linear((features,), constant))
