"""Reading data sets."""

from mlcore.data import augment
from mlcore.data.mnist import load_mnist

__all__ = ["augment", "load_mnist"]
