"""Checks on the settings that layers and their functions share."""

import operator
from collections.abc import Sequence
from typing import Any

Sizes = int | Sequence[int]


def integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= value < 2**31:
        raise ValueError(f"{name} must be from {least} to 2^31, not {value}")
    return operator.index(value)


def sizes(name: str, value: Sizes, count: int, least: int) -> tuple[Any, ...]:
    """One whole number for each of `count` axes. A single number serves them all."""
    if type(value) is int and least <= value < 2**31:
        return (value,) * count
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(values) not in (1, count):
        raise ValueError(f"{name} must be one number{f' or {count}' * (count > 1)}, not {value}")
    return tuple([integer(name, one, least) for one in values]) * (count // len(values))


def fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
