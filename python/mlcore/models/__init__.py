"""Ready networks, by name."""

from collections.abc import Callable

from mlcore.models.small import convnet, lenet5
from mlcore.nn import Module, arguments

__all__ = ["create", "names"]

_BUILDERS: dict[str, Callable[..., Module]] = {"lenet5": lenet5, "convnet": convnet}


def names() -> list[str]:
    return list(_BUILDERS)


def create(
    name: str,
    *,
    num_classes: int | None = None,
    in_channels: int | None = None,
    image_size: int | tuple[int, int] | None = None,
) -> Module:
    """A network with fresh weights. By default it takes grey 28x28 images and has 10 classes.

    >>> import mlcore
    >>> mlcore.models.create("lenet5").summary((1, 1, 28, 28)).parameters
    61706
    """
    arguments.choice("name", name, names())
    settings: dict[str, object] = {
        key: arguments.integer(key, value, 1)
        for key, value in (("num_classes", num_classes), ("in_channels", in_channels))
        if value is not None
    }
    if image_size is not None:
        settings["image_size"] = arguments.sizes("image_size", image_size, 2, 1)
    return _BUILDERS[name](**settings)
