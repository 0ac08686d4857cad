"""Images in the forms that people have them, and as rows that are decoded and resized a batch at a time."""

import os
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from mlcore.creation import Array
from mlcore.data.photos import Photos, as_shown, centre

# Photos; an array (n, c, h, w); or an array of objects, each (c, h, w), of mixed sizes.
type Pictures = Photos | Array

_MOST_KEPT_BYTES = 2**29  # of decoded photos. Beyond that, each is decoded whenever it is needed
_LUMA = np.float32([0.299, 0.587, 0.114])


def as_pictures(x: Any) -> Pictures | None:
    """None if `x` is something else, such as a table."""
    if isinstance(x, (pd.Series, np.ndarray)) and x.ndim == 1 and x.dtype.kind in "OU":
        x = x.tolist()
    if isinstance(x, (list, tuple)) and x:
        if _is_path(x[0]):
            return Photos(x)
        if isinstance(x[0], Image.Image) or np.ndim(x[0]) > 1:
            return _joined([_channels_first(np.asarray(_plain(one))[None])[0] for one in x])
    if isinstance(x, Photos):
        if not len(x):
            raise ValueError("X holds no photos")
        return x
    return _channels_first(np.asarray(x)) if getattr(x, "ndim", 0) > 2 else None


def _is_path(item: Any) -> bool:
    if isinstance(item, str):
        return os.path.splitext(item)[1].lower() in Image.registered_extensions()
    return isinstance(item, os.PathLike)


def _plain(image: Any) -> Any:
    """One of Pillow's looks as its file would in `Photos`."""
    return as_shown(image.copy()) if isinstance(image, Image.Image) else image


def _channels_first(x: Array) -> Array:
    if x.ndim > 4 or not x.size or x.dtype.kind not in "biuf":
        raise ValueError(
            f"images must be numbers of shape (n, h, w), (n, c, h, w) or (n, h, w, c), not {x.dtype} {x.shape}"
        )
    if x.ndim == 3:
        return x[:, None]
    _, first, middle, last = x.shape
    are_last = last < first and last != middle and (first == middle or last <= 4)  # equal sides are h and w
    return x.transpose(0, 3, 1, 2) if are_last else x


def _joined(images: list[Array]) -> Array:
    """On one scale: matplotlib reads a JPEG as bytes, but a PNG as floats from 0 to 1."""
    others = [one for one in images if one.dtype != np.uint8]
    if others and all(one.dtype.kind in "bf" and one.max() <= 1 for one in others):
        images = [one / np.float32(255) if one.dtype == np.uint8 else one for one in images]
    if len({one.shape for one in images}) == 1:
        return np.stack(images)
    return np.fromiter(images, object, len(images))


def value_range(x: Array) -> tuple[float, float]:
    parts = x if x.dtype == object else [x]
    low, high = np.min([part.min() for part in parts]), np.max([part.max() for part in parts])
    if not np.isfinite([low, high]).all():
        row = next(i for i, image in enumerate(x) if not np.isfinite(image).all())
        raise ValueError(f"image {row} of X holds NaN or infinity")
    return float(low), float(high)


@dataclass
class Pixels:
    """Indexing by row numbers gives float32 (n, c, h, w), in which white is 1."""

    source: Pictures
    white: float  # in the source
    image_shape: tuple[int, int, int]
    crop: float  # the share of the short side that is kept, except of an array that has the right size

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.source), *self.image_shape

    def __getitem__(self, numbers: Array) -> Array:
        chosen = self.source[numbers]
        if isinstance(chosen, Photos):
            chosen = self._decoded(chosen)
        elif chosen.shape[1:] != self.image_shape:
            chosen = np.stack([self._fitted(image) for image in chosen])
        return np.divide(chosen, self.white, dtype=np.float32)

    def contents(self) -> Any:
        if isinstance(self.source, Photos):
            return np.array([zlib.crc32(path.read_bytes()) for path in self.source.paths])
        return self.source

    def keep_decoded(self) -> None:
        """For rows that are read in every epoch."""
        if isinstance(self.source, Photos) and np.prod(self.shape) <= _MOST_KEPT_BYTES:
            self.source = self._decoded(self.source)

    def _decoded(self, photos: Photos) -> Array:
        channels, height, width = self.image_shape
        if channels not in (1, 3):
            raise ValueError(f"the model takes images of {channels} channels, which photos don't have")
        return photos.pixels((height, width), crop=self.crop, grey=channels == 1)

    def _fitted(self, image: Array) -> Array:
        channels, height, width = self.image_shape
        planes = image.astype(np.float32)
        if (len(planes), channels) == (3, 1):
            planes = np.tensordot(_LUMA, planes, 1)[None]
        if len(planes) not in (1, channels):
            raise ValueError(f"X has images of {len(planes)} channels, but the model takes {channels}")
        if (full := (planes.shape[1], planes.shape[2])) != (size := (height, width)):
            cover, how = (int(height / self.crop), int(width / self.crop)), Image.Resampling.BICUBIC
            planes = np.array([centre(Image.fromarray(one), full, 1, cover, size, how) for one in planes])
        return np.broadcast_to(planes, self.image_shape)
