"""The report on one target of quantities."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from mlcore.analysis import intervals, plots
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.outcomes import Outcome
from mlcore.analysis.report import Block, Points, Report, Table, number
from mlcore.creation import Array

_NAMES = {"mae": "MAE", "rmse": "RMSE", "r2": "R²"}
_QUANTILES = {"min": 0, "5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95, "max": 1}


class RegressionReport(Report):
    """What `evaluate` returns for a regressor.

    Attributes:
        mae, rmse, r2: each with its interval. R² is NaN if the truth is constant.
        metrics, baseline: those three by name, for the model and for a constant. The constant is the mean,
            `constant`, but for the MAE it is the median, which is the best there.
        residuals: by row, the truth, the prediction and the residual, which is the truth less the prediction.
    """

    def __init__(self, outcome: Outcome, reference: Array) -> None:
        """`reference` holds the values that the constant is fitted on."""
        truth, residual = outcome.truth, outcome.truth - outcome.predicted
        self.rows, self.constant = len(truth), float(reference.mean())
        self.residuals = pd.DataFrame(
            {"truth": truth, "prediction": outcome.predicted, "residual": residual},
            pd.Index(outcome.rows, name="row"),
        )
        self.mae = intervals.ratio(abs(residual))
        self.rmse = intervals.ratio(residual**2).through(math.sqrt)
        self.r2 = Estimate(math.nan, math.nan, math.nan)
        if is_varied := np.ptp(truth) > 0:
            self.r2 = intervals.ratio(residual**2, (truth - truth.mean()) ** 2).through(lambda left: 1 - left)
        self.metrics = {name: getattr(self, name).value for name in _NAMES}
        mean, median = np.full(self.rows, self.constant), np.full(self.rows, np.median(reference))
        self.baseline = {
            "mae": float(metrics.mean_absolute_error(truth, median)),
            "rmse": float(metrics.root_mean_squared_error(truth, mean)),
            "r2": float(metrics.r2_score(truth, mean)) if is_varied else math.nan,
        }
        self.notes = []
        if not self.baseline["rmse"] or intervals.ratio(residual**2, (truth - mean) ** 2).high >= 1:
            self.notes.append(
                f"The RMSE is not clearly better than that of a constant, {number(self.constant)}."
            )

    def _spread(self) -> dict[str, float]:
        residual = self.residuals["residual"]
        return {"mean": residual.mean(), **{name: residual.quantile(q) for name, q in _QUANTILES.items()}}

    def _title(self) -> str:
        return f"Regression on {self.rows:,} rows"

    def _blocks(self) -> Iterator[Block]:
        rows = [
            [title, number(getattr(self, name), spec), number(self.baseline[name], spec)]
            for (name, title), spec in zip(_NAMES.items(), ["", "", ".3f"])
        ]
        yield Table("Overall", [["metric", "model (95% interval)", "constant"], *rows])
        yield Points("Warnings", self.notes)
        spread = self._spread()
        yield Table("Residuals: the truth less the prediction", [[*spread], [*map(number, spread.values())]])

    def _fields(self) -> dict[str, Any]:
        names = ["rows", *_NAMES, "constant", "metrics", "baseline", "notes"]
        return {
            "task": "regression",
            **{name: getattr(self, name) for name in names},
            "residuals": self._spread(),
        }

    def _draw(self, figure: Any) -> None:
        plots.residuals(plots.panels(figure, 3), self.residuals)
