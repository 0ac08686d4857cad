"""Parsing the rows under the header, and making sure that each fits the columns."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlcore.data.table import cells
from mlcore.data.table.columns import Style
from mlcore.data.table.layout import Layout, is_prose, split

_MOST_FOOTNOTES = 20
_NOTE = re.compile(r"(sources?|notes?|quelle|fuente) ?:", re.IGNORECASE)
_MARKED = re.compile(r"[#*(©†`\x1a]|[^\W\d][\w ]{0,20}: ")  # how other footnotes often start


def parse(
    content: bytes, layout: Layout, names: list[Hashable], style: Style, notes: list[str]
) -> pd.DataFrame:
    """Named columns of plain numbers or of raw text, indexed by the row's number in the file."""
    body = _without_footnotes(content[layout.offset :].rstrip(b"\n"), layout, notes)
    if missing := [name for name in style.text if name not in names]:
        raise ValueError(f"it has no column {missing[0]!r} to keep as text, only {names[:50]}")
    read: Callable[..., Any] = functools.partial(
        pd.read_csv,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        # Where nothing settles the mark, numbers with the unusual one stay text, for `columns` to judge.
        decimal=style.decimal or ("," if layout.separator == ";" else "."),
        header=None,
        names=range(layout.room),
        na_values=list(style.gaps),
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,  # so that rows keep their numbers
        low_memory=False,
    )
    raw: dict[Hashable, type] = {names.index(name): object for name in style.text}
    try:
        frame: pd.DataFrame = read(io.BytesIO(body), dtype=raw or None)
        if huge := [
            i for i, c in frame.items() if c.dtype.kind in "uf" and (abs(c.to_numpy()) >= 2**53).any()
        ]:
            frame = read(
                io.BytesIO(body), dtype=raw | dict.fromkeys(huge, object)
            )  # they may have been rounded
    except pd.errors.ParserError:
        _check_fields(body, layout, strict=True)
        raise
    gaps = frame.isna().to_numpy()
    blank: NDArray[np.bool_] = np.asarray(gaps.all(axis=1))
    # pandas pads short rows, and lets a stray quote swallow lines, in silence. Look closer if either may be so.
    spans_lines = len(frame) != body.count(b"\n") + 1
    spills = not gaps[:, _fields(layout) :].all() or not isinstance(frame.index, pd.RangeIndex)
    if spans_lines or spills or (gaps[:, layout.width - 1] & ~blank).any():
        _check_fields(body, layout, strict=spans_lines)

    frame.index = pd.RangeIndex(len(frame)) + layout.skipped + 1
    if blank.any() and not spans_lines:
        lines, padding = body.split(b"\n"), f' \t"{layout.separator}'.encode()
        if marked := [row for row in frame.index[blank] if lines[row - layout.skipped - 1].strip(padding)]:
            notes.append(f"left out the rows that hold only gaps: {len(marked):,}, from row {marked[0]}")
    blank |= _repeated_headers(frame, layout, notes)
    if blank.all():
        raise ValueError("it has no rows of data")
    used = np.flatnonzero(~gaps.all(axis=0)).tolist()
    if layout.names is None:  # columns are known by position, so only empty ones at the end go
        return frame.loc[~blank].iloc[:, : used[-1] + 1].set_axis(range(used[-1] + 1), axis=1)
    kept = sorted({*used, *(i for i, name in enumerate(layout.names) if name)})
    return frame.loc[~blank, kept].set_axis([names[i] for i in kept], axis=1)


def _repeated_headers(frame: pd.DataFrame, layout: Layout, notes: list[str]) -> NDArray[np.bool_]:
    """(rows,) marks the copies of the header that joining files leaves."""
    repeats = np.full(len(frame), layout.names is not None and layout.width > 1)
    for i, name in enumerate(layout.names or []):
        if name and repeats.any():
            repeats &= frame[i].isin([name]).to_numpy()
    if repeats.any():
        notes.append(f"left out the copies of the header, from row {frame.index[repeats][0]}")
    return repeats


def _fields(layout: Layout) -> int:
    """How many of a row's fields may hold something."""
    return len(layout.names) if layout.names else layout.width


def column_names(layout: Layout, notes: list[str]) -> list[Hashable]:
    """Unnamed and repeated columns get the names that pandas would give them."""
    if layout.names is None:
        return list(range(layout.room))
    given = [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(layout.names)]
    taken, seen = set(given), Counter[str]()
    names: list[Hashable] = []
    for name in given:
        while seen[name] and f"{name}.{seen[name]}" in taken:
            seen[name] += 1
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    if repeated := [name for name, count in seen.items() if count > 1]:
        notes.append(f"numbered the columns that share a name: {repeated[:10]}")
    return names


def _without_footnotes(body: bytes, layout: Layout, notes: list[str]) -> bytes:
    """Footnotes are the remarks at the end that can't be data, or that a blank row sets off."""
    end = position = len(body)
    typical = body.lstrip().partition(b"\n")[0]
    texts: list[str] = []
    found: list[str] = []
    while layout.width > 1 and len(texts) < _MOST_FOOTNOTES and (start := body.rfind(b"\n", 0, position)) > 0:
        line, position = body[start + 1 : position], start
        row = [cell.strip() for cell in next(split([line], layout.separator), [])]
        if text := " ".join(filter(None, row)):
            words, marked = text.split(), _MARKED.match(text)
            fits = len(row) >= layout.width and not any(row[_fields(layout) :])
            is_sentence = is_prose(line, typical, layout.separator) and (
                layout.separator != " " or not fits or _NOTE.match(text)
            )
            if (
                (any(row[1:]) and not is_sentence)
                or not (marked or len(row) == 1 or len(words) > 2)
                or 2 * sum(map(cells.is_value, words)) > len(words)
                or cells.is_value(row[0])
                or line.count(b'"') % 2
            ):
                break
            texts.append(text)
            is_clear = _NOTE.match(text) or (marked and not fits) or (0 in layout.valued and len(words) > 2)
        if not text or (is_clear and end == start + 1 + len(line)):
            end, found = start, texts.copy()
    if found:
        notes.append(
            f"left out {len(found)} row{'s' * (len(found) > 1)} below the table, from {found[-1][:60]!r}"
        )
    return body[:end]


def _check_fields(body: bytes, layout: Layout, strict: bool) -> None:
    number, most, fitted = layout.skipped, _fields(layout), False
    try:
        for number, row in enumerate(split(io.BytesIO(body), layout.separator, strict), layout.skipped + 1):
            if layout.width <= len(row) <= most or not "".join(row).strip():
                fitted |= len(row) >= layout.width
                continue
            if not layout.width <= len(row) <= layout.room or "".join(row[most:]).strip():
                raise ValueError(
                    f"row {number} has {len(row)} field{'s' * (len(row) > 1)} separated by {layout.separator!r}, "
                    f"but the {'header' if layout.names else 'table'} has {layout.width}: fill in the row, "
                    "put quotes around cells that hold the separator, or pass separator="
                    + (
                        f" or, if the header is a title, skip={layout.skipped}"
                        if layout.names and not fitted
                        else ""
                    )
                )
    except csv.Error as error:
        raise ValueError(
            f"row {number + 1} has a quote that isn't closed where its cell ends ({error})"
        ) from error
