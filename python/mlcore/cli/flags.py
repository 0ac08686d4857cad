"""The flags that commands share, and the library's messages in their terms."""

import argparse
import contextlib
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mlcore.cli.paths import user_path

# Each is named after an option of `read_table`.
READING = ("header", "skip", "sheet", "encoding", "separator", "decimal", "dayfirst", "gaps")

_OPTIONS = "|".join([*READING, "text"])
_REWORDINGS = {
    r"(?<= )(header|dayfirst)=True or (\1=)?False": r"--\1 or --no-\1",
    r"(?<= )(header|dayfirst)=True": r"--\1",
    r"(?<= )header=(?!\w)": "--header or --no-header",
    r"""(?<= )(gaps|text)=\[('.*?'|".*?"|\d+)\]""": r"--\1=\2",
    rf"(?<= )({_OPTIONS})=(?=[\d'\"])": r"--\1 ",
    rf"(?<= )({_OPTIONS})=(?=$|[ ),])": r"--\1",
    r"for random_state it has": "for --seed it has",
    r"for pretrained it has": "for --weights it has",
    r"for (epochs|model) it has": r"for --\1 it has",
    r"for (time|fine)_(limit|tune) it has": r"for --\1-\2 it has",
    r"^fine_tune=True": "--fine-tune",
    r"as pretrained=$": "as --weights",
    r": try a learning_rate .*": ": try another --model",
    r"\bhuman_error\b(?=,| is| must)": "--human-error",
    r"^(tolerance|metric)(?= must)": r"--\1",
    r"^metric=": "--metric ",
    r"^positive=": "--positive ",
    r"^X's ": "",
    r"^X ": "the data ",
    r"^y ": "the target ",
    r" at index (\d+)$": r" in row \1 of the data",
    r" \(find_photos reads photos without labels\)": "",
}


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading a table (by default, found from the file)")
    either = argparse.BooleanOptionalAction
    group.add_argument("--header", action=either, help="whether the first row holds names")
    group.add_argument("--skip", type=bounded(int, 0), metavar="N", help="the lines above the table")
    group.add_argument("--sheet", metavar="NAME", help="a workbook's sheet")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252")
    group.add_argument("--separator", type=_separator, metavar="CHARACTER", help=r"\t is a tab")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    group.add_argument("--dayfirst", action=either, help="whether 01/02/2024 is in February")
    group.add_argument("--gaps", action="append", metavar="CELL", help="means unknown; may be repeated")


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", type=user_path, metavar="FILE", help="also save it as one .html page")


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def refuse(arguments: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """A flag that can't apply is an error, so that none is ignored."""
    for name, value in given(arguments, names).items():
        raise ValueError(f"--{'no-' * (value is False)}{name.replace('_', '-')} {reason}")


def bounded(kind: type[float], least: float, most: float = math.inf) -> Callable[[str], float]:
    """An argument's type: a finite number in this range."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError, OverflowError):
            if least <= (value := kind(text)) <= most and math.isfinite(value):
                return value
        limits = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number {limits}")

    return parse


def reworded(message: str) -> str:
    """
    >>> reworded("pass header=True or header=False, or skip=1 if it is a title")
    'pass --header or --no-header, or --skip 1 if it is a title'
    """
    for pattern, replacement in _REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return message


@contextlib.contextmanager
def speaking_of_flags() -> Iterator[list[str]]:
    """Rewords errors. Yields a list for notes, to which warnings are added."""
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: notes.append(str(message))
        try:
            yield notes
        except (ValueError, OSError, FloatingPointError) as error:
            raise ValueError(reworded(str(error))) from error
    notes[:] = map(reworded, dict.fromkeys(notes))


def _separator(text: str) -> str:
    return "\t" if text in (r"\t", "tab") else text
