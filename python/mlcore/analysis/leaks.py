"""Signs that a score is too good to be true."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlcore.analysis import scoring
from mlcore.analysis.display import number, shown
from mlcore.analysis.outcomes import Outcome
from mlcore.creation import Array
from mlcore.data.photos import Photos

_SAMPLE = 5000  # rows
_UNEXPLAINED = 0.03  # a column that leaves less of the target's variation than this gives it away
_EVIDENCE = 15  # changes of class among shuffled rows. With fewer, a column may sort them by chance


def giveaways(x: Any, target: "pd.Series[Any]", is_labels: bool) -> dict[Any, str]:
    """By column of a DataFrame: a warning that it gives the target away.

    Sorted by such a column, neighbouring rows agree on the target far better than shuffled ones do.
    """
    if not isinstance(x, pd.DataFrame):
        return {}
    sample = np.random.default_rng(0).permutation(np.flatnonzero(target.notna()))[:_SAMPLE]
    ranks = _ranks(target.iloc[sample])

    def roughness(ordered: Array) -> float:
        """Beyond the steps that the best order has too."""
        steps = np.diff(ordered)
        return float((steps != 0 if is_labels else steps**2).sum() - ordered.max())

    if len(ranks) < 2 * _EVIDENCE or (shuffled := roughness(ranks)) < _EVIDENCE:
        return {}
    return {
        name: f"The column {shown(name)} alone gives the target away. Drop it if it won't be known in real use."
        for name, column in x.iloc[sample].items()
        if roughness(ranks[_ranks(column).argsort(stable=True)]) < _UNEXPLAINED * shuffled
    }


class Prints(NamedTuple):
    """By row, the fingerprints of the inputs alone, and with the targets."""

    inputs: Array
    whole: Array

    @classmethod
    def of(cls, x: Any, y: pd.DataFrame, inputs: Array | None = None) -> Self:
        """x's columns go by name, and y's by place. `inputs` are x's fingerprints, if they are at hand."""
        if inputs is None:
            is_frame = isinstance(x, pd.DataFrame)
            inputs = fingerprints(x.iloc[:, np.argsort(x.columns.astype(str))] if is_frame else x)
        return cls(inputs, 3 * inputs + fingerprints(y))  # they wrap around


def copies(train: Prints, other: Prints, name: str, outcomes: Sequence[Outcome] = ()) -> list[str]:
    """A warning if the named set has rows that training has too and, given outcomes, the score without them."""
    if not (is_copy := np.isin(other.whole, train.whole)).any():
        return []
    text = (
        f"The training set also has {is_copy.sum():,} of the {len(is_copy):,} {name} rows "
        f"({is_copy.mean():.1%}). If those are copies, and not just alike, the error is too low."
    )
    # Leaving out only the copies would keep each row whose target contradicts training's, and understate the score.
    is_new = ~np.isin(other.inputs, train.inputs)
    new = [one.at(is_new[one.rows]) for one in outcomes if is_new[one.rows].any()]
    if not np.isnan(value := scoring.mean_value(new)):
        metric = "R²" if new[0].classes is None else "accuracy"
        text += f" On new inputs, the {metric} is {number(value, '.3f')}."
    return [text]


def fingerprints(x: Any) -> Array:
    """By row: a number that its copies share, whatever the type of their numbers. Saved models rely on these."""
    if isinstance(x, pd.DataFrame):
        cells = {i: _comparable(column) for i, (_, column) in enumerate(x.reset_index(drop=True).items())}
        return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(cells), index=False))
    return np.frombuffer(b"".join(hashlib.sha256(one).digest()[:8] for one in _contents(x)), "<u8")


def _comparable(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A gap elsewhere changes the type of numbers, and objects may be of any kind."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    return column.astype(str).mask(column.isna()) if column.dtype == object else column


def _ranks(column: "pd.Series[Any]") -> Array:
    return np.asarray(pd.factorize(_comparable(column), sort=True)[0])


def _contents(x: Any) -> Iterable[bytes]:
    if isinstance(x, Photos):
        return (path.read_bytes() for path in x.paths)
    if sparse.issparse(x):
        x = sparse.csr_array(x, dtype=np.float64, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
        columns = x.indices.astype(np.int64)
        return (columns[a:b].tobytes() + x.data[a:b].tobytes() for a, b in itertools.pairwise(x.indptr))
    return map(_as_bytes, x)


def _as_bytes(row: Any) -> bytes:
    """Numbers are written as float32 if that is exact."""
    if isinstance(row, str):
        return row.encode(errors="replace")
    values = np.asarray(row)
    if values.dtype.kind not in "biuf":
        return repr(values.tolist()).encode()
    if values.dtype == np.float32:
        return values.tobytes()
    with np.errstate(over="ignore"):
        short = values.astype(np.float32)
    return (short if np.array_equal(short, values, equal_nan=True) else values.astype(np.float64)).tobytes()
