"""How good a fitted estimator is, beside a constant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mlcore.analysis import leaks, plots, scoring
from mlcore.analysis.classification import ClassificationReport
from mlcore.analysis.display import number, shown, some_of
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.observation import inputs_used, labels, observe, pair, targets
from mlcore.analysis.regression import RegressionReport
from mlcore.analysis.report import Block, Points, Report, Table
from mlcore.estimators.quantities import as_quantities

Single = ClassificationReport | RegressionReport


class TargetsReport(Report):
    """What `evaluate` returns for a 2-D `y`. `targets` has each one's own report, by name.

    `score` is their mean accuracy or R², with its interval.
    """

    def __init__(self, reports: dict[str, Single], score: Estimate) -> None:
        self.targets, self.score = reports, score
        self.notes = [f"{shown(name)}: {note}" for name, one in reports.items() for note in one.notes]
        self.metric = "accuracy" if isinstance(next(iter(reports.values())), ClassificationReport) else "r2"
        self._spelt, self._spec = ("accuracy", ".2%") if self.metric == "accuracy" else ("R²", ".3f")
        self._scores: list[Estimate] = [getattr(one, self.metric) for one in reports.values()]
        self._constants = [one.baseline[self.metric] for one in reports.values()]
        defined = [one for one in self._constants if not np.isnan(one)]
        self.metrics = {self.metric: score.value}
        self.baseline = {self.metric: float(np.mean(defined or np.nan))}

    def _title(self) -> str:
        return f"Evaluation of {len(self.targets):,} targets"

    def _blocks(self) -> Iterator[Block]:
        yield (
            f"Mean {self._spelt} {number(self.score, self._spec)}, with its 95% interval. "
            f"Constants give {number(self.baseline[self.metric], self._spec)}."
        )
        rows = [
            [shown(name), f"{report.rows:,}", number(score, self._spec), number(constant, self._spec)]
            for (name, report), score, constant in zip(self.targets.items(), self._scores, self._constants)
        ]
        yield Table("By target", [["target", "rows", f"{self._spelt} (95% interval)", "constant"], *rows])
        yield Points("Warnings", self.notes)

    def _fields(self) -> dict[str, Any]:
        names = ("score", "metrics", "baseline", "notes")
        each = {name: one.to_dict() for name, one in self.targets.items()}
        return {"task": "several targets", **{name: getattr(self, name) for name in names}, "targets": each}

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
    outcomes, truth = observe(estimator, x, y), targets(estimator, x, y)
    names, inputs = truth.columns, inputs_used(estimator, x)
    learnt = inputs if train is None else inputs_used(estimator, train[0])
    if seen is not None and seen.shape[1] != len(names):
        raise ValueError(f"y has {len(names)} targets, but train's y has {seen.shape[1]}")
    reports: dict[str, Single] = {}
    for outcome in outcomes:
        target = (truth if seen is None else seen).iloc[:, names.tolist().index(outcome.name)]
        if outcome.classes is not None:
            reports[outcome.name] = ClassificationReport(outcome, labels(target.dropna()), positive)
        elif positive is not None:
            raise ValueError(f"positive={positive!r} is for classifiers, but the estimator is a regressor")
        else:
            reference = as_quantities(target.dropna().to_frame())[:, 0]
            reports[outcome.name] = RegressionReport(outcome, reference)
        reports[outcome.name].notes += leaks.giveaways(learnt, target, outcome.classes is not None).values()
    report = TargetsReport(reports, scoring.mean_score(outcomes)) if len(names) > 1 else reports[names[0]]
    if unknown := [name for name in names if name not in reports]:
        report.notes.append(f"These targets have no known value, and are left out: {some_of(unknown)}.")
    if seen is not None:
        prints = leaks.Prints.of(learnt, seen), leaks.Prints.of(inputs, truth)
        report.notes += leaks.copies(*prints, "evaluated", outcomes)
    return report
