"""What gaps, numbers and dates look like in a cell."""

import re
import unicodedata
from collections.abc import Iterable

GAPS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Gaps among numbers and dates, in any letter case. Among words they may be categories.
BLANKS = frozenset({"none", "na", "n.a.", "nan", "null", "missing", "-", "--", "\u2013", "\u2014", ".", ".."})
TRUTHS = {"true": True, "false": False}
CURRENCY = re.compile("[$€£¥₹₩₽]")

_TIME = r"(?:[T ]\d\d?:\d\d.{0,22})?"
ISO_DATE = re.compile(rf"\d{{4}}-\d\d?-\d\d?{_TIME}")
DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ][A-Za-z]{{3,9}}[- ]\d\d(?:\d\d)?|[A-Za-z]{{3,9}} \d\d?, \d{{4}}){_TIME}"
)
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^[\\d./-]{6}", re.IGNORECASE)

# Group 1 is the thousands mark. In India, commas also set off pairs of digits.
_DIGITS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}([{group} '\u2019])(?:(?<=,)\d\d,|\d{{3}}\1)*\d{{3}})"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)"
    )
    for mark, group in (".,", ",.")
}
_LONGEST_NUMBER = 64


def clean(cell: str) -> str:
    """Stripped, with plain spaces, and with accents joined to their letters."""
    return (cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\xa0", " ")).strip()


def number(cell: str, mark: str) -> float | None:
    """The cell's value, given the decimal mark, or None.

    >>> number("1.234,5", ","), number("($1,200)", "."), number("12.5%", "."), number("1,5", ".")
    (1234.5, -1200.0, 0.125, None)
    """
    if len(cell) > _LONGEST_NUMBER:
        return None
    scale = 1
    if not (match := _DIGITS[mark].fullmatch(cell)):
        cell = CURRENCY.sub("", unicodedata.normalize("NFKC", cell), count=1).replace("\u2212", "-").strip()
        if cell.startswith("(") and cell.endswith(")"):
            cell = "-" + cell[1:-1].strip()
        elif cell.endswith("-") and mark in cell:  # without a fraction, it may be a grade or an open range
            cell = "-" + cell[:-1]
        if cell.endswith("%"):
            cell, scale = cell[:-1].rstrip(), 100
        if not (match := _DIGITS[mark].fullmatch(cell)):
            return None
    return float((cell.replace(match[1], "") if match[1] else cell).replace(mark, ".")) / scale


def is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell) and _MONTH.search(cell))


def is_value(cell: str) -> bool:
    """Whether it is a number, a date or a truth value, and so no name."""
    return (
        number(cell, ".") is not None
        or number(cell, ",") is not None
        or cell.lower() in TRUTHS
        or is_date(cell)
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most numbers need, or None if each reads either way, as 12 and 1,234 do."""
    lead = sum((number(cell, ".") is not None) - (number(cell, ",") is not None) for cell in cells)
    return "." if lead > 0 else "," if lead < 0 else None
