"""Shifting, flipping and scaling images. Positions are in quarters and pixels are whole, so results are exact."""

import functools
from collections.abc import Iterator

import numpy as np

import mlcore
from mlcore import reference
from mlcore.ops.warp import Warp
from mlcore.tape import apply

from .case import Case, Expected, Problem
from .inputs import EDGES


def _pose(shape: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Problem:
    height, width = shape[-2:]
    shifts = [(0, 1, 0, 1), (-2, 1, 3, 1), (1, 1, -2, 1), (0, 1, width + 1, 1), (height, 1, -99, 1)]
    flips = [(0, 1, width - 1, -1), (height - 1, -1, width + 1, -1), (0, 1, 1, -1)]
    scales = [(-0.75, 0.25, -0.75, 0.25), (0.5, 1.25, 0.5, 1), (0.25, 2, width - 0.5, -1.75)]
    maps = np.array(shifts + flips + scales, np.float32)
    x = rng.integers(-8, 9, (len(maps), *shape)).astype(np.float32)
    return Problem(
        lambda: [apply(Warp, (size,), mlcore.tensor(x), maps).numpy()],
        [Expected("the result", reference.warp(x, maps, size), 0)],
    )


def cases() -> Iterator[Case]:
    same_size = [((2, 5, width), (5, width)) for width in EDGES if width]
    for shape, size in [*same_size, ((3, 40, 37), (61, 70)), ((1, 9, 33), (4, 7)), ((1, 1, 1), (3, 3))]:
        yield Case("warp", f"warp({shape} to {size})", functools.partial(_pose, shape, size))
