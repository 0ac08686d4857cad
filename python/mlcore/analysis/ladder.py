"""The ladder of errors from human level to the test set, and what its largest gap calls for."""

import itertools
import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mlcore.analysis import leaks, measures, plots
from mlcore.analysis.intervals import CONFIDENCE, Estimate
from mlcore.analysis.measures import Interval, Measure, Metric
from mlcore.analysis.outcomes import observe, pair
from mlcore.analysis.report import Block, Points, Report, Table, number
from mlcore.data.splits import count_rows

Pair = tuple[Any, Any]

_FALSE_ALARMS = 0.05  # the chance that any gap of a level ladder is named
_RUNGS = {"human": "human level", "train": "train", "train_dev": "train-dev", "dev": "dev", "test": "test"}
# In the ladder's order: the first lies between the first two rungs, and so on.
_REMEDIES = {
    "avoidable bias": [
        "Use a larger model, or one that suits the data better.",
        "Train for longer, tune the learning rate, or regularise less.",
        "Add inputs that people use for the task. More rows won't help.",
    ],
    "variance": [
        "Get more training rows, or augment those that you have.",
        "Regularise more: L2, dropout or early stopping.",
        "Start from a pretrained model, or use fewer inputs.",
    ],
    "data mismatch": [
        "Go through the dev set's mistakes with error_sheet, to see how it differs from the training set.",
        "Collect training rows that are like the dev set's, or synthesise them, with varied noise.",
    ],
    "dev overfitting": [
        "Get a larger or a fresh dev set: choices have been fitted to this one.",
        "Check that dev and test are drawn alike. Don't tune on the test set.",
    ],
}


@dataclass(frozen=True)
class Gap:
    """The rise in error from the rung `start` to the rung `end`. It has several causes if rungs are missing."""

    start: str
    end: str
    causes: tuple[str, ...]
    size: Estimate
    stands_out: bool  # its interval is above 0, and it is at least the tolerance


class Ladder(Report):
    """What `diagnose` returns.

    Attributes:
        errors, rows: by rung ("human", "train", "train_dev", "dev", "test"), the error and the set's size.
        gaps: between each rung and the next one that was given.
        largest_gap: "avoidable bias", "variance", "data mismatch" or "dev overfitting", for the largest gap that
            stands out, or None. If missing rungs leave several `causes`, it is the first of them.
        remedies: what to try, as sentences.
    """

    def __init__(
        self, rungs: dict[str, Interval], rows: dict[str, int], measure: Measure, tolerance: float
    ) -> None:
        self.metric, self.rows, self.tolerance, self._is_share = (
            measure.name,
            rows,
            tolerance,
            measure.is_share,
        )
        self.errors = {name: interval(CONFIDENCE) for name, interval in rungs.items()}
        # Only a rise raises an alarm, so each gap risks half of what its interval leaves out.
        self.gap_confidence = max(CONFIDENCE, 1 - 2 * _FALSE_ALARMS / max(1, len(rungs) - 1))
        is_wider = self.gap_confidence > CONFIDENCE
        wide = {name: one(self.gap_confidence) for name, one in rungs.items()} if is_wider else self.errors
        self.gaps = []
        for start, end in itertools.pairwise(rungs):
            ends = {name: wide[name] for name in (start, end)}
            if measure.is_resampled and start != "human":
                # A small set may lack the rare, large losses that a larger one shows, and so seem surer than it is.
                small, large = sorted(ends, key=rows.__getitem__)
                ends[small] = wide[small].at_least_as_wide(wide[large], math.sqrt(rows[large] / rows[small]))
            size = ends[end] - ends[start]
            is_large = size.value >= tolerance or math.isclose(size.value, tolerance)
            self.gaps.append(Gap(start, end, _causes(start, end), size, size.low > 0 and is_large))
        standing = (gap for gap in self.gaps if gap.stands_out)
        self._largest = max(standing, key=lambda gap: gap.size.value, default=None)
        self.causes = self._largest.causes if self._largest else ()
        self.largest_gap = self.causes[0] if self.causes else None
        self.remedies = [remedy for cause in self.causes for remedy in _REMEDIES[cause]]
        self.notes = list(self._limits())

    def _limits(self) -> Iterator[str]:
        if "human" not in self.errors:
            yield "Avoidable bias isn't measured: pass human_error, the least error that you think possible."
        for gap in self.gaps:
            if gap.causes[1:]:
                order = list(_RUNGS)
                missing = order[order.index(gap.start) + 1 :][: len(gap.causes) - 1]
                yield (
                    f"Without a {' and a '.join(_RUNGS[name] for name in missing)} set, "
                    f"{_joined(gap.causes, 'and')} can't be told apart."
                    + " If all the sets are drawn alike, there is no mismatch."
                    * ("data mismatch" in gap.causes)
                )
            if gap.size.high < 0 and -gap.size.value >= self.tolerance and gap.start != "human":
                yield f"The {_RUNGS[gap.end]} set is easier than the {_RUNGS[gap.start]} set: they aren't drawn alike."

    def _number(self, value: float | Estimate) -> str:
        return number(value, ".2%" if self._is_share else "")

    def _verdict(self, gap: Gap) -> str:
        if gap.stands_out:
            return "largest" if gap is self._largest else "stands out"
        return "no rise" if gap.size.high <= 0 else "under tolerance" if gap.size.low > 0 else "may be chance"

    def _title(self) -> str:
        return "Diagnosis"

    def _blocks(self) -> Iterator[Block]:
        if gap := self._largest:
            yield (
                f"The largest gap is {_joined(gap.causes, 'or')}: {self._number(gap.size.value)} "
                f"from {_RUNGS[gap.start]} to {_RUNGS[gap.end]}."
            )
        elif self.gaps:
            yield f"No gap stands out: each may be chance, or is under the tolerance of {self._number(self.tolerance)}."
        rows = [
            [_RUNGS[name], f"{self.rows[name]:,}", self._number(error)]
            if name in self.rows
            else [_RUNGS[name], "", self._number(error.value)]
            for name, error in self.errors.items()
        ]
        yield Table("Rungs", [["set", "rows", f"{self.metric} (95% interval)"], *rows])
        rows = [[_joined(gap.causes, "or"), self._number(gap.size), self._verdict(gap)] for gap in self.gaps]
        head = ["gap", f"size ({100 * self.gap_confidence:.3g}% interval)", "verdict"]
        yield Table("Gaps", rows and [head, *rows])
        for cause in self.causes:
            yield Points(f"What to try for {cause}", _REMEDIES[cause])
        yield Points("Notes", self.notes)

    def _fields(self) -> dict[str, Any]:
        names = "metric errors rows gaps gap_confidence tolerance largest_gap causes remedies notes"
        return {name: getattr(self, name) for name in names.split()}

    def _draw(self, figure: Any) -> None:
        named = {_RUNGS[name]: error for name, error in self.errors.items()}
        ax = plots.bars(figure, named, self.metric, self._is_share)
        if gap := self._largest:
            start, end = self.errors[gap.start].value, self.errors[gap.end].value
            place = list(self.errors).index(gap.end)
            ax.barh(place, end - start, 0.6, start, color="#f2a65a", label=_joined(gap.causes, "or"))
            figure.legend(loc="outside upper right")


