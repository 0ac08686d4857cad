"""Input that is images: photos on disk, or arrays."""

import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from mlcore import export
from mlcore.creation import Array
from mlcore.data.photos import Photos
from mlcore.estimators import vision
from mlcore.estimators.inputs import Choice, Plan, Rows
from mlcore.estimators.pixels import Pictures, Pixels, as_pictures, value_range
from mlcore.export import Value

_SAMPLE = 200  # photos that are looked at for their size and colour
_FAR = 8  # times training's white: such values must be on another scale


@dataclass
class Images:
    """They are encoded as float32 (n, c, h, w) of one size, in which white is 1."""

    kind: ClassVar[str] = "images"

    channels: int
    height: int
    columns: int
    crop: float  # the share of the short side that is kept
    white: float  # in the training images
    is_picture: bool  # or else they had values well below 0, as standardised ones do

    @classmethod
    def learn(cls, x: Pictures, choice: Choice) -> Self:
        sample = x[np.unique(np.linspace(0, len(x) - 1, _SAMPLE).astype(int))]
        if isinstance(sample, Photos):
            sizes, low, white = sample.sizes(), 0.0, 255.0
            is_grey = sizes.max() <= vision.LARGEST_SMALL_SIDE and not np.ptp(sample.pixels(8), axis=1).any()
            channels = 1 if is_grey else 3
        else:
            assert not isinstance(x, Photos)
            sizes, channels = np.array([one.shape[1:] for one in sample]), max(map(len, sample))
            low, high = value_range(x)
            white = _white(max(high, -low), sample)
        height, width = np.median(sizes, 0).astype(int).tolist()
        is_picture = low >= -0.1 * white
        shape, crop = vision.wanted_shape(choice, (channels, height, width), is_picture)
        return cls(*shape, crop, white, is_picture)

    @property
    def names(self) -> None:
        return None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.columns

    @property
    def width(self) -> int:
        return self.channels * self.height * self.columns

    @property
    def used(self) -> dict[str, str]:
        return {}

    dropped = used

    def encode(self, x: Any, owner: str) -> Rows:
        if (pictures := as_pictures(x)) is None:
            found = f"has shape {x.shape}" if hasattr(x, "shape") else f"is a {type(x).__name__}"
            raise ValueError(
                f"this {owner} takes photos, or images in a list or an array such as (n, *{self.shape}), "
                f"but X {found}"
            )
        if getattr(x, "ndim", 0) == 3 and self._is_one_image(x.shape):
            raise ValueError(
                f"X has shape {tuple(x.shape)}, which looks like one image: pass X[None] or, "
                "if these are several grey images, X[:, None]"
            )
        return Pixels(pictures, self._white_of(pictures), self.shape, self.crop)

    def _is_one_image(self, shape: tuple[int, ...]) -> bool:
        return shape[2] <= 4 < self.columns or shape[0] == self.channels > 1

    def _white_of(self, x: Pictures) -> float:
        """As in training, unless these are clearly on the other of the two usual scales."""
        are_bytes = isinstance(x, Photos) or x[0].dtype == np.uint8
        if are_bytes and not self.is_picture:
            raise ValueError(
                "X holds levels from 0 to 255, but the model was fitted on images with negative values: "
                "pass an array that is scaled as those were"
            )
        if isinstance(x, Photos):
            return 255
        high = value_range(x)[1]
        if self.white == 1 and self.is_picture and (2 if are_bytes else 32) < high < 2 * 255:
            return 255
        if self.white == 255 and high <= 1 and _has_fractions(x):
            return 1
        if high > _FAR * self.white:
            warnings.warn(
                f"X's values reach {high:g}, but the model was fitted on values up to about {self.white:g}: "
                "scale them as those were",
                stacklevel=2,
            )
        return self.white

    def plan(self, choice: Choice, rows: Rows, outputs: int) -> Plan:
        return vision.plan(choice, rows, outputs)

    def graph(self) -> tuple[list[Value], Value]:
        images = export.graph_input("input", np.float32, [export.BATCH, *self.shape])
        if self.white in (1, 255):
            return [images], images
        scaled = export.node("Div", images, export.constant(self.white, np.float32))
        return [images], scaled.typed(np.float32, images.shape)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


def _white(largest: float, sample: Array) -> float:
    """Measurements that only happen to stay under 255 aren't levels: a faint one would pass for 0 to 1."""
    least = 16 if sample[0].dtype == np.uint8 else 240 if _has_fractions(sample) else 127
    if least < largest <= 255:
        return 255
    return 1 if 0.1 < largest <= 2 or not largest else largest


def _has_fractions(x: Array) -> bool:
    return any((image % 1).any() for image in x)
