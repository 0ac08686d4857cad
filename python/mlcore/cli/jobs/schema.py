"""Reading a table the way that the training data was read."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mlcore import data
from mlcore.cli.jobs.examples import Examples, is_digits, listed
from mlcore.cli.jobs.spelling import is_text, plain

_ID = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_])|[a-z]I[dD]$")


def read_frame(path: Path, options: dict[str, Any], notes: list[str]) -> pd.DataFrame:
    """With rows numbered from 1. `options` are those of `read_table`."""
    if is_digits(path):
        from sklearn.datasets import load_digits

        frame: pd.DataFrame = load_digits(as_frame=True).frame
    else:
        frame = data.read_table(path, **options)
        notes += [f"{path.name}: {note}" for note in frame.attrs.pop("notes")]
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def with_targets(path: Path, x: pd.DataFrame, y: pd.DataFrame, notes: list[str]) -> Examples:
    """The rows in which some target is known."""
    known = y.notna().any(axis=1).to_numpy()
    if not known.any():
        raise ValueError(f"{path} has no value for the target {listed(y)}")
    if not known.all():
        notes.append(f"{path.name}: dropped {(~known).sum():,} of {len(y):,} rows, which have no target")
    return Examples(path, x[known], y[known].convert_dtypes())  # a gap had made whole numbers floats


@dataclass
class Schema:
    """What training saw."""

    columns: list[str]  # all the file's, in order
    has_names: bool  # or else they are known by position
    targets: list[str]
    inputs: list[str]  # those that the model needs
    typed: list[str]  # the inputs and targets that are numbers or dates. Other columns stay as written
    ids: list[str]  # those whose values tell rows apart
    options: dict[str, Any]  # of `read_table`

    def labelled(self, path: Path, options: dict[str, Any], notes: list[str]) -> Examples:
        frame = self._read(path, options, self.targets, notes)
        return with_targets(path, frame[self.inputs], frame[self.targets], notes)

    def unlabelled(self, path: Path, options: dict[str, Any], notes: list[str]) -> Examples:
        frame = self._read(path, options, [], notes)
        named = [name for name in frame.columns if _ID.search(name) and name not in self.targets]
        ids = [name for name in named if name not in self.inputs]
        ids += [name for name in self.ids if name in frame] + [
            name for name in named if frame[name].is_unique
        ]
        return Examples(path, frame[self.inputs], frame[[]], frame[ids[0]] if ids else None)

    def _read(
        self, path: Path, options: dict[str, Any], targets: list[str], notes: list[str]
    ) -> pd.DataFrame:
        needed = [*self.inputs, *targets]
        typed = set(self.typed).intersection(needed)
        names: dict[Hashable, str] = {}

        def as_written(found: list[Hashable]) -> list[Hashable]:
            names.update(self._match(found))
            return [one for one in found if names.get(one) not in typed]

        options = {**self.options, **options, "text": as_written}
        frame = read_frame(path, options, notes)
        if not names:  # it was no file
            names = self._match(list(frame.columns))
        if extra := [one for one in frame.columns if one not in names]:
            raise ValueError(f"{path} has {self._count_differs(len(names) + len(extra))}")
        frame = frame.reindex(columns=list(names)).set_axis(list(names.values()), axis=1)
        if missing := [name for name in needed if name not in frame]:
            what = "the target" if missing[0] in targets else "columns that the model learns from:"
            hint = "" if set(needed) - set(missing) else ". If it has no header, pass --no-header"
            raise ValueError(f"{path} lacks {what} {listed(missing)}{hint}")
        for name in sorted(typed):
            _check_typed(path, frame[name].dropna())
        return frame

    def _match(self, found: list[Hashable]) -> dict[Hashable, str]:
        """Training's name for each of a file's columns."""
        if self.has_names and isinstance(found[0], str):
            names = {one: str(one) for one in found}
            ours, theirs = set(self.columns), set(names.values())
            absent, unknown = _by_spelling(ours - theirs), _by_spelling(theirs - ours)
            return names | {unknown[key]: absent[key] for key in absent.keys() & unknown.keys()}
        others = [name for name in self.columns if name not in self.targets]
        if len(found) < len(self.columns) and len(found) != len(others):
            raise ValueError(f"it has {self._count_differs(len(found))}")
        return dict(zip(found, others if len(found) == len(others) else self.columns))

    def _count_differs(self, count: int) -> str:
        return (
            f"{count} columns, which are matched by position, but the model needs {len(self.columns)}, "
            f"or {len(self.columns) - len(self.targets)} without the target"
        )


def _by_spelling(names: set[str]) -> dict[str, str]:
    """Each name under its plain form, unless two share one."""
    counts = Counter(map(plain, names))
    return {plain(name): name for name in names if counts[plain(name)] == 1}


def _check_typed(path: Path, cells: pd.Series) -> None:
    if len(cells) and is_text(cells):
        odd = cells[pd.to_numeric(cells, errors="coerce").isna()]
        row, cell = next(iter((odd if len(odd) else cells).items()))
        raise ValueError(
            f"{path}: column {cells.name!r} had no text in training, but holds {cell!r:.60} in row {row} of the data: "
            f"correct it, or pass gaps=[{cell!r:.60}]"
        )
