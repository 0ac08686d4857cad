"""Splitting examples into train, train-dev, dev and test sets."""

import math
import numbers
import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from mlcore.creation import Array
from mlcore.data.photos import Photos

_MOST_CLASSES = 20  # whole numbers with more values are quantities, unless each is common
_COMMON = 5
_BINS = 10

Pair = tuple[Any, Any]


class Splits(NamedTuple):
    """Each is `(x, y)`, or None if its size is 0. They are in the order that `mlcore.diagnose` takes."""

    train: Pair
    train_dev: Pair | None
    dev: Pair | None
    test: Pair | None


def split(
    x: Any,
    y: Any,
    *,
    train_dev: float = 0.1,
    dev: float | None = None,
    test: float | None = None,
    groups: Any = None,
    elsewhere: tuple[Any, ...] | None = None,
    stratify: bool = True,
    random_state: Any = 0,
) -> Splits:
    """Splits a table, an array, a sparse matrix, a list or `Photos` at random. The sets are shuffled.

    Args:
        dev, test: a fraction of `x`, or a count of rows. By default 0.15 each, or 0.25 with `elsewhere`.
        train_dev: a fraction of what is left for training, or a count.
        groups: by row, such as its patient. A group stays in one set, and sizes become shares of the groups.
        elsewhere: `(x, y)` or `(x, y, groups)`: more examples, which aren't from the real use. They go only to
            train and train-dev.
        stratify: give each set its share of each class, or of each tenth of a quantity's values. A class's last
            row stays in training. A 2-D `y` isn't stratified.
        random_state: fixed by default, so that a second run doesn't train on the first one's test set.

    >>> parts = split(list(range(100)), ["a", "b"] * 50, train_dev=10, dev=0.2, test=0.2)
    >>> [len(x) for x, y in parts], parts.dev[1].count("a")
    ([50, 10, 20, 20], 10)
    """
    real, usual = _checked_count(x, y, ""), 0.15 if elsewhere is None else 0.25
    if groups is not None:
        group_codes(groups, real)
    if elsewhere is not None:
        x, y, groups = _with_elsewhere(x, y, groups, elsewhere)
    total, rng = count_rows(x), check_random_state(random_state)
    unit_of = np.arange(total) if groups is None else group_codes(groups, total)  # a unit is a row or a group
    strata = _strata(y, unit_of) if stratify else np.zeros(unit_of.max() + 1, int)
    left, outside = np.arange(len(strata)), np.unique(unit_of[real:])
    units, noun = len(left) - len(outside), "rows" if groups is None else "groups"
    if not units:
        raise ValueError("every group also has rows elsewhere, so none is left for dev and test")

    chosen = {}
    for name, size in (("test", test), ("dev", dev), ("train_dev", train_dev)):
        size, is_real = usual if size is None else size, name != "train_dev"
        pool = np.setdiff1d(left, outside) if is_real else left
        count = _count(name, size, *((units, real) if is_real else (len(left), np.isin(unit_of, left).sum())))
        if name == "dev" and 0 < size < 1 and math.isclose(size + (usual if test is None else test), 1):
            count = len(pool)  # all the rest, whichever way the test set was rounded
        if count > len(pool) or count == len(left):
            raise ValueError(
                f"{name}={size} takes {count:,} {noun}, but only {len(pool):,} are left"
                f"{', and train needs some' * (len(pool) == len(left))}: ask for smaller sets"
            )
        chosen[name] = _draw(pool, count, strata[pool], rng)
        left = np.setdiff1d(left, chosen[name])

    def examples(some: Array) -> Pair:
        rows = rng.permutation(np.flatnonzero(np.isin(unit_of, some)))
        return take(x, rows), take(y, rows)

    return Splits(
        examples(left), **{name: examples(some) if len(some) else None for name, some in chosen.items()}
    )


def count_rows(x: Any) -> int:
    if isinstance(x, (str, os.PathLike)) or not (getattr(x, "shape", ()) or hasattr(x, "__len__")):
        raise TypeError(f"expected examples, such as a table, an array or Photos, not {x!r:.100}")
    return int(x.shape[0] if hasattr(x, "shape") else len(x))


def take(x: Any, rows: Array) -> Any:
    """The examples at these places, in the form that they came in."""
    if isinstance(x, (pd.DataFrame, pd.Series)):
        return x.iloc[rows]
    if sparse.issparse(x):
        return x.tocsr()[rows]
    return x[rows] if hasattr(x, "shape") else [x[i] for i in rows]


