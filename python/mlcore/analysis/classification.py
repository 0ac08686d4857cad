"""The report on one target of classes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

from mlcore.analysis import intervals, plots
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.outcomes import Outcome
from mlcore.analysis.report import Block, Points, Report, Table, number, shown
from mlcore.creation import Array
from mlcore.nn import arguments

_BINS = 10
_MOST_LISTED = 30  # classes
_MOST_ACROSS = 12  # columns of a printed confusion matrix
_MOST_POINTS = 200  # of a curve in `to_dict`


@dataclass(frozen=True)
class Threshold:
    """Predicting `label` wherever its score is at least `threshold` gives this precision and recall."""

    label: Any
    threshold: float
    precision: Estimate
    recall: Estimate


class ClassificationReport(Report):
    """What `evaluate` returns for a classifier.

    Attributes:
        accuracy: with its interval.
        metrics, baseline: by name, the model's figures and those of always predicting `constant`.
        per_class: precision, recall, f1 and rows and, given scores, roc_auc and average_precision.
        confusion: counts, with a row for each true label and a column for each predicted one.
        calibration: by bin, the mean probability and how often it came true. For two classes it is the probability
            of `positive`, and for more that of the likeliest class. None without probabilities.
    """

    def __init__(self, outcome: Outcome, reference: Array, positive: Any = None) -> None:
        """`reference` holds the labels that the constant is fitted on."""
        assert outcome.classes is not None
        self._outcome, self.rows, self.classes = outcome, len(outcome.rows), outcome.classes.tolist()
        self._truth, predicted = outcome.codes(outcome.truth), outcome.codes(outcome.predicted)
        self.positive = self.classes[-1] if len(self.classes) == 2 else None
        if positive is not None:
            if len(self.classes) > 2:
                raise ValueError(
                    f"positive={positive!r} needs two classes, but there are {len(self.classes)}"
                )
            self.positive = self.classes[self._place(positive)]

        seen = Counter(reference.tolist())
        if not (counts := np.array([seen[label] for label in self.classes])).any():
            raise ValueError(f"train's y has none of the labels {self.classes!r:.200}")
        commonest = np.full(self.rows, counts.argmax())
        self.constant = self.classes[counts.argmax()]
        self.accuracy = intervals.proportion(int(np.sum(predicted == self._truth)), self.rows)
        self.per_class = self._by_class(predicted)
        self.confusion = pd.crosstab(
            pd.Series(outcome.truth, name="label"), pd.Series(outcome.predicted, name="prediction")
        ).reindex(index=self.classes, columns=self.classes, fill_value=0)
        self.metrics, self.baseline = self._of_labels(predicted), self._of_labels(commonest)
        self.calibration: pd.DataFrame | None = None
        if outcome.scores is not None and len(self.classes) > 1:
            self._add_scores(outcome.scores, counts / counts.sum())
        self.notes = list(self._warnings(predicted == self._truth, commonest == self._truth))

    def roc_curve(self, label: Any = None) -> pd.DataFrame:
        """For one class against the rest: false_positive_rate, recall and threshold."""
        curve = metrics.roc_curve(*self._one_against_rest(label))
        return pd.DataFrame(dict(zip(["false_positive_rate", "recall", "threshold"], curve)))

    def precision_recall_curve(self, label: Any = None) -> pd.DataFrame:
        """For one class against the rest: precision, recall and threshold, which rises."""
        precision, recall, threshold = metrics.precision_recall_curve(*self._one_against_rest(label))
        return pd.DataFrame({"precision": precision[:-1], "recall": recall[:-1], "threshold": threshold})

    def threshold(
        self, *, precision: float | None = None, recall: float | None = None, label: Any = None
    ) -> Threshold:
        """The threshold that reaches the wanted precision with most recall, or the reverse.

        It is fitted to these rows, so choose it on the dev set and expect a little less on new ones.
        """
        if (precision is None) == (recall is None):
            raise ValueError("pass either precision= or recall=")
        name, other, wanted = (
            ("precision", "recall", precision) if recall is None else ("recall", "precision", recall)
        )
        curve = self.precision_recall_curve(label)
        enough = curve[curve[name] >= arguments.fraction(name, wanted or 0)]
        if enough.empty:
            raise ValueError(f"no threshold gives a {name} of {wanted}: the most is {curve[name].max():.4g}")
        least = float(enough.sort_values([other, name])["threshold"].iloc[-1])
        is_label, scores = self._one_against_rest(label)
        found = is_label[scores >= least]
        return Threshold(
            self.classes[self._place(label)],
            least,
            intervals.proportion(found.sum(), len(found)),
            intervals.proportion(found.sum(), is_label.sum()),
        )

    def _place(self, label: Any) -> int:
        label = self.positive if label is None else label
        if label not in self.classes:
            raise ValueError(f"the label must be one of {self.classes!r:.200}, not {label!r}")
        return int(self.classes.index(label))

    def _one_against_rest(self, label: Any) -> tuple[Array, Array]:
        if self._outcome.scores is None:
            raise ValueError(
                "curves and thresholds need an estimator with predict_proba or decision_function"
            )
        is_label = self._truth == (place := self._place(label))
        if is_label.all() or not is_label.any():
            raise ValueError(f"y must have rows with the label {self.classes[place]!r}, and rows without it")
        return is_label, self._outcome.scores[:, place]

    def _by_class(self, predicted: Array) -> pd.DataFrame:
        figures = metrics.precision_recall_fscore_support(
            self._truth, predicted, labels=np.arange(len(self.classes)), average=None, zero_division=np.nan
        )
        names = ["precision", "recall", "f1", "rows"]
        return pd.DataFrame(dict(zip(names, figures)), pd.Index(self.classes, name="label")).astype(
            {"rows": int}
        )

    def _of_labels(self, predicted: Array) -> dict[str, float]:
        present = np.unique(
            self._truth
        )  # so that the model and the constant are averaged over the same classes
        return {
            "accuracy": float(metrics.accuracy_score(self._truth, predicted)),
            "balanced_accuracy": float(
                metrics.recall_score(self._truth, predicted, labels=present, average="macro")
            ),
            "macro_f1": float(metrics.f1_score(self._truth, predicted, labels=present, average="macro")),
        }

    def _add_scores(self, scores: Array, shares: Array) -> None:
        places = np.arange(len(self.classes))
        is_mixed = self.per_class["rows"].between(1, self.rows - 1).to_numpy()
        for name in ("roc_auc", "average_precision"):
            score = getattr(metrics, f"{name}_score")
            self.per_class[name] = [
                score(self._truth == i, scores[:, i]) if is_mixed[i] else np.nan for i in places
            ]
        if is_mixed.any():
            self.metrics["roc_auc"], self.baseline["roc_auc"] = float(self.per_class["roc_auc"].mean()), 0.5
        if not self._outcome.has_probabilities:
            return
        for figures, chances in ((self.metrics, scores), (self.baseline, np.tile(shares, (self.rows, 1)))):
            chances = chances.clip(1e-15)
            chances = chances / chances.sum(1, keepdims=True)
            figures["log_loss"] = float(metrics.log_loss(self._truth, chances, labels=places))
        chosen = scores.argmax(1) if self.positive is None else np.full(self.rows, self._place(None))
        rows = pd.DataFrame(
            {"probability": scores[np.arange(self.rows), chosen], "observed": chosen == self._truth}
        )
        bins = rows.groupby((rows["probability"] * _BINS).astype(int).clip(0, _BINS - 1).to_numpy())
        self.calibration = table = bins.mean().assign(rows=bins.size()).reset_index(drop=True)
        misses = (table["probability"] - table["observed"]).abs()
        self.metrics["calibration_error"] = float(np.average(misses, weights=table["rows"]))

    def _warnings(self, is_right: Array, constant_is_right: Array) -> Iterator[str]:
        # McNemar's exact test: only the rows that just one of the two gets right tell them apart.
        wins = is_right[is_right != constant_is_right]
        if not len(wins) or stats.binomtest(int(wins.sum()), len(wins), alternative="greater").pvalue > 0.025:
            yield f"The accuracy is not clearly better than that of a constant, {shown(self.constant)}."
        if self._outcome.unseen:
            yield f"The model was not trained on these labels: {_listed(list(self._outcome.unseen))}."
        missed = self.per_class[self.per_class["precision"].isna() & (self.per_class["rows"] > 0)].index
        if never := [label for label in missed if label not in self._outcome.unseen]:
            yield f"The model never predicts these labels: {_listed(never)}."

    def _title(self) -> str:
        return f"Classification of {self.rows:,} rows"

    def _blocks(self) -> Iterator[Block]:
        yield (
            f"Accuracy {number(self.accuracy, '.2%')}, with its 95% interval. "
            f"Always predicting {shown(self.constant)} gives {self.baseline['accuracy']:.2%}."
        )
        yield Points("Warnings", self.notes)
        rows = [
            [_spelt(name), number(value, ".4f"), number(self.baseline.get(name, np.nan), ".4f")]
            for name, value in self.metrics.items()
        ]
        yield Table("Overall", [["metric", "model", "constant"], *rows])
        listed, title = self.per_class, "By class"
        if len(listed) > _MOST_LISTED:
            listed, title = (
                listed.nsmallest(_MOST_LISTED, "f1"),
                f"The worst {_MOST_LISTED} of {len(listed)} classes",
            )
        names = [name for name in listed.columns if name != "rows"]
        rows = [
            [shown(label), f"{row['rows']:,.0f}", *(number(row[name], ".3f") for name in names)]
            for label, row in listed.iterrows()
        ]
        yield Table(title, [["label", "rows", *map(_spelt, names)], *rows])
        yield self._confusion_table()

    def _confusion_table(self) -> Table:
        counts = self.confusion.to_numpy()
        if len(counts) <= _MOST_ACROSS:
            rows = [[shown(label), *(f"{n:,}" for n in row)] for label, row in zip(self.classes, counts)]
            head = ["label", *(shown(label, 16) for label in self.classes)]
            return Table("Confusion, with a column for each prediction", [head, *rows])
        wrong = counts - np.diag(counts.diagonal())
        rows = [
            [shown(self.classes[i]), shown(self.classes[j]), f"{wrong[i, j]:,}"]
            for i, j in zip(*np.unravel_index(np.argsort(-wrong, None, stable=True)[:10], wrong.shape))
            if wrong[i, j]
        ]
        return Table("The commonest confusions", rows and [["label", "prediction", "rows"], *rows])

    def _curved(self) -> list[Any]:
        """The labels whose curves are shown: the positive one, or else all that have them, worst first."""
        if "roc_auc" not in self.per_class:
            return []
        labels = self.per_class["roc_auc"].dropna().sort_values(kind="stable").index.tolist()
        return [label for label in labels if self.positive in (None, label)]

    def _fields(self) -> dict[str, Any]:
        def thinned(curve: pd.DataFrame) -> dict[Any, Any]:
            kept = np.unique(np.linspace(0, len(curve) - 1, _MOST_POINTS).round().astype(int))
            return curve.iloc[kept].to_dict("list")

        names = "rows classes positive accuracy constant metrics baseline per_class calibration notes"
        return {
            "task": "classification",
            **{name: getattr(self, name) for name in names.split()},
            "confusion": self.confusion.to_numpy(),
            "roc_curves": {label: thinned(self.roc_curve(label)) for label in self._curved()},
            "precision_recall_curves": {
                one: thinned(self.precision_recall_curve(one)) for one in self._curved()
            },
        }

    def _draw(self, figure: Any) -> None:
        labels = self._curved()[:10]
        axes = plots.panels(figure, 1 + 2 * bool(labels) + (self.calibration is not None))
        plots.confusion(next(axes), self.confusion)
        if labels:
            plots.roc(next(axes), {label: self.roc_curve(label) for label in labels})
            plots.precision_recall(
                next(axes), {label: self.precision_recall_curve(label) for label in labels}
            )
        if self.calibration is not None:
            plots.calibration(next(axes), self.calibration, self.positive)


def _spelt(name: str) -> str:
    return name.replace("_", " ").replace("f1", "F1").replace("roc auc", "ROC AUC")


def _listed(labels: list[Any]) -> str:
    return ", ".join(map(shown, labels[:10])) + (f" and {len(labels) - 10} more" if labels[10:] else "")
