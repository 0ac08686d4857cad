"""A model's predictions, as columns to write."""

from typing import Any

import numpy as np
import pandas as pd

from mlcore.cli.jobs import saved
from mlcore.cli.jobs.examples import Examples
from mlcore.estimators import Estimator

_DIGITS = 6  # significant ones of a probability


def as_columns(model: Estimator, examples: Examples, with_probabilities: bool) -> dict[str, list[Any]]:
    """The id, and each target's prediction and probabilities, as plain Python values."""
    columns: dict[str, list[Any]] = {}

    def add(name: str, values: Any) -> None:
        while name in columns:
            name += "_"
        columns[name] = values.tolist()

    ids = pd.Series(range(1, len(examples) + 1), name="row") if examples.ids is None else examples.ids
    targets, classes = saved.targets(model), saved.classes(model)
    # A name that is a number would make the header pass for data.
    names = [f"column_{name}" if name.isdecimal() else name for name in (str(ids.name), *targets)]
    add(names.pop(0), ids.astype(object).where(ids.notna(), None))
    if classes is None:
        for name, values in zip(names, model.predict(examples.x).reshape(len(examples), -1).T):
            add(name, values)
        return columns
    chances = model.predict_proba(examples.x)
    for name, labels, table in zip(names, classes, chances if classes[1:] else [chances]):
        add(name, labels[table.argmax(1)])
        for label, values in zip(labels, table.T) if with_probabilities else ():
            rounded = np.array([float(f"{value:.{_DIGITS}g}") for value in values])
            add(f"p_{name}_{label}" if classes[1:] else f"p_{label}", rounded)
    return columns