def group_codes(groups: Any, rows: int) -> Array:
    """The groups, numbered from 0."""
    if np.shape(groups) != (rows,):
        raise ValueError(f"groups must have shape ({rows},) to match x, not {np.shape(groups)}")
    codes = pd.factorize(pd.Series(groups))[0]
    if (codes < 0).any():
        raise ValueError(f"groups has a gap in row {codes.argmin()}: give that row a group of its own")
    return codes


def _checked_count(x: Any, y: Any, owner: str) -> int:
    if count_rows(x) != count_rows(y) or not count_rows(x):
        raise ValueError(
            f"{owner}x and y must have the same number of rows, above 0, not {count_rows(x):,} and {count_rows(y):,}"
        )
    return count_rows(x)


def _with_elsewhere(x: Any, y: Any, groups: Any, elsewhere: tuple[Any, ...]) -> tuple[Any, Any, Any]:
    if not isinstance(elsewhere, tuple) or len(elsewhere) != (2 if groups is None else 3):
        raise TypeError("elsewhere must be (x, y) or, if groups is given, (x, y, groups)")
    rows = _checked_count(elsewhere[0], elsewhere[1], "elsewhere's ")
    if groups is not None:
        group_codes(elsewhere[2], rows)
        groups = pd.Series([*groups, *elsewhere[2]])
    return _joined("x", x, elsewhere[0]), _joined("y", y, elsewhere[1]), groups


def _joined(name: str, first: Any, second: Any) -> Any:
    if isinstance(first, Photos) and isinstance(second, Photos):
        root = os.path.commonpath([first.root, second.root])
        return Photos([os.path.relpath(path, root) for path in first.paths + second.paths], root)
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        if odd := set(first.columns) ^ set(second.columns):
            raise ValueError(
                f"only one of {name} and elsewhere's {name} has the columns {sorted(odd, key=str)}"
            )
        return pd.concat([first, second], ignore_index=True)
    if any(isinstance(one, (Photos, pd.DataFrame)) for one in (first, second)):
        kinds = f"{type(first).__name__} and {type(second).__name__}"
        raise TypeError(f"{name} and elsewhere's {name} must be of one kind, not {kinds}")
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    if np.shape(first)[1:] != np.shape(second)[1:]:
        raise ValueError(
            f"{name} has shape {np.shape(first)}, which elsewhere's {np.shape(second)} doesn't match"
        )
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([first, second], "csr")
    if (np.asarray(first).dtype.kind in "biuf") != (np.asarray(second).dtype.kind in "biuf"):
        raise ValueError(f"only one of {name} and elsewhere's {name} holds numbers: convert the other")
    joined = np.concatenate([first, second])
    return pd.Series(joined, name=first.name) if isinstance(first, pd.Series) else joined


def _count(name: str, size: float, units: int, rows: int) -> int:
    """How many of the units, which hold so many rows."""
    is_count = isinstance(size, numbers.Integral)
    if (
        isinstance(size, bool)
        or not isinstance(size, numbers.Real)
        or not (0 <= size < 1 or (is_count and size > 0))
    ):
        raise ValueError(f"{name} must be a fraction under 1, or a whole number of rows, not {size!r}")
    return max(1, round(size * units / (rows if is_count else 1))) if size else 0


def _strata(y: Any, unit_of: Array) -> Array:
    """By unit. A group counts as its rarest class, so that such classes are spread first."""
    if sparse.issparse(y) or np.shape(y)[1:] not in ((), (1,)):
        return np.zeros(unit_of.max() + 1, int)
    values = pd.DataFrame(y).iloc[:, 0].infer_objects()
    if values.dtype.kind in "iuf":
        counts = values.value_counts()
        if len(counts) > _MOST_CLASSES and (counts.median() < _COMMON or (values.dropna() % 1 != 0).any()):
            values = (values.rank(pct=True) * _BINS * (1 - 1e-9)) // 1
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    rarest_first = np.argsort(np.bincount(codes)[codes], stable=True)
    return np.asarray(codes[rarest_first][np.unique(unit_of[rarest_first], return_index=True)[1]])


def _draw(pool: Array, count: int, strata: Array, rng: Any) -> Array:
    """`count` of the pool, stratified as far as the sizes allow."""
    if count in (0, len(pool)):
        return pool[:count]
    if (has_company := np.bincount(strata)[strata] > 1).sum() > count:
        pool, strata = pool[has_company], strata[has_company]
    fits = np.bincount(strata)[strata].min() > 1 and len(np.unique(strata)) <= min(count, len(pool) - count)
    return np.asarray(
        train_test_split(pool, test_size=count, stratify=strata if fits else None, random_state=rng)[1]
    )
