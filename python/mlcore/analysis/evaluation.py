"""How good a fitted estimator is, beside a constant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mlcore.analysis import leaks, plots
from mlcore.analysis.classification import ClassificationReport
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.outcomes import labels, observe, pair, targets
from mlcore.analysis.regression import RegressionReport
from mlcore.analysis.report import Block, Points, Report, Table, number, shown
from mlcore.estimators.quantities import as_quantities

Single = ClassificationReport | RegressionReport


class TargetsReport(Report):
    """What `evaluate` returns for a 2-D `y`. `targets` has each one's own report, by name."""

    def __init__(self, reports: dict[str, Single]) -> None:
        self.targets = reports
        self.notes = [f"{shown(name)}: {note}" for name, one in reports.items() for note in one.notes]
        self.metric = "accuracy" if isinstance(next(iter(reports.values())), ClassificationReport) else "r2"
        self._spelt, self._spec = ("accuracy", ".2%") if self.metric == "accuracy" else ("R²", ".3f")
        self._scores: list[Estimate] = [getattr(one, self.metric) for one in reports.values()]
        self._constants = [one.baseline[self.metric] for one in reports.values()]
        self.metrics = {self.metric: float(np.mean([score.value for score in self._scores]))}
        self.baseline = {self.metric: float(np.mean(self._constants))}

    def _title(self) -> str:
        return f"Evaluation of {len(self.targets):,} targets"

    def _blocks(self) -> Iterator[Block]:
        model, constant = (number(one[self.metric], self._spec) for one in (self.metrics, self.baseline))
        yield f"Mean {self._spelt} {model}. Constants give {constant}."
        rows = [
            [shown(name), f"{report.rows:,}", number(score, self._spec), number(constant, self._spec)]
            for (name, report), score, constant in zip(self.targets.items(), self._scores, self._constants)
        ]
        yield Table("By target", [["target", "rows", f"{self._spelt} (95% interval)", "constant"], *rows])
        yield Points("Warnings", self.notes)

    def _fields(self) -> dict[str, Any]:
        names = ("metrics", "baseline", "targets", "notes")
        return {"task": "several targets", **{name: getattr(self, name) for name in names}}

    def _draw(self, figure: Any) -> None:
        ax = plots.bars(figure, dict(zip(self.targets, self._scores)), self._spelt, self.metric == "accuracy")
        ax.plot(self._constants, range(len(self.targets)), "D", color="C1", label="constant")
        figure.legend(loc="outside upper right")


def evaluate(
    estimator: Any, x: Any, y: Any, *, train: tuple[Any, Any] | None = None, positive: Any = None
) -> Single | TargetsReport:
    """Scores a fitted classifier or regressor, mlcore's or scikit-learn's, on rows that it wasn't trained on.

    Args:
        y: a value for each row, or a column for each of several targets with NaN for the unknown.
        train: the training set `(x, y)`. The constant baseline is then fitted on it and not on `y`, and the report
            says if some of the rows are copies of training rows.
        positive: of two classes, the one that curves and thresholds are for. By default the later in sorted order.

    >>> import mlcore
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(1).fit([[0], [10]], ["low", "high"])
    >>> report = mlcore.evaluate(model, [[1], [2], [4], [9]], ["low", "low", "high", "high"])
    >>> f"{report.accuracy:.0%}", report.baseline["accuracy"]
    ('75% (19% to 99%)', 0.5)
    """
    seen = None if train is None else targets(estimator, *pair("train", train))
    outcomes, names = observe(estimator, x, y), targets(estimator, x, y).columns
    if seen is not None and seen.shape[1] != len(names):
        raise ValueError(f"y has {len(names)} targets, but train's y has {seen.shape[1]}")
    reports: dict[str, Single] = {}
    for outcome in outcomes:
        known = None if seen is None else seen.iloc[:, names.tolist().index(outcome.name)].dropna()
        if outcome.classes is not None:
            reference = outcome.truth if known is None else labels(known)
            reports[outcome.name] = ClassificationReport(outcome, reference, positive)
        elif positive is not None:
            raise ValueError(f"positive={positive!r} is for classifiers, but the estimator is a regressor")
        else:
            reference = outcome.truth if known is None else as_quantities(known.to_frame())[:, 0]
            reports[outcome.name] = RegressionReport(outcome, reference)
        reports[outcome.name].notes += leaks.giveaways(x, outcome)
    report = TargetsReport(reports) if len(names) > 1 else reports[outcomes[0].name]
    if train is not None:
        report.notes += leaks.copies(train[0], {"evaluated": x})
    return report
