"""What simpler models predict for the test set."""

from typing import Any

import numpy as np

from mlcore.analysis import scoring
from mlcore.cli.jobs.examples import Task
from mlcore.creation import Array
from mlcore.estimators import Estimator
from mlcore.estimators.vision import LARGEST_SMALL_SIDE

_MOST_IMAGES = 10_000  # more would take about as long as the network


def predictions(task: Task, model: Estimator, predicted: Array, notes: list[str]) -> dict[str, Array]:
    """`predicted` is the model's own. Photos get no linear baseline: each would have to be decoded again."""
    if model.model == "linear":
        return {"linear": predicted, "constant": _constant(task)}
    if max(model.summary_.image_shape or [0]) > LARGEST_SMALL_SIDE and not isinstance(
        task.train.x, np.ndarray
    ):
        return {"constant": _constant(task)}
    return {"linear": _linear(task, model, notes), "constant": _constant(task)}


def constants(task: Task) -> dict[str, Any]:
    """By target: training's commonest class, or its mean."""
    is_labels = task.name == "classify"
    return {
        str(name): scoring.constant(cells.dropna().to_numpy(object if is_labels else float), is_labels)
        for name, cells in task.train.y.items()
    }


def _constant(task: Task) -> Array:
    return np.tile(np.array(list(constants(task).values()), object), (len(task.test), 1))


def _linear(task: Task, model: Estimator, notes: list[str]) -> Array:
    train = task.train
    if not train.is_table and len(train) > _MOST_IMAGES:
        train = train[np.random.default_rng(model.random_state).permutation(len(train)) < _MOST_IMAGES]
        notes.append(f"the linear baseline learnt from {len(train):,} of the images")
    linear = type(model)("linear", time_limit=model.time_limit, random_state=model.random_state)
    linear.fit(train.x, train.y)
    if linear.summary_.reached_time_limit:
        notes.append("the time limit cut the linear baseline short")
    return np.asarray(linear.predict(task.test.x))
