"""Finding photos, and their classes, in folders."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mlcore.data.photos import Photos

_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".ppm", ".pgm", ".pbm", ".pnm"),
}
# Photos that Pillow can't read. To pass over them would lose part of a class in silence.
_UNREADABLE = {".heic", ".heif", ".jxl"}
_CLUTTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")  # how the names start
_SPLIT = re.compile(
    r"(\w+[-_ ])?((?P<train>train(ing)?)|(?P<val>val(id(ation)?)?|dev)|(?P<test>test(ing)?))([-_ ]?(set|data|images))?",
    re.IGNORECASE,
)


def image_folder(folder: str | os.PathLike[str]) -> tuple[Photos, NDArray[np.str_]]:
    """The photos in `folder`, sorted by path, and each one's label: the name of the subfolder that it is under.

    Nothing is decoded yet. Hidden files and files that aren't images are passed over, with a warning
    if that leaves a subfolder without photos.

    Raises:
        FileNotFoundError: the folder is missing.
        ValueError: it has no photos, has one outside the subfolders, or its subfolders aren't classes.
    """
    if splits := split_folders(folder):
        raise ValueError(f"{folder} holds splits, not classes: pass one of them, such as {splits['train']}")
    photos = find_photos(folder)
    if loose := [name for name in photos.names if "/" not in name]:
        raise ValueError(
            f"{photos.root / loose[0]} has no class: put each photo in a subfolder named after its class "
            "(find_photos reads photos without labels)"
        )
    tops = [name.partition("/")[0] for name in photos.names]
    classes = set(tops)
    if len(classes) == 1 and len({name.split("/")[1] for name in photos.names if name.count("/") > 1}) > 1:
        raise ValueError(f"{folder} has one subfolder, not one for each class: pass {photos.root / tops[0]}")
    if len(classes) > 1 and all(map(_SPLIT.fullmatch, classes)):
        raise ValueError(f"{folder} holds splits without classes: give each a subfolder for each class")
    children = {path.name for path in photos.root.iterdir() if path.is_dir()}
    if empty := sorted(name for name in children - classes if not name.startswith(_CLUTTER)):
        warnings.warn(
            f"{folder}: {empty} have no photos that can be read, so they are no classes", stacklevel=2
        )
    # macOS stores accents as separate characters.
    return photos, np.array([unicodedata.normalize("NFC", top) for top in tops])


def find_photos(path: str | os.PathLike[str]) -> Photos:
    """One photo, or every photo in a folder and below it, sorted by path and without labels."""
    root = Path(path).expanduser()
    if root.is_file():
        return Photos([root.name], root.parent)
    if not root.is_dir():
        raise FileNotFoundError(f"there is no photo or folder at {root}")
    if not (names := list(_walk(root))):
        raise ValueError(f"{root} has no photos: no file in it ends in {', '.join(sorted(_SUFFIXES))}")
    return Photos(names, root)


def split_folders(folder: str | os.PathLike[str]) -> dict[str, Path]:
    """The subfolders that are a data set's own splits, under the keys "train", "val" and "test".

    It is empty unless there is a training folder with photos in subfolders: "train" may also be a class.
    """
    root = Path(folder).expanduser()
    children = sorted(root.iterdir()) if root.is_dir() else []
    splits: dict[str, Path] = {}
    for path in children:
        if path.is_dir() and (match := _SPLIT.fullmatch(path.name)):
            key = next(key for key, name in match.groupdict().items() if name)
            if key not in splits or len(path.name) < len(splits[key].name):  # "train" rather than "old_train"
                splits[key] = path
    if "train" not in splits or (len(splits) == 1 and not splits["train"].name.lower().startswith("train")):
        return {}  # such as a class "freight_train"
    return splits if any("/" in name for name in _walk(splits["train"])) else {}


def _walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Paths from the top folder, joined by "/". It follows links, except back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(_CLUTTER):
            continue
        suffix = os.path.splitext(entry.name)[1].lower()
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*above, real))
        elif suffix in _SUFFIXES:
            yield prefix + entry.name
        elif suffix in _UNREADABLE:
            raise ValueError(f"{entry.path} is in a format that can't be read: convert it to JPEG or PNG")
