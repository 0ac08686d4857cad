"""Reasons not to trust a score."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mlcore.cli.jobs.examples import Task, row_hashes
from mlcore.cli.jobs.scores import Scores, score
from mlcore.creation import Array

_SAMPLE = 5000  # rows
_UNEXPLAINED = 0.03  # a column that leaves less of the target's variation than this gives it away
_EVIDENCE = 15  # changes of class among shuffled rows. With fewer, a column may sort them by chance


def leaks(task: Task, columns: Iterable[str]) -> dict[str, str]:
    """By column: the target that it gives away.

    Sorted by such a column, neighbouring rows agree on the target far better than shuffled ones do.
    """
    if not task.train.is_table:
        return {}
    sample = np.random.default_rng(0).permutation(len(task.train))[:_SAMPLE]
    x, found = task.train.x.iloc[sample], {}
    keys = {name: pd.factorize(x[name], sort=True)[0] for name in columns}

    def roughness(ranks: Array) -> float:
        """Beyond the steps that the best order has too."""
        steps = np.diff(ranks)
        return float((steps != 0 if task.name == "classify" else steps**2).sum() - ranks.max())

    for target, cells in task.train.y.iloc[sample].items():
        known = cells.notna().to_numpy()
        ranks = pd.factorize(cells[known], sort=True)[0]
        if len(ranks) >= 2 * _EVIDENCE and (shuffled := roughness(ranks)) >= _EVIDENCE:
            for name, key in keys.items():
                if roughness(ranks[key[known].argsort(stable=True)]) < _UNEXPLAINED * shuffled:
                    found[name] = str(target)
    return found


def copies(task: Task, train_hashes: Array, test_hashes: Array, predicted: Array) -> list[str]:
    """Test examples that training has too, with the same targets."""
    is_copy = np.isin(test_hashes ^ row_hashes(task.test.y), train_hashes ^ row_hashes(task.train.y))
    if not is_copy.any():
        return []
    test, is_labels = task.test, task.name == "classify"
    verb = "is" if is_copy.sum() == 1 else "are"
    text = f"{is_copy.sum():,} of the {len(test):,} test {test.unit} {verb} duplicated in training"
    if test.y[~is_copy].count().max() < 2:
        return [f"{text}, so the score says little about new ones"]
    return [
        f"{text}; on the others, the score is {score(test.y[~is_copy], predicted[~is_copy], is_labels).mean.value:z.3f}"
    ]


def uselessness(model: Scores, constant: Scores) -> list[str]:
    if model.mean.value <= constant.mean.value:
        return ["the model is no better than a constant"]
    if model.mean.interval[0] <= constant.mean.value:
        return ["the model may be no better than a constant, whose score lies within its interval"]
    return []
