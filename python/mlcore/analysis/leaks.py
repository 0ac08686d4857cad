"""Signs that a score is too good to be true."""

import hashlib
import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mlcore.analysis.outcomes import Outcome
from mlcore.analysis.report import shown
from mlcore.creation import Array
from mlcore.data.photos import Photos

_LEAST_ROWS = 60
_MOST_ROWS = 2000
_MOST_COLUMNS = 200
_LEAST_MISSES = 10  # by the constant. With fewer, a column could avoid them by luck
_GIVEAWAY = 0.02  # of the constant's loss


def giveaways(x: Any, outcome: Outcome) -> list[str]:
    """A warning for each of a DataFrame's columns from which a tree predicts the target almost perfectly."""
    if (
        not isinstance(x, pd.DataFrame)
        or not 1 < x.shape[1] <= _MOST_COLUMNS
        or len(outcome.rows) < _LEAST_ROWS
    ):
        return []
    some = outcome.at(np.random.default_rng(0).permutation(len(outcome.rows))[:_MOST_ROWS])
    is_quantity, half = some.classes is None, len(some.rows) // 2
    # Ranks, so that a few huge values neither hide a giveaway nor make one.
    y = pd.Series(some.truth).rank().to_numpy() if is_quantity else some.codes(some.truth)

    def loss(predicted: Any) -> float:
        return float(np.sum((y[half:] - predicted) ** 2 if is_quantity else y[half:] != predicted))

    constant = loss(y[half:].mean() if is_quantity else pd.Series(y[half:]).mode()[0])
    if constant < _LEAST_MISSES:
        return []
    tree, notes = (DecisionTreeRegressor if is_quantity else DecisionTreeClassifier)(random_state=0), []
    for name, column in x.iloc[some.rows].items():
        codes = pd.factorize(column if column.dtype.kind in "biufmM" else column.astype(str), sort=True)[0]
        if loss(tree.fit(codes[:half, None], y[:half]).predict(codes[half:, None])) <= _GIVEAWAY * constant:
            notes.append(
                f"The column {shown(name)} alone gives the target away. Drop it if it won't be known in real use."
            )
    return notes


def copies(train: Any, others: dict[str, Any]) -> list[str]:
    """A warning for each of the named sets in which some rows have exactly the inputs of a training row."""
    seen, notes = _fingerprints(train) if others else [], []
    for name, x in others.items():
        if (repeats := pd.Series(_fingerprints(x)).isin(seen)).any():
            notes.append(
                f"The training set also has {repeats.sum():,} of the {len(repeats):,} {name} rows "
                f"({repeats.mean():.1%}). If those are copies, and not just alike, the error is too low."
            )
    return notes


def _fingerprints(x: Any) -> Array | list[bytes]:
    if isinstance(x, Photos):
        return [_digest(path.read_bytes()) for path in x.paths]
    if sparse.issparse(x):
        x = sparse.csr_array(x, dtype=np.float64, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
        columns, ends = x.indices.astype(np.int64), x.indptr
        return [_digest(columns[a:b].tobytes() + x.data[a:b].tobytes()) for a, b in itertools.pairwise(ends)]
    if isinstance(x, pd.DataFrame):  # by name, and 1 is 1.0
        frame = x.iloc[:, np.argsort(x.columns.astype(str))]
        cells = frame.apply(lambda column: column.astype(float if column.dtype.kind in "biuf" else str))
        return pd.util.hash_pandas_object(cells, index=False).to_numpy()
    return [_digest(_as_bytes(row)) for row in x]


def _as_bytes(row: Any) -> bytes:
    if isinstance(row, str):
        return row.encode(errors="replace")
    values = np.asarray(row)
    return (
        values.astype(np.float64).tobytes() if values.dtype.kind in "biuf" else repr(values.tolist()).encode()
    )


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
