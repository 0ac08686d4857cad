"""Telling titles, names and data apart among a table's first rows. A row that may be either is an error."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Set

from mlcore.data.table import cells

_MOST_DETAILS = 10  # rows above the header that are as wide as the table
_UNLIKELY = 0.1  # a row is taken for names if data would look like it less often than this
_LEAST_SERIES = 8  # so many numbers hardly rise by chance
_PHRASE = re.compile(r"# .*|.*: .*|[A-Z][a-z]+( [a-z\d]{2,})+\.?")

Row = list[str]
Test = Callable[[str], bool]


def commonest_width(rows: list[Row]) -> int:
    """The field count that most cells are under. Single fields and single rows come last: they may be titles."""
    counts = Counter(map(len, reversed(rows)))
    return max(counts, key=lambda width: (width > 1, counts[width] > 1, width * counts[width]))


class Top:
    """The first rows that aren't blank, and their `numbers` in the file."""

    def __init__(self, rows: list[Row], numbers: list[int], is_value: Test, gaps: Set[str]) -> None:
        self.rows, self.numbers, self.is_value, self.gaps = rows, numbers, is_value, gaps
        # An index column has no name, so an empty first cell counts.
        self.filled = [1 + sum(map(bool, row[1:])) for row in rows]
        self.width = commonest_width(rows)
        whole = [row for row in rows if len(row) == self.width]
        whole = [row for row in whole if any(row[1:])] or whole  # a single cell may be a footnote
        lower = [self._known(column) for column in zip(*whole[len(whole) // 2 :])]
        self.valued = [i for i, some in enumerate(lower) if 0 < 0.9 * len(some) <= sum(map(is_value, some))]

    def start(self) -> int:
        """The index of the first row under any titles."""
        rows, filled, top = self.rows, self.filled, self._end_of_details()
        fitting = [i for i in range(top, len(rows)) if self._fits(rows[i])] or [top]
        half = max(filled[i] for i in fitting) / 2
        full = [i for i in fitting if filled[i] > half]
        names = itertools.takewhile(lambda i: self.is_names(rows[i]), full)
        first = max(names, key=filled.__getitem__, default=full[0])  # groups' names are above the columns'
        if not self.is_names(rows[first]):
            while first > top and self._is_data(first - 1):
                first -= 1  # data with many gaps
            above = rows[first - 1]
            if self._touches(first) and above[0][:1] != "#" and self._verdict(first) is not True:
                if len(above) == self.width and not self.is_names(above):
                    way_out = (
                        f"pass skip={self.numbers[first - 1]} if the table starts at row {self.numbers[first]}, "
                        f"or skip={self.numbers[top] - 1} and header= to keep every row"
                    )
                    raise self._unclear(top, "a title or a part of the table", way_out)
                first -= filled[first - 1] > 1  # too few names, which aren't to pass for a title
        for i, row in enumerate(rows[:first]):
            if sum(map(self.is_value, row)) > max(1, len(self._known(row)) / 2):
                way_out = (
                    f"pass skip={self.numbers[first] - 1} if the table starts at row {self.numbers[first]}"
                )
                raise self._unclear(i, "data, but doesn't match the rows below", way_out)
        return first

    def is_header(self, index: int, prose: bool) -> bool:
        """`prose` says that the row is divided as a sentence would be, so that it may be a title that fits."""
        after, skip = index + 1, f"skip={self.numbers[index]}"
        named, has_more = self._verdict(index), after + 1 < len(self.rows)
        under_names = has_more and self.is_names(self.rows[after])
        if named and under_names:
            raise ValueError(
                f"row {self.numbers[after]} has text above columns of numbers, like units or a second header: "
                f"keep one row of names, or pass {skip} if the row above it is a title"
            )
        apart = has_more and not self._touches(after) and self._touches(after + 1)
        row = self.rows[index]
        is_odd = named or sum(map(self.is_value, row)) > self._count(row)[1]  # or a number above words
        is_phrase = is_odd and _PHRASE.fullmatch(" ".join(row))
        if named is None or (prose and (apart or is_phrase or under_names)):
            way_out = f"pass header=True or header=False, or {skip} if it is a title"
            raise self._unclear(index, "names, data or a title", way_out)
        return named

    def is_names(self, row: Row) -> bool:
        words, values = self._count(row)
        return words > 0 and values == 0

    def _known(self, some: Iterable[str]) -> Row:
        return [cell for cell in some if cell not in self.gaps and cell.lower() not in cells.BLANKS]

    def _count(self, row: Row) -> tuple[int, int]:
        """How many words, and how many values, it has in the columns of values."""
        known = self._known(row[i] for i in self.valued if i < len(row))
        values = sum(map(self.is_value, known))
        return len(known) - values, values

    def _fits(self, row: Row) -> bool:
        """Whether it is as wide as the table, but for separators at the end."""
        return len(row) >= self.width - (not self.rows[-1][-1]) and not any(row[self.width :])

    def _is_data(self, index: int) -> bool:
        """Whether a row of few cells has a value in its place, or starts as a row below does."""
        row = self.rows[index]
        recurs = bool(row[0]) and any(other[0] == row[0] and other != row for other in self.rows[index + 1 :])
        return len(row) == self.width and (recurs or self._count(row)[1] > 0)

    def _touches(self, index: int) -> bool:
        """Whether a row is right above this one."""
        return index > 0 and self.numbers[index] - self.numbers[index - 1] == 1

    def _end_of_details(self) -> int:
        """The first row after a blank one, if the rows above have another shape or it alone holds names."""
        rows = self.rows
        after = next((i for i in range(1, len(rows)) if not self._touches(i)), 0)
        usual = max(self.filled[len(rows) // 2 :])
        if all(len(row) != self.width and count != usual for row, count in zip(rows[:after], self.filled)):
            return after
        is_new = after <= _MOST_DETAILS and rows[after] not in rows[:after]
        has_names = self.is_names(rows[after]) and all(rows[after]) and after < len(rows) - 1
        return after if is_new and has_names and not self.is_names(rows[0]) else 0

    def _verdict(self, index: int) -> bool | None:
        """True for names, False for data, and None if the row may be either."""
        row = self.rows[index]
        below = [other for other in self.rows[index + 1 :] if other != row]
        values = list(filter(self.is_value, row))
        if not below or self.rows[index + 1] == row:
            return index + 1 == len(self.rows) and not values
        words = [
            (cell, self._known(column))
            for cell, column in zip(row, itertools.zip_longest(*below, fillvalue=""))
            if self._known([cell]) and not self.is_value(cell)
        ]
        new = [(cell, column) for cell, column in words if cell not in column]
        misplaced, placed = self._count(row)
        if misplaced > placed:
            return True
        if not words:  # data, unless it is what pandas writes for columns without names
            return len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]
        if 2 * len(new) <= len(words):
            return False
        if not values:
            if len(self._known(row)) < sum(map(bool, row)):  # such as "?", which is no name
                return None
            return math.prod(_chance(cell, column) for cell, column in new) < _UNLIKELY or None
        # Words and numbers. As names, the numbers are years or dates, or they rise as wavelengths do.
        under = list(filter(self.is_value, below[0]))
        if len(values) > 1 and all(map(_is_period, values)) and 2 * sum(map(_is_period, under)) < len(values):
            return True
        if steps := _rise(values):
            if misplaced or (len(values) >= _LEAST_SERIES and not _rise(under)):
                return steps == {1} or len(values) >= _LEAST_SERIES or None
            if len(values) > 2 and len(steps) == 1:
                return None
        return None if misplaced else False

    def _unclear(self, index: int, what: str, way_out: str) -> ValueError:
        text = " ".join(filter(None, self.rows[index]))[:60]
        return ValueError(f"row {self.numbers[index]} ({text!r}) may be {what}: {way_out}")


def _is_period(cell: str) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d", cell)) or cells.is_date(cell)


def _rise(values: Row) -> set[float]:
    """The steps from each number to the next, if all are upward."""
    numbers = [cells.number(value.replace(",", "."), ".") or 0 for value in values]
    steps = {b - a for a, b in itertools.pairwise(numbers)}
    return steps if steps and min(steps) > 0 else set()


def _chance(word: str, column: Row) -> float:
    """How often a cell of the column would be new to it, as the word is (Good and Turing's estimate)."""
    if column and _look(word) not in map(_look, column):
        return 0
    return (1 + list(Counter(column).values()).count(1)) / (1 + len(column))


def _look(word: str) -> tuple[bool, ...]:
    return word[0].isupper(), len(word) == 1, " " in word, "_" in word, any(map(str.isdigit, word))
