"""A sample of an estimator's mistakes, as a sheet for a person to go through."""

import errno
import math
import numbers
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from mlcore import files
from mlcore.analysis import previews, sheet_format, sheet_writing
from mlcore.analysis.outcomes import Outcome, observe
from mlcore.analysis.sheet_format import Column
from mlcore.creation import Array
from mlcore.data.splits import count_rows
from mlcore.nn import arguments


def error_sheet(
    estimator: Any,
    x: Any,
    y: Any,
    path: files.PathLike,
    *,
    tags: Iterable[str] = (),
    n: int = 100,
    correct: int = 0,
    show: Any = None,
    target: Any = None,
    margin: float | None = None,
    overwrite: bool = False,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Writes up to `n` mistakes, drawn at random, to an .xlsx or .csv file. `tally_errors` reads it back.

    Args:
        tags: the likely causes. Each gets an empty column to mark.
        correct: how many right answers to mix in, so that labels aren't corrected only in the model's favour.
        show: examples to show in place of `x`, such as the images or texts behind rows of numbers.
        target: which column of a 2-D `y`, by name or number.
        margin: for a regressor, how far off a prediction must be to count as a mistake.
        overwrite: replace the file if there is one, with whatever a person has filled in.

    Returns:
        The sheet's table, without the pictures.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".xlsx", ".csv"):
        raise ValueError(f"path must end in .xlsx or .csv, unlike {str(path)!r}")
    _check_free(file, overwrite)
    names = _checked_tags(tags)
    n, correct = arguments.integer("n", n, 1), arguments.integer("correct", correct, 0)
    if show is not None and count_rows(show) != count_rows(x):
        raise ValueError(f"show must have a row for each of x's {count_rows(x):,}, not {count_rows(show):,}")
    outcome = _chosen(observe(estimator, x, y), target)
    is_wrong, rng = _mistakes(outcome, margin), check_random_state(random_state)
    wrong, right = (rng.permutation(np.flatnonzero(mask)) for mask in (is_wrong, ~is_wrong))
    places = rng.permutation(
        np.concatenate([wrong[:n], right[:correct]])
    )  # so any first part is a fair sample
    some, shown = outcome.at(places), x if show is None else show

    blank = [*names, Column.OTHER_TAGS, Column.CORRECTED, Column.COMMENTS]
    columns = {
        Column.ROW: some.rows,
        Column.LABEL: some.truth,
        Column.PREDICTION: some.predicted,
        **_certainty(some),
        Column.RESULT: np.where(is_wrong[places], sheet_format.WRONG, sheet_format.RIGHT),
        **dict.fromkeys(blank, ""),
        **{sheet_format.INPUT + name: cells for name, cells in previews.cells(shown, some.rows).items()},
        Column.SOURCE: sheet_format.source(len(wrong), len(is_wrong)),
    }
    table = pd.DataFrame({str(name): cells for name, cells in columns.items()})
    if file.suffix.lower() == ".csv":
        content = sheet_writing.as_csv(table)
    else:
        content = sheet_writing.as_workbook(table, blank, previews.thumbnails(shown, some.rows))
    with files.replacing(file) as stream:
        stream.write(content)
        _check_free(file, overwrite)  # predicting may have taken minutes
    return table


def _check_free(file: Path, overwrite: bool) -> None:
    if not overwrite and file.exists():
        problem = "It may have been filled in: choose another name, or pass overwrite=True to replace it"
        raise FileExistsError(errno.EEXIST, f"The sheet exists. {problem}", os.fspath(file))


def _checked_tags(tags: Iterable[str]) -> list[str]:
    names, taken = [tags] if isinstance(tags, str) else list(tags), set(map(str, Column))
    for name in names:
        if not isinstance(name, str) or not (key := sheet_format.key(name)):
            raise ValueError(f"tags must be words, not {name!r}")
        if key in taken or sheet_format.is_input(key):
            raise ValueError(
                f"the tag {name!r} is given twice, or is the name of one of the sheet's own columns"
            )
        taken.add(key)
    return names


def _chosen(outcomes: list[Outcome], target: Any) -> Outcome:
    named = {one.name: one for one in outcomes}
    if target is None and len(outcomes) == 1:
        return outcomes[0]
    if str(target) not in named:
        raise ValueError(
            f"a sheet is for one target: target must be one of {list(named)!r:.200}, not {target!r}"
        )
    return named[str(target)]


def _mistakes(outcome: Outcome, margin: float | None) -> Array:
    if outcome.classes is not None:
        if margin is not None:
            raise ValueError(f"margin={margin!r} is for regressors, but the estimator is a classifier")
        return np.asarray(outcome.truth != outcome.predicted)
    if not (isinstance(margin, numbers.Real) and 0 <= float(margin) < math.inf):
        raise ValueError(
            f"a regressor needs margin, how far off a prediction must be to be a mistake, not {margin!r}"
        )
    return np.asarray(abs(outcome.truth - outcome.predicted) > float(margin))


def _certainty(outcome: Outcome) -> dict[str, Any]:
    if outcome.classes is None:
        return {Column.RESIDUAL: outcome.truth - outcome.predicted}
    if outcome.scores is None or not outcome.has_probabilities:
        return {Column.CONFIDENCE: np.nan}
    return {
        Column.CONFIDENCE: outcome.scores[
            np.arange(len(outcome.rows)), outcome.codes(outcome.predicted)
        ].round(4)
    }
