"""Reading a table as people and spreadsheets save it.

`source` turns any file into CSV text, `layout` finds its separator and `top` its header, `rows` has pandas parse
it, and `columns` gives each column its type. `cells` says what a number, a date and a gap look like.
"""

import csv
import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

import pandas as pd

from mlcore.data.table import cells, columns, layout, rows, source
from mlcore.nn import arguments

__all__ = ["read_table"]


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    gaps: Iterable[str] = (),
    text: Iterable[Hashable] | Callable[[list[Hashable]], Iterable[Hashable]] = (),
) -> pd.DataFrame:
    """Read a text table, compressed or not, or an `.xlsx` workbook. Whatever isn't given is found from the file.

    Args:
        header: whether the table's first row holds names. Without one, the columns are 0, 1, 2 and so on.
        skip: how many lines lie above the table and its header, blank ones included.
        sheet: a sheet's name, or its index from 0. By default, the largest visible one.
        encoding: a text file's encoding.
        separator: one character; " " means any run of spaces and tabs.
        decimal: "." or ",", to settle numbers such as 1,234.
        dayfirst: settles dates such as 01/02/2024.
        gaps: cells that mean "unknown", besides the usual ones such as `?` and `NA`.
        text: the columns to keep as text, such as codes with leading zeros, or a function that picks them
            from the list of all.

    Returns:
        Columns of int64, float64, bool, dates or text. `frame.attrs["notes"]` lists, as sentences, the titles,
        footnotes, totals and sheets that were left out.

    Raises:
        FileNotFoundError: the file is missing.
        ValueError: it is malformed, ambiguous or too large. The message names the cause and the way out.
    """
    arguments.choice("decimal", decimal, (".", ",", None))
    arguments.choice("dayfirst", dayfirst, (True, False, None))
    if header is not None and not isinstance(header, bool):  # pandas' header=0 means the opposite of False
        raise TypeError(f"header must be True, False or None, not {header!r}")
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"separator must be one ASCII character, not {separator!r}")
    skip = None if skip is None else arguments.integer("skip", skip, 0)
    file = Path(path).expanduser()
    unknown = cells.GAPS | ({gaps} if isinstance(gaps, str) else set(map(str, gaps)))
    notes: list[str] = []
    try:
        content, stated = source.read(file, sheet, encoding, notes)
        if skip:  # blanked, so that rows keep their numbers
            *above, rest = content.split(b"\n", skip)
            content = b"\n" * skip + rest if len(above) == skip else b""
        found = layout.find(content, separator or stated, header, skip is None, decimal, unknown, notes)
        names = rows.column_names(found, notes)
        verbatim = text(names) if callable(text) else [text] if isinstance(text, str) else text
        style = columns.Style(found.decimal, dayfirst, unknown, list(verbatim))
        frame = columns.convert(rows.parse(content, found, names, style, notes), style, notes)
    except csv.Error as error:
        raise ValueError(f"{file}: a quote isn't closed, or a cell is too long ({error})") from error
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    frame.attrs["notes"] = notes
    return frame
