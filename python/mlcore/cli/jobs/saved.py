"""Using a saved model: reading data for it, and knowing the data that it was trained on."""

import argparse
import base64
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

import mlcore
from mlcore.cli import flags
from mlcore.cli.jobs import images, spelling
from mlcore.cli.jobs.examples import Examples, Task
from mlcore.cli.jobs.schema import Schema
from mlcore.creation import Array
from mlcore.estimators import Estimator


def remember(model: Estimator, task: Task, train_hashes: Array, test_hashes: Array) -> None:
    """Puts in the model's notes how its data was read, its name and digest, and which part was held out."""
    is_test = np.zeros(len(train_hashes), bool) if task.held_out is None else task.held_out
    hashes = np.empty(len(is_test), train_hashes.dtype)
    hashes[~is_test], hashes[is_test] = train_hashes, test_hashes[: is_test.sum()]
    mask = base64.b64encode(np.packbits(is_test).tobytes()).decode()
    model.notes_ = {**task.memo, "name": task.train.source.name, "digest": _digest(hashes), "held_out": mask}


def held_out(model: Estimator, examples: Examples) -> Array | None:
    """Of the very data that `train` was given, marks the part that it held out. None for any other data."""
    if "digest" not in model.notes_ or model.notes_["digest"] != _digest(
        examples.hashes(model.summary_.columns)
    ):
        return None
    bits = np.frombuffer(base64.b64decode(model.notes_["held_out"]), np.uint8)
    return np.unpackbits(bits, count=len(examples)).astype(bool)


def load(path: Path) -> Estimator:
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    try:
        model = mlcore.load(path)
    except ValueError as error:
        if path.suffix != ".mlcore":
            raise ValueError(
                f"{error}. MODEL comes before DATA, and is a file that `mlcore train` saved"
            ) from error
        raise
    if not isinstance(model, Estimator):
        raise ValueError(
            f"{path} holds a bare network, not a model that `mlcore train` or an estimator saved"
        )
    return model


def read(
    model: Estimator, path: Path, arguments: argparse.Namespace, notes: list[str], labelled: bool
) -> Examples:
    if takes_images(model, arguments, labelled):
        return images.labelled(path, notes) if labelled else images.unlabelled(path)
    if images.holds_images(path):
        raise ValueError(f"{arguments.model} was trained on a table, but {path} is not one")
    schema, options = _schema(model), flags.given(arguments, flags.READING)
    examples = (schema.labelled if labelled else schema.unlabelled)(path, options, notes)
    notes += spelling.strangers(model, examples.x)
    return examples


def takes_images(model: Estimator, arguments: argparse.Namespace, labelled: bool) -> bool:
    """If it does, refuses what doesn't apply to them."""
    if is_images := model.inputs_.kind == "images":
        flags.refuse(arguments, flags.READING, f"is for tables, but {arguments.model} takes images")
        if labelled and (classes(model) is None or len(targets(model)) > 1):
            raise ValueError(
                f"a folder gives each image one class, but {arguments.model} predicts numbers or several targets: "
                "score it in Python, with model.score(images, y)"
            )
    return bool(is_images)


def classes(model: Estimator) -> list[Array] | None:
    """Each target's, or None for a regressor."""
    found = getattr(model, "classes_", None)
    return found if found is None or isinstance(found, list) else [found]


def targets(model: Estimator) -> list[str]:
    """Their names, or made-up ones if they had none."""
    if model.target_names_:
        return model.target_names_
    count = len(classes(model) or range(model.network_.targets.outputs))
    return ["target"] if count == 1 else [f"target_{i}" for i in range(count)]


def _schema(model: Estimator) -> Schema:
    """A model that was fitted in Python has no notes, and its targets are taken to come last."""
    inputs, names = model.inputs_, targets(model)
    header = inputs.names or [str(i) for i in range(inputs.width)]
    used: list[Any] = getattr(inputs, "columns", [])  # none for a matrix, which is all numbers
    text = {one.name for one in used if one.kind == "category" or one.gap_marks or one.date_format}
    text |= {name for name, labels in zip(names, classes(model) or []) if labels.dtype.kind in "OU"}
    needed = [one.name for one in used] or header
    options = model.notes_.get("options", {"header": True} if inputs.names else {})
    columns = model.notes_.get("columns", [*header, *names])
    # Text whose values differ is more likely an id than a remark if it comes first.
    ids = [
        name
        for name, why in inputs.dropped.items()
        if why == "an id" or (why.startswith("an id") and name == columns[0])
    ]
    typed = [name for name in (*needed, *names) if name not in text]
    return Schema(columns, options.get("header", False), names, needed, typed, ids, options)


def _digest(hashes: Array) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()
