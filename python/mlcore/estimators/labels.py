"""Targets that are classes."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.preprocessing import LabelEncoder

from mlcore import export
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.estimators.folds import FOLDS, NEVER
from mlcore.export import Value, constant, node
from mlcore.nn.functional import cross_entropy

_PLAIN = {
    "string": object,
    "boolean": bool,
    "integer": np.int64,
    "floating": float,
    "mixed-integer-float": float,
}


@dataclass
class Labels:
    """Each target gets as many logits as the one with most classes, and those that it doesn't need are masked."""

    classes: list[Array]

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> tuple["Labels", Array]:
        """Also returns the places of the labels among the classes, and -1 for the unknown."""
        classes, codes = [], np.full(frame.shape, -1)
        for i, (_, cells) in enumerate(frame.items()):
            known, encoder = cells.notna().to_numpy(), LabelEncoder()
            codes[known, i] = encoder.fit_transform(as_labels(cells[known]))
            classes.append(encoder.classes_)
        return cls(classes), codes

    def weights(self, class_weight: Any, codes: Array, rows: Array) -> Array:
        """By cell: its class's weight times its row's."""
        count = len(self.classes)
        choices = class_weight if isinstance(class_weight, (list, tuple)) else [class_weight] * count
        if len(choices) != count:
            raise ValueError(
                f"class_weight must have an item for each of {count} targets, not {class_weight!r}"
            )
        weights = (codes >= 0) * rows[:, None]
        for i, (choice, classes) in enumerate(zip(choices, self.classes)):
            totals = np.bincount(codes[:, i].clip(0), weights[:, i], len(classes))
            weights[:, i] *= _class_weights(choice, classes.tolist(), totals)[codes[:, i]]
        return weights

    @property
    def most(self) -> int:
        return max(map(len, self.classes))

    @property
    def outputs(self) -> int:
        return len(self.classes) * self.most

    def strata(self, y: Array, weights: Array) -> Array:
        if len(self.classes) == 1:
            return np.asarray(y[:, 0])
        rare = [(w > 0) & (np.bincount(codes, w > 0)[codes] < FOLDS) for codes, w in zip(y.T, weights.T)]
        return np.asarray(np.where(np.any(rare, 0), NEVER, 0))

    def constant(self, y: Array, weights: Array) -> Array:
        logits = np.log([np.bincount(codes, w, self.most) + 0.5 for codes, w in zip(y.T, weights.T)])
        return np.asarray(logits - logits.mean(1, keepdims=True)).ravel()

    def _mask(self) -> Array:
        """(targets, most), to add to the logits."""
        return np.where(np.arange(self.most) < np.array([[len(one)] for one in self.classes]), 0.0, -np.inf)

    def _logits(self, outputs: Tensor) -> Tensor:
        logits = outputs.reshape(-1, len(self.classes), self.most)
        return logits + self._mask() if min(map(len, self.classes)) < self.most else logits

    def losses(self, outputs: Tensor, y: Tensor) -> Tensor:
        logits = self._logits(outputs).flatten(0, 1)
        return cross_entropy(logits, y.flatten(), reduction="none").reshape(y.shape)

    def descent(self, outputs: Array, y: Array, weights: Array) -> tuple[float, Array]:
        # (targets, most, n): NumPy is slow to reduce a short last axis.
        logits = np.ascontiguousarray(outputs.T).reshape(-1, self.most, len(y)) + self._mask()[..., None]
        logits -= logits.max(1, keepdims=True)
        odds, is_label = np.exp(logits), y.T[:, None] == np.arange(self.most)[:, None]
        totals = odds.sum(1)
        losses = np.log(totals) - np.where(is_label, logits, 0).sum(1)
        slopes = (odds / totals[:, None] - is_label) * weights.T[:, None]
        return float((losses * weights.T).sum()), slopes.reshape(-1, len(y)).T

    def link(self, outputs: Tensor) -> Tensor:
        """Probabilities (n, targets, most)."""
        return self._logits(outputs).softmax(2)

    def errors(self, predictions: Array, y: Array) -> Array:
        return np.asarray(-np.log(np.take_along_axis(predictions, y[..., None], 2)[..., 0].clip(1e-12)))

    def surprise(self, loss: Array) -> Array:
        return loss

    def graph(self, predictions: Value) -> dict[str, Value]:
        outputs = {}
        for i, classes in enumerate(self.classes):
            padded = node("Gather", predictions, constant(i, np.int64), axis=1)
            chances = node("Gather", padded, constant(np.arange(len(classes)), np.int64), axis=1)
            names = constant(classes)
            label = node("Gather", names, node("ArgMax", chances, axis=1, keepdims=0))
            suffix = f"_{i}" if self.classes[1:] else ""
            outputs[f"label{suffix}"] = label.typed(names.dtype, [export.BATCH])
            outputs[f"probabilities{suffix}"] = chances.typed(np.float32, [export.BATCH, len(classes)])
        return outputs

    def to_json(self) -> dict[str, Any]:
        return {"classes": [{"dtype": one.dtype.str, "values": one.tolist()} for one in self.classes]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Labels":
        return cls([np.array(one["values"], one["dtype"]) for one in fields["classes"]])


def as_labels(cells: pd.Series) -> Array:
    """Cells without gaps, as an array of text, booleans or whole numbers."""
    labels: Array = np.asarray(cells)
    if not len(labels):
        raise ValueError(f"y has no known label for target {cells.name!r}")
    if labels.dtype.kind not in "biuf":
        if (inferred := types.infer_dtype(labels)) not in _PLAIN:
            kinds = sorted({type(label).__name__ for label in labels})
            raise ValueError(
                f"Unknown label type: y must be all text, booleans or whole numbers, not {kinds}"
            )
        labels = labels.astype(_PLAIN[inferred])
    if labels.dtype.kind == "f" and (odd := labels[np.isinf(labels) | (labels != labels.round())]).size:
        raise ValueError(
            f"Unknown label type: y holds continuous values, such as {odd[0]}. Use mlcore.Regressor"
        )
    return labels


def _class_weights(choice: Any, classes: Sequence[Any], totals: Array) -> Array:
    if choice is None:
        return np.ones(len(classes))
    if isinstance(choice, str) and choice == "balanced":
        return np.asarray(totals.sum() / max(1, np.count_nonzero(totals)) / np.where(totals, totals, np.inf))
    if not isinstance(choice, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from label to weight, not {choice!r}"
        )
    for label, weight in choice.items():
        if label not in classes:
            raise ValueError(f"class_weight names the label {label!r}, but y's labels are {classes!r:.200}")
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf):
            raise ValueError(f"class_weight must be finite and 0 or more, but is {weight!r} for {label!r}")
    return np.array([choice.get(label, 1.0) for label in classes], np.float64)
