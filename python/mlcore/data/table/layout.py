"""Finding a table's separator, header and decimal mark from its first rows."""

import csv
import functools
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass

from mlcore.data.table import cells

MOST_COLUMNS = 100_000
MOST_LINE_BYTES = 1 << 24
_SEPARATORS = "\t;|, "  # the first wins a tie, since the later ones are likelier to be part of a cell
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 1 << 16
_LEAST_SAMPLE_LINES = 12  # however long they are
_MOST_DETAILS = 10  # rows above the header that are as wide as the table

Row = list[str]
Test = Callable[[str], bool]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str | None  # None if nothing settles it
    names: Row | None  # None without a header
    skipped: int  # rows above the data, blank ones and the header included
    offset: int  # the same in bytes
    width: int  # the fields that a row must have
    room: int  # and the most that it may have, counting empty ones at its end


def split(lines: Iterable[bytes], separator: str, strict: bool = False) -> Iterator[Row]:
    """Rows of fields, as pandas splits them."""
    texts = (line.decode() for line in lines)
    if separator == " ":
        texts = (text.replace("\t", " ").strip() + "\n" for text in texts)
    return csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)


def find(
    content: bytes, separator: str | None, header: bool | None, gaps: Set[str], notes: list[str]
) -> Layout:
    lines = _sample(content)
    is_value = functools.cache(cells.is_value)
    separator = separator or _separator(lines, is_value)
    source = io.BytesIO(b"".join(lines))
    offsets, numbered = [0], {}
    for i, row in enumerate(split(source, separator)):
        if len(row) > MOST_COLUMNS:
            raise ValueError(f"row {i + 1} has {len(row):,} columns, and the limit is {MOST_COLUMNS:,}")
        offsets.append(source.tell())
        if any(row := [cells.clean(cell) for cell in row]):
            numbered[i] = row
    if not numbered:
        raise ValueError("it is empty")

    places, rows = list(numbered), list(numbered.values())
    top = _Top(rows, places, is_value, gaps)
    start, named = top.start(header)
    if start:
        title = " ".join(filter(None, rows[0]))
        notes.append(f"left out {start} row{'s' * (start > 1)} above the table, from {title[:60]!r}")
    body, skipped = rows[start + named :], places[start] + named
    if named and header is None and len(body) > 1 and top.is_names(body[0]):
        raise ValueError(
            f"row {places[start + 1] + 1} has text above columns of numbers, like units or a second header: "
            "keep one row of names"
        )
    width = max(i + 1 for i, name in enumerate(rows[start]) if name) if named else _commonest_width(body)
    if width == 1:
        notes.append("read it as one column: if it has more, pass separator=")
    decimal = cells.decimal_mark({cell for row in body for cell in row if "." in cell or "," in cell})
    return Layout(
        separator=separator,
        decimal=decimal or ("." if separator == "," else None),
        names=rows[start] if named else None,
        skipped=skipped,
        offset=offsets[skipped],
        width=width,
        room=max(map(len, rows[start:])),
    )


def _sample(content: bytes) -> list[bytes]:
    source, filled = io.BytesIO(content), 0
    lines: list[bytes] = []
    while line := source.readline(MOST_LINE_BYTES + 1):
        if len(line) > MOST_LINE_BYTES:
            raise ValueError(f"line {len(lines) + 1} is longer than {MOST_LINE_BYTES:,} bytes")
        lines.append(line)
        filled += bool(line.strip(b" \t\n,;"))
        if filled >= (_SAMPLE_LINES if source.tell() < _SAMPLE_BYTES else _LEAST_SAMPLE_LINES):
            break
        if len(lines) - filled > 50 * _SAMPLE_LINES:
            break
    return lines


def _commonest_width(rows: list[Row]) -> int:
    """The field count that most cells are under. Single fields and single rows come last: they may be titles."""
    counts = Counter(map(len, reversed(rows)))
    return max(counts, key=lambda width: (width > 1, counts[width] > 1, width * counts[width]))


