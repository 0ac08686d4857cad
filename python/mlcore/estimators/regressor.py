"""Predicting numbers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from mlcore.creation import Array
from mlcore.estimators.base import Estimator
from mlcore.estimators.quantities import Quantities, as_quantities


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Learns numbers from a DataFrame, an array of rows or a sparse matrix, by least squares.

    Its settings are those of `Classifier`, without `class_weight`.

    >>> import mlcore
    >>> model = mlcore.Regressor("linear", l2=0).fit([[1], [2], [3], [4]], [110, 120, 130, 140])
    >>> model.predict([[6]]).round().tolist()
    [160.0]
    """

    kind = "regressor"

    def predict(self, X: Any) -> Array:
        """In y's units: (rows,), or (rows, targets)."""
        predictions = self._predictions(X)
        assert isinstance(self.network_.targets, Quantities)
        return self.network_.targets.decode(predictions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². For several targets it is the mean of theirs, over the known values."""
        scores = [
            r2_score(as_quantities(truth.to_frame()), predicted, sample_weight=weights)
            for truth, predicted, weights in self._scored_cells(self.predict(X), y, sample_weight)
        ]
        return float(np.mean(scores))

    def _learn_targets(self, frame: pd.DataFrame, rows: Array) -> tuple[Quantities, Array, Array]:
        values = as_quantities(frame)
        weights = ~np.isnan(values) * rows[:, None]
        quantities = Quantities.learn(values, weights)
        return quantities, quantities.encode(values, weights), weights

    @staticmethod
    def _read_targets(fields: dict[str, Any]) -> Quantities:
        return Quantities(**fields)
