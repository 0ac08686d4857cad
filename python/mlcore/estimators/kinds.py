"""The kinds of input, and which one an `x` is."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlcore.creation import Array
from mlcore.estimators.inputs import Inputs
from mlcore.estimators.matrix import Matrix
from mlcore.estimators.table import Table, as_table
from mlcore.nn import Module

KINDS: dict[str, type[Inputs]] = {Table.kind: Table, Matrix.kind: Matrix}


def examples(x: Any) -> Any:
    """The user's `x`, checked, in a form that has a `shape`."""
    return as_table(x)


def learn(x: Any, used: Array, model: str | Module) -> Inputs:
    """From the rows of `examples(x)` that `used` marks."""
    keeps_numbers = isinstance(model, Module)  # its first layer was made for all of them
    if isinstance(x, pd.DataFrame):
        return Table.learn(x[used], keeps_numbers)
    if sparse.issparse(x) or np.issubdtype(x.dtype, np.floating):
        return Matrix.learn(x if used.all() else x[used], keeps_numbers)
    return Table.learn(pd.DataFrame(x[used]), keeps_numbers)
