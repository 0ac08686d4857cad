"""CIFAR-10, in its binary version and in its Python version."""

import gzip
import io
import os
import pickle
import pickletools
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlcore.data.download import download
from mlcore.data.mnist import Split

Batch = tuple[NDArray[np.uint8], NDArray[np.int64]]  # a row of pixels and a label for each image

_CLASSES = 10
_IMAGE_SHAPE = (3, 32, 32)
_IMAGE_BYTES = 3 * 32 * 32
_STEMS = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
_VERSIONS = [[f"{stem}.bin" for stem in _STEMS], _STEMS]  # the file names of each
_DOWNLOADS = [
    "cifar-10-batches-bin",
    "cifar-10-batches-py",
    "cifar-10-binary.tar.gz",
    "cifar-10-python.tar.gz",
]


def load_cifar10(folder: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """Read the training and test sets from the six batch files of the binary or the Python version.

    `folder` holds the batches, or the folder or `.tar.gz` that they came in, or is that archive itself.
    The Python version's pickles are read as plain data: nothing that they name is imported or called.
    With no folder, the binary version is downloaded to a cache (170 MB), which needs the extra `hub`.

    Returns:
        `(x, y), (x_test, y_test)`: float32 images of shape (n, 3, 32, 32) in [0, 1], and int64 labels.

    Raises:
        FileNotFoundError: the folder or one of the files is missing.
        ValueError: a file is truncated or corrupt, or has a label outside 0 to 9.
        OSError: the download failed.
    """
    root = download("cifar10") if folder is None else Path(folder).expanduser()
    if not root.exists():
        raise FileNotFoundError(f"load_cifar10: {root} is not a folder; pass the one that holds the batches")
    *train, test = _read(root)
    return _join(train), _join([test])


def _read(root: Path) -> list[Batch]:
    if root.is_file():
        return _read_archive(root)
    for place in root, *(root / name for name in _DOWNLOADS):
        if place.is_file():
            return _read_archive(place)
        if names := _version(place, {name for v in _VERSIONS for name in v if (place / name).is_file()}):
            return [_parse((place / name).read_bytes(), place / name) for name in names]
    raise FileNotFoundError(
        f"load_cifar10: {root} has no data_batch_1.bin (nor data_batch_1, {', '.join(_DOWNLOADS)})"
    )


def _version(place: Path, found: set[str]) -> list[str] | None:
    """The names of the six batches, or None if there is no batch at all."""
    names = max(_VERSIONS, key=lambda names: len(found.intersection(names)))
    if found and (missing := [name for name in names if name not in found]):
        raise FileNotFoundError(f"load_cifar10: {place} has no {', '.join(missing)}")
    return names if found else None


def _read_archive(path: Path) -> list[Batch]:
    contents: dict[str, bytes] = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                is_batch = member.isfile() and name.removesuffix(".bin") in _STEMS
                if is_batch and (file := archive.extractfile(member)):
                    contents[name] = file.read()
            while archive.fileobj and archive.fileobj.read(1 << 20):
                pass  # gzip compares its checksum only at the very end
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or corrupt, or is not a tar archive: {error}") from error
    if not (names := _version(path, set(contents))):
        raise FileNotFoundError(f"load_cifar10: {path} has no data_batch_1.bin (nor data_batch_1)")
    return [_parse(contents[name], path / name) for name in names]


def _parse(content: bytes, path: Path) -> Batch:
    if not content:
        raise ValueError(f"{path} is empty")
    pixels, labels = (_parse_binary if path.suffix == ".bin" else _parse_pickle)(content, path)
    if len(bad := np.flatnonzero((labels < 0) | (labels >= _CLASSES))):
        raise ValueError(
            f"{path} has the label {labels[bad[0]]} for image {bad[0]}, outside 0 to {_CLASSES - 1}"
        )
    return pixels, labels


def _parse_binary(content: bytes, path: Path) -> Batch:
    if len(content) % (1 + _IMAGE_BYTES):
        raise ValueError(
            f"{path} is truncated: its {len(content)} bytes aren't whole records of {1 + _IMAGE_BYTES}"
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, 1 + _IMAGE_BYTES)
    return records[:, 1:], records[:, 0].astype(np.int64)


class _Inert:
    """Stands in for NumPy's arrays and types in a pickle, and only keeps what it is given."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        if module.partition(".")[0] != "numpy" or name not in ("_reconstruct", "ndarray", "dtype"):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is refused")
        return _Inert


def _parse_pickle(content: bytes, path: Path) -> Batch:
    try:
        # The unpickler would allocate whatever a damaged length or index asks for. This walk checks the lengths.
        for code, index, _ in pickletools.genops(content):
            if code.name.endswith("PUT") and int(index or 0) > len(content):
                raise ValueError(f"it numbers an object {index}")
        loaded = _DataUnpickler(io.BytesIO(content), encoding="bytes").load()
        batch: dict[str, Any] = {os.fsdecode(key): value for key, value in loaded.items()}
        _, shape, dtype, is_fortran, data = batch["data"].state
        labels = np.array(batch["labels"]).astype(np.int64, casting="safe")
        if os.fsdecode(dtype.arguments[0]) != "u1" or shape != (*labels.shape, _IMAGE_BYTES):
            raise ValueError(f"it has {labels.size} labels, and pixels of shape {shape} that must be uint8")
        pixels = np.frombuffer(data, np.uint8).reshape(
            (len(labels), _IMAGE_BYTES), order="F" if is_fortran else "C"
        )
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(f"{path} is truncated or corrupt, or is not a CIFAR-10 batch: {error}") from error
    return pixels, labels


def _join(batches: list[Batch]) -> Split:
    pixels, labels = (np.concatenate(parts) for parts in zip(*batches))
    return np.divide(pixels.reshape(-1, *_IMAGE_SHAPE), 255, dtype=np.float32), labels
