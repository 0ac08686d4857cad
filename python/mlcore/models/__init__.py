"""Ready networks, by name."""

import inspect
from collections.abc import Callable
from typing import Any

from mlcore.files import PathLike
from mlcore.models.pretrained import Preprocessing, with_weights
from mlcore.models.resnet import resnet18, resnet20, resnet34, resnet50
from mlcore.models.small import convnet, lenet5
from mlcore.nn import Module, arguments

__all__ = ["Preprocessing", "create", "names"]

_BUILDERS: dict[str, Callable[..., Module]] = {
    "lenet5": lenet5,
    "convnet": convnet,
    "resnet20": resnet20,
    "resnet18": resnet18,
    "resnet34": resnet34,
    "resnet50": resnet50,
}


def names() -> list[str]:
    return list(_BUILDERS)


def create(name: str, *, pretrained: bool | PathLike = False, **settings: Any) -> Module:
    """A ready network. All take `num_classes` and `in_channels`.

    lenet5 and convnet are for grey digits, and take `image_size` (28). The ResNets take colour images of any
    size. resnet20 takes `shortcut`: "projection", or the paper's "zero-padding".

    For resnet18, resnet34 and resnet50, `pretrained=True` downloads timm's ImageNet weights, and a path reads
    a safetensors file. The network is then in evaluation mode, its `preprocessing` says how it wants its
    photos, and another `num_classes` gives it a new head.

    >>> import mlcore
    >>> mlcore.models.create("lenet5").summary((1, 1, 28, 28)).parameters
    61706
    """
    arguments.choice("name", name, names())
    known = inspect.signature(_BUILDERS[name]).parameters
    if unknown := [key for key in settings if key not in known]:
        raise TypeError(f"{name} takes {', '.join(known)}, but not {unknown[0]}")
    for key in settings.keys() & {"num_classes", "in_channels"}:
        arguments.integer(key, settings[key], 1)
    if pretrained is False:
        return _BUILDERS[name](**settings)
    return with_weights(name, _BUILDERS[name], pretrained, settings)
