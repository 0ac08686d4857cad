"""Giving each column its type: numbers, truth values, dates or text."""

import functools
import math
import re
from collections.abc import Hashable, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlcore.data.table import cells

_VALUES_PER_STRAY = 20  # with this many distinct values to each word, the words are taken for mistakes
_ROWS_PER_STRAY = 100  # or with this many rows
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|suma|итого|合计|合計)\W*", re.I)
_LAST_ROWS = 4  # where totals are looked for
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_CLEAR_DATES = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_ONES = str.maketrans("0123456789", "1" * 10)

Array = NDArray[Any]


@dataclass(frozen=True)
class Style:
    """How the cells are written. None means that neither the caller nor the file's first rows say."""

    decimal: str | None
    dayfirst: bool | None
    gaps: Set[str]
    text: list[Hashable]


def convert(frame: pd.DataFrame, style: Style, notes: list[str]) -> pd.DataFrame:
    """The typed table, without a last row of totals."""
    for place in range(len(frame) - 1, max(1, len(frame) - 1 - _LAST_ROWS), -1):
        row, number = [cells.clean(str(cell)) for cell in frame.iloc[place]], frame.index[place]
        if label := next(filter(_TOTAL.fullmatch, row), None):
            others = (
                frame.iloc[:place, row.index(label)]
                .astype(str)
                .str.strip()
                .str.fullmatch(_TOTAL.pattern, case=False)
            )
            above = _convert(frame.iloc[:place][~others.fillna(False).to_numpy(bool)], style)
            if not _holds_totals(row, above):
                notes.append(f"kept row {number}, which says {label!r} but doesn't hold the columns' sums")
                break
            if others.any() or place < len(frame) - 1:
                raise ValueError(f"row {number} holds totals, and other rows may hold summaries: delete them")
            notes.append(f"left out row {number}, which holds totals")
            return above
    return _convert(frame, style)


def _holds_totals(row: list[str], above: pd.DataFrame) -> bool:
    """Whether it has a column's sum, and most of its numbers are sums or means. They may be rounded."""
    sums = means = count = 0
    for cell, (_, column) in zip(row, above.items()):
        values = [value for mark in ".," if (value := cells.number(cell, mark))]
        if column.dtype.kind in "if" and values and not np.isnan(values[0]):
            rounding = 0.5 * 10.0 ** -len(re.split("[.,]", cell + ".")[1].rstrip("0"))
            is_sum, is_mean = (
                any(math.isclose(value, figure, rel_tol=1e-3, abs_tol=rounding) for value in values)
                for figure in (column.sum(), column.mean())
            )
            sums, means, count = sums + is_sum, means + (is_mean and not is_sum), count + 1
    return sums > 0 and 2 * (sums + means) > count


def _convert(frame: pd.DataFrame, style: Style) -> pd.DataFrame:
    typed = pd.DataFrame({name: _typed(column, style) for name, column in frame.items()}, copy=False)
    filled = typed.notna().any(axis=1).to_numpy()  # a row of dashes is as blank as an empty one
    return typed if filled.all() or not filled.any() else _convert(frame[filled], style)


def _typed(column: "pd.Series[Any]", style: Style) -> Array:
    if column.dtype.kind in "iufb":
        return _narrowed(column.to_numpy())
    # Each distinct cell is read once. A code of -1 is a gap, and picks the one that `_spread` appends.
    codes, distinct = pd.factorize(column)
    texts = np.array([cells.clean(str(cell)) for cell in distinct.tolist()], object)
    known = np.array([text not in style.gaps for text in texts], bool)
    if column.name not in style.text:
        if {text.lower() for text in texts[known]} <= cells.TRUTHS.keys() and known.any():
            truths = _spread(
                np.array([cells.TRUTHS[text.lower()] for text in texts[known]], object), known, codes
            )
            return truths if pd.isna(truths).any() else truths.astype(bool)
        solid = known & np.array([text.lower() not in cells.BLANKS for text in texts], bool)
        reader = _Reader(column, texts[solid], np.bincount(codes + 1)[1:][solid], style)
        if (solid.any() or not known.any()) and (values := reader.values()) is not None:
            if not _is_rounded(texts[solid], values):
                return _narrowed(_spread(values, solid, codes))
            exact = [int(text) for text in texts[solid]]
            if solid.all() and codes.min() >= 0 and max(map(abs, exact)) < 2**63:
                return np.array(exact, np.int64)[codes]
            known = solid
    return _spread(texts[known], known, codes)


def _is_rounded(texts: Array, values: Array) -> bool:
    """Whether they are whole numbers, such as ids, of which float64 has changed some."""
    if values.dtype.kind != "f" or not (np.abs(values) >= 2**53).any():
        return False
    whole = all(re.fullmatch(r"[-+]?\d+", text) for text in texts)
    return whole and any(int(text) != value for text, value in zip(texts, values.tolist()))


def _parsed(texts: Array, form: str) -> Array:
    """Times with a zone are moved to UTC. What doesn't fit the format is NaT."""
    times = pd.to_datetime(texts, format=form, errors="coerce", utc=True, cache=False)
    return np.asarray(times.tz_localize(None), "datetime64[us]")


