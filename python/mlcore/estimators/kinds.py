"""The kinds of input, and which one an `x` is."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlcore.creation import Array
from mlcore.estimators.images import Images
from mlcore.estimators.inputs import Choice, Inputs
from mlcore.estimators.matrix import Matrix
from mlcore.estimators.pixels import as_pictures
from mlcore.estimators.table import Table, as_table
from mlcore.nn import Module

KINDS: dict[str, type[Inputs]] = {Table.kind: Table, Matrix.kind: Matrix, Images.kind: Images}


def examples(x: Any) -> tuple[Any, bool]:
    """The user's `x`, checked, in a form that has a `shape`, and whether it is images."""
    pictures = as_pictures(x)
    return (as_table(x), False) if pictures is None else (pictures, True)


def learn(x: Any, are_images: bool, used: Array, choice: Choice) -> Inputs:
    """From the rows of `examples(x)` that `used` marks."""
    if are_images:
        return Images.learn(x if used.all() else x[used], choice)
    if choice.pretrained or choice.fine_tune or choice.augment is not None:
        raise ValueError("pretrained, fine_tune and augment are for images, but X is a table")
    keeps_numbers = isinstance(choice.model, Module)  # its first layer was made for all of them
    if isinstance(x, pd.DataFrame):
        return Table.learn(x[used], keeps_numbers)
    if sparse.issparse(x) or np.issubdtype(x.dtype, np.floating):
        return Matrix.learn(x if used.all() else x[used], keeps_numbers)
    return Table.learn(pd.DataFrame(x[used]), keeps_numbers)
