"""Photos on disk, decoded when they are needed."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from mlcore.device import get_num_threads
from mlcore.nn import arguments
from mlcore.nn.arguments import Sizes

MOST_PIXELS = 160_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")  # not EPS, which runs a program
_FILTERS = {name: Image.Resampling[name.upper()] for name in ("nearest", "bilinear", "bicubic", "lanczos")}
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_LEAST_THREADED_BYTES = 4096  # smaller files spend their time in Python, where threads only queue

Pair = tuple[int, int]  # height and width


class Photos:
    """A sequence of image files. It holds their paths alone, so it may be larger than memory.

    `photos[i]` is a Pillow image. A slice, a mask or a list of indices gives another `Photos`, so
    scikit-learn's splitters take it. `names` are the paths as seen from `root`.
    """

    def __init__(self, names: Iterable[str | os.PathLike[str]], root: str | os.PathLike[str] = ".") -> None:
        if isinstance(names, str):
            raise TypeError(f"names must be a list of files, not {names!r}: find_photos takes one path")
        self.names: NDArray[np.object_] = np.array([os.fspath(name) for name in names], object)
        self.root = Path(root).expanduser().absolute()

    @property
    def paths(self) -> list[Path]:
        return [self.root / name for name in self.names]

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<{len(self):,} photos in {self.root}>"

    @overload
    def __getitem__(self, index: int) -> Image.Image: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> "Photos": ...
    def __getitem__(self, index: Any) -> "Image.Image | Photos":
        chosen = self.names[index]
        if np.ndim(chosen):
            return Photos(chosen, self.root)
        with _opened(self.root / str(chosen)) as image:
            return as_shown(image).convert("RGB")

    def sizes(self) -> NDArray[np.int64]:
        """(n, 2): each photo's height and width when upright."""
        sizes = np.empty((len(self), 2), np.int64)
        for i, path in enumerate(self.paths):
            with _opened(path) as image:
                sizes[i] = _upright_size(image)
        return sizes

    def load(self, size: Sizes, **options: Any) -> NDArray[np.float32]:
        """`pixels` as float32 from 0 to 1, like the other loaders' images."""
        return np.divide(self.pixels(size, **options), 255, dtype=np.float32)

    def batches(self, batch_size: int, size: Sizes, **options: Any) -> Iterator[NDArray[np.float32]]:
        """`load`, one batch at a time and in order."""
        starts = range(0, len(self), arguments.integer("batch_size", batch_size, 1))
        return (self[start : start + batch_size].load(size, **options) for start in starts)

    def pixels(
        self,
        size: Sizes,
        *,
        crop: float = 1.0,
        interpolation: str = "bicubic",
        grey: bool = False,
        draft: bool = True,
    ) -> NDArray[np.uint8]:
        """Decodes every photo, on mlcore's number of threads, into (n, c, h, w) with channels-last strides.

        Args:
            size: the height and width, or one number for both.
            crop: each photo is scaled until it just covers `size / crop`, and its centre is cut out. This is
                timm's `crop_pct`.
            interpolation: "nearest", "bilinear", "bicubic" or "lanczos".
            grey: one channel in place of three.
            draft: decode a large JPEG at a half to an eighth of its size, but at least twice the size needed.

        Raises:
            ValueError: a photo is corrupt or too large. The message names it.
        """
        height, width = arguments.sizes("size", size, 2, 1)
        arguments.choice("interpolation", interpolation, list(_FILTERS))
        if not 0 < crop <= 1:
            raise ValueError(f"crop must be above 0 and at most 1, not {crop}")
        paths, mode = self.paths, "L" if grey else "RGB"
        cover = int(height / crop), int(width / crop)
        pixels = np.empty((len(paths), height, width, len(mode)), np.uint8)

        def decode(i: int) -> None:
            with _opened(paths[i]) as image:
                full, stored_width = _upright_size(image), image.width
                drafted = image.draft(None, (2 * max(cover),) * 2) if draft else None
                shrink = drafted[1][2] / stored_width if drafted else 1.0
                part = centre(as_shown(image), full, shrink, cover, (height, width), _FILTERS[interpolation])
                pixels[i] = np.atleast_3d(np.asarray(part.convert(mode)))

        if get_num_threads() > 1 and sum(map(os.path.getsize, paths[:8])) > 8 * _LEAST_THREADED_BYTES:
            with ThreadPoolExecutor(get_num_threads()) as pool:
                list(pool.map(decode, range(len(paths))))
        else:
            for i in range(len(paths)):
                decode(i)
        return pixels.transpose(0, 3, 1, 2)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever then goes wrong with it names the file."""
    Image.init()
    with path.open("rb") as file:
        try:
            image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
        except Image.DecompressionBombError as error:
            raise ValueError(f"{path} has more than {MOST_PIXELS:,} pixels: shrink it") from error
        except UnidentifiedImageError as error:
            raise ValueError(f"{path} is corrupt, or is not an image ({', '.join(_FORMATS)})") from error
        except (OSError, SyntaxError, EOFError, ValueError) as error:
            raise ValueError(f"{path} can't be decoded: {error}") from error


def _upright_size(image: Image.Image) -> Pair:
    # Pillow turns a TIFF itself, and reports the size that it will have.
    sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return (image.width, image.height) if sideways else (image.height, image.width)


def as_shown(image: Image.Image) -> Image.Image:
    """Upright, opaque, and 8-bit grey or RGB."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # Pillow would clip these at 255
        levels, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= levels.min() <= levels.max() <= white:
            raise ValueError(f"its levels run from {levels.min()} to {levels.max()}, outside 0 to {white}")
        return Image.fromarray(np.rint(levels * np.float32(255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def centre(image: Image.Image, full: Pair, shrink: float, cover: Pair, size: Pair, how: int) -> Image.Image:
    """Scales a photo to `cover` and cuts out `size`, rounding as torchvision's `Resize` and `CenterCrop` do.

    The image is a draft, `shrink` times the photo's `full` size.
    """
    scaled = max(cover[0], cover[1] * full[0] // full[1]), max(cover[1], cover[0] * full[1] // full[0])
    # The far ends of a long strip aren't scaled: they could fill memory.
    window = [min(whole, 8 * least) for whole, least in zip(scaled, cover)]
    top, left = (shrink * own * (1 - kept / whole) / 2 for own, kept, whole in zip(full, window, scaled))
    box = left, top, shrink * full[1] - left, shrink * full[0] - top
    top, left = (round((whole - kept) / 2) for whole, kept in zip(window, size))
    return image.resize((window[1], window[0]), how, box).crop((left, top, left + size[1], top + size[0]))
