"""Input that is images: photos on disk, or arrays."""

import dataclasses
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


@dataclass
class Images:
    """They are encoded as float32 (n, c, h, w) of one size, in which white is 1."""

    kind: ClassVar[str] = "images"

    channels: int
    height: int
    columns: int
    crop: float  # the share of the short side that is kept
    white: float  # in the training images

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
            white = _white(max(high, -low), sample[0].dtype)
        height, width = np.median(sizes, 0).astype(int).tolist()
        shape, crop = vision.wanted_shape(choice, (channels, height, width), low >= -0.1 * white)
        return cls(*shape, crop, white)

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
        pictures = (
            x if getattr(x, "dtype", None) == np.dtype(object) and np.ndim(x[0]) == 3 else as_pictures(x)
        )
        if pictures is None:
            found = f"has shape {x.shape}" if hasattr(x, "shape") else f"is a {type(x).__name__}"
            raise ValueError(
                f"this {owner} takes photos, or images such as (n, *{self.shape}), but X {found}"
            )
        white = 255 if isinstance(pictures, Photos) else self._white_of(pictures)
        return Pixels(pictures, white, self.shape, self.crop)

    def _white_of(self, x: Array) -> float:
        """As in training, unless these are clearly on the other of the two usual scales."""
        high = value_range(x)[1]
        if self.white == 1 and high > 32:
            return 255
        if self.white == 255 and high <= 1 and any((image % 1).any() for image in x):
            return 1
        return self.white

    def plan(self, choice: Choice, rows: Rows, outputs: int) -> Plan:
        return vision.plan(choice, rows, outputs)

    def graph(self) -> tuple[list[Value], Value]:
        images = export.graph_input("input", np.float32, [export.BATCH, *self.shape])
        return [images], images

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


def _white(largest: float, dtype: np.dtype[Any]) -> float:
    if largest <= 255 and largest > (16 if dtype == np.uint8 else 127):
        return 255
    return 1 if 0.1 < largest <= 2 or not largest else largest
