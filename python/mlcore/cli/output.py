"""Results go to standard output, progress to standard error."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def print_table(rows: Sequence[dict[str, str]]) -> None:
    """Print rows that share their keys as a Markdown table, aligned so that it reads in a terminal too."""
    widths = {column: max(len(column), *(len(row[column]) for row in rows)) for column in rows[0]}
    header = {column: column for column in widths}
    rule = {column: "-" * width for column, width in widths.items()}
    for row in header, rule, *rows:
        print("|", " | ".join(row[column].ljust(width) for column, width in widths.items()), "|")


def progress_bar(description: str, total: int | None = None) -> "tqdm[NoReturn]":
    """A bar that shows only on a terminal, and clears itself."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=" cases", leave=False, disable=None)