def _separator(lines: list[bytes], is_value: Test) -> str:
    """The one that gives the steadiest field count and, among equals, leaves the most numbers whole."""
    filled = [line for line in lines if line.strip()]
    title = next((i for i, line in enumerate(lines[: len(filled) // 2 + 1]) if not line.strip()), 0)
    lines = filled[title:]
    scores: dict[str, tuple[float, int, int]] = {}
    for separator in _SEPARATORS:
        try:
            rows = list(split(lines, separator)) or [[]]
        except csv.Error:  # a long line that this separator doesn't divide
            continue
        width = _commonest_width(rows)
        fits = [len(row) == width for row in rows]
        lower = fits[len(rows) // 2 :]  # clear of any title
        if width < 2 or not any(lower) or sum(fits) < min(2, len(rows) - 1):
            continue
        if len(rows[0]) == 1 and all(is_value(line.decode().strip()) for line in lines[1:]):
            continue  # one column, of dates with times or of numbers with commas
        ends = rows[-min(5, len(lower)) :]
        if all(any(' "' in cell and cell.count('"') == 1 for cell in row) for row in ends):
            continue  # it cuts through quoted cells
        last = [cell.strip() for row in ends for cell in row[:100]]
        words = [cell for cell in last if not is_value(cell)]
        score = sum(lower) / len(lower), sum(fits), len("".join(last)) - len("".join(words))
        if separator == " ":  # which every sentence has, so it needs more in its favour
            is_prose = len(words) == len(last) and not all(fits)
            has_rival = any(rival in word for rival in scores if scores[rival][0] >= 0.5 for word in words)
            is_aligned = not words and all(map(is_value, rows[0][:100]))  # by a mix of tabs and spaces
            if is_prose or has_rival or ("\t" in scores and not is_aligned):
                continue
        scores[separator] = score
    return max(scores, key=scores.__getitem__, default="\t")


class _Top:
    """Tells titles, names and data apart, by how full a row is and by what it has above columns of values."""

    def __init__(self, rows: list[Row], places: list[int], is_value: Test, gaps: Set[str]) -> None:
        self.rows, self.places, self.is_value, self.gaps = rows, places, is_value, gaps
        # An index column has no name, so an empty first cell counts.
        self.filled = [1 + sum(map(bool, row[1:])) for row in rows]
        lower = itertools.zip_longest(*rows[len(rows) // 2 :], fillvalue="")
        self.numeric = [
            i for i, column in enumerate(lower) if (known := self._known(column)) and _mostly(is_value, known)
        ]

    def _known(self, some: Iterable[str]) -> Row:
        return [cell for cell in some if cell not in self.gaps and cell.lower() not in cells.BLANKS]

    def _count(self, row: Row) -> tuple[int, int]:
        """How many words, and how many values, it has in the columns of values."""
        known = self._known(row[i] for i in self.numeric if i < len(row))
        values = sum(map(self.is_value, known))
        return len(known) - values, values

    def is_names(self, row: Row) -> bool:
        words, values = self._count(row)
        return words > 0 and values == 0

    def start(self, header: bool | None) -> tuple[int, bool]:
        """The index of the table's first row, and whether that is a header."""
        rows, filled, top = self.rows, self.filled, self._end_of_preamble()
        half = max(filled[top:]) / 2
        # The fullest row of names, if all above it are emptier.
        if names := [i for i in range(top, len(rows) - 1) if filled[i] > half and self.is_names(rows[i])]:
            best = max(names, key=filled.__getitem__)
            if all(count < filled[best] for count in filled[top:best]):
                return best, header is not False
        first = next(i for i in range(top, len(rows)) if filled[i] > half)
        if header or (header is None and self._is_header(first)):
            return first, True
        while first > top and len(rows[first - 1]) == len(rows[first]) and self._count(rows[first - 1])[1]:
            first -= 1  # data with many gaps
        touches = first > 0 and self.places[first] - self.places[first - 1] == 1
        if header is None and touches and filled[first - 1] > 1 and not rows[first - 1][0].startswith("#"):
            return first - 1, True  # too few names, which isn't to pass for a title
        return first, False

    def _end_of_preamble(self) -> int:
        """The first row after a blank one, if the rows above have another shape or it alone holds names."""
        rows, width = self.rows, _commonest_width(self.rows)
        after = next((i for i in range(1, len(rows)) if self.places[i] - self.places[i - 1] > 1), 0)
        usual = max(self.filled[len(rows) // 2 :])
        if all(len(row) != width and count != usual for row, count in zip(rows[:after], self.filled)):
            return after
        is_new = after <= _MOST_DETAILS and rows[after] not in rows[:after]
        has_names = self.is_names(rows[after]) and all(rows[after]) and after < len(rows) - 1
        return after if is_new and has_names and not self.is_names(rows[0]) else 0

    def _is_header(self, index: int) -> bool:
        row = self.rows[index]
        below = [other for other in self.rows[index + 1 :] if other != row]
        columns = list(itertools.zip_longest(*below, fillvalue="")) or [()] * len(row)
        words = [
            (cell, column)
            for cell, column in zip(row, columns)
            if self._known([cell]) and not self.is_value(cell)
        ]
        new = [column for cell, column in words if cell not in column]
        if not new or self.rows[index + 1 : index + 2] == [row]:
            return False
        if not any(map(self.is_value, row)):
            return 2 * len(new) > len(words)
        # Words and numbers: names if a word heads a column of numbers, or the numbers count up as years do.
        counts = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
        counts_up = len(counts) > 1 and all(b == a + 1 for a, b in itertools.pairwise(counts))
        if (
            counts_up
            and len(counts) == sum(map(self.is_value, row))
            and (len(counts) > 2 or counts[0] > 1000)
        ):
            return True
        return any((known := self._known(column)) and all(map(self.is_value, known)) for column in new)


def _mostly(test: Test, some: Row) -> bool:
    return sum(map(test, some)) >= 0.9 * len(some)
