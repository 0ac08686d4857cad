"""Random changes to a batch of images (n, c, h, w), for `Trainer.fit(..., augment=[...])`.

Each image gets its own draw, from the generator that `mlcore.manual_seed` seeds.

>>> import numpy as np
>>> from mlcore.data import augment
>>> augment.Flip(p=1)(np.arange(3.0).reshape(1, 1, 1, 3)).tolist()
[[[[2.0, 1.0, 0.0]]]]
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcore import random
from mlcore._tensor import Tensor
from mlcore.compiler.spec import Shape
from mlcore.creation import Array, as_tensor
from mlcore.nn import arguments
from mlcore.nn.arguments import Sizes
from mlcore.ops.matmul import matmul
from mlcore.ops.noise import add_noise
from mlcore.ops.warp import Warp
from mlcore.tape import apply

__all__ = ["ColorJitter", "Flip", "Noise", "PaddedCrop", "ResizedCrop"]

_LUMA = np.array([0.299, 0.587, 0.114])  # the shares of red, green and blue in grey


@dataclass
class PaddedCrop:
    """Shifts each image by up to `padding` pixels along each side, and fills in with zeros."""

    padding: int = 4

    def __post_init__(self) -> None:
        arguments.integer("padding", self.padding, 0)

    def __call__(self, images: Any) -> Tensor:
        x = _images(images)
        maps = np.ones((len(x), 4), np.float32)
        maps[:, ::2] = random.generator().integers(-self.padding, self.padding + 1, (len(x), 2))
        return apply(Warp, (x.shape[2:],), x, maps)


@dataclass
class Flip:
    """Mirrors each image with probability `p`: from left to right or, if `vertical`, from top to bottom."""

    p: float = 0.5
    vertical: bool = False

    def __post_init__(self) -> None:
        arguments.fraction("p", self.p)

    def __call__(self, images: Any) -> Tensor:
        x = _images(images)
        mirror = (x.shape[2] - 1, -1, 0, 1) if self.vertical else (0, 1, x.shape[3] - 1, -1)
        flipped = random.generator().random((len(x), 1)) < self.p
        return apply(Warp, (x.shape[2:],), x, np.where(flipped, mirror, (0.0, 1.0, 0.0, 1.0)))


@dataclass
class ResizedCrop:
    """Scales a part of each image to `size`, by default the image's own.

    The part's share of the area is drawn from `scale`, and its width over its height from `ratio`. A part that
    wouldn't fit is cut to the image's side.
    """

    size: Sizes | None = None
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        if not (0 < self.scale[0] <= self.scale[1] <= 1 and 0 < self.ratio[0] <= self.ratio[1] < math.inf):
            raise ValueError(
                f"scale {self.scale} and ratio {self.ratio} must each rise from above 0, and scale end by 1"
            )
        self._size((1, 1))

    def _size(self, own: Shape) -> Shape:
        return own if self.size is None else arguments.sizes("size", self.size, 2, 1)

    def __call__(self, images: Any) -> Tensor:
        x, rng = _images(images), random.generator()
        sides, size = x.shape[2:], self._size(x.shape[2:])
        areas = rng.uniform(*self.scale, (len(x), 1)) * math.prod(sides)
        ratios = np.exp(rng.uniform(math.log(self.ratio[0]), math.log(self.ratio[1]), (len(x), 1)))
        parts = np.minimum(np.sqrt(areas * ratios ** np.array([-1, 1])), sides)  # heights and widths
        corners, steps = rng.random((len(x), 2)) * (sides - parts), parts / size
        return apply(Warp, (size,), x, np.stack([corners + (steps - 1) / 2, steps], -1).reshape(-1, 4))


@dataclass
class Noise:
    """Adds normal noise to every value. It takes rows of any shape."""

    std: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.std < math.inf:
            raise ValueError(f"std must be finite and not negative, but is {self.std}")

    def __call__(self, images: Any) -> Tensor:
        return add_noise(as_tensor(images), self.std)


@dataclass
class ColorJitter:
    """Scales brightness, contrast and saturation each by 1 ± up to its setting.

    It turns hues by up to `hue` of a circle. It takes grey or RGB images. Values aren't
    clipped, so their range doesn't matter.
    """

    brightness: float = 0.2
    contrast: float = 0.2
    saturation: float = 0.2
    hue: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            arguments.fraction(name, value)

    def __call__(self, images: Any) -> Tensor:
        x = _images(images)
        count, channels, height, width = x.shape
        if channels not in (1, 3):
            raise ValueError(f"ColorJitter takes images (n, c, h, w) with 1 or 3 channels, not {x.shape}")
        reach = np.array([self.brightness, self.contrast, self.saturation, self.hue]).reshape(4, 1, 1, 1)
        brightness, contrast, saturation, hue = reach * random.generator().uniform(-1, 1, (4, count, 1, 1))
        grey = np.tile(_LUMA, (3, 1)) if channels == 3 else np.ones((1, 1))
        colours = grey + (1 + saturation) * _turned(2 * np.pi * hue, grey)
        # Each image becomes one matrix times its pixels, plus another times its mean colour.
        pixels = x.reshape(count, channels, height * width)
        level = matmul(-(1 + brightness) * contrast * grey, pixels.mean(2, keepdim=True))
        return (matmul((1 + brightness) * (1 + contrast) * colours, pixels) + level).reshape(x.shape)


def _turned(angles: Array, grey: Array) -> Array:
    """Matrices that take the grey out of a colour, and turn what is left around the grey axis."""
    identity = np.eye(len(grey))
    quarter_turn = (np.roll(identity, 1, 0) - np.roll(identity, -1, 0)) / math.sqrt(3)
    return np.asarray((identity - grey) @ (np.cos(angles) * identity + np.sin(angles) * quarter_turn))


def _images(images: Any) -> Tensor:
    x = as_tensor(images)
    if x.ndim != 4:
        raise ValueError(f"this augmentation takes images (n, c, h, w), not shape {x.shape}")
    if x.shape[3] in (1, 3, 4) and x.shape[1] > 4 and x.shape[2] > 4:
        raise ValueError(
            f"images of shape {x.shape} look channels-last: in NumPy, use x.transpose(0, 3, 1, 2)"
        )
    return x
