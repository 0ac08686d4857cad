"""Text that a model takes literally, where a person may have meant something else."""

import re
import unicodedata
from collections.abc import Iterator

import pandas as pd
from pandas.api import types

from mlcore.cli.jobs.examples import listed
from mlcore.estimators import Estimator
from mlcore.estimators.table import Table

_MEASURE = re.compile(r"[-+]?\d[\d.,]* ?([^\d.,\s]\S{0,9})")  # its group is the unit
_MOST_VALUES = 1000  # of a column that are looked at
_LEAST_MEASURES = 10


def plain(text: str) -> str:
    """Without what people vary by accident.

    >>> plain("Bill_Length ") == plain("bill length.")
    True
    """
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split()).removesuffix(
        "."
    )


def is_text(cells: pd.Series) -> bool:
    return types.infer_dtype(cells) in ("string", "categorical")


def slips(frame: pd.DataFrame, dropped: dict[str, str]) -> Iterator[str]:
    """One value that is spelt in two ways, and numbers that a unit has made text."""
    for name, cells in frame.items():
        if not is_text(cells):
            continue
        values = cells.value_counts().index[:_MOST_VALUES].tolist()
        units = {match and match[1] for match in map(_MEASURE.fullmatch, values)}
        if len(values) >= _LEAST_MEASURES and len(units) == 1 and None not in units:
            yield f"{name!r} was read as text: if values such as {values[0]!r} are numbers, remove the unit"
        first: dict[str, str] = {}
        for value in () if name in dropped else values:
            if (usual := first.setdefault(plain(value), value)) != value:
                yield f"{name!r} has both {usual!r} and {value!r}, which count as different values"
                break


def strangers(model: Estimator, frame: pd.DataFrame) -> Iterator[str]:
    """Categories that the model has no input for."""
    columns = model.inputs_.columns if isinstance(model.inputs_, Table) else []
    for column in columns:
        if model.summary_.columns[column.name] == "category":
            cells = frame[column.name].dropna()
            if len(new := cells[column.encode(cells)[0] < 0]):
                yield (
                    f"in {len(new):,} of {len(frame):,} rows, {column.name!r} has a value that was rare or absent "
                    f"in training, and is ignored: {listed(new.unique().tolist(), 3)}"
                )
