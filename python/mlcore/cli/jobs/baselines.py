"""What simpler models predict for the test set."""

from typing import Any

import numpy as np

from mlcore.cli.jobs.examples import Examples, Task
from mlcore.creation import Array
from mlcore.estimators import Estimator

_SIDE = 16  # the most pixels along an image that the linear model gets
_L2 = 1e-3  # for pixels, where a search would take longer than training the network


def constant(task: Task) -> Array:
    """Training's commonest class, or its mean."""
    is_labels = task.name == "classify"
    best = [cells.mode().iloc[0] if is_labels else cells.mean() for _, cells in task.train.y.items()]
    return np.tile(np.array(best, object if is_labels else float), (len(task.test), 1))


def linear(task: Task, model: Estimator) -> Array:
    """From a table's columns, or from an image's pixels, shrunk."""
    settings: dict[str, Any] = {"random_state": model.random_state, "time_limit": model.time_limit}
    if task.train.is_table:
        return np.asarray(
            type(model)("linear", **settings).fit(task.train.x, task.train.y).predict(task.test.x)
        )
    if isinstance(task.train.x, np.ndarray) and task.train.x.shape[1:] != task.test.x.shape[1:]:
        raise NotImplementedError
    fitted = type(model)("linear", l2=_L2, **settings).fit(_pixels(task.train), task.train.y)
    return np.asarray(fitted.predict(_pixels(task.test)))


def _pixels(images: Examples) -> Array:
    if not isinstance(x := images.x, np.ndarray):
        return np.asarray(x.load(_SIDE).reshape(len(x), -1))
    step = -(-max(x.shape[2:]) // _SIDE)
    height, width = (side // step for side in x.shape[2:])
    blocks = x[..., : height * step, : width * step].reshape(len(x), -1, height, step, width, step)
    return np.asarray(blocks.mean((3, 5)).reshape(len(x), -1))
