"""Saving a network to a file, and loading it."""

from typing import Any

from mlcore import files
from mlcore.compiled import Compiled
from mlcore.nn import Module
from mlcore.saving.network import pack, unpack

__all__ = ["load", "pack", "save", "unpack"]


def save(module: Module | Compiled[Any], path: files.PathLike) -> None:
    """Saves a network's weights and, if all its layers are mlcore's own, how it is built.

    >>> import mlcore, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mlcore.save(mlcore.nn.Linear(4, 2), f"{folder}/model.mlcore")
    ...     mlcore.load(f"{folder}/model.mlcore")
    Linear(in_features=4, out_features=2, bias=True)
    """
    network, tensors = pack(as_module("save(module, path)", module))
    files.write(path, "module", {"network": network}, tensors)


def load(path: files.PathLike, model: Module | Compiled[Any] | None = None) -> Any:
    """The saved estimator, or the network in the mode that it was saved in. Nothing in the file is run or imported.

    A network with a class of your own needs `model`: a new one, which gets the weights and is returned.
    An estimator that was given such a network needs one too, and fills a copy of it.
    """
    target = None if model is None else as_module("load(path, model)", model)
    contents = files.read(path)
    try:
        if contents.kind != "module":
            from mlcore import estimators  # slow to import, and a network has no need of it

            return estimators.restore(contents, target)
        loaded = unpack(contents.metadata.get("network"), contents.tensors, target)
    except ValueError as error:
        raise ValueError(f"can't load {path}: {error}") from error
    return loaded if model is None else model


def as_module(call: str, given: Any) -> Module:
    module = given.__wrapped__ if isinstance(given, Compiled) else given
    if not isinstance(module, Module):
        what = f"the class {given.__name__}" if isinstance(given, type) else f"a {type(given).__name__}"
        hint = ": it has a save and an export_onnx of its own" * hasattr(given, "export_onnx")
        raise TypeError(f"{call} takes an nn.Module, not {what}{hint}")
    return module
