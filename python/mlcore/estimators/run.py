"""What the networks of one fit share: the clock, the ranks and the checkpoint."""

import math
from time import monotonic
from typing import Any

from mlcore import files, random
from mlcore.distributed import ALONE, Ranks
from mlcore.train.checkpoint import Checkpoint, Description


class Run:
    """A resumed fit repeats its first draws, and so its folds, and then takes each result from `state`."""

    def __init__(self, time_limit: float | None = None, verbose: bool = False, ranks: Ranks = ALONE) -> None:
        self.ranks, self.verbose = ranks, verbose and not ranks.rank
        self.checkpoint: Checkpoint | None = None
        # The trunk's outputs, each network that is done, and the one in training.
        self.state: dict[str, Any] = {"features": None, "finished": [], "unfinished": None}
        self._deadline = monotonic() + (time_limit or math.inf)

    def begin(self, path: files.PathLike | None, description: Description) -> None:
        """Before anything random is drawn."""
        for rank, theirs in enumerate(everyones := self.ranks.gather("comparing settings", description)):
            if different := [name for name, value in everyones[0].items() if theirs.get(name) != value]:
                raise ValueError(f"ranks 0 and {rank} differ in {different[0]}: pass the same on every rank")
        self.state["first_random"] = self.ranks.from_first("the random state", random.get_state())
        if (path := self.ranks.from_first("naming the checkpoint", path)) is not None:
            self.checkpoint = Checkpoint(path, description, self.ranks)
            if (saved := self.checkpoint.load()) is not None:
                self.state, self._deadline = saved, monotonic() + saved["seconds_left"]
        random.set_state(self.state["first_random"])

    def save(self, **changes: Any) -> None:
        assert self.checkpoint is not None
        self.state.update(changes, seconds_left=self._deadline - monotonic())
        self.checkpoint.save(self.state)

    def seconds_left(self) -> float:
        """By rank 0's clock, so that all ranks decide alike."""
        if self._deadline == math.inf:
            return math.inf
        return float(self.ranks.meet("a look at the clock", self._deadline - monotonic())[0, 0])

    def allow(self, seconds: float) -> None:
        """Moves the deadline, if need be, to leave at least this long."""
        self._deadline = max(self._deadline, monotonic() + seconds)
