"""MNIST, and data sets in its format such as Fashion-MNIST."""

import gzip
import math
import os
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlcore.data.download import download

Split = tuple[NDArray[np.float32], NDArray[np.int64]]

_CLASSES = 10
_GZIP_MAGIC = b"\x1f\x8b"
_IDX_BYTES_MAGIC = b"\x00\x00\x08"  # then the number of dimensions, and each as a big-endian uint32
_CHUNK_BYTES = 1 << 20


def load_mnist(folder: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """Read the training and test sets from the four IDX files in `folder`.

    The files may be gzipped or not, and named like `train-images-idx3-ubyte` or `train-images.idx3-ubyte`.
    With no folder, they are downloaded to a cache (12 MB), which needs the extra `hub`.

    Returns:
        `(x, y), (x_test, y_test)`: float32 images of shape (n, 1, 28, 28) in [0, 1], and int64 labels.

    Raises:
        FileNotFoundError: the folder or one of the files is missing.
        ValueError: a file is truncated or corrupt, or the files don't belong together.
        OSError: the download failed.
    """
    return _load("mnist", folder)


def load_fashion_mnist(folder: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """As `load_mnist`, for ten kinds of clothing. The download is 31 MB."""
    return _load("fashion-mnist", folder)


def _load(name: str, folder: str | os.PathLike[str] | None) -> tuple[Split, Split]:
    root = download(name) if folder is None else Path(folder).expanduser()
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder; pass the one that holds the four IDX files")
    paths = [(_find(root, f"{s}-images", 3), _find(root, f"{s}-labels", 1)) for s in ("train", "t10k")]
    train, test = (_read_split(images, labels) for images, labels in paths)
    if train[0].shape[2:] != test[0].shape[2:]:
        raise ValueError(
            f"{root}: training images are {train[0].shape[2:]} but test images are {test[0].shape[2:]}"
        )
    return train, test


def _find(folder: Path, stem: str, ndim: int) -> Path:
    names = [f"{stem}{separator}idx{ndim}-ubyte{suffix}" for suffix in ("", ".gz") for separator in "-."]
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f"{folder} has no {names[0]} (nor {', '.join(names[1:])})")


def _read_split(images_path: Path, labels_path: Path) -> Split:
    images, labels = _read_idx(images_path, 3), _read_idx(labels_path, 1)
    if len(images) != len(labels):
        raise ValueError(f"{images_path} has {len(images)} images but {labels_path} has {len(labels)} labels")
    if labels.max() >= _CLASSES:
        raise ValueError(f"{labels_path} has the label {labels.max()}, outside 0 to {_CLASSES - 1}")
    return np.divide(images[:, None], 255, dtype=np.float32), labels.astype(np.int64)


def _read_idx(path: Path, ndim: int) -> NDArray[np.uint8]:
    with path.open("rb") as file:
        # By content, not by name: browsers unzip a download and leave the ".gz".
        zipped = file.peek().startswith(_GZIP_MAGIC)
        try:
            return _parse_idx(gzip.GzipFile(fileobj=file) if zipped else file, path, ndim)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or corrupt: {error}") from error


def _parse_idx(stream: BufferedIOBase, path: Path, ndim: int) -> NDArray[np.uint8]:
    layout = struct.Struct(f">4s{ndim}I")
    header = stream.read(layout.size)
    if len(header) < layout.size:
        raise ValueError(f"{path} is truncated: it ends inside its header")
    magic, *shape = layout.unpack(header)
    if magic != _IDX_BYTES_MAGIC + bytes([ndim]):
        raise ValueError(f"{path} is not an IDX file of {ndim}-dimensional bytes: it starts with {magic!r}")
    promised = math.prod(shape)
    if promised == 0:
        raise ValueError(f"{path} is empty: its header gives the shape {tuple(shape)}")

    # In chunks, so that memory follows what the file holds and not what its header claims.
    body = bytearray()
    while len(body) <= promised and (chunk := stream.read(_CHUNK_BYTES)):
        body += chunk
    if len(body) < promised:
        raise ValueError(
            f"{path} is truncated: its header promises {promised} bytes but it holds {len(body)}"
        )
    if len(body) > promised:
        raise ValueError(
            f"{path} is corrupt: it holds more than the {promised} bytes that its header promises"
        )
    return np.frombuffer(body, np.uint8).reshape(shape)
