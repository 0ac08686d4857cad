"""Input with columns of any type, which are matched by name."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from mlcore import export
from mlcore.creation import Array
from mlcore.estimators import columns, recipes
from mlcore.estimators.columns import Column
from mlcore.estimators.inputs import Choice, Plan, Rows
from mlcore.estimators.pixels import as_pictures
from mlcore.estimators.precision import narrowed
from mlcore.export import Value


def as_table(x: Any) -> Any:
    """A DataFrame, a CSR matrix, or a 2-D array of floats or of objects."""
    if isinstance(x, pd.DataFrame):
        if not all(x.shape):
            raise ValueError(f"X needs at least one row and one column, but has shape {x.shape}")
        return x
    if isinstance(x, (str, bytes, dict, os.PathLike)) or x is None:
        raise TypeError(f"X must be a DataFrame, an array of rows or a sparse matrix, not {x!r:.80}")
    if hasattr(x, "columns") and hasattr(x, "to_numpy"):  # another library's frame
        return as_table(pd.DataFrame({name: x[name].to_numpy() for name in x.columns}))
    if not sparse.issparse(x):
        if as_pictures(x) is not None:
            raise ValueError("X holds images, but this model was fitted on a table")
        array = np.asarray(x)
        if array.ndim == 2 and array.size and array.dtype.kind in "OUS":
            return np.array(x, object)  # from x, in which numbers beside text are still numbers
    floats = [np.float64, np.float32]
    return check_array(x, accept_sparse="csr", dtype=floats, ensure_all_finite="allow-nan", input_name="X")


def check_width(x: Any, width: int, owner: str) -> None:
    if x.shape[1] != width:  # in scikit-learn's words
        raise ValueError(f"X has {x.shape[1]} features, but {owner} is expecting {width} features as input")


@dataclass
class Table:
    """It is encoded as float32 (rows, numbers + categories)."""

    kind: ClassVar[str] = "table"

    header: list[str]
    has_names: bool
    columns: list[Column]  # the categories come last
    dropped: dict[str, str]

    @classmethod
    def learn(cls, frame: pd.DataFrame, keeps_numbers: bool) -> "Table":
        header = [str(name) for name in frame.columns]
        _check_distinct(header, header)
        found = [columns.learn(name, i, frame.iloc[:, i], keeps_numbers) for i, name in enumerate(header)]
        dropped = {name: why for name, why in zip(header, found) if isinstance(why, str)}
        kept = sorted((one for one in found if isinstance(one, Column)), key=lambda one: bool(one.levels))
        if not kept:
            reasons = "; ".join(f"{name!r} is {why}" for name, why in list(dropped.items())[:10])
            raise ValueError(f"X has no column to learn from: {reasons}")
        return cls(header, all(isinstance(name, str) for name in frame.columns), kept, dropped)

    @property
    def names(self) -> list[str] | None:
        return self.header if self.has_names else None

    @property
    def width(self) -> int:
        return len(self.header)

    @property
    def used(self) -> dict[str, str]:
        return {one.name: "presence" if one.levels == [columns.GAP] else one.kind for one in self.columns}

    def encode(self, x: Any, owner: str) -> Array:
        table = as_table(x)
        is_frame = isinstance(table, pd.DataFrame)
        if is_frame and (self.has_names or not set(self.header).isdisjoint(map(str, table.columns))):
            positions = self._find([str(name) for name in table.columns])
        else:
            check_width(table, self.width, owner)
            table = pd.DataFrame(table.toarray() if sparse.issparse(table) else table)
            positions = [column.position for column in self.columns]
        parts = (part for one, at in zip(self.columns, positions) for part in one.encode(table.iloc[:, at]))
        return np.column_stack([narrowed(part) for part in parts])

    def _find(self, header: list[str]) -> list[int]:
        places = {name: i for i, name in enumerate(header)}
        if missing := [name for name in self.used if name not in places]:
            raise ValueError(
                f"X lacks columns that the model was trained on: {', '.join(map(repr, missing))}"
            )
        _check_distinct(header, list(self.used))
        return [places[name] for name in self.used]

    def plan(self, choice: Choice, rows: Rows, outputs: int) -> Plan:
        levels = [len(one.levels) for one in self.columns if one.levels]
        return Plan(None, lambda rows: recipes.for_table(choice.model, rows, levels, outputs))

    def graph(self) -> tuple[list[Value], Value]:
        graphs = {column.position: column.graph() for column in self.columns}
        parts = [
            export.node("Unsqueeze", export.cast(part, np.float32), export.constant([1]))
            for _, encoded in graphs.values()
            for part in encoded
        ]
        rows = export.node("Concat", *parts, axis=1).typed(np.float32, [export.BATCH, len(parts)])
        return [graphs[position][0] for position in sorted(graphs)], rows

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Table":
        return cls(**{**fields, "columns": [Column(**column) for column in fields["columns"]]})


def _check_distinct(header: list[str], wanted: list[str]) -> None:
    names = pd.Index(header)
    if repeated := set(names[names.duplicated()]).intersection(wanted):
        raise ValueError(f"X has more than one column named {min(repeated)!r}")
