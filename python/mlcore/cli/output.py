"""Results go to standard output, progress to standard error."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn, TextIO

if TYPE_CHECKING:
    from tqdm import tqdm

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def print_table(rows: Sequence[dict[str, str]]) -> None:
    """Print rows that share their keys as a Markdown table, aligned so that it reads in a terminal too."""
    widths = {column: max(len(column), *(len(row[column]) for row in rows)) for column in rows[0]}
    header = {column: column for column in widths}
    rule = {column: "-" * width for column, width in widths.items()}
    for row in header, rule, *rows:
        print("|", " | ".join(row[column].ljust(width) for column, width in widths.items()), "|")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def write_csv(rows: Iterable[Iterable[object]], file: TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Plain numbers don't."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if is_formula else cell

    csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


def progress_bar(description: str, total: int | None = None) -> "tqdm[NoReturn]":
    """A bar that shows only on a terminal, and clears itself."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=" cases", leave=False, disable=None)
