"""From a table and the flags to a task: its targets, its inputs and its test set."""

import argparse
import fnmatch
import math
from collections.abc import Hashable, Sequence

import pandas as pd

from mlcore.cli import flags
from mlcore.cli.jobs.examples import Task, is_digits, listed
from mlcore.cli.jobs.schema import Schema, read_frame, with_targets
from mlcore.cli.jobs.spelling import is_text, plain
from mlcore.estimators.table import Table

_TARGET_NAMES = ("target", "label", "class")
_MOST_NUMBERED_CLASSES = 20
_REMEMBERED = ("decimal", "dayfirst", "gaps")  # they are about the cells, and the others about one file


def task(arguments: argparse.Namespace, notes: list[str]) -> Task:
    flags.refuse(arguments, ("weights", "fine_tune"), f"is for images, but {arguments.data} is a table")
    path, options = arguments.data, flags.given(arguments, flags.READING)
    if is_digits(path):
        flags.refuse(arguments, ("text", *flags.READING), "is for a table's file, not for the digits")

    def as_written(found: list[Hashable]) -> list[Hashable]:
        names = [str(name) for name in found]
        chosen = {*select("--text", arguments.text, names), *select("--drop", arguments.drop, names)}
        return [name for name in found if str(name) in chosen]

    frame = read_frame(path, {**options, "text": as_written}, notes)
    has_names = isinstance(frame.columns[0], str)
    frame = frame.rename(columns=str)
    columns = list(frame.columns)
    dropped = select("--drop", arguments.drop, columns)
    targets = _targets(arguments, columns, dropped, has_names)
    if not (inputs := [name for name in columns if name not in (*targets, *dropped)]):
        raise ValueError(f"{path} has no column to learn from, besides {listed([*targets, *dropped])}")
    if dropped:
        notes.append(f"dropped {listed(dropped)}, as asked")
    categories = [name for name in select("--text", arguments.text, columns) if name in inputs]
    data = with_targets(
        path, frame[inputs].astype(dict.fromkeys(categories, "category")), frame[targets], notes
    )
    name, reason = _kind(data.y, arguments.task)

    remembered = {"header": has_names, **flags.given(arguments, _REMEMBERED)}
    test = None
    if arguments.test:  # read now, so that a fault in it costs no training
        used = list(Table.learn(data.x, keeps_numbers=False).used)
        typed = [name for name in (*used, *targets) if not is_text(frame[name])]
        schema = Schema(columns, has_names, targets, used, typed, [], remembered)
        test = schema.labelled(arguments.test, options, notes)
    found = Task.of(
        name, f"{'' if has_names else 'column '}{listed(targets, 4)}: {reason}", data, test, arguments.seed
    )
    found.memo = {"columns": columns, "options": remembered}
    return found


def select(flag: str, given: Sequence[str] | None, columns: list[str]) -> list[str]:
    """The columns that names and patterns stand for. Letter case matters only where it tells columns apart.

    >>> select("--drop", ["age,Class*", "a,b"], ["Class1", "Class2", "Age", "a,b"])
    ['Age', 'Class1', 'Class2', 'a,b']
    """
    chosen = []
    for text in given or []:
        for word in [text] if text in columns else map(str.strip, text.split(",")):
            matches = (
                [name for name in columns if name == word]
                or [name for name in columns if fnmatch.fnmatchcase(name, word)]
                or [name for name in columns if plain(name) == plain(word)]
            )
            if not matches:
                raise ValueError(f"{flag} {word!r} matches none of the columns: {listed(columns, 50)}")
            chosen += matches
    return list(dict.fromkeys(chosen))


def _targets(
    arguments: argparse.Namespace, columns: list[str], dropped: list[str], has_names: bool
) -> list[str]:
    if arguments.target:
        targets = select("--target", arguments.target, columns)
    elif not has_names:
        targets = columns[-1:]
    else:
        targets = [name for name in columns if name.lower() in _TARGET_NAMES and name not in dropped]
        if len(targets) != 1:
            raise ValueError(f"{arguments.data}: pass --target with one of {listed(targets or columns, 50)}")
    if not (kept := [name for name in targets if name not in dropped]):
        raise ValueError(f"--drop names the target, {listed(targets)}: pass another --target")
    return kept


def _kind(y: pd.DataFrame, asked: str | None) -> tuple[str, str]:
    """Whether to classify or to regress, and why."""
    found = {name: _kind_of(cells.dropna(), asked) for name, cells in y.items()}
    quantities = [name for name, (kind, _) in found.items() if kind == "regress"]
    if quantities and (words := [name for name, cells in y.items() if is_text(cells)]):
        raise ValueError(
            f"the target {words[0]!r} is text, but {quantities[0]!r} is a quantity: train on each apart"
        )
    kind, reasons = "regress" if quantities else "classify", {reason for _, reason in found.values()}
    return kind, reasons.pop() if len(reasons) == 1 else "numbers" if quantities else "classes"


def _kind_of(cells: pd.Series, asked: str | None) -> tuple[str, str]:
    target, count = f"the target {cells.name!r}", cells.nunique()
    if count < 2:
        raise ValueError(
            f"{target} needs two or more values, but has {listed(cells.head(1).tolist()) or 'none'}"
        )
    if cells.dtype.kind == "M":
        raise ValueError(f"{target} holds dates: turn them into numbers, such as days since a start")
    if is_text(cells):
        if asked == "regress":
            odd = cells[pd.to_numeric(cells, errors="coerce").isna()].tolist() or cells.tolist()
            raise ValueError(
                f"--task regress needs numbers, but {target} holds {odd[0]!r:.60}: "
                f"correct it, or pass gaps=[{odd[0]!r:.60}]"
            )
        if not asked and count > max(_MOST_NUMBERED_CLASSES, len(cells) / 2):
            raise ValueError(
                f"{target} is text with {count:,} values in {len(cells):,} rows, such as {cells.iloc[0]!r:.60}: "
                "choose another --target, or pass --task classify if these are classes"
            )
        return "classify", f"text with {count:,} values"
    if len(infinite := cells[cells.abs() == math.inf]):
        raise ValueError(f"{target} is infinite in row {infinite.index[0]} of the data: correct it")
    is_whole = cells.dtype.kind in "iub"
    if asked == "classify" and not is_whole:
        raise ValueError(f"{target} has fractions: to use them as classes, pass text=[{cells.name!r}]")
    kind = asked or ("classify" if is_whole and count <= _MOST_NUMBERED_CLASSES else "regress")
    if cells.dtype.kind == "b":
        return kind, "true or false"
    return kind, f"{'whole ' * is_whole}numbers with {count:,} values"
