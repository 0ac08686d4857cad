"""What every report can do: print, show in a notebook, plot, turn into JSON values and save as a page."""

import base64
import html
import io
import textwrap
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mlcore import files
from mlcore.analysis.display import plain, shown
from mlcore.extras import require
from mlcore.tables import format_table

_WIDTH = 100
_MOST_IN_A_SENTENCE = 1000  # letters
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f24; background: white; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #d8dee4 }
img { max-width: 100%; margin-top: 1.8rem }
"""


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header


class Points(NamedTuple):
    title: str
    lines: list[str]


Block = str | Table | Points


class Report(ABC):
    """The base of what `evaluate` and `diagnose` return."""

    notes: list[str]  # warnings, as sentences
    about: Sequence[str] = ()  # lines to show under the finding, such as where the data came from

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON values, with None for one that is undefined or infinite."""
        return dict(plain({**self._fields(), "about": self.about}))

    def plot(self) -> Any:
        """Draws on a new matplotlib figure, and returns it."""
        figure = require("matplotlib.pyplot", "plot").figure(layout="constrained")
        self._draw(figure)
        return figure

    def to_html(self) -> str:
        """A whole page that needs no other file. It has the plots if matplotlib is installed."""
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{html.escape(self._title())}</title><style>{_STYLE}</style></head>\n"
            f"<body>{self._html('h1', 'h2')}\n{self._picture()}</body></html>\n"
        )

    def save(self, path: files.PathLike) -> None:
        """Writes `to_html()`. The name must end in .html, so that a slip can't replace data or a model."""
        check_page_name(path)
        page = self.to_html().encode()
        with files.replacing(Path(path).expanduser()) as file:
            file.write(page)

    def __repr__(self) -> str:
        return "\n\n".join([self._title(), *map(_as_text, self._filled_blocks())])

    def _repr_html_(self) -> str:
        return self._html("h3", "h4")

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _blocks(self) -> Iterator[Block]:
        """Plain text, in which the user's words have been through `shown`. The main finding comes first."""

    @abstractmethod
    def _fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def _draw(self, figure: Any) -> None: ...

    def _filled_blocks(self) -> list[Block]:
        finding, *details = self._blocks()
        about = Points("About", [shown(line, _MOST_IN_A_SENTENCE) for line in self.about])
        return [block for block in (finding, about, *details) if isinstance(block, str) or block[1]]

    def _html(self, title: str, heading: str) -> str:
        parts = [_tag(title, self._title()), *(_as_html(block, heading) for block in self._filled_blocks())]
        # The classes stop notebooks from typesetting what lies between two dollar signs.
        return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"

    def _picture(self) -> str:
        try:
            matplotlib = require("matplotlib", "plot")
        except ImportError as error:
            return _tag("p", f"There are no plots, since {error}")
        figure, picture = require("matplotlib.figure", "plot").Figure(layout="constrained"), io.BytesIO()
        # The browser draws the text, so letters that matplotlib's font lacks don't matter.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self._draw(figure)
            figure.savefig(picture, format="svg", metadata={"Date": None})
        source = base64.b64encode(picture.getvalue()).decode()
        return f'<img alt="Plots of the figures above" src="data:image/svg+xml;base64,{source}">'


def check_page_name(path: files.PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"a report is a web page, so its name must end in .html, unlike {str(path)!r}")


def _as_text(block: Block) -> str:
    if isinstance(block, str):
        return textwrap.fill(block, _WIDTH)
    if isinstance(block, Table):
        return f"{block.title}\n{textwrap.indent(format_table(block.rows, 1), '  ')}"
    wrapper = textwrap.TextWrapper(_WIDTH, "  - ", " " * 4, break_long_words=False, break_on_hyphens=False)
    return "\n".join([block.title, *map(wrapper.fill, block.lines)])


def _as_html(block: Block, heading: str) -> str:
    if isinstance(block, str):
        return _tag("p", block)
    if isinstance(block, Points):
        return _tag(heading, block.title) + f"<ul>{''.join(_tag('li', line) for line in block.lines)}</ul>"
    rows = (
        "".join(
            _tag(
                "td" if i else "th",
                cell,
                f' style="text-align: {"right" if j else "left"}; white-space: pre"',
            )
            for j, cell in enumerate(row)
        )
        for i, row in enumerate(block.rows)
    )
    return _tag(heading, block.title) + f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(text)}</{name}>"
