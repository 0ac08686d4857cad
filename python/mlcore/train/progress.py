"""The progress bar of `Trainer.fit`, on standard error."""

from __future__ import annotations

import sys
from time import monotonic
from typing import Any

from mlcore.train.history import History


class Progress:
    """One bar for the whole fit. A step may take microseconds, so most calls only count."""

    def __init__(self, shown: bool, epochs: int, steps_per_epoch: int, epochs_done: int) -> None:
        self._bar: Any = None
        self._epochs, self._epoch, self._steps = epochs, epochs_done + 1, epochs_done * steps_per_epoch
        self._validation = ""
        self._interval = (
            0.1 if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules) else 10
        )  # seconds
        self._due = monotonic() + self._interval if shown else float("inf")
        if shown:
            from tqdm import tqdm  # slow to import

            if epochs_done:
                print(f"resuming from the checkpoint, after epoch {epochs_done} of {epochs}", file=sys.stderr)
            total = epochs * steps_per_epoch or None
            self._bar = tqdm(total=total, initial=self._steps, unit="step", mininterval=0, miniters=1)

    def advance(self, total_loss: float, rows: int) -> None:
        self._steps += 1
        if monotonic() >= self._due:
            self._describe(total_loss / max(rows, 1))
            self._bar.update(self._steps - self._bar.n)
            self._due = monotonic() + self._interval

    def end_epoch(self, history: History) -> None:
        self._validation = f", validation {history.val_loss[-1]:.4g}" if history.val_loss else ""
        self._describe(history.loss[-1])
        self._epoch += 1

    def _describe(self, loss: float) -> None:
        if self._bar is not None:
            self._bar.set_description(f"epoch {self._epoch}/{self._epochs}", refresh=False)
            self._bar.set_postfix_str(f"loss {loss:.4g}{self._validation}", refresh=False)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.n = self._steps
            self._bar.close()
