"""The table of scores that `train` prints."""

from dataclasses import dataclass
from typing import Any, Self

from mlcore.analysis import scoring
from mlcore.analysis.display import number, plain, shown
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.outcomes import Outcome
from mlcore.tables import format_table


@dataclass
class Scores:
    metric: str  # "accuracy" or "r2"
    mean: Estimate
    by_target: dict[str, Estimate]

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> Self:
        each = {one.name: scoring.score(one) for one in outcomes}
        mean = scoring.mean_score(outcomes) if outcomes[1:] else each[outcomes[0].name]
        return cls("r2" if outcomes[0].classes is None else "accuracy", mean, each)


def as_json(scores: Scores, baselines: dict[str, Scores]) -> dict[str, Any]:
    def fields(one: Estimate, others: dict[str, Estimate]) -> dict[str, Any]:
        beside = {"baselines": {name: other.value for name, other in others.items()}} if others else {}
        return dict(plain({"score": one.value, "interval": [one.low, one.high], **beside}))

    return {
        "metric": scores.metric,
        **fields(scores.mean, {name: other.mean for name, other in baselines.items()}),
        "by_target": {
            target: fields(one, {name: other.by_target[target] for name, other in baselines.items()})
            for target, one in scores.by_target.items()
        },
    }


def as_text(scores: Scores, baselines: dict[str, Scores]) -> str:
    """A row for the model and each baseline. Several targets get a table of their own above it."""

    def cells(one: Estimate) -> list[str]:
        return [number(one.value, ".3f"), f"{number(one.low, '.3f')} to {number(one.high, '.3f')}"]

    heads = ["accuracy" if scores.metric == "accuracy" else "R²", "95% interval"]
    rows = [[name, *cells(one.mean)] for name, one in {"model": scores, **baselines}.items()]
    if len(scores.by_target) == 1:
        return format_table([["", *heads], *rows], 1)
    each = [
        [shown(target), *cells(one), *(cells(other.by_target[target])[0] for other in baselines.values())]
        for target, one in scores.by_target.items()
    ]
    tables = [["target", *heads, *baselines], *each], [["mean of targets", *heads], *rows]
    return "\n\n".join(format_table(table, 1) for table in tables)
