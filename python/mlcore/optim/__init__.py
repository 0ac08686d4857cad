"""Optimizers and learning-rate schedules, with PyTorch's names and arguments."""

from mlcore.optim import lr_scheduler
from mlcore.optim.adam import Adam, AdamW
from mlcore.optim.optimizer import Optimizer
from mlcore.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
