"""Reading data sets."""

from mlcore.data import augment
from mlcore.data.cifar10 import load_cifar10
from mlcore.data.mnist import load_mnist

__all__ = ["augment", "load_cifar10", "load_mnist"]
