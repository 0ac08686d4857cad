"""The compiled training step, and the loops around it."""

from mlcore.train.history import History
from mlcore.train.step import train_step
from mlcore.train.trainer import Trainer

__all__ = ["History", "Trainer", "train_step"]
