"""What `Trainer.fit` returns."""

from dataclasses import dataclass, field
from typing import Any

from mlcore.extras import require


@dataclass
class History:
    """By epoch: the mean loss over the training rows and, if there were any, over the validation rows."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The index of the lowest validation loss or, without validation, of the lowest training loss."""
        losses = self.val_loss or self.loss
        if not losses:
            raise ValueError("no epoch has been trained")
        return min(range(len(losses)), key=losses.__getitem__)

    def plot(self, ax: Any = None) -> Any:
        """Draws the losses on matplotlib axes, new ones by default, and returns them."""
        if ax is None:
            _, ax = require("matplotlib.pyplot", "plot").subplots()
        for label, losses in (("training", self.loss), ("validation", self.val_loss)):
            if losses:
                ax.plot(range(1, len(losses) + 1), losses, marker=".", label=label)
        ax.set(xlabel="epoch", ylabel="loss")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
        return ax
