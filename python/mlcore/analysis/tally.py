"""Counting the tags in an error sheet that a person has filled in."""

import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mlcore import files
from mlcore.analysis import intervals, sheet_reading
from mlcore.analysis.sheet_format import Column, error_rate, is_input, key, unguarded
from mlcore.analysis.sheet_reading import Line
from mlcore.data.table import cells
from mlcore.nn import arguments

# A spreadsheet saves a tick box as TRUE or FALSE, in its user's language.
_YES = re.compile(r"x+|[\u00d7\u0445✓✔☑✅✗✘☒√*+]|y|yes|true|wahr|vrai|verdadero|vero|waar|ja|oui|s[ií]")
_NO = re.compile(r"|[-\u2013\u2014☐]|n|no|n/?a|false|falsch|faux|falso|onwaar|nein|nee|non")
_LEAST_UNREAD = 10  # mistakes without a mark at the sheet's end, to suggest that the person stopped there


def tally_errors(
    path: files.PathLike,
    *,
    ignore: Iterable[str] = (),
    error: float | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Reads a filled-in `error_sheet`, and says what fixing each kind of mistake could gain at most.

    A tag is a column, the sheet's own or an added one, marked with x, 1, yes or the like; or a word under
    "other tags". Mistakes whose label was corrected count as the tag "corrected label". Right answers don't count.

    Args:
        ignore: added columns that aren't tags.
        error: the model's error rate, if the sheet has lost its column "drawn from".
        sheet, encoding: as for `read_table`.

    Returns:
        By tag, commonest first: `count`, `share` of the mistakes, `error_left` if all those were fixed, and the
        share's 95% interval from `share_low` to `share_high`. `attrs` has the `error`, and the counts of the
        sheet's `mistakes` and of the `untagged` ones.
    """
    ignored = {key(name) for name in ([ignore] if isinstance(ignore, str) else ignore)}
    with sheet_reading.opened(path, sheet, encoding) as table:
        if unknown := ignored - table.names.keys():
            raise ValueError(f"it has no column {min(unknown)!r} to ignore")
        if not (mistakes := [line for line in table.lines if line.is_mistake]):
            raise ValueError("it lists no mistakes")
        rate = _stated_error(table.lines) if error is None else arguments.fraction("error", error)
        columns = [name for name in table.names if name not in {*Column, *ignored} and not is_input(name)]
        columns = [name for name in columns if _is_tag(name, mistakes)]
        names = {name: table.names[name] for name in columns}
        found = [_tags(line, columns) for line in mistakes]
    counts = Counter(dict.fromkeys(columns, 0))
    for tags in found:
        counts.update(tags.keys())
        names = tags | names
    _warn_if_unfinished(mistakes, found)

    shares = [intervals.proportion(count, len(mistakes)) for _, count in counts.most_common()]
    tally = pd.DataFrame(
        {
            "count": np.array([count for _, count in counts.most_common()], np.int64),
            "share": [share.value for share in shares],
            "error_left": [rate * (1 - share.value) for share in shares],
            "share_low": [share.low for share in shares],
            "share_high": [share.high for share in shares],
        },
        pd.Index([names[name] for name, _ in counts.most_common()], name="tag"),
    )
    tally.attrs = {"error": rate, "mistakes": len(mistakes), "untagged": found.count({})}
    return tally


def _stated_error(lines: list[Line]) -> float:
    rates = {error_rate(line[Column.SOURCE]) for line in lines if line[Column.SOURCE]}
    if len(rates) != 1 or (rate := rates.pop()) is None:
        raise ValueError("its column 'drawn from' is missing, changed or from several sheets: pass error=")
    return rate


def _tags(line: Line, columns: list[str]) -> dict[str, str]:
    """The line's tags by key, as they are written."""
    words = [name for name in columns if _mark(line[name])]
    words += [
        word.strip() for word in re.split(r"[,;\n]", line[Column.OTHER_TAGS]) if not _NO.fullmatch(key(word))
    ]
    if key(unguarded(line[Column.CORRECTED])) not in ("", key(unguarded(line[Column.LABEL]))):
        words.append(Column.CORRECTED.value)
    return {key(word): word for word in words}


def _mark(cell: str) -> bool | None:
    """None if it says neither yes nor no."""
    mark = key(cell).strip("'\ufe0f")  # which asks for an emoji's coloured form
    value = cells.number(mark.replace(",", "."), ".")
    if value == 1 or _YES.fullmatch(mark):
        return True
    return False if value == 0 or _NO.fullmatch(mark) else None


def _is_tag(column: str, lines: list[Line]) -> bool:
    """A column of nothing but words is someone's remarks. One of marks and words is unclear."""
    if not (odd := [line for line in lines if _mark(line[column]) is None]):
        return True
    way_out = f"use x or leave it empty or, if the column isn't a tag, pass ignore=[{column!r}]"
    problem = odd[0].error(column, f"is not a mark: {way_out}")
    if any(_mark(line[column]) for line in lines):
        raise problem
    warnings.warn(f"left out a column. In {problem}", stacklevel=3)
    return False


def _warn_if_unfinished(mistakes: list[Line], found: list[dict[str, str]]) -> None:
    is_blank = [not tags and not line[Column.COMMENTS] for line, tags in zip(mistakes, found)]
    if (unread := len(list(itertools.takewhile(bool, reversed(is_blank))))) >= min(
        _LEAST_UNREAD, len(mistakes)
    ):
        warnings.warn(
            f"the last {unread} mistakes, from line {mistakes[-unread].number}, have no tag or comment. "
            "If nobody has looked at them, delete them, or the shares will be too low",
            stacklevel=3,
        )
