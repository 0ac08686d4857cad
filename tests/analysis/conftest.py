import numpy as np
import pytest


class Echo:
    """Predicts x's first column."""

    def predict(self, x):
        return np.asarray(x)[:, 0]


class Told:
    """Its x holds the probabilities of its classes."""

    def __init__(self, classes):
        self.classes_ = np.array(classes)

    def predict_proba(self, x):
        return np.asarray(x, float)

    def predict(self, x):
        return self.classes_[np.argmax(x, 1)]


@pytest.fixture(autouse=True)
def _quick(on_cpu):
    pass


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture
def told():
    return Told


@pytest.fixture
def wrong_in(rng):
    """A set on which `echo` has exactly this error."""

    def make(error, rows=2000):
        y = np.arange(rows) % 2
        predicted = np.where(np.arange(rows) < round(error * rows), 1 - y, y)
        return np.column_stack([predicted, rng.integers(2**40, size=rows)]), y

    return make
