"""Reading data sets."""

from mlcore.data.mnist import load_mnist

__all__ = ["load_mnist"]
