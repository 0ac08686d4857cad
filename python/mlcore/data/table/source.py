"""Any table's file, as CSV text in UTF-8 with plain line ends."""

import bz2
import contextlib
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet

MOST_BYTES = 1 << 30  # after unpacking
MOST_SHEET_CELLS = 50_000_000
_PACKINGS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"PAR1\x15": "a Parquet file",
    rb'\s*(\[\s*)?\{\s*"': "JSON",
    rb"(?i)\s*<(!doctype|html|table|\?xml)": "HTML or XML",
}


def read(
    path: Path, sheet: str | int | None, encoding: str | None, notes: list[str]
) -> tuple[bytes, str | None]:
    """The text, and its separator if the file states one. Formats are told by content, not by name."""
    _check_size(path.stat().st_size)
    content = path.read_bytes()
    try:
        if content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            _check_size(sum(member.file_size for member in archive.infolist()))
            if "xl/workbook.xml" in archive.namelist():
                return _read_workbook(content, sheet, notes).encode(), ","
            content = archive.read(_only_member(archive))
        content = _unpacked(content)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"it is truncated or corrupt: {error}") from error
    if sheet is not None:
        raise ValueError(f"sheet={sheet!r} was given, but it is not an .xlsx workbook")
    for start, kind in _OTHER_FORMATS.items():
        if re.match(start, content[:1024]):
            raise ValueError(f"it is {kind}: save it as CSV or .xlsx")
    content = _decoded(content, encoding, notes).encode()
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b"")
    if stated := re.match(rb'"?sep=([ -~\t])"?(?=\n)', content):  # a line that Excel obeys
        return content[stated.end() :], stated[1].decode()
    return content, None


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it holds more than {MOST_BYTES:,} bytes: read a part of it")


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if len(names) != 1:
        raise ValueError(
            f"it is an archive of {len(names)} files: unpack the table, or save it as CSV or .xlsx"
        )
    return names[0]


def _unpacked(content: bytes) -> bytes:
    for start, unpack in _PACKINGS.items():
        if re.match(start, content):
            whole = io.BytesIO()
            with unpack(io.BytesIO(content)) as stream:
                while whole.write(stream.read(1 << 22)):
                    _check_size(whole.tell())
            return whole.getvalue()
    return content


def _decoded(content: bytes, encoding: str | None, notes: list[str]) -> str:
    name = (
        encoding
        or chardet.detect(content, max_bytes=len(content) + 1, encoding_era=chardet.EncodingEra.MODERN_WEB)[
            "encoding"
        ]
    )
    if name is None:
        raise ValueError("it is not text: save it as CSV or .xlsx, or pass encoding=")
    if not (encoding or name.lower().startswith(("ascii", "utf"))):
        notes.append(f"guessed the encoding {name}: if letters look wrong, pass encoding=")
    try:
        return content.decode(name).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"it can't be read as {name} ({error}): pass the right encoding=") from error


def _read_workbook(content: bytes, sheet: str | int | None, notes: list[str]) -> str:
    import openpyxl  # type: ignore[import-untyped, unused-ignore]  # slow to import

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which aren't read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            with contextlib.closing(book):
                return _read_sheet(book.worksheets, sheet, notes)
    except (KeyError, TypeError, SyntaxError) as error:
        raise ValueError(f"the workbook is corrupt: {error}") from error


def _read_sheet(pages: list[Any], sheet: str | int | None, notes: list[str]) -> str:
    titles = [page.title for page in pages]
    if sheet is None:
        chosen = [page for page in pages if page.sheet_state == "visible"]
    elif not (chosen := [page for i, page in enumerate(pages) if sheet in (i, page.title)]):
        raise ValueError(f"it has no sheet {sheet!r}, only {titles}")
    # Cover pages and notes often come first, so the default is the sheet that holds the most.
    texts = {page.title: text for page in chosen if (text := _as_csv(page))}
    title = max(texts, key=lambda title: len(texts[title]), default="")
    if len(texts) > 1:
        notes.append(f"read {title!r}, the largest of the sheets {list(texts)}: pass sheet= for another")
    return texts.get(title, "")


def _as_csv(page: Any) -> str:
    page.reset_dimensions()  # some programs state them wrongly
    rows, width = [], 0
    for row in page.values:
        cells = list(row)
        while cells and cells[-1] is None:
            cells.pop()
        rows.append(cells)
        width = max(width, len(cells))
        if cells and len(rows) * width > MOST_SHEET_CELLS:
            raise ValueError(
                f"sheet {page.title!r} spans more than {MOST_SHEET_CELLS:,} cells: save it as CSV"
            )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row and row + [None] * (width - len(row)) for row in rows)
    return text.getvalue().replace("\r", "") if width else ""
