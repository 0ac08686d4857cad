"""Any kind of example, in a form that a person can look at in a sheet."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from scipy import sparse

from mlcore.creation import Array
from mlcore.data.photos import Photos
from mlcore.data.splits import take

THUMBNAIL = 112  # pixels along the longer side
_MOST_COLUMNS = 200
_MOST_ENTRIES = 30  # of a sparse row
_CHANNELS = (1, 3, 4)


def cells(x: Any, rows: Array) -> dict[str, Any]:
    """By name, the columns that show these rows."""
    some = take(x, rows)
    if isinstance(some, Photos):
        return {"file": some.names}
    if sparse.issparse(some):
        return {"largest values": [_largest(some[[i]].tocoo()) for i in range(len(rows))]}
    if np.ndim(some[:1]) > 2:
        return {}
    frame = pd.DataFrame(some).iloc[:, :_MOST_COLUMNS]
    if isinstance(x, (pd.DataFrame, pd.Series)) and not x.index.equals(pd.RangeIndex(len(x))):
        frame = frame.reset_index(allow_duplicates=True)  # it names the row in the user's own table
    columns: dict[str, Any] = {}
    for label, column in frame.items():
        name = str(label)
        while name in columns:
            name += "_"
        # Through text, a float32's 0.1 stays 0.1.
        columns[name] = (
            column.to_numpy().astype(str).astype(float) if column.dtype == "float32" else column.array
        )
    return columns


def thumbnails(x: Any, rows: Array) -> list[Image.Image]:
    """Of photos or of an array (n, h, w), (n, c, h, w) or (n, h, w, c). Other examples have none."""
    some = take(x, rows)
    if isinstance(some, Photos):
        return [_fitted(some[i]) for i in range(len(some))]
    if not len(rows) or sparse.issparse(some) or np.ndim(some[:1]) not in (3, 4):
        return []
    images = [_channels_last(np.nan_to_num(np.asarray(one, np.float32), posinf=0, neginf=0)) for one in some]
    # One stretch for all, so that a dark image still looks dark.
    low, high = min(0, *(one.min() for one in images)), max(1, *(one.max() for one in images))
    return [
        _fitted(Image.fromarray(np.rint((one - low) / (high - low) * 255).astype(np.uint8))) for one in images
    ]


def _channels_last(image: Array) -> Array:
    """(h, w) or (h, w, 3)."""
    if image.ndim == 2:
        return image
    if image.shape[0] in _CHANNELS or image.shape[2] not in _CHANNELS:
        image = image.transpose(1, 2, 0)
    return image[..., :3] if image.shape[2] >= 3 else image[..., 0]


def _fitted(image: Image.Image) -> Image.Image:
    how = Image.Resampling.NEAREST if max(image.size) < THUMBNAIL else Image.Resampling.BICUBIC
    if max(image.size) > THUMBNAIL * min(image.size) / 2:  # a strip would shrink to nothing
        return image.resize((THUMBNAIL, 8) if image.width > image.height else (8, THUMBNAIL), how)
    return ImageOps.contain(image, (THUMBNAIL, THUMBNAIL), how)


def _largest(row: Any) -> str:
    order = np.argsort(-abs(row.data.astype(float)), stable=True)[:_MOST_ENTRIES]
    return "  ".join(f"[{row.col[i]}] {float(row.data[i]):.4g}" for i in order)
