"""Plain-text tables."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first columns are text, set flush left; the rest are numbers, set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    justify = [str.ljust if i < text_columns else str.rjust for i in range(len(widths))]
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(justify, row, widths)).rstrip() for row in rows
    )
