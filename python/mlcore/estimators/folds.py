"""Which rows each network holds out."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import StratifiedKFold

from mlcore import random
from mlcore.creation import Array
from mlcore.estimators.inputs import Rows

FOLDS = 5
NEVER = -1  # the stratum, and the fold, of a row that always stays in training


def assign(rows: Rows, strata: Array) -> Array:
    """Each row's fold: shuffled, stratified, and the same for a row and its copies."""
    _, firsts, copies = np.unique(_identities(rows, strata), return_index=True, return_inverse=True)
    strata = strata[firsts]
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    free = np.flatnonzero((strata != NEVER) & (sizes[stratum] >= FOLDS))
    folds = np.full(len(firsts), NEVER)
    if len(free) >= max(4 * FOLDS, len(firsts) / 2):  # or else they would say little about the whole
        splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=int(random.generator().integers(2**32)))
        for fold, (_, held_out) in enumerate(splitter.split(free, strata[free])):
            folds[free[held_out]] = fold
    return np.asarray(folds[copies])


def _identities(rows: Rows, strata: Array) -> Array:
    """Equal for copies of a row, which would otherwise reward a network for memorising.

    Where a few distinct rows make up the table, new data will repeat them too, so each counts as its own.
    """
    places = np.arange(len(strata))
    if sparse.issparse(rows):
        rows = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], 1))
    if not isinstance(rows, np.ndarray):
        return places
    frame = pd.DataFrame(rows.reshape(len(rows), -1)).assign(stratum=strata)
    identities, distinct = pd.factorize(pd.util.hash_pandas_object(frame, index=False))
    return np.asarray(identities) if len(distinct) >= max(100, len(strata) / 10) else places
