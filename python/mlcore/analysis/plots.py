"""The reports' pictures, drawn on matplotlib's axes. Users' words are never typeset as mathematics."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlcore.analysis import intervals
from mlcore.analysis.intervals import Estimate
from mlcore.analysis.report import shown

_MOST_NAMED = 30  # classes along an axis
_MOST_COUNTED = 12  # classes with their counts written in
_MOST_DOTS = 2000
_GUIDE = {"color": "grey", "linestyle": ":", "linewidth": 1}


def panels(figure: Any, count: int) -> Iterator[Any]:
    down, across = (2, 2) if count == 4 else (1, count)
    figure.set_size_inches(min(5 * across, 12), 4.2 * down)
    return (figure.add_subplot(down, across, i + 1) for i in range(count))


def confusion(ax: Any, counts: pd.DataFrame) -> None:
    """Shaded by each row's shares, so that a rare class shows as well as a common one."""
    values = counts.to_numpy()
    shares = values / values.sum(1, keepdims=True).clip(1)
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set(title="Confusion", xlabel="prediction", ylabel="label")
    names = [shown(label, 16) for label in counts.index] if len(counts) <= _MOST_NAMED else []
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 30 else {}
    ax.set_xticks(range(len(names)), names, parse_math=False, **slant)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    if len(counts) <= _MOST_COUNTED:
        for (i, j), count in np.ndenumerate(values):
            colour = "white" if shares[i, j] > 0.4 else "black"
            ax.text(j, i, count or "", ha="center", va="center", color=colour, fontsize=8)


def roc(ax: Any, curves: dict[Any, pd.DataFrame]) -> None:
    lines = [ax.plot(one["false_positive_rate"], one["recall"])[0] for one in curves.values()]
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(title="ROC", xlabel="false positive rate", ylabel="recall")
    names = [shown(label, 20) for label in curves]
    legend = ax.legend(
        lines, ["label"] * len(names), loc="lower right", fontsize=8, ncols=1 + (len(names) > 5)
    )
    for text, name in zip(legend.get_texts(), names):
        text.set(text=name, parse_math=False)


def precision_recall(ax: Any, curves: dict[Any, pd.DataFrame]) -> None:
    for one in curves.values():
        ax.step([*one["recall"], 0], [*one["precision"], one["precision"].iloc[-1]], where="post")
    ax.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(-0.02, 1.02))


def calibration(ax: Any, bins: pd.DataFrame, positive: Any) -> None:
    shares = [intervals.proportion(round(share * n), n) for share, n in zip(bins["observed"], bins["rows"])]
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.errorbar(bins["probability"], bins["observed"], _reaches(shares), fmt="o-", elinewidth=0.8)
    ax.set(title="Calibration", ylabel="share that came true")
    subject = "the likeliest class" if positive is None else shown(positive)
    ax.set_xlabel(f"probability of {subject}", parse_math=False)


def residuals(axes: Iterator[Any], rows: pd.DataFrame) -> None:
    some = rows.sample(min(len(rows), _MOST_DOTS), random_state=0)
    for name, title, slope in (("truth", "Truth and prediction", 1), ("residual", "Residuals", 0)):
        ax, middle = next(axes), some["prediction"].mean()
        ax.plot(some["prediction"], some[name], ".", alpha=0.4, markersize=4, rasterized=True)
        ax.axline((middle, slope * middle), slope=slope, **_GUIDE)
        ax.set(title=title, xlabel="prediction", ylabel=name)
        ax.locator_params("x", nbins=4)
    ax = next(axes)
    residual = rows["residual"]
    margin = 1e-9 * (residual.abs().max() or 1)  # equal residuals still make bins
    ax.hist(residual, np.linspace(residual.min() - margin, residual.max() + margin, 41))
    ax.set(title="Spread of the residuals", xlabel="residual", ylabel="rows")
    ax.locator_params("x", nbins=4)


def bars(figure: Any, estimates: dict[str, Estimate], measure: str, is_share: bool) -> Any:
    """A bar with its interval for each name, from the top down."""
    figure.set_size_inches(8, min(40, 1.2 + 0.45 * len(estimates)))
    ax, places = figure.subplots(), range(len(estimates))
    values = [one.value for one in estimates.values()]
    ax.barh(places, values, 0.6, xerr=_reaches(list(estimates.values())), color="#8db8dd", capsize=3)
    ax.set_yticks(places, [shown(name) for name in estimates], parse_math=False)
    ax.set_xlabel(measure, parse_math=False)
    ax.invert_yaxis()
    if is_share:
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return ax


def _reaches(estimates: list[Estimate]) -> Any:
    """(2, n): how far each interval goes below and above its value. An endless one isn't drawn."""
    reaches = np.array([[one.value - one.low, one.high - one.value] for one in estimates]).T
    return np.nan_to_num(reaches, posinf=0).clip(0)
