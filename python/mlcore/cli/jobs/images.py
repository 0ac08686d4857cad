"""Images from a folder of photos, from MNIST's or CIFAR's files, or from scikit-learn's digits."""

import argparse
import contextlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlcore import data
from mlcore.cli import flags
from mlcore.cli.jobs.examples import Examples, Task, is_digits, listed

TARGET = "label"

_CIFAR_ARCHIVES = "cifar-10*.tar.gz"


def holds_images(path: Path) -> bool:
    return path.is_dir() or path.match(_CIFAR_ARCHIVES)


def task(arguments: argparse.Namespace, notes: list[str]) -> Task:
    path = arguments.data
    flags.refuse(
        arguments, ("target", "drop", "text", *flags.READING), f"is for tables, but {path} holds images"
    )
    if arguments.task == "regress":
        raise ValueError(f"--task regress is for tables, but {path} holds images with classes")
    train, test = sets(path, notes, with_test=not arguments.test)
    if arguments.test:
        test = labelled(arguments.test, notes)
    if len(classes := np.unique(train.y[TARGET]).tolist()) < 2:
        raise ValueError(
            f"{train.source} has one class, {classes[0]!r}: it needs a subfolder for each of two or more"
        )
    return Task.of("classify", f"images as {listed(classes)}", train, test, arguments.seed)


def sets(path: Path, notes: list[str], with_test: bool = True) -> tuple[Examples, Examples | None]:
    """The training images, and the data's own test set if it has one."""
    if standard := _standard(path):
        return standard
    splits = data.split_folders(path)
    train = _photos(splits.get("train", path))
    return train, _own_test_set(splits or _splits_beside(path), notes) if with_test else None


def labelled(path: Path, notes: list[str]) -> Examples:
    """The data's own test set, or all of it if it has none."""
    if standard := _standard(path):
        return standard[1] or standard[0]
    splits = data.split_folders(path)
    return _own_test_set(splits, notes) or _photos(splits.get("train", path))


def unlabelled(path: Path) -> Examples:
    if standard := _standard(path):
        return standard[1] or standard[0]
    photos = data.find_photos(path)
    return Examples(path, photos, pd.DataFrame(), pd.Series(photos.names, dtype=object, name="file"))


def _standard(path: Path) -> tuple[Examples, Examples | None] | None:
    """The training and test sets, unless it is no standard data set."""
    if is_digits(path):
        from sklearn.datasets import load_digits

        digits = load_digits()
        return _examples(path, np.divide(digits.images[:, None], 16, dtype=np.float32), digits.target), None
    if any(path.glob("*[-.]idx[13]-ubyte*")):
        train, test = data.load_mnist(path)
    elif path.match(_CIFAR_ARCHIVES) or any(
        any(path.glob(name)) for name in ("data_batch_[1-5]*", "cifar-10-batches-*", _CIFAR_ARCHIVES)
    ):
        train, test = data.load_cifar10(path)
    else:
        return None
    return _examples(path, *train), _examples(path, *test)


def _splits_beside(path: Path) -> dict[str, Path]:
    """The splits of the folder above, if this is its training folder."""
    with contextlib.suppress(OSError, ValueError):  # what lies beside it may be anything
        splits = data.split_folders(os.path.normpath(path / ".."))
        if splits and splits["train"].samefile(path):
            return splits
    return {}


def _own_test_set(splits: dict[str, Path], notes: list[str]) -> Examples | None:
    """test/, or else val/. A competition's test photos have no classes, and are passed over."""
    found = None
    for folder in (splits[key] for key in ("test", "val") if key in splits):
        if found is not None:
            notes.append(f"{folder} is not used")
        elif not _has_classes(folder, splits["train"]):
            notes.append(f"{folder} is not used: its photos have no classes")
        else:
            found = _photos(folder)
    return found


def _has_classes(folder: Path, train: Path) -> bool:
    """Not if its photos are loose, or in one subfolder that training lacks, such as unknown/."""
    tops = {name.partition("/")[0] for name in data.find_photos(folder).names if "/" in name}
    return len(tops) > 1 or any((train / top).is_dir() for top in tops)


def _photos(folder: Path) -> Examples:
    if not folder.is_dir():
        raise ValueError(
            f"{folder} is a file, but labelled images need a folder with a subfolder for each class"
        )
    return _examples(folder, *data.image_folder(folder))


def _examples(source: Path, x: Any, labels: Any) -> Examples:
    return Examples(source, x, pd.DataFrame({TARGET: labels}))
