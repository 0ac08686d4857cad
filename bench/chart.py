"""The chart of training steps."""

from collections.abc import Sequence

from mlcore.extras import require


def save(path: str, names: Sequence[str], ratios: dict[str, list[float]]) -> None:
    """Draws each contender's speed as a multiple of the fastest peer's, by workload."""
    figure = require("matplotlib.figure", "plot").Figure(figsize=(8, 3.6), layout="constrained")
    ax, width = figure.subplots(), 0.8 / len(ratios)
    for i, (label, values) in enumerate(ratios.items()):
        places = [place - 0.4 + (i + 0.5) * width for place in range(len(names))]
        bars = ax.bar(places, values, width, label=label)
        if label == "mlcore":
            ax.bar_label(bars, fmt="%.1fx")
    ax.axhline(1, color="grey", linewidth=0.8)
    ax.set_xticks(range(len(names)), names)
    ax.set(ylabel="speed over the fastest peer's", title="Training steps")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(ratios), frameon=False)
    figure.savefig(path, dpi=110)
