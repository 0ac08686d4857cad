"""Which of a file's or a folder's examples a saved model learnt from, and which it is scored on."""

import argparse
from pathlib import Path

from mlcore.cli import flags
from mlcore.cli.jobs import images, saved
from mlcore.cli.jobs.examples import Examples
from mlcore.estimators import Estimator

RUNGS = ("train", "train_dev", "dev", "test")


def scored(
    model: Estimator, path: Path, arguments: argparse.Namespace, notes: list[str]
) -> dict[str, Examples]:
    """The "test" set and, if it is there too, the model's "train" set."""
    examples = saved.read(model, path, arguments, notes, labelled=True)
    if (held_out := saved.held_out(model, examples)) is None:
        learnt = {} if examples.is_table else _learnt_beside(model, path, examples)
        if not learnt and examples.source.name == model.notes_.get("name"):
            notes.append(
                f"{examples.source} has the training data's name, but differs from it, so all its {examples.unit} "
                "are scored: if the model learnt from some, the score is too high"
            )
        return {**learnt, "test": examples}
    if not held_out.any():
        notes.append(
            f"the model was trained on these {examples.unit} of {path}, so its score on new ones will be lower"
        )
        return {"train": examples, "test": examples}
    notes.append(
        f"the model was trained on {path}, so only the {examples.unit} that were held out are scored"
    )
    return {"train": examples[~held_out], "test": examples[held_out]}


def ladder(model: Estimator, arguments: argparse.Namespace, notes: list[str]) -> dict[str, Examples]:
    """By rung, from the top."""
    sets = {
        name: scored(model, path, arguments, notes)["test"]
        for name, path in flags.given(arguments, RUNGS[1:]).items()
    }
    if arguments.train:
        train = _training(model, arguments.train, arguments, notes)[0]
        held_out = saved.held_out(model, train)
        sets["train"] = train if held_out is None else train[~held_out]
    elif arguments.data:
        _add_parts(sets, model, arguments, notes)
    return {name: sets[name] for name in RUNGS if name in sets}


def _learnt_beside(model: Estimator, path: Path, test: Examples) -> dict[str, Examples]:
    """The model's "train" set, if the folder has it as well as this test set."""
    train = images.sets(path, [], with_test=False)[0]
    is_same = (train.source, len(train)) == (test.source, len(test))
    held_out = None if is_same else saved.held_out(model, train)
    return {} if held_out is None else {"train": train[~held_out]}


def _add_parts(
    sets: dict[str, Examples], model: Estimator, arguments: argparse.Namespace, notes: list[str]
) -> None:
    """A part that was held out at random is drawn like training's. The data's own test set needn't be."""
    path = arguments.data
    data, own = _training(model, path, arguments, notes)
    if (held_out := saved.held_out(model, data)) is None:
        raise ValueError(
            f"{path} is not the data that `mlcore train` gave {arguments.model}, or it has changed since: "
            "say which set it is, with --train, --train-dev, --dev or --test"
        )
    sets["train"] = data[~held_out]
    if held_out.any():
        flags.refuse(
            arguments, ["train_dev"], f"is the part of {path} that was held out: to replace it, pass --train"
        )
        sets["train_dev"] = data[held_out]
        notes.append(f"train-dev is the part of {path} that `mlcore train` held out")
    if own is not None and all(one.source != own.source or name == "train" for name, one in sets.items()):
        if free := [name for name in ("dev", "test") if name not in sets]:
            sets[free[0]] = own
        else:
            notes.append(f"the test set in {own.source} is not used, since --dev and --test are given")


def _training(
    model: Estimator, path: Path, arguments: argparse.Namespace, notes: list[str]
) -> tuple[Examples, Examples | None]:
    """What `train` would learn from, and the data's own test set."""
    if saved.takes_images(model, arguments, labelled=True):
        return images.sets(path, notes, with_test=not arguments.train)
    return saved.read(model, path, arguments, notes, labelled=True), None
