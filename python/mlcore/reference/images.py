"""Resampling images."""

import numpy as np

from ._common import Array, in_float64


def _interpolation(first: float, step: float, outputs: int, inputs: int) -> Array:
    """A matrix with each output's weights on the pixels along one side."""
    places = (first + step * np.arange(outputs))[:, None]
    weights = np.maximum(1 - np.abs(places.clip(0, inputs - 1) - np.arange(inputs)), 0)
    return np.where((places >= -0.5) & (places <= inputs - 0.5), weights, 0)


@in_float64
def warp(x: Array, maps: Array, size: tuple[int, int]) -> Array:
    """The kernel under `data.augment`, which has no gradient.

    Each image's map is the position of its first row of outputs and the step between rows, and then the same
    for columns. Values are interpolated linearly, and are zero more than half a pixel outside.
    """
    y = np.zeros((*x.shape[:2], *size))
    for i, (top, down, left, across) in enumerate(maps):
        rows = _interpolation(top, down, size[0], x.shape[2])
        y[i] = rows @ x[i] @ _interpolation(left, across, size[1], x.shape[3]).T
    return y
