"""Finding a table's separator, header and decimal mark from its first rows."""

import csv
import functools
import io
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from mlcore.data.table import cells
from mlcore.data.table.top import Row, Test, Top, commonest_width

MOST_COLUMNS = 100_000
MOST_LINE_BYTES = 1 << 24
_SEPARATORS = "\t;|, "  # the first wins a tie, since the later ones are likelier to be part of a cell
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 1 << 16
_LEAST_SAMPLE_LINES = 12  # however long they are


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str | None  # None if nothing settles it
    names: Row | None  # None without a header
    skipped: int  # rows above the data, blank ones and the header included
    offset: int  # the same in bytes
    width: int  # the fields that a row must have
    room: int  # and the most that it may have, counting empty ones at its end
    valued: list[int]  # the columns of numbers, dates or truth values


def split(lines: Iterable[bytes], separator: str, strict: bool = False) -> Iterator[Row]:
    """Rows of fields, as pandas splits them."""
    texts = (line.decode() for line in lines)
    if separator == " ":
        texts = (text.replace("\t", " ").strip() + "\n" for text in texts)
    return csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)


def is_prose(line: bytes, typical: bytes, separator: str) -> bool:
    """Whether its separators may be a sentence's: spaces, or commas with a space that a `typical` row lacks."""
    return separator == " " or (
        separator == "," and b", " in line and b'"' not in line and b", " not in typical
    )


def find(
    content: bytes,
    separator: str | None,
    header: bool | None,
    titles: bool,
    decimal: str | None,
    gaps: Set[str],
    notes: list[str],
) -> Layout:
    """`titles` says whether there may be any above the table."""
    lines = _sample(content)
    is_value = functools.cache(cells.is_value)
    separator = separator or _separator(lines, is_value, decimal)
    source = io.BytesIO(b"".join(lines))
    offsets, numbered = [0], {}
    for i, row in enumerate(split(source, separator)):
        if len(row) > MOST_COLUMNS:
            raise ValueError(f"row {i + 1} has {len(row):,} columns, and the limit is {MOST_COLUMNS:,}")
        offsets.append(source.tell())
        if any(row := [cells.clean(cell) for cell in row]):
            numbered[i + 1] = row
    if not numbered:
        raise ValueError("it is empty")

    numbers, rows = list(numbered), list(numbered.values())
    top = Top(rows, numbers, is_value, gaps)
    start = top.start() if titles else 0
    first, typical = (
        content[offsets[n - 1] : offsets[n]] for n in (numbers[start], numbers[(start + len(rows)) // 2])
    )
    prose = is_prose(first, typical, separator)
    named = top.is_header(start, prose) if header is None else header
    if start:
        title = " ".join(filter(None, rows[0]))
        notes.append(f"left out {start} row{'s' * (start > 1)} above the table, from {title[:60]!r}")
    if header is None and len(rows[start]) > 2 and rows[start] == list(map(str, range(len(rows[start])))):
        notes.append(f"read row {numbers[start]} (0, 1, 2, ...) as data: if it holds names, pass header=True")
    body, skipped = rows[start + named :], numbers[start] - 1 + named
    width = max(i + 1 for i, name in enumerate(rows[start]) if name) if named else commonest_width(body)
    if width == 1:
        notes.append("read it as one column: if it has more, pass separator=")
    marked = {cell for row in body for cell in row if "." in cell or "," in cell}
    return Layout(
        separator=separator,
        decimal=decimal or cells.decimal_mark(marked) or ("." if separator == "," else None),
        names=rows[start] if named else None,
        skipped=skipped,
        offset=offsets[skipped],
        width=width,
        room=max(map(len, rows[start:])),
        valued=top.valued,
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


def _separator(lines: list[bytes], is_value: Test, decimal: str | None) -> str:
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
        width = commonest_width(rows)
        fits = [len(row) == width for row in rows]
        lower = fits[len(rows) // 2 :]  # clear of any title
        if width < 2 or not any(lower) or sum(fits) < min(2, len(rows) - 1):
            continue
        if len(rows[0]) == 1 and all(is_value(line.decode().strip()) for line in lines[1:]):
            if separator == "," and not decimal:
                raise ValueError(
                    f"{lines[-1].decode().strip()!r} may be one number under a name, or several under a title: "
                    "pass decimal='.' or ',' for one column, or separator=',' for more"
                )
            if separator == "," or cells.is_date(lines[-1].decode().strip()):
                continue  # one column, of numbers with commas or of dates with times
        ends = rows[-min(5, len(lower)) :]
        if all(any(' "' in cell and cell.count('"') % 2 for cell in row) for row in ends):
            continue  # it cuts through quoted cells
        last = [cell.strip() for row in ends for cell in row[:100]]
        words = [cell for cell in last if not is_value(cell)]
        titled = separator == "," and fits[0] and b", " in lines[0]  # a title's comma earns nothing
        score = sum(lower) / len(lower), sum(fits) - titled, len("".join(last)) - len("".join(words))
        if separator == " ":  # which every sentence has, so it needs more in its favour
            is_text = len(words) == len(last) and not all(fits) and b'"' not in lines[-1]
            has_rival = any(rival in word for rival in scores if scores[rival][0] >= 0.5 for word in words)
            is_aligned = not words and all(map(is_value, rows[0][:100]))  # by a mix of tabs and spaces
            if is_text or has_rival or ("\t" in scores and not is_aligned):
                continue
        scores[separator] = score
    return max(scores, key=scores.__getitem__, default="\t")
