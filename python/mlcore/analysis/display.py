"""Figures and users' words, made fit to show."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd

from mlcore.analysis.intervals import Estimate

_MOST_LETTERS = 40


def shown(value: object, most: int = _MOST_LETTERS) -> str:
    """A user's name or label as one short line, with no character that a terminal would obey."""
    text = str(value)
    if len(text) > most:  # names often differ only at the end
        text = f"{text[: most // 2 - 1]}...{text[2 - most // 2 :]}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def number(value: float | Estimate, spec: str = "") -> str:
    """By default with four significant digits, and no exponent for everyday sizes."""
    if isinstance(value, Estimate):
        return f"{number(value.value, spec)} ({number(value.low, spec)} to {number(value.high, spec)})"
    if math.isnan(value):
        return "-"
    return format(value, "z" + (spec or (",.0f" if 1e3 <= abs(value) < 1e12 else ".4g")))


def some_of(labels: list[Any]) -> str:
    return ", ".join(map(shown, labels[:10])) + (f" and {len(labels) - 10} more" if labels[10:] else "")


def plain(value: Any) -> Any:
    """As JSON values, with None for a figure that is undefined or infinite."""
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, pd.DataFrame):
        return plain((value.reset_index() if value.index.name else value).to_dict("records"))
    if isinstance(value, dict):
        return {str(key): plain(one) for key, one in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [plain(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
