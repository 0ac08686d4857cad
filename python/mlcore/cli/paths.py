"""Where results are written."""

import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path

_RESULTS = (".mlcore", ".csv", ".json", ".html", ".htm")


def check_out(out: Path | None, *inputs: Path | None, flag: str = "--out") -> None:
    """Before the work starts: it must be possible to write `out`, or a new file here, and lose no input."""
    folder = out.parent if out else Path.cwd()
    if out and out.exists() and not out.is_file():
        raise ValueError(f"{flag} {out} is a folder or a device: give a file's name")
    if out and out.exists() and any(path and path.exists() and _is_part(out, path) for path in inputs):
        raise ValueError(f"{flag} {out} would overwrite an input: give another name")
    if not folder.is_dir():
        raise ValueError(f"{flag} {out}: there is no folder {folder}")
    for path in (folder, out):
        if path and path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"{path} can't be written to: pass another {flag}")


def _is_part(file: Path, data: Path) -> bool:
    """Earlier results may lie among a folder's data, and aren't part of it."""
    is_inside = file.resolve().is_relative_to(data.resolve())
    return file.samefile(data) or (is_inside and file.suffix.lower() not in _RESULTS)


def save_as_new(data: Path, save: Callable[[Path], None]) -> Path:
    """Saves under the data's name, with a number if that is taken: pets.mlcore, pets-2.mlcore and so on."""
    name = Path(os.path.abspath(data)).name
    stem = name if data.is_dir() else Path(re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", name)).stem
    for number in itertools.count(1):
        path = Path(f"{stem}.mlcore" if number == 1 else f"{stem}-{number}.mlcore")
        try:
            path.open("x").close()  # claims the name, even against another run
        except FileExistsError:
            continue
        break
    try:
        save(path)
    except BaseException:
        path.unlink()
        raise
    return path


def user_path(text: str) -> Path:
    """An argument's type. A shell leaves the ~ in --out=~/model.mlcore."""
    return Path(os.path.expanduser(text))
