"""An error sheet as a person has saved it.

`read_table` would take the label NA for a gap and 007 for 7, so cells are kept as text here. The header is known,
and that settles the separator and where the table starts.
"""

import contextlib
import csv
import io
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlcore import files
from mlcore.analysis.sheet_format import RIGHT, WRONG, Column, is_input, key, unguarded
from mlcore.data.table import cells, layout, source

_NEEDED = (Column.ROW, Column.LABEL, Column.RESULT)
_MOST_ABOVE = 50  # lines above the header


@dataclass(frozen=True)
class Line:
    number: int  # as the spreadsheet shows it
    row: int  # the example's place in the data
    cells: dict[str, str]  # by the key of the column's name

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def is_mistake(self) -> bool:
        return key(self[Column.RESULT]) == WRONG

    def error(self, column: str, problem: str) -> ValueError:
        return ValueError(f"line {self.number}, column {str(column)!r}: {self[column][:60]!r} {problem}")


@dataclass(frozen=True)
class Sheet:
    names: dict[str, str]  # by key, each column's name as it is written
    lines: list[Line]


@contextlib.contextmanager
def opened(path: files.PathLike, sheet: str | int | None, encoding: str | None) -> Iterator[Sheet]:
    """A ValueError in the block, too, comes to name the file."""
    file = Path(path).expanduser()
    try:
        notes: list[str] = []
        content, stated = source.read(file, sheet, encoding, notes)
        for note in notes:
            warnings.warn(f"{file}: {note}", stacklevel=4)
        yield _parsed(content, stated)
    except csv.Error as error:
        raise ValueError(f"{file}: a quote isn't closed, or a cell is too long ({error})") from error
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error


def _parsed(content: bytes, stated: str | None) -> Sheet:
    for separator in stated or ",;\t|":
        for above, header in enumerate(
            itertools.islice(layout.split(io.BytesIO(content), separator), _MOST_ABOVE)
        ):
            if set(_NEEDED) <= set(map(key, header)):
                rows = list(layout.split(io.BytesIO(content), separator))
                if any(
                    "\n" in cell for row in rows for cell in row
                ):  # a stray quote may have swallowed lines
                    rows = list(layout.split(io.BytesIO(content), separator, strict=True))
                names = [unguarded(cells.clean(name)) for name in header]
                return _sheet(names, enumerate(rows[above + 1 :], above + 2))
    raise ValueError(
        "it has no header with the columns 'row', 'label' and 'result', which error_sheet writes: "
        "put them back or, if the table is on another sheet of the workbook, pass sheet="
    )


def _sheet(header: list[str], rows: Iterator[tuple[int, list[str]]]) -> Sheet:
    keys = [key(name) for name in header]
    if twice := [name for i, name in enumerate(keys) if name in keys[:i] and name and not is_input(name)]:
        raise ValueError(f"two columns are named {twice[0]!r}: merge them, or rename one")
    lines: dict[int, Line] = {}
    for number, row in rows:
        texts = [cells.clean(cell) for cell in row]
        line = Line(number, -1, {name: text for name, text in zip(keys, texts) if name})
        place = _whole(line[Column.ROW])
        if key(line[Column.RESULT]) not in (WRONG, RIGHT):
            if place is not None and line[Column.LABEL]:
                raise line.error(Column.RESULT, f"must be {WRONG!r} or {RIGHT!r}, as error_sheet wrote it")
            continue  # a blank line, a remark, totals or a copy of the header
        if place is None:
            raise line.error(Column.ROW, "must be the row's number, as error_sheet wrote it")
        if place in lines:
            raise line.error(Column.ROW, f"is also in line {lines[place].number}: delete one of the two")
        for i, (name, text) in enumerate(itertools.zip_longest(keys, texts, fillvalue="")):
            if text and not name and (i or _whole(text) is None):  # a first column may number the lines
                raise ValueError(
                    f"line {number}: {text[:60]!r} is in column {i + 1}, which has no name: give it one"
                )
        lines[place] = Line(number, place, line.cells)
    return Sheet({name: written for name, written in zip(keys, header) if name}, list(lines.values()))


def _whole(text: str) -> int | None:
    """A row's number is whole, so 1,234 and 1.234 can only be 1234. 1.000 is taken for 1000 likewise."""
    values = [cells.number(text.lstrip("'"), mark) for mark in ".,"]
    return max(
        (int(one) for one in values if one is not None and one >= 0 and one.is_integer()), default=None
    )
