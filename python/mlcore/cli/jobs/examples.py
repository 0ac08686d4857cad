"""Examples of any kind, and a task: those to learn from, and those to be scored on."""

import dataclasses
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mlcore.analysis import leaks
from mlcore.creation import Array

_PARTS = 5  # the test set is one of them
_STRATUM = 50  # rows, where the target is a number


@dataclass
class Examples:
    source: Path
    x: Any  # a DataFrame, `Photos` or an array of images
    y: pd.DataFrame  # a column for each target, and none if they are unknown
    ids: pd.Series | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, chosen: Array) -> Self:
        """The examples that a mask marks."""
        return dataclasses.replace(self, x=self.x[chosen], y=self.y[chosen], ids=None)

    @property
    def is_table(self) -> bool:
        return isinstance(self.x, pd.DataFrame)

    @property
    def unit(self) -> str:
        return "rows" if self.is_table else "images"

    def hashes(self, columns: Iterable[str]) -> Array:
        """By example: a number that its copies share. Of a table, only these columns count."""
        return leaks.fingerprints(self.x[list(columns)] if self.is_table else self.x)


@dataclass
class Task:
    name: str  # "classify" or "regress"
    reason: str  # follows the name: the targets, and why it is this task
    train: Examples
    test: Examples
    test_set: str  # where it came from
    held_out: Array | None = None  # marks the test set among the data, if it was taken from there
    memo: dict[str, Any] = field(default_factory=dict)  # what the model must remember to read more data

    @classmethod
    def of(cls, name: str, reason: str, data: Examples, test: Examples | None, seed: int) -> Self:
        """Without a test set, a part of the data is held out."""
        if test is not None:
            return cls(name, reason, data, test, f"from {test.source}")
        held_out = _hold_out(_strata(data.y, name), seed)
        if held_out.sum() < 2:
            raise ValueError(f"{data.source} has too few {data.unit} to hold out a test set: pass --test")
        return cls(name, reason, data[~held_out], data[held_out], f"held out with seed {seed}", held_out)


def _strata(y: pd.DataFrame, task: str) -> Array:
    """By row: its class, or its range of values. Of several targets, the first decides."""
    first = y.iloc[:, 0]
    if task == "classify":
        return np.asarray(pd.factorize(first, sort=True, use_na_sentinel=False)[0])
    return np.asarray(
        (first.rank(method="first", na_option="bottom") - 1) * max(1, len(y) // _STRATUM) // len(y), int
    )


def _hold_out(strata: Array, seed: int) -> Array:
    """Marks a fifth of each stratum, or more if all have under five rows. A stratum of one row stays."""
    from sklearn.model_selection import StratifiedKFold  # slow to import

    sizes, held_out = np.bincount(strata), np.zeros(len(strata), bool)
    if len(free := np.flatnonzero(sizes[strata] > 1)):
        splitter = StratifiedKFold(min(_PARTS, sizes.max()), shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about small classes
            held_out[free[next(splitter.split(free, strata[free]))[1]]] = True
    return held_out


def is_digits(path: Path) -> bool:
    """Whether it names scikit-learn's digits. A file or folder of that name comes first."""
    if not path.exists() and str(path) != "digits":
        raise FileNotFoundError(f"there is no file or folder {path}")
    return not path.exists()


def listed(names: Iterable[object], most: int = 10) -> str:
    """
    >>> listed("abcde", most=3)
    "'a', 'b', ..., 'e' (5 in all)"
    """
    shown = [repr(name) for name in names]
    if len(shown) <= most:
        return ", ".join(shown)
    return f"{', '.join(shown[: most - 1])}, ..., {shown[-1]} ({len(shown):,} in all)"
