"""What a table's column holds, and how it becomes numbers: in NumPy, and again in ONNX."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from mlcore import export
from mlcore.creation import Array
from mlcore.estimators.precision import rebasing
from mlcore.export import Value, constant, node

MOST_LEVELS = 1000
GAP = ""  # the level of a missing category

_CYCLES = (86_400.0, 7 * 86_400.0, 365.2425 * 86_400)  # a day, a week and a year, in seconds
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|row|rownames|serial)$|^id[\W_]|^unnamed: 0$)|[a-z]I[dD]$"
)
_TIME_NAME = re.compile(r"(?i)^[tx]$|time|step|second|minute|hour|day|week|month|year|period|age")


@dataclass
class Column:
    name: str
    position: int
    kind: str  # "number", "date" or "category"
    offset: float = 0.0
    unit: float = 1.0
    levels: list[str] = field(default_factory=list)  # a category's, the commonest first
    gap_marks: list[str] = field(default_factory=list)  # text that stands for a gap among numbers
    date_format: str | None = None  # for dates that are text
    cycles: list[float] = field(default_factory=list)  # a date's place in each gives a sine and a cosine

    def encode(self, cells: pd.Series) -> list[Array]:
        """Columns of numbers, with NaN for gaps. A category gives its level's place, or -1 if it has none."""
        if self.kind == "category":
            return [pd.Index(self.levels, dtype=object).get_indexer(pd.Index(_texts(cells), dtype=object))]
        values = _seconds(cells, self.date_format) if self.kind == "date" else _numbers(cells)
        if (bad := np.isinf(values) | (np.isnan(values) & ~_gaps(cells, self.gap_marks))).any():
            row = int(bad.argmax())
            raise ValueError(
                f"X's column {self.name!r} needs finite {self.kind}s or gaps, "
                f"but holds {cells.tolist()[row]!r} at index {cells.index.tolist()[row]!r}"
            )
        waves = [np.sin(values * rate + phase) for rate, phase in self._waves()]
        return [(values - self.offset) / self.unit, *waves]

    def graph(self) -> tuple[Value, list[Value]]:
        """This column as an ONNX input, and what `encode` makes of it."""
        if self.kind == "category":
            cells = export.graph_input(self.name, str, [export.BATCH])
            lookup = {"keys_strings": self.levels, "values_int64s": list(range(len(self.levels)))}
            return cells, [node("LabelEncoder", cells, domain="ai.onnx.ml", default_int64=-1, **lookup)]
        if self.kind == "number" and (self.offset, self.unit) == (0, 1):
            cells = export.graph_input(self.name, np.float32, [export.BATCH])
            return cells, [cells]
        cells = export.graph_input(self.name, np.float64, [export.BATCH])
        angles = [node("Add", node("Mul", cells, constant(a)), constant(b)) for a, b in self._waves()]
        rebased = node("Div", node("Sub", cells, constant(self.offset)), constant(self.unit))
        return cells, [rebased, *(node("Sin", angle) for angle in angles)]

    def _waves(self) -> list[tuple[float, float]]:
        return [(math.tau / cycle, phase) for cycle in self.cycles for phase in (0.0, math.pi / 2)]


