"""What a fit chose, for people and for programs."""

from dataclasses import dataclass

_MOST_NAMED = 20


@dataclass
class Candidate:
    """One kind of network that was trained, once for each fold."""

    name: str
    share: float  # of the prediction. At 0 its networks were discarded
    validation_loss: float | None  # None if the rows were too few to hold any out
    best_epochs: list[int]  # by network, counted from 1


@dataclass
class FitSummary:
    """`str` gives a few lines to print, and `dataclasses.asdict` gives JSON values."""

    rows: int
    unused_rows: int  # those of weight 0, or with no known target
    columns: dict[str, str]  # by name: "number", "category", "date", or "presence" if only its gaps count
    dropped: dict[str, str]  # by name: why
    candidates: list[Candidate]
    reached_time_limit: bool
    image_shape: list[int] | None  # the channels, height and width that images are resized to

    def __str__(self) -> str:
        kinds = list(self.columns.values())
        chosen = [f"{one.share:.0%} {one.name}" for one in self.candidates if one.share]
        lines = [f"rows: {self.rows:,}"]
        if self.unused_rows:
            lines[0] += f", and {self.unused_rows:,} left out for a weight of 0 or no known target"
        if self.image_shape:
            lines.append("images: " + " x ".join(map(str, self.image_shape)))
        if kinds:
            lines.append("columns: " + ", ".join(f"{kinds.count(x):,} {x}" for x in dict.fromkeys(kinds)))
        for reason in dict.fromkeys(self.dropped.values()):
            names = [name for name, why in self.dropped.items() if why == reason]
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            lines.append(f"dropped {', '.join(names[:_MOST_NAMED])}{more}: {reason}")
        lines.append("model: " + " + ".join(chosen))
        if self.reached_time_limit:
            lines.append("the time limit cut training short")
        return "\n".join(lines)
