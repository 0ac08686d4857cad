"""Input that is all numbers, dense or sparse, whose columns are matched by position."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from mlcore import export
from mlcore.estimators import recipes
from mlcore.estimators.inputs import Choice, Plan, Rows
from mlcore.estimators.precision import narrowed, rebasing
from mlcore.estimators.table import as_table, check_width
from mlcore.export import Value, constant, node

MOST_SPARSE_COLUMNS = 16_384  # each batch is made dense, so a column costs time even where it is empty
MOST_DENSE_COLUMNS = 256  # a sparse matrix no wider than this is treated as an array


@dataclass
class Matrix:
    """It is encoded as float32 (rows, kept columns)."""

    kind: ClassVar[str] = "matrix"

    width: int
    is_sparse: bool
    kept: list[int] | None = None  # None for all
    rebased: list[list[float]] | None = None  # the offsets and the units, if any column needs them

    @classmethod
    def learn(cls, x: Any, keeps_numbers: bool) -> "Matrix":
        width = x.shape[1]
        if not sparse.issparse(x) or width <= MOST_DENSE_COLUMNS:
            dense = x.toarray() if sparse.issparse(x) else x
            bases = [rebasing(column[~np.isnan(column)]) for column in dense.T]
            return cls(width, False, rebased=None if set(bases) == {(0, 1)} else np.transpose(bases).tolist())
        counts = np.bincount(x.indices[x.data != 0], minlength=width)
        if keeps_numbers or not counts.any():
            return cls(width, True)
        commonest = np.argsort(-counts, kind="stable")[: min(MOST_SPARSE_COLUMNS, np.count_nonzero(counts))]
        return cls(width, True, np.sort(commonest).tolist() if len(commonest) < width else None)

    @property
    def names(self) -> None:
        return None

    @property
    def used(self) -> dict[str, str]:
        return dict.fromkeys(map(str, self.kept or range(self.width)), "number")

    @property
    def dropped(self) -> dict[str, str]:
        if self.kept is None:
            return {}
        is_full = len(self.kept) == MOST_SPARSE_COLUMNS
        why = f"only the {MOST_SPARSE_COLUMNS:,} that are least often 0 are used" if is_full else "always 0"
        return {f"{self.width - len(self.kept):,} columns": why}

    def encode(self, x: Any, owner: str) -> Rows:
        rows = as_table(x)
        check_width(rows, self.width, owner)
        if isinstance(rows, pd.DataFrame) or rows.dtype == object:
            try:
                rows = as_table(pd.DataFrame(rows).to_numpy(np.float64, na_value=np.nan))
            except ValueError as error:
                raise ValueError(f"X must hold numbers, as it did in training: {error}") from error
        rows = rows if self.kept is None else rows[:, self.kept]
        if sparse.issparse(rows):
            if self.is_sparse:
                return rows.astype(np.float32)
            rows = rows.toarray()
        return narrowed(rows if self.rebased is None else (rows - self.rebased[0]) / self.rebased[1])

    def plan(self, choice: Choice, rows: Rows, outputs: int) -> Plan:
        return Plan(None, lambda rows: recipes.for_table(choice.model, rows, [], outputs))

    def graph(self) -> tuple[list[Value], Value]:
        dtype = np.float32 if self.rebased is None else np.float64
        rows = given = export.graph_input("input", dtype, [export.BATCH, self.width])
        if self.kept is not None:
            rows = node("Gather", rows, constant(self.kept, np.int64), axis=1)
        if self.rebased is not None:
            rows = node("Div", node("Sub", rows, constant(self.rebased[0])), constant(self.rebased[1]))
        return [given], export.cast(rows, np.float32).typed(np.float32, [export.BATCH, len(self.used)])

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Matrix":
        return cls(**fields)
