"""Setting a file's targets beside a model's. Labels are matched as text, so the folder "3" holds the label 3."""

from typing import Any

import numpy as np
import pandas as pd

from mlcore.analysis.outcomes import Outcome
from mlcore.cli.jobs import saved
from mlcore.cli.jobs.examples import Examples, listed
from mlcore.creation import Array
from mlcore.estimators import Estimator


def check(test: Examples, classes: list[Array] | None, notes: list[str]) -> None:
    """Refuses a test set that can't be scored, and notes labels that training never saw."""
    if classes is None:
        if test.y.count().max() < 2:
            raise ValueError(f"{test.source} needs two or more rows with a target for a score")
        if np.isinf(test.y.to_numpy(float, na_value=np.nan)).any():
            raise ValueError(f"{test.source} has an infinite target: correct it, or pass gaps=['inf']")
    for (_, cells), labels in zip(test.y.items(), classes or []):
        found, learnt = as_text(cells.dropna().to_numpy(object)), as_text(labels)
        if len(new := found[~np.isin(found, learnt)]):
            names = listed(np.unique(new).tolist())
            if len(new) == len(found):
                raise ValueError(
                    f"{test.source} has the labels {names}, but training had {listed(learnt.tolist())}"
                )
            notes.append(
                f"{len(new):,} of the test {test.unit} count as errors, since training had no {names}"
            )


def outcomes(y: pd.DataFrame, predicted: Array, is_labels: bool) -> list[Outcome]:
    """For each target that is known in some row."""
    found = []
    for (name, cells), guesses in zip(y.items(), predicted.reshape(len(y), -1).T):
        if len(rows := np.flatnonzero(cells.notna())):
            both = cells.iloc[rows].to_numpy(object), guesses[rows]
            actual, guess = (as_text(one) if is_labels else one.astype(float) for one in both)
            found.append(
                Outcome(str(name), rows, actual, guess, np.union1d(actual, guess) if is_labels else None)
            )
    return found


def comparable(model: Estimator, sets: dict[str, Examples]) -> tuple[Any, dict[str, tuple[Any, Any]]]:
    """An estimator and each set's (x, y), with labels of one type, as the analysis needs."""
    if (classes := saved.classes(model)) is None:
        return model, {name: (one.x, one.y) for name, one in sets.items()}
    try:
        return model, {name: (one.x, _converted(one.y, classes)) for name, one in sets.items()}
    except ValueError:  # such as a folder "other" beside the digits
        worded = _Worded(model, classes)
        return worded, {name: (one.x, _converted(one.y, worded.classes_)) for name, one in sets.items()}


class _Worded:
    """A classifier whose labels are text."""

    def __init__(self, model: Any, classes: list[Array]) -> None:
        self.model, self.classes_ = model, [as_text(one) for one in classes]

    def predict(self, x: Any) -> Array:
        return as_text(self.model.predict(x))

    def predict_proba(self, x: Any) -> Any:
        return self.model.predict_proba(x)


def _converted(y: pd.DataFrame, classes: list[Array]) -> pd.DataFrame:
    """Raises ValueError if a label can't take the type of its target's classes."""
    y = y.astype(object)
    for i, labels in enumerate(classes):
        own = dict(zip(as_text(labels).tolist(), labels.tolist()))
        rows = np.flatnonzero(y.iloc[:, i].notna())
        texts = as_text(y.iloc[rows, i].to_numpy()).tolist()
        for text in set(texts) - own.keys():
            own[text] = text if labels.dtype.kind in "OU" else int(text)
            if str(own[text]) != text or labels.dtype.kind == "b":  # 007 isn't 7, and 1 isn't True
                raise ValueError(f"{text!r} is not like the classes")
        y.iloc[rows, i] = np.array([own[text] for text in texts], object)
    return y


def as_text(labels: Array) -> Array:
    """A gap among training's labels turns 1 into 1.0, so both are "1"."""
    plain = [
        int(one) if isinstance(one, float) and one.is_integer() else one for one in labels.ravel().tolist()
    ]
    return np.array(list(map(str, plain))).reshape(labels.shape)
