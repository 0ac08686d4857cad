"""The one kind of file that mlcore saves: safetensors, with JSON metadata, a format version and a checksum."""

import contextlib
import errno
import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mlcore.creation import Array

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1
MOST_HEADER_BYTES = 32 * 2**20

_TYPES = {"BOOL", "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64"}


class Contents(NamedTuple):
    kind: str  # what the file holds, such as "module". Each kind gives the other two their meaning.
    metadata: dict[str, Any]
    tensors: dict[str, Array]


def write(path: PathLike, kind: str, metadata: Mapping[str, Any], tensors: Mapping[str, Any]) -> None:
    """Saves JSON values and arrays of numbers. The file at `path` is replaced whole or not at all."""
    import safetensors.numpy

    arrays = {name: _stored(name, values) for name, values in tensors.items()}
    header = {"mlcore_format": str(FORMAT_VERSION), "kind": kind, "metadata": _json(dict(metadata))}
    header["sha256"] = _checksum(header, arrays)
    # safetensors would put the metadata's keys in a random order, and equal models should give equal files.
    data = memoryview(safetensors.numpy.save(arrays))
    start = 8 + int.from_bytes(data[:8], "little")
    front = _json({"__metadata__": header, **json.loads(bytes(data[8:start]))}).encode()
    front += b" " * (-len(front) % 8)  # aligns the tensors
    _check_header_size(path, len(front))  # never write what `read` would refuse
    with replacing(path) as file:
        file.write(len(front).to_bytes(8, "little") + front)
        file.write(data[start:])


def read(path: PathLike, kind: str | None = None) -> Contents:
    """What `write` saved, once its checksum is found right. With `kind`, a file of another kind is an error."""
    header, tensors = _read_safetensors(path)
    if not _is_ours(header):
        raise ValueError(
            f"{path} is a safetensors file, but mlcore didn't save it. "
            "For plain weights, use model.load_state_dict(mlcore.files.read_tensors(path))"
        )
    _verify(path, header, tensors)
    if kind not in (None, header["kind"]):
        raise ValueError(f"{path} is of kind {header['kind']!r}, not {kind!r}")
    try:
        return Contents(header["kind"], {**json.loads(header["metadata"])}, tensors)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: its metadata is not a JSON object") from error


def read_tensors(path: PathLike) -> dict[str, Array]:
    """The arrays in any safetensors file. If mlcore saved it, its checksum must be right."""
    header, tensors = _read_safetensors(path)
    if _is_ours(header):
        _verify(path, header, tensors)
    return tensors


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once the block has succeeded and the bytes are on disk."""
    target = Path(os.path.realpath(path))  # a link stays a link
    temporary = target.parent / f"{_temporary_prefix(target)}{secrets.token_hex(8)}.tmp"
    with _speaking_of(path, temporary):
        permissions = _permissions(target)
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


def check_replaceable(path: PathLike) -> None:
    """Raises what `replacing` would, so that it is known before the work and not after it."""
    target = Path(os.path.realpath(path))
    with _speaking_of(path, target.parent):
        _permissions(target)
        os.stat(target.parent)
        if not os.access(target.parent, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def remove_leftovers(path: PathLike) -> None:
    """Deletes what killed saves to this path have left beside it."""
    target = Path(os.path.realpath(path))
    for leftover in target.parent.glob(f"{_temporary_prefix(target)}*.tmp"):
        leftover.unlink(missing_ok=True)


def _temporary_prefix(target: Path) -> str:
    return (
        f".mlcore-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}-"  # the name itself may be long
    )


@contextlib.contextmanager
def _speaking_of(path: PathLike, stand_in: Path) -> Iterator[None]:
    """Gives errors the name that the user knows."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(stand_in)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _permissions(target: Path) -> int:
    """For the file that replaces `target`, before the umask narrows them. A private file stays private."""
    if not target.exists():
        return 0o666
    if target.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not target.is_file():
        raise OSError(errno.EINVAL, "Only a regular file can be replaced")
    if not os.access(target, os.W_OK):  # renaming alone would ignore this
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return target.stat().st_mode & 0o666


def _stored(name: str, values: Any) -> Array:
    """safetensors writes an array's raw bytes, so they must be in row-major order."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(f"only arrays of numbers can be saved, but {name!r} has dtype {array.dtype}")
    if name == "__metadata__":
        raise ValueError("safetensors reserves the name '__metadata__'")
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C")


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, (np.bool_, np.integer, np.floating)):
        return value.item()
    raise TypeError(f"a file's metadata must be JSON values, not a {type(value).__name__}")


def _checksum(header: Mapping[str, str], tensors: Mapping[str, Array]) -> str:
    names = sorted(tensors)
    index = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    fields = [header.get(key) for key in ("mlcore_format", "kind", "metadata")]
    digest = hashlib.sha256(_json([*fields, index]).encode())
    for name in names:
        digest.update(tensors[name].reshape(-1).data)
    return digest.hexdigest()


def _check_header_size(path: PathLike, size: int) -> None:
    if size > MOST_HEADER_BYTES:
        raise ValueError(f"{path}: a header of {size:,} bytes is over the limit of {MOST_HEADER_BYTES:,}")


def _read_safetensors(path: PathLike) -> tuple[dict[str, str], dict[str, Array]]:
    import safetensors

    with open(os.fspath(path), "rb") as file:
        start = file.read(9)  # the header's length, and its first character
    if start[8:] != b"{":
        is_pickle = start.startswith((b"PK\x03\x04", b"\x80"))
        hint = ". It looks like a pickle or a PyTorch file, which mlcore never opens" * is_pickle
        raise ValueError(f"{path} is not a safetensors file, or is damaged{hint}")
    _check_header_size(path, int.from_bytes(start[:8], "little"))
    try:
        with safetensors.safe_open(os.fspath(path), "np") as opened:
            names = opened.keys()
            if unknown := {opened.get_slice(name).get_dtype() for name in names} - _TYPES:
                raise ValueError(f"{path} holds {min(unknown)} values, which mlcore can't read: use float32")
            return opened.metadata() or {}, {name: opened.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is cut short or damaged ({error})") from error


def _is_ours(header: Mapping[str, str]) -> bool:
    """Either sign will do, so that damage to one doesn't turn the checksum off."""
    return "mlcore_format" in header or header.keys() >= {"kind", "metadata", "sha256"}


def _verify(path: PathLike, header: Mapping[str, str], tensors: Mapping[str, Array]) -> None:
    version = header.get("mlcore_format", "")
    if version.isdecimal() and float(version) > FORMAT_VERSION:  # its checksum may follow other rules
        raise ValueError(
            f"{path} has format version {version}, from a newer mlcore: this one reads up to {FORMAT_VERSION}. "
            "Upgrade with pip install --upgrade mlcore-native"
        )
    if not header.keys() >= {"kind", "metadata"} or header.get("sha256") != _checksum(header, tensors):
        raise ValueError(f"{path} is damaged: its contents don't match its checksum")
