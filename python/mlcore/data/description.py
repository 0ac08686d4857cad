"""A first look at a table: what each column holds, and what is missing, odd or repeated."""

import html
import math
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlcore.extras import require
from mlcore.tables import format_table

_BINS = 10
_BARS = " ▁▂▃▄▅▆▇█"
_MOST_CLASSES = 20
_MOST_SHOWN = 60  # rows of a printed table
_MOST_PLOTTED = 36
_TARGETS = ("target", "label", "class")
_FIELDS = {
    "numbers": ["gaps", "distinct", "min", "max", "mean", "median", "std", "outliers"],
    "dates": ["gaps", "distinct", "min", "max", "median"],
    "categories": ["gaps", "distinct", "commonest", "share"],
}

Histogram = tuple[NDArray[np.int64], NDArray[np.float64]]  # (bins,) counts and (bins + 1,) edges


@dataclass(repr=False, eq=False)
class Description:
    """What `describe` returns. `numbers`, `dates` and `categories` have a row for each such column."""

    rows: int
    duplicates: int  # rows that repeat an earlier one
    numbers: pd.DataFrame
    dates: pd.DataFrame
    categories: pd.DataFrame
    histograms: dict[Hashable, Histogram]
    balance: pd.DataFrame | None  # the target's count and share by class, commonest first

    def __repr__(self) -> str:
        return "\n\n".join([self._headline(), *(format_table(rows, 1) for rows in self._tables())])

    def _repr_html_(self) -> str:
        def line(row: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

        tables = (
            line(head, "th") + "".join(line(row, "td") for row in rows) for head, *rows in self._tables()
        )
        # The classes stop notebooks from typesetting what lies between two dollar signs.
        start = '<table class="tex2jax_ignore mathjax_ignore" style="white-space: pre">'
        return f"<p>{self._headline()}</p>" + "".join(f"{start}{table}</table>" for table in tables)

    def plot(self) -> Any:
        """Draws the class balance and the first 36 histograms on a new matplotlib figure, and returns it."""
        histograms = list(self.histograms.items())[:_MOST_PLOTTED]
        if not (count := len(histograms) + (self.balance is not None)):
            raise ValueError("there is nothing to plot: the table has no numbers and no target")
        across = math.ceil(math.sqrt(count))
        down = math.ceil(count / across)
        figure = require("matplotlib.pyplot", "plot").figure(figsize=(3 * across, 2.2 * down), layout="tight")
        axes = [figure.add_subplot(down, across, i + 1) for i in range(count)]
        for ax, (name, (counts, edges)) in zip(axes, histograms):
            ax.stairs(counts, edges, fill=True)
            ax.set_title(_shown(name), parse_math=False)
        if self.balance is not None:
            top = self.balance["count"].head(_MOST_CLASSES)
            axes[-1].barh(range(len(top)), top)
            axes[-1].set_yticks(range(len(top)), [_shown(label) for label in top.index], parse_math=False)
            axes[-1].set_title(_shown(top.index.name), parse_math=False)
        return figure

    def _headline(self) -> str:
        columns = len(self.numbers) + len(self.dates) + len(self.categories)
        return f"rows: {self.rows:,}, columns: {columns:,}, duplicate rows: {self.duplicates:,}"

    def _tables(self) -> Iterator[list[list[str]]]:
        bars = [
            _bars(self.histograms[name][0]) if name in self.histograms else "" for name in self.numbers.index
        ]
        for title, frame in (
            ("numbers", self.numbers.assign(histogram=bars)),
            ("dates", self.dates),
            ("categories", self.categories),
            ("class", self.balance),
        ):
            if frame is not None and len(frame):
                rows = [[_shown(cell) for cell in row] for row in frame.head(_MOST_SHOWN).itertuples()]
                more = [[f"and {len(frame) - len(rows):,} more", *[""] * frame.shape[1]]]
                yield [[title, *frame.columns], *rows, *(more if len(frame) > len(rows) else [])]


def describe(frame: Any, target: Hashable | None = None) -> Description:
    """Summarise a DataFrame, or anything that makes one. The result prints as tables, and has `plot()`.

    Outliers are infinite, or lie more than 1.5 interquartile ranges outside the quartiles. The other figures
    are of finite values. `target` names the column whose class balance is wanted; by default it is the one
    named target, label or class. A target of fractions, or of more than 20 numbers, has no classes.

    >>> summary = describe({"size": [1, 2, 2, 3, 50], "label": ["a", "b", "b", "b", "a"]})
    >>> summary.duplicates, summary.numbers["outliers"].to_dict(), summary.balance["share"].to_dict()
    (1, {'size': 1}, {'b': 0.6, 'a': 0.4})
    """
    if isinstance(frame, str | os.PathLike):
        raise TypeError(f"frame must be a table, not the path {str(frame)!r}: pass it to read_table first")
    table = pd.DataFrame(frame).infer_objects()
    if table.columns.has_duplicates:
        raise ValueError(
            f"two columns are named {table.columns[table.columns.duplicated()][0]!r}: rename one"
        )
    if target is None:
        target = next((name for name in table.columns if str(name).lower() in _TARGETS), None)
    elif target not in table.columns:
        raise ValueError(f"target {target!r} is not among the columns {list(table.columns[:50])}")

    found: dict[str, dict[Hashable, list[Any]]] = {kind: {} for kind in _FIELDS}
    histograms = {}
    for name, column in table.items():
        known = column.dropna()
        counts = [len(column) - len(known), known.nunique()]
        if column.dtype.kind in "iuf":
            values = known.to_numpy(np.float64)
            finite = values[np.isfinite(values)]
            found["numbers"][name] = counts + _statistics(finite, len(values) - len(finite))
            if len(finite):
                histograms[name] = _histogram(finite)
        elif column.dtype.kind == "M":
            found["dates"][name] = [*counts, known.min(), known.max(), known.median()]
        else:
            shares = known.value_counts(normalize=True)
            found["categories"][name] = [*counts, *next(iter(shares.items()), (None, np.nan))]
    numbers, dates, categories = (
        pd.DataFrame(list(found[kind].values()), pd.Index(list(found[kind]), tupleize_cols=False), fields)
        for kind, fields in _FIELDS.items()
    )
    balance = None if target is None else _balance(table[target].dropna())
    return Description(
        len(table), int(table.duplicated().sum()), numbers, dates, categories, histograms, balance
    )


def _statistics(values: NDArray[np.float64], infinite: int) -> list[Any]:
    if not len(values):
        return [*[np.nan] * 5, infinite]
    least, low, median, high, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    reach = 1.5 * (high - low)
    outliers = infinite + np.count_nonzero((values < low - reach) | (values > high + reach))
    return [least, most, values.mean(), median, values.std(ddof=1) if len(values) > 1 else np.nan, outliers]


def _histogram(values: NDArray[np.float64]) -> Histogram:
    least, most = values.min(), values.max()
    margin = max(0.5, abs(least) / 1e6) if least == most else 0
    return np.histogram(values, np.linspace(least - margin, most + margin, _BINS + 1))


def _balance(labels: "pd.Series[Any]") -> pd.DataFrame | None:
    counts = labels.value_counts()
    if labels.dtype.kind in "iuf" and (len(counts) > _MOST_CLASSES or (labels % 1 != 0).any()):
        return None
    return pd.DataFrame({"count": counts, "share": counts / len(labels)})


def _bars(counts: NDArray[np.int64]) -> str:
    return "".join(_BARS[math.ceil(count / counts.max() * (len(_BARS) - 1))] for count in counts)


def _shown(value: object) -> str:
    """One short line, with no character that a terminal would obey."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    text = str(value).removesuffix(" 00:00:00")
    text = text if len(text) <= 40 else text[:37] + "..."
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
