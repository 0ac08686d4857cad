"""One run of `train`: read, fit, save, score."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlcore import distributed, models
from mlcore.analysis import leaks, scoring
from mlcore.analysis.display import shown
from mlcore.analysis.outcomes import Outcome
from mlcore.cli import flags, paths
from mlcore.cli.jobs import baselines, images, saved, spelling, tables, truth
from mlcore.cli.jobs.examples import Task, is_digits
from mlcore.cli.jobs.scores import Scores
from mlcore.estimators import Classifier, Estimator, Regressor


@dataclass
class Result:
    task: Task
    model: Estimator
    file: Path
    scores: Scores
    baselines: dict[str, Scores]
    leaks: list[str]  # the columns that give a target away
    warnings: list[str]


def fit(arguments: argparse.Namespace, notes: list[str]) -> tuple[Task, Estimator]:
    task = _task(arguments, notes)
    is_labels = task.name == "classify"
    classes = [np.asarray(cells.dropna().unique(), object) for _, cells in task.train.y.items()]
    truth.check(task.test, classes if is_labels else None, notes)
    if (checkpoint := arguments.checkpoint) and checkpoint.exists():
        notes.append(f"resumed from {checkpoint}")
    if distributed.is_one_of_several() and not arguments.distributed:
        notes.append("each process of mpiexec trained a model of its own: pass --distributed to share one")
    model = (Classifier if is_labels else Regressor)(arguments.model, **_settings(arguments))
    return task, model.fit(
        task.train.x, task.train.y, checkpoint=checkpoint, distributed=arguments.distributed
    )


def save_and_score(arguments: argparse.Namespace, task: Task, model: Estimator, notes: list[str]) -> Result:
    is_labels, test = task.name == "classify", task.test
    used = model.summary_.columns
    train_hashes, test_hashes = task.train.hashes(used), test.hashes(used)
    saved.remember(model, task, train_hashes, test_hashes)
    if file := arguments.out:
        model.save(file)
    else:
        file = paths.save_as_new(arguments.data, model.save)

    try:
        predicted = model.predict(test.x)
    except ValueError as error:
        raise ValueError(f"saved {file}, but can't score it: {flags.reworded(str(error))}") from error
    simpler = baselines.predictions(task, model, predicted, notes)
    outcomes = truth.outcomes(test.y, predicted, is_labels)
    others = {name: Scores.of(truth.outcomes(test.y, one, is_labels)) for name, one in simpler.items()}

    leaking, warnings = _doubts(task, list(used), outcomes)
    if test.is_table:
        warnings += spelling.slips(task.train.x.join(task.train.y), model.summary_.dropped)
    prints = (
        leaks.Prints.of(task.train.x, task.train.y, train_hashes),
        leaks.Prints.of(test.x, test.y, test_hashes),
    )
    warnings += leaks.copies(*prints, "test", outcomes)
    return Result(task, model, file, Scores.of(outcomes), others, leaking, warnings)


def _doubts(task: Task, used: list[str], outcomes: list[Outcome]) -> tuple[list[str], list[str]]:
    """The columns that give a target away, and warnings of those and of targets that a constant predicts as well."""
    train, constants = task.train, baselines.constants(task)
    columns: list[str] = []
    warnings = []
    for one in outcomes:
        is_labels, value = one.classes is not None, constants[one.name]
        found = leaks.giveaways(train.x[used], train.y[one.name], is_labels) if train.is_table else {}
        doubts = scoring.doubts(one, truth.as_text(np.array([value])).item() if is_labels else value)
        prefix = f"{shown(one.name)}: " if len(constants) > 1 else ""
        columns += found
        warnings += [prefix + text for text in (*found.values(), *doubts)]
    return list(dict.fromkeys(columns)), warnings


def _task(arguments: argparse.Namespace, notes: list[str]) -> Task:
    """The digits are a table, unless a network for images is asked for."""
    path, networks = arguments.data, models.names()
    if arguments.model not in (known := ["auto", "linear", "mlp", *networks]):
        raise ValueError(f"--model must be one of {', '.join(known)}, not {arguments.model!r}")
    if arguments.weights and not arguments.weights.is_file():
        raise FileNotFoundError(f"--weights: there is no file {arguments.weights}")
    if arguments.model in networks if is_digits(path) else images.holds_images(path):
        return images.task(arguments, notes)
    if arguments.model in networks:
        raise ValueError(
            f"--model {arguments.model} is for images, but {path} is a table: use auto, linear or mlp"
        )
    return tables.task(arguments, notes)


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = flags.given(arguments, ("epochs", "time_limit", "fine_tune"))
    if arguments.weights:
        settings["pretrained"] = str(arguments.weights)
    return {**settings, "random_state": arguments.seed, "verbose": sys.stderr.isatty()}
