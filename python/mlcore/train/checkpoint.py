"""A run's state in one file, with a description that tells it from another run's."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlcore import files
from mlcore.creation import Array
from mlcore.distributed import Ranks

KIND = "checkpoint"

Description = Mapping[str, Any]  # by the name that the user knows it under: a setting, or a list of lines

_MOST_DIFFERENCES = 4  # in one message


class Checkpoint:
    """Rank 0 alone reads and writes the file. A state is dictionaries, lists and tuples of settings and arrays."""

    def __init__(self, path: files.PathLike, description: Description, ranks: Ranks) -> None:
        if not isinstance(path, (str, os.PathLike)):
            raise TypeError(f"checkpoint must be a file's path, not {path!r:.200}")
        self.path, self.description, self.ranks = Path(path).expanduser().absolute(), description, ranks

    def load(self) -> dict[str, Any] | None:
        """The saved state, or None if there is none yet. Raises if saving would fail or lose another run's work."""
        return self.ranks.from_first("reading the checkpoint", None if self.ranks.rank else self._read())

    def save(self, state: Mapping[str, Any], changed: Description | None = None) -> None:
        """`changed` has the settings that the run itself has changed. A run that starts with those resumes too."""
        if not self.ranks.rank:
            arrays: dict[str, Array] = {}
            contents = {"description": self.description, "changed": changed or {}, "state": state}
            files.write(
                self.path, KIND, {key: _packed(x, key, arrays) for key, x in contents.items()}, arrays
            )

    def _read(self) -> dict[str, Any] | None:
        files.check_replaceable(self.path)
        files.remove_leftovers(self.path)
        if not self.path.exists():
            return None
        _, metadata, arrays = files.read(self.path, KIND)
        try:
            description, changed, state = (
                dict(_unpacked(metadata[key], arrays)) for key in ("description", "changed", "state")
            )
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"{self.path} is malformed ({error!r})") from error
        latest = description | changed
        differences = [
            _difference(name, description[name], value)
            for name, value in self.description.items()
            if name in description and repr(value) not in (repr(description[name]), repr(latest[name]))
        ]
        if differences:
            raise ValueError(
                f"{self.path} is another run's checkpoint: {'; '.join(differences[:_MOST_DIFFERENCES])}. "
                "To resume it, pass what that run did. To start afresh, delete it or name another file"
            )
        self.description = description  # as the run began
        return state


def check_savable(state: Mapping[str, Any]) -> None:
    _packed(state, "state", {})


def _difference(name: str, saved: Any, given: Any) -> str:
    if isinstance(saved, list) and isinstance(given, list):
        longer, shorter = sorted((saved, given), key=len, reverse=True)
        if len(saved) != len(given) and (extra := [item for item in longer if item not in shorter]):
            return f"among {name}, only {'it' if longer is saved else 'this run'} has {extra[0]!s:.200}"
        pairs = itertools.zip_longest(saved, given, fillvalue="nothing")
        saved, given = next(((a, b) for a, b in pairs if a != b), (saved, given))
    return f"for {name} it has {saved!s:.200}, where this run has {given!s:.200}"


def _packed(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """As JSON, in which a list is itself and all other containers are marked. Arrays move to `arrays`."""
    match value:
        case None | str() | int() | float() | np.bool_() | np.integer() | np.floating():
            return value
        case np.ndarray():
            name = f"{name}#{len(arrays)}" if name in arrays else name
            arrays[name] = value
            return {"array": name}
        case Mapping():
            return {
                "dict": [
                    [_packed(key, name, arrays), _packed(x, f"{name}.{key}", arrays)]
                    for key, x in value.items()
                ]
            }
        case list():
            return [_packed(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
        case tuple():
            return {"tuple": _packed(list(value), name, arrays)}
    raise TypeError(f"a checkpoint can't hold {name}, which is a {type(value).__name__}")


def _unpacked(packed: Any, arrays: Mapping[str, Array]) -> Any:
    match packed:
        case {"array": name}:
            return arrays[name]
        case {"dict": pairs}:
            return dict(_unpacked(pairs, arrays))
        case {"tuple": items}:
            return tuple(_unpacked(items, arrays))
        case list():
            return [_unpacked(item, arrays) for item in packed]
    return packed