def least_count(rows: int) -> int:
    """How often a level must occur to be told from the others."""
    return min(1 + rows // 200, 5)


def learn(name: str, position: int, cells: pd.Series, keeps_numbers: bool) -> Column | str:
    """How to read the column, or else why it is of no use."""
    known = cells[~_gaps(cells)]
    inferred = types.infer_dtype(known)
    if inferred == "complex" or (inferred.startswith("mixed") and not all(map(types.is_scalar, known))):
        odd = next(cell for cell in known if types.is_complex(cell) or not types.is_scalar(cell))
        raise TypeError(
            f"each cell of the X argument must be a string, a real number or a date, but column {name!r} holds {odd!r}"
        )
    if not (keeps_numbers and types.is_numeric_dtype(cells)):
        if known.empty:
            return "empty"
        if len(known) == len(cells) > 1 and known.nunique() == 1:
            return "constant"
        if _is_id(name, known):
            return "an id"
    if inferred in _NUMBERS or inferred.startswith("timedelta") or known.empty:
        return _quantity(Column(name, position, "number"), _numbers(known))
    if inferred in ("datetime64", "datetime", "date", "period"):
        return _quantity(Column(name, position, "date"), _seconds(known, None))
    if inferred != "categorical":
        if date_format := _date_format(known):
            return _quantity(
                Column(name, position, "date", date_format=date_format), _seconds(known, date_format)
            )
        if (marks := _marks_among_numbers(known)) is not None:
            values, column = _numbers(known), Column(name, position, "number", gap_marks=marks)
            return "an id" if _is_id(name, pd.Series(values)) else _quantity(column, values)
    if len(known) >= 20 and known.nunique() > len(known) / 2:
        if len(cells) - len(known) >= max(10, len(cells) / 20):  # whether it was filled in may still matter
            return Column(name, position, "category", levels=[GAP])
        return "an id or free text: most of its values differ"
    counts = pd.Series(_texts(cells)).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    levels = counts.index[counts >= least_count(len(cells))][:MOST_LEVELS].tolist()
    return Column(name, position, "category", levels=levels) if levels else "none of its values is common"


def _quantity(column: Column, values: Array) -> Column:
    values = values[np.isfinite(values)]
    column.offset, column.unit = rebasing(values)
    if column.kind == "date":  # a cycle must be seen to repeat, and at several places
        column.cycles = [c for c in _CYCLES if np.ptp(values) >= 1.5 * c and len(np.unique(values % c)) > 2]
    return column


def _is_id(name: str, known: pd.Series) -> bool:
    """Whole numbers that all differ, and that are named like an id or count the rows."""
    if len(known) < 20 or known.dtype.kind not in "iuf" or not known.is_unique:
        return False
    values = _numbers(known)
    if _ID_NAME.search(name):
        return bool((values == np.round(values)).all())
    counts_rows = known.dtype.kind != "f" and values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(counts_rows) and not _TIME_NAME.search(name)


def _marks_among_numbers(known: pd.Series) -> list[str] | None:
    """If the text is really a column of numbers, its few other values, such as "?". Codes like "007" are not."""
    distinct = pd.Series(known.unique())
    if len(distinct) <= 20 or distinct.astype(str).str.match(r"0\d").any():
        return None
    marks = distinct[~np.isfinite(_numbers(distinct))].tolist()
    return sorted(marks) if len(marks) <= 3 and all(isinstance(mark, str) for mark in marks) else None


def _gaps(cells: pd.Series, marks: Sequence[str] = ()) -> Array:
    return np.asarray(cells.isna() | cells.isin([GAP, *marks]) if cells.dtype.kind == "O" else cells.isna())


def _numbers(cells: pd.Series) -> Array:
    """float64, with NaN for whatever isn't a number."""
    if types.infer_dtype(cells).startswith("timedelta"):
        cells = pd.to_timedelta(cells).dt.total_seconds()
    elif cells.dtype.kind not in "biuf":
        cells = pd.to_numeric(cells.astype(object), errors="coerce")
    return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))


def _texts(cells: pd.Series) -> Array:
    """A gap turns a column's 1 into 1.0, so both are "1"."""
    codes, values = pd.factorize(cells)
    texts = [str(int(x) if types.is_float(x) and float(x).is_integer() else x) for x in values]
    return np.asarray(np.array([*texts, GAP], object)[codes])


def _seconds(cells: pd.Series, date_format: str | None) -> Array:
    """Since 1970, with NaN for whatever isn't a date. A time without a zone counts as UTC."""
    if cells.dtype.kind in "biuf":
        return np.full(len(cells), np.nan)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    dates = pd.to_datetime(cells, format=date_format or "ISO8601", errors="coerce", utc=True)
    moments = dates.dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _date_format(known: pd.Series) -> str | None:
    """One that reads every cell. Where both would do, the month comes before the day."""
    first = known.iloc[0]
    if not isinstance(first, str) or not re.search(r"\d[-/.]\d+[-/.]\d|^\d{4}-\d\d$|[a-z]{3}.*\d{4}", first):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns when the guess goes against `dayfirst`
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
    formats = filter(None, ["ISO8601", *guesses, "%m/%d/%y", "%d/%m/%y"])
    return next((one for one in formats if not np.isnan(_seconds(known, one)).any()), None)
