"""Accuracy or R², with its 95% interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import accuracy_score, r2_score

from mlcore.cli.jobs.examples import Examples, listed
from mlcore.creation import Array
from mlcore.tables import format_table

_RESAMPLES = 1000


@dataclass
class Score:
    value: float
    interval: tuple[float, float]


@dataclass
class Scores:
    metric: str  # "accuracy" or "r2"
    rows: int
    mean: Score
    by_target: dict[str, Score]


def score(truth: pd.DataFrame, predicted: Array, is_labels: bool) -> Scores:
    """Over the known cells. One accuracy has Wilson's interval, and other scores a bootstrap's over the rows."""
    scored = truth.count().to_numpy() >= (1 if is_labels else 2)
    truth, predicted = truth.loc[:, scored], predicted.reshape(len(truth), -1)[:, scored]
    known = truth.notna().to_numpy()
    if is_labels:  # as text, so that the folder "3" holds the label 3
        actual, predicted = _as_text(truth.to_numpy(object)), _as_text(predicted)
    else:
        actual = truth.to_numpy(float, na_value=np.nan)
        unit = 2.0 ** np.frexp(np.nanmax(np.abs(actual), 0) / 2)[1]  # so that squares stay in range
        actual, predicted = actual / unit, predicted / unit
    metric = accuracy_score if is_labels else r2_score
    values = [float(metric(a[k], p[k])) for a, p, k in zip(actual.T, predicted.T, known.T)]
    if is_labels:
        hits = (actual == predicted) & known
        intervals = [_wilson(int(h), int(n)) for h, n in zip(hits.sum(0), known.sum(0))]
        intervals.append(_bootstrap(known, 1.0 - hits, None)[-1] if values[1:] else intervals[0])
    else:
        intervals = _bootstrap(known, (actual - predicted) ** 2, actual - np.nanmean(actual, 0))
    *each, mean = map(Score, [*values, float(np.mean(values))], intervals)
    return Scores("accuracy" if is_labels else "r2", len(truth), mean, dict(zip(truth.columns, each)))


def check_truth(test: Examples, classes: list[Array] | None, notes: list[str]) -> None:
    """Refuses a test set that can't be scored, and notes labels that training never saw."""
    if classes is None:
        if test.y.count().max() < 2:
            raise ValueError(f"{test.source} needs two or more rows with a target for a score")
        if np.isinf(test.y.to_numpy(float, na_value=np.nan)).any():
            raise ValueError(f"{test.source} has an infinite target: correct it, or pass gaps=['inf']")
    for (_, cells), labels in zip(test.y.items(), classes or []):
        found, learnt = _as_text(cells.dropna().to_numpy(object)), _as_text(labels)
        if len(new := found[~np.isin(found, learnt)]):
            names = listed(np.unique(new).tolist())
            if len(new) == len(found):
                raise ValueError(
                    f"{test.source} has the labels {names}, but training had {listed(learnt.tolist())}"
                )
            notes.append(
                f"{len(new):,} of the test {test.unit} count as errors, since training had no {names}"
            )


def as_json(scores: Scores, baselines: dict[str, Scores]) -> dict[str, Any]:
    def fields(one: Score, others: dict[str, Score]) -> dict[str, Any]:
        beside = {"baselines": {name: other.value for name, other in others.items()}} if others else {}
        return {"score": one.value, "interval": one.interval, **beside}

    return {
        "metric": scores.metric,
        "test_rows": scores.rows,
        **fields(scores.mean, {name: other.mean for name, other in baselines.items()}),
        "by_target": {
            target: fields(one, {name: other.by_target[target] for name, other in baselines.items()})
            for target, one in scores.by_target.items()
        },
    }


def as_text(scores: Scores, baselines: dict[str, Scores]) -> str:
    """A row for the model and each baseline. Several targets get a table of their own above it."""

    def cells(one: Score) -> list[str]:
        return [f"{one.value:z.3f}", "{:z.3f} to {:z.3f}".format(*one.interval)]

    heads = ["accuracy" if scores.metric == "accuracy" else "R²", "95% interval"]
    rows = [[name, *cells(one.mean)] for name, one in {"model": scores, **baselines}.items()]
    if len(scores.by_target) == 1:
        return format_table([["", *heads], *rows], 1)
    each = [
        [target, *cells(one), *(cells(other.by_target[target])[0] for other in baselines.values())]
        for target, one in scores.by_target.items()
    ]
    tables = [["target", *heads, *baselines], *each], [["mean of targets", *heads], *rows]
    return "\n\n".join(format_table(table, 1) for table in tables)


def _as_text(labels: Array) -> Array:
    """A gap among training's labels turns 1 into 1.0, so both are "1"."""
    plain = [
        int(one) if isinstance(one, float) and one.is_integer() else one for one in labels.ravel().tolist()
    ]
    return np.array(list(map(str, plain))).reshape(labels.shape)


def _wilson(hits: int, rows: int) -> tuple[float, float]:
    low, high = stats.binomtest(hits, rows).proportion_ci(method="wilson")
    return float(low), float(high)


def _bootstrap(known: Array, losses: Array, centred: Array | None) -> list[tuple[float, float]]:
    """For each target and then their mean: the interval of 1 - loss, over the truth's variance if that is given."""
    truth = np.zeros(known.shape) if centred is None else centred
    terms = np.where(known, [known, losses, truth, truth**2], 0)  # (4, rows, targets)

    def statistic(rows: Array) -> Array:
        count, loss, total, squares = np.bincount(rows, minlength=len(rows)) @ terms
        scale = count if centred is None else squares - total**2 / count.clip(1)
        each = 1 - np.divide(loss, scale, out=np.ones_like(loss), where=scale > 1e-9 * squares)
        return np.append(each, each.mean())

    if len(known) < 2:
        return [(0.0, 1.0)] * (known.shape[1] + 1)
    rows = (np.arange(len(known)),)
    found = stats.bootstrap(rows, statistic, n_resamples=_RESAMPLES, batch=10, method="percentile", rng=0)
    return [(float(low), float(high)) for low, high in zip(*found.confidence_interval)]
