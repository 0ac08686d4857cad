"""Applying the labels that a person has corrected in an error sheet."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mlcore import files
from mlcore.analysis import sheet_reading
from mlcore.analysis.sheet_format import Column, key, unguarded
from mlcore.analysis.sheet_reading import Line
from mlcore.data.table import cells


def apply_corrections(
    path: files.PathLike,
    y: Any,
    *,
    new_labels: Iterable[Any] = (),
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Any:
    """A copy of `y` with the sheet's corrected labels: a Series for a Series, and otherwise an array.

    `y` holds the labels that `error_sheet` was given, in the same order; of several targets, the sheet's one. That
    is checked against every line. A corrected label must be in `y` or in `new_labels`, so a typo can't make a class.
    """
    if np.ndim(y) != 1:
        raise ValueError(
            f"y must be the one column of labels that the sheet is for, not of shape {np.shape(y)}"
        )
    given = pd.Series(y)
    values = given.tolist()
    added = [new_labels] if isinstance(new_labels, str) else list(new_labels)
    if added and any(isinstance(one, str) != isinstance(given.dropna().iloc[0], str) for one in added):
        raise ValueError(
            f"new_labels must be text if y's labels are, and otherwise numbers, not {added!r:.200}"
        )
    with sheet_reading.opened(path, sheet, encoding) as table:
        if Column.CORRECTED not in table.names:
            raise ValueError("it has no column 'corrected label'")
        figures = (Column.CONFIDENCE, Column.RESIDUAL, Column.PREDICTION)
        mark = cells.decimal_mark(line[name] for line in table.lines for name in figures) or "."
        is_quantity = Column.RESIDUAL in table.names
        classes = [] if is_quantity else list(dict.fromkeys([*given.dropna().tolist(), *added]))
        for line in table.lines:
            if line.row >= len(values):
                raise line.error(
                    Column.ROW, f"is beyond y's {len(values):,} rows: pass the y that the sheet is for"
                )
            old = new = values[line.row]
            if line[Column.CORRECTED]:
                new = _quantity(line, mark) if is_quantity else _class(line, classes, mark)
            is_applied = line[Column.CORRECTED] and not pd.isna(old) and new == old
            if not is_applied and not _likeness(line[Column.LABEL], old, mark, is_quantity):
                raise line.error(
                    Column.LABEL,
                    f"differs from y's {old!r} in row {line.row}: pass the y that the sheet is for, in the same "
                    "order, and write corrections under 'corrected label'",
                )
            values[line.row] = new
    return _like(y, given, values)


def _likeness(cell: str, label: Any, mark: str, is_quantity: bool = False) -> int:
    """3 if the cell spells the label, 2 but for letter case and spacing, 1 if it is the same number, or else 0."""
    text = cells.clean(str(label))
    if text in (cell, unguarded(cell)):
        return 3
    if key(text) == key(unguarded(cell)):
        return 2
    number = cells.number(unguarded(cell), mark)
    value = (
        cells.number(text, ".") if isinstance(label, str) else math.nan if pd.isna(label) else float(label)
    )
    if number is None or value is None:
        return 0
    # A spreadsheet saves a quantity as it shows it, which may be rounded.
    decimals = len(cell.partition(mark)[2])
    return int(math.isclose(number, value, abs_tol=0.51 * 10**-decimals) if is_quantity else number == value)


def _class(line: Line, classes: list[Any], mark: str) -> Any:
    likeness = [_likeness(line[Column.CORRECTED], label, mark) for label in classes]
    if not (best := max(likeness, default=0)):
        raise line.error(
            Column.CORRECTED, f"is none of the labels {classes!r:.200}: correct it, or list it in new_labels="
        )
    if len(matches := [label for label, one in zip(classes, likeness) if one == best]) > 1:
        raise line.error(Column.CORRECTED, f"may be any of {matches!r:.200}: spell it exactly")
    return matches[0]


def _quantity(line: Line, mark: str) -> float:
    for one in (mark, "." if mark == "," else ","):
        if (value := cells.number(unguarded(line[Column.CORRECTED]), one)) is not None and math.isfinite(
            value
        ):
            return value
    raise line.error(Column.CORRECTED, "is not a number")


def _like(y: Any, given: "pd.Series[Any]", values: list[Any]) -> Any:
    """The values in y's type, which widens only if they need it."""
    result = pd.Series(values, given.index, name=given.name, dtype=object)
    dtype = given.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = pd.CategoricalDtype(list(dict.fromkeys([*dtype.categories, *result.dropna()])), dtype.ordered)
    elif dtype.kind in "biu":
        exact = np.array(result.dropna().tolist())
        if (exact.astype(given.dropna().to_numpy().dtype) != exact).any():
            dtype = pd.Series(values).dtype
    result = result.astype(dtype)
    if isinstance(y, pd.Series):
        return result
    return np.array(result.tolist()) if np.asarray(y).dtype.kind == "U" else result.to_numpy(copy=True)
