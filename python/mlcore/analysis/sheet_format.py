"""What the writer and the reader of an error sheet agree on.

All that the reader needs is in every line, so a sheet can be sorted, cut short or saved in another format.
"""

import re
import unicodedata
from enum import StrEnum

INPUT = "input: "  # starts the name of an input's column. Any column that isn't known is a tag
WRONG, RIGHT = "wrong", "right"
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_SOURCE = re.compile(r"(\d+) mistakes in (\d+) rows")


class Column(StrEnum):
    ROW = "row"
    PICTURE = "picture"
    LABEL = "label"
    PREDICTION = "prediction"
    CONFIDENCE = "confidence"
    RESIDUAL = "residual"  # in its place, for a quantity
    RESULT = "result"
    OTHER_TAGS = "other tags"
    CORRECTED = "corrected label"
    COMMENTS = "comments"
    SOURCE = "drawn from"


def key(name: str) -> str:
    """A column's or a tag's name, whatever its letter case, spacing and full stop."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split()).removesuffix(
        "."
    )


def is_input(name: str) -> bool:
    return key(name).startswith(INPUT.strip())


def source(mistakes: int, rows: int) -> str:
    """In words, which no spreadsheet rounds or reformats."""
    return f"{mistakes} mistakes in {rows} rows"


def error_rate(cell: str) -> float | None:
    match = _SOURCE.fullmatch(key(cell))
    return int(match[1]) / int(match[2]) if match and int(match[2]) else None


def guarded(text: str) -> str:
    """For CSV, where only an apostrophe stops a spreadsheet from running text as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
