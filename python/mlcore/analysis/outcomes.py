"""What any fitted estimator says about some examples, beside the truth."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mlcore.creation import Array


@dataclass(frozen=True)
class Outcome:
    """One target, in the n rows where it is known."""

    name: str
    rows: Array  # (n,) places in x
    truth: Array  # (n,)
    predicted: Array  # (n,)
    classes: Array | None = None  # (k,) in order: the estimator's and the truth's. None for a quantity
    scores: Array | None = None  # (n, k), higher for a likelier class
    has_probabilities: bool = False  # whether the scores are
    unseen: tuple[Any, ...] = ()  # the classes that the estimator doesn't know

    def codes(self, labels: Array) -> Array:
        """The labels' places among the classes."""
        assert self.classes is not None
        return np.searchsorted(self.classes, labels)

    def chances(self) -> Array | None:
        """(n, k) rows that sum to 1. A softmax stands in where the estimator only has margins."""
        if self.scores is None or self.has_probabilities:
            return self.scores
        return np.asarray(special.softmax(self.scores, axis=1))

    def at(self, places: Array) -> "Outcome":
        scores = None if self.scores is None else self.scores[places]
        return dataclasses.replace(
            self,
            rows=self.rows[places],
            truth=self.truth[places],
            predicted=self.predicted[places],
            scores=scores,
        )