def _spread(values: Array, known: Array, codes: Array) -> Array:
    """(rows,) from the values of the `known` distinct cells."""
    table = np.full(len(known) + 1, "NaT" if values.dtype.kind == "M" else np.nan, values.dtype)
    table[:-1][known] = values
    return np.asarray(table[codes])


def _narrowed(values: Array) -> Array:
    """Whole numbers become int64, since 12 and 12.0 are one number to a spreadsheet."""
    is_whole = values.dtype.kind == "f" and ((np.abs(values) < 2**53) & (values == np.rint(values))).all()
    return values.astype(np.int64) if is_whole else values


@dataclass
class _Reader:
    """Reads a column's distinct `texts` as numbers or as dates."""

    column: "pd.Series[Any]"
    texts: Array
    counts: Array  # the rows that hold each
    style: Style

    def values(self) -> Array | None:
        """None if the column is text."""
        probes = self.texts[:: len(self.texts) // 50 + 1]
        if 2 * sum(map(cells.is_value, probes)) < len(probes):
            return None
        return self._dates() if 2 * sum(map(cells.is_date, probes)) > len(probes) else self._numbers()

    def _numbers(self) -> Array | None:
        if len(set(cells.CURRENCY.findall("".join(self.texts)))) > 1:
            return None
        usual = self.style.decimal or "."
        values = self._with_mark(usual)
        if np.isnan(values).any() or self.style.decimal is None:
            other = self._with_mark("," if usual == "." else ".")
            if np.isnan(other).sum() < np.isnan(values).sum():
                values = other
            elif not np.isnan(other).any() and (differ := values != other).any():
                raise self._error(
                    differ, "may have a decimal mark or a thousands mark: pass decimal='.' or ','"
                )
        strays = np.isnan(values)
        percent = np.array(["%" in text for text in self.texts], bool)
        if percent.any() and not strays.any() and (bare := ~percent & (np.abs(values) > 1)).any():
            raise self._error(
                bare, f"has no % sign, unlike others: add it, or pass text=[{self.column.name!r}]"
            )
        return self._unless_text(
            values, strays, "number", measured=bool((values != np.rint(values))[~strays].any())
        )

    def _with_mark(self, mark: str) -> Array:
        return np.array([cells.number(text, mark) for text in self.texts], np.float64)

    def _dates(self) -> Array | None:
        iso = np.array([bool(cells.ISO_DATE.fullmatch(text)) for text in self.texts])
        values = _parsed(np.where(iso, self.texts, ""), "ISO8601")
        if np.isnat(values).any():
            day, month = (
                self._filled(values, (*order, *_CLEAR_DATES)) for order in (_DAY_FIRST, _MONTH_FIRST)
            )
            dayfirst = self.style.dayfirst
            if dayfirst is None:
                lead = np.isnat(month).sum() - np.isnat(day).sum()
                if lead == 0 and (differ := day.view(np.int64) != month.view(np.int64)).any():
                    raise self._error(
                        differ, "may have the day or the month first: pass dayfirst=True or False"
                    )
                dayfirst = bool(lead > 0)
            values = day if dayfirst else month
        return self._unless_text(values, np.isnat(values), "date", measured=True)

    def _filled(self, values: Array, dates: tuple[str, ...]) -> Array:
        """A copy of `values` with what the date formats can read in its gaps."""
        values = values.copy()
        for form in (date + time for date in dates for time in _TIMES):
            left = np.flatnonzero(np.isnat(values))
            # A format is tried on all the cells only if it reads one of each shape first, since failing is slow.
            if len(left) and not np.isnat(_parsed(self._specimens, form)).all():
                values[left] = _parsed(self.texts[left], form)
        return values

    @functools.cached_property
    def _specimens(self) -> Array:
        """A date for each way in which the cells are written, with numbers that suit any order."""
        shapes = {text.translate(_ONES) for text in self.texts}
        return np.array([shape.replace("1111", "2011") for shape in shapes], object)

    def _unless_text(self, values: Array, strays: Array, kind: str, measured: bool) -> Array | None:
        """A few words among many values, or one among measurements, is a mistake. More make a column of text."""
        count, rest = strays.sum(), (~strays).sum()
        rare = (
            rest >= _VALUES_PER_STRAY * count
            or self.counts.sum() >= _ROWS_PER_STRAY * self.counts[strays].sum()
        )
        if count and (rare or (measured and count == 1 and rest >= 3)):
            raise self._error(
                strays,
                f"is not a {kind} like the rest: correct it, or pass gaps=[{self.texts[strays][0][:60]!r}] "
                f"or text=[{self.column.name!r}]",
            )
        return None if count else values

    def _error(self, faulty: Array, problem: str) -> ValueError:
        text = self.texts[faulty][0]
        row = next(row for row, cell in self.column.items() if cells.clean(str(cell)) == text)
        return ValueError(f"row {row}, column {self.column.name!r}: {text[:60]!r} {problem}")
