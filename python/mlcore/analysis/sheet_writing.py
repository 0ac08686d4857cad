"""An error sheet's table as the bytes of a file. Text stays text, however much it looks like a formula."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from mlcore.analysis.previews import THUMBNAIL
from mlcore.analysis.sheet_format import Column, guarded

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # in XML
_MOST_LETTERS = 30_000  # Excel's cells hold 32,767
_PADDING = 3  # pixels around a picture
_EMU = 9525  # to a pixel

Cell = str | bool | int | float | None


def as_csv(table: pd.DataFrame) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [guarded(cell) if isinstance(cell, str) else cell for cell in line] for line in _lines(table)
    )
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes a legacy encoding


def as_workbook(table: pd.DataFrame, blank: Sequence[str], pictures: Sequence[Image.Image]) -> bytes:
    """`blank` names the columns for a person to fill in."""
    from openpyxl import Workbook, styles, utils  # slow to import

    if pictures:
        table = table.copy()
        table.insert(1, Column.PICTURE.value, "")
    book = Workbook()
    page = book.active
    page.title, page.freeze_panes = "mistakes", "C2"
    lines = list(_lines(table))
    middle, bold, tint = (
        styles.Alignment("left", "center"),
        styles.Font("Calibri", 11, bold=True),
        styles.PatternFill("solid", fgColor="FFF8DC"),
    )
    edge = styles.Side("thin", color="D0D0D0")
    for j, (name, column) in enumerate(zip(table.columns, zip(*lines)), 1):
        width = 30 if name == Column.COMMENTS else max(len(str(value or "")) for value in column) + 4
        page.column_dimensions[utils.get_column_letter(j)].width = min(width, 50)
        for i, value in enumerate(column, 1):
            cell = page.cell(i, j, value)
            cell.alignment = middle
            if isinstance(value, str):
                cell.data_type, cell.quotePrefix = "s", value != guarded(value)
            if i == 1:
                cell.font = bold
            if name in blank:
                cell.fill, cell.border = tint, styles.Border(edge, edge, edge, edge)
            if name == Column.CORRECTED:
                cell.number_format = "@"  # what is typed stays as it is: 007 isn't 7, and 1-2 isn't a date
    page.auto_filter.ref = page.dimensions
    for i, picture in enumerate(pictures, 1):
        _add_picture(page, i, picture)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _add_picture(page: Any, line: int, picture: Image.Image) -> None:
    """Both corners are tied to its cell, so that it follows the line when lines are sorted, hidden or deleted."""
    from openpyxl.drawing import image, spreadsheet_drawing

    content = io.BytesIO()
    picture.save(content, "PNG")
    drawing = image.Image(content)
    start, end = (
        spreadsheet_drawing.AnchorMarker(1, (_PADDING + right) * _EMU, line, (_PADDING + down) * _EMU)
        for right, down in ((0, 0), picture.size)
    )
    drawing.anchor = spreadsheet_drawing.TwoCellAnchor("twoCell", start, end)
    page.add_image(drawing)
    page.row_dimensions[line + 1].height = 0.75 * (THUMBNAIL + 2 * _PADDING)  # in points
    page.column_dimensions["B"].width = (THUMBNAIL + 2 * _PADDING) / 7 + 1  # in letters


def _lines(table: pd.DataFrame) -> Iterator[list[Cell]]:
    for line in (tuple(table.columns), *table.itertuples(index=False)):
        yield [_cell(value) for value in line]


def _cell(value: Any) -> Cell:
    value = value.item() if isinstance(value, (np.number, np.bool_)) else value
    if pd.isna(value) is True:
        return None
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, int) and abs(value) < 10**15:  # a spreadsheet keeps 15 digits
        return value
    return _UNWRITABLE.sub("\ufffd", str(value))[:_MOST_LETTERS] or None
