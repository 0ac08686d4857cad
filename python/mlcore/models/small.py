"""Two small convolutional networks for digits."""

import math

from mlcore import nn
from mlcore.nn import arguments
from mlcore.nn.arguments import Sizes


def lenet5(num_classes: int = 10, in_channels: int = 1, image_size: Sizes = 28) -> nn.Module:
    """LeCun et al.'s (1998) layer sizes, with ReLU and max pooling."""
    return nn.Sequential(
        *_stage(nn.Conv2d(in_channels, 6, 5, padding=2)),
        *_stage(nn.Conv2d(6, 16, 5)),
        nn.Flatten(),
        nn.Linear(16 * _pixels_left(image_size, border=2), 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )


def convnet(num_classes: int = 10, in_channels: int = 1, image_size: Sizes = 28) -> nn.Module:
    return nn.Sequential(
        *_stage(nn.Conv2d(in_channels, 32, 3, padding=1)),
        *_stage(nn.Conv2d(32, 64, 3, padding=1)),
        nn.Flatten(),
        nn.Linear(64 * _pixels_left(image_size, border=0), 128),
        nn.ReLU(),
        nn.Linear(128, num_classes),
    )


def _stage(convolution: nn.Module) -> list[nn.Module]:
    return [convolution, nn.ReLU(), nn.MaxPool2d(2)]


def _pixels_left(image_size: Sizes, border: int) -> int:
    """After two stages, which quarter each side and then take `border` off it."""
    sides = arguments.sizes("image_size", image_size, 2, 1)
    if min(sides) // 4 <= border:
        raise ValueError(f"image_size must be at least {4 * border + 4} on each side, not {image_size}")
    return math.prod(int(side) // 4 - border for side in sides)
