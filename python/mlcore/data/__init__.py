"""Reading data sets."""

import importlib
from typing import TYPE_CHECKING, Any

from mlcore.data import augment
from mlcore.data.cifar10 import load_cifar10
from mlcore.data.mnist import load_fashion_mnist, load_mnist

if TYPE_CHECKING:
    from mlcore.data.description import Description, describe
    from mlcore.data.folders import find_photos, image_folder, split_folders
    from mlcore.data.photos import Photos
    from mlcore.data.splits import Splits, split
    from mlcore.data.table import read_table

__all__ = [
    "Description",
    "Photos",
    "Splits",
    "augment",
    "describe",
    "find_photos",
    "image_folder",
    "load_cifar10",
    "load_fashion_mnist",
    "load_mnist",
    "read_table",
    "split",
    "split_folders",
]

# These need pandas or Pillow, so they are loaded on first use.
_MODULES = {
    "Description": "description",
    "Photos": "photos",
    "Splits": "splits",
    "describe": "description",
    "find_photos": "folders",
    "image_folder": "folders",
    "read_table": "table",
    "split": "splits",
    "split_folders": "folders",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
