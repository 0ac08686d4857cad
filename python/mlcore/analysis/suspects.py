"""Finding the labels that are likeliest to be wrong."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from mlcore.analysis.outcomes import Outcome, classifies, labels, observe, targets
from mlcore.creation import Array
from mlcore.data.splits import group_codes, take
from mlcore.nn import arguments


def suspect_labels(
    estimator: Any, x: Any, y: Any, *, folds: int = 5, groups: Any = None, random_state: Any = 0
) -> pd.DataFrame:
    """Ranks every label by its probability under a clone of the classifier that wasn't trained on that row.

    The estimator is left as it is, and needn't be fitted. Rows of one of the `groups` share a fold, so that
    near-copies can't vouch for each other.

    Returns:
        Likeliest wrong first: `row` (its place in x), `label`, `suggested_label` (the likeliest class) and `score`
        (the probability of `label`). A 2-D `y` gives a line for each known label, with its `target`.

    >>> import mlcore
    >>> from sklearn.linear_model import LogisticRegression
    >>> y = ["low"] * 10 + ["high"] * 10
    >>> y[2] = "high"
    >>> suspects = mlcore.suspect_labels(LogisticRegression(), [[i] for i in range(20)], y)
    >>> suspects.loc[0, ["row", "label", "suggested_label"]].to_dict()
    {'row': 2, 'label': 'high', 'suggested_label': 'low'}
    """
    if not (classifies(estimator) and hasattr(estimator, "fit")):
        raise TypeError(
            f"estimator must be a classifier that can be fitted again, not {type(estimator).__name__}"
        )
    frame = targets(estimator, x, y)
    is_single = frame.shape[1] == 1
    known = np.flatnonzero(frame.notna().any(axis=1))
    strata = pd.factorize(labels(frame.iloc[known, 0]))[0] if is_single else None
    codes = None if groups is None else group_codes(groups, len(frame))[known]
    kinds = (KFold, GroupKFold) if strata is None else (StratifiedKFold, StratifiedGroupKFold)
    splitter = kinds[groups is not None](
        arguments.integer("folds", folds, 2), shuffle=True, random_state=random_state
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # a rare label is a fair suspect
        parts = [(known[fitted], known[held]) for fitted, held in splitter.split(known, strata, codes)]
    y = frame.iloc[:, 0] if is_single else frame
    found = [
        _ranked(outcome, held)
        for fitted, held in parts
        if len(held)
        for outcome in observe(
            clone(estimator).fit(take(x, fitted), take(y, fitted)), take(x, held), take(y, held)
        )
    ]
    table = pd.concat(found).sort_values(["score", "row"], ignore_index=True)
    return table.drop(columns="target") if is_single else table


def _ranked(outcome: Outcome, rows: Array) -> pd.DataFrame:
    if (chances := outcome.chances()) is None or outcome.classes is None:
        raise TypeError("estimator must have predict_proba or decision_function, to rank the labels by")
    return pd.DataFrame(
        {
            "row": rows[outcome.rows],
            "target": outcome.name,
            "label": outcome.truth,
            "suggested_label": outcome.classes[chances.argmax(1)],
            "score": chances[np.arange(len(chances)), outcome.codes(outcome.truth)],
        }
    )