def diagnose(
    estimator: Any,
    train: Pair | None = None,
    train_dev: Pair | None = None,
    dev: Pair | None = None,
    test: Pair | None = None,
    *,
    human_error: float | None = None,
    metric: Metric = None,
    tolerance: float | None = None,
) -> Ladder:
    """Finds where a fitted estimator loses most. Each set is `(x, y)`, and any may be left out.

    Args:
        train: what the estimator was fitted on.
        train_dev: rows that are drawn like those, but held out.
        dev, test: rows from the real use. Choices are made on dev, and never on test.
        human_error: the least error that is thought possible, in the metric's terms.
        metric: the name of a scikit-learn scorer, a scorer, or a function of (truth, prediction). The error is its
            distance from a perfect score, such as 1 - F1. By default it is the error rate, or the RMSE.
        tolerance: a smaller gap isn't named. By default one point: 0.01 or, for an error in y's units, a hundredth
            of a constant's.

    >>> import mlcore, numpy as np
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> x, y = np.random.default_rng(0).random((400, 2)), np.arange(400) % 2  # there is nothing to learn
    >>> parts = mlcore.data.split(x, y)
    >>> mlcore.diagnose(KNeighborsClassifier(1).fit(*parts.train), *parts).largest_gap
    'variance'
    """
    given = {"train": train, "train_dev": train_dev, "dev": dev, "test": test}
    if not (sets := {name: pair(name, one) for name, one in given.items() if one is not None}):
        raise ValueError("pass at least one of train, train_dev, dev and test, each as (x, y)")
    for name, value in (("human_error", human_error), ("tolerance", tolerance)):
        if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
            raise ValueError(f"{name} must be a finite number of 0 or more, not {value!r}")
    outcomes = {}
    for name, (x, y) in sets.items():
        try:
            outcomes[name] = observe(estimator, x, y, with_scores=metric is not None)
        except ValueError as error:
            error.args = (f"{name}: {error}",)
            raise
    sample = next(iter(outcomes.values()))
    measure = measures.choose(metric, sample)
    for name, value in (("human_error", human_error), ("tolerance", tolerance)):
        if value is not None and measure.is_share and value >= 1:
            raise ValueError(f"{name} must be a fraction under 1, such as 0.01 for 1%, not {value}")

    rungs: dict[str, Interval] = {}
    if human_error is not None:
        rungs["human"] = lambda _: Estimate(*[float(human_error)] * 3)
    rungs |= {name: measure.interval(one) for name, one in outcomes.items()}
    rows = {name: count_rows(x) for name, (x, _) in sets.items()}
    ladder = Ladder(rungs, rows, measure, measure.point if tolerance is None else tolerance)
    if train is not None:
        ladder.notes += leaks.copies(
            train[0], {_RUNGS[name]: x for name, (x, _) in sets.items() if name != "train"}
        )
    return ladder


def _causes(start: str, end: str) -> tuple[str, ...]:
    """Without a dev set nothing can have been fitted to one, and the test set takes its place."""
    order = list(_RUNGS)
    last = "dev" if end == "test" and start != "dev" else end
    return tuple(_REMEDIES)[order.index(start) : order.index(last)]


def _joined(words: tuple[str, ...], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
