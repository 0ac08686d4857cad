"""The microbenchmarks of the five kernel families, as plain data that any library can run."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Any

Shape = tuple[int, ...]

FLOAT_BYTES = 4
ACTIVATIONS = ("relu", "sigmoid", "tanh", "gelu", "silu")

# Kinds of convolution. Every case is DENSE_3X3 or OTHER, and may be DENSE_WIDE as well.
DENSE_WIDE = "dense, 16 channels or more"
DENSE_3X3 = "dense 3x3, stride 1"
OTHER = "other than dense 3x3, stride 1"


@dataclass(frozen=True)
class Case:
    """One call to time."""

    family: str
    name: str
    shapes: list[Shape]  # of the float32 operands
    parameters: dict[str, Any]  # the call's other arguments
    flops: int
    bytes_moved: int  # the least possible: each operand read once, each result written once
    working_set: int  # distinct bytes touched, which decides the level of cache that the case runs from
    tags: tuple[str, ...] = ()

    def share_of_peak(self, seconds: float, peak_gflops: float, copy_seconds: float) -> tuple[float, float]:
        """The shares of the machine's arithmetic and bandwidth used. `copy_seconds` times `copy_of(self)`."""
        arithmetic = self.flops / seconds / (peak_gflops * 1e9)
        bandwidth = (self.bytes_moved / seconds) / (self.working_set / copy_seconds)
        return arithmetic, bandwidth


def gemm(m: int, k: int, n: int, transposed: str = "NN", batch: int | None = None) -> Case:
    """(m, k) @ (k, n). A "T" in `transposed` marks an operand that is stored as its transpose."""
    lead = (batch,) if batch else ()
    a = (k, m) if transposed[0] == "T" else (m, k)
    b = (n, k) if transposed[1] == "T" else (k, n)
    name = f"{m}x{k}x{n} {transposed}" + (f", batch {batch}" if batch else "")
    flops = (batch or 1) * 2 * m * k * n
    moved = (batch or 1) * FLOAT_BYTES * (m * k + k * n + m * n)
    return Case("gemm", name, [lead + a, lead + b], {"transposed": transposed}, flops, moved, moved)


def conv2d(
    n: int, c: int, k: int, side: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> Case:
    """Forward and both gradients of a padded layer from c to k channels, on n square images.

    The operands are x (n, h, w, c), the weight (k, kh, kw, c / groups) and dy (n, oh, ow, k).
    """
    out = (side - 1) // stride + 1  # the padding makes up for any odd kernel
    shapes: list[Shape] = [(n, side, side, c), (k, kernel, kernel, c // groups), (n, out, out, k)]
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    name = f"{n}x{c}x{side}x{side} to {k}, {kernel}x{kernel}"
    name += "".join(f", {option} {value}" for option, value in options.items() if value != 1)
    options["padding"] = dilation * (kernel // 2)
    flops = 3 * 2 * n * out * out * math.prod(shapes[1])
    once = FLOAT_BYTES * sum(map(math.prod, shapes))  # each of the three passes touches one of each shape
    kind = DENSE_3X3 if (kernel, stride, dilation, groups) == (3, 1, 1, 1) else OTHER
    tags = (kind, DENSE_WIDE) if groups == 1 and min(c, k) >= 16 else (kind,)
    return Case("conv2d", name, shapes, options, flops, 3 * once, 2 * once, tags)


def activation(function: str, rows: int, columns: int) -> Case:
    """The forward pass, counted as one operation an element."""
    count, name = rows * columns, f"{function} {rows}x{columns}"
    moved = 2 * FLOAT_BYTES * count
    return Case("activation", name, [(rows, columns)], {"function": function}, count, moved, moved)


def cross_entropy(rows: int, classes: int) -> Case:
    """The mean loss and its gradient: a maximum, a difference, an exponential, a sum and a scaling."""
    count = rows * classes
    moved = 2 * FLOAT_BYTES * count
    return Case("cross-entropy", f"{rows}x{classes}", [(rows, classes)], {}, 5 * count, moved, moved)


def sgd(size: int, tensors: int = 1) -> Case:
    """A step with momentum: read weight, gradient and velocity; write weight and velocity."""
    count, name = size * tensors, f"{size}" if tensors == 1 else f"{tensors} tensors of {size}"
    options = {"lr": 1e-3, "momentum": 0.9}
    once = FLOAT_BYTES * count
    return Case("sgd", name, [(size,)] * tensors, options, 4 * count, 5 * once, 3 * once)


def copy_of(case: Case) -> Case:
    """A plain copy with the same working set, whose time gives the bandwidth open to `case`."""
    count = case.working_set // (2 * FLOAT_BYTES)
    return Case("copy", f"{count}", [(count,)], {}, 0, case.working_set, case.working_set)


_STANDARD = [
    gemm(16, 16, 16),
    gemm(64, 64, 64),
    gemm(128, 128, 128),
    gemm(256, 256, 256),
    gemm(512, 512, 512),
    gemm(1024, 1024, 1024),
    gemm(128, 256, 10),
    gemm(1, 2048, 2048),
    gemm(8, 4096, 4096),
    gemm(4096, 512, 8),
    gemm(2048, 16, 2048),
    gemm(127, 255, 129),
    gemm(333, 777, 555),
    gemm(128, 784, 256, "NT"),
    gemm(16, 2048, 1000, "NT"),
    gemm(256, 128, 784, "TN"),
    gemm(32, 8192, 32, "TN"),
    gemm(199, 301, 97, "TT"),
    gemm(32, 32, 32, batch=256),
    gemm(100, 64, 100, "NT", batch=24),
    conv2d(128, 16, 16, 32, 3),
    conv2d(64, 32, 64, 14, 3),
    conv2d(64, 64, 64, 8, 3),
    conv2d(8, 64, 64, 56, 3),
    conv2d(8, 256, 256, 14, 3),
    conv2d(1, 32, 32, 16, 3),
    conv2d(7, 19, 37, 23, 3),
    conv2d(128, 1, 32, 28, 3),
    conv2d(64, 3, 16, 32, 3),
    conv2d(128, 1, 6, 28, 5),
    conv2d(128, 6, 16, 14, 5),
    conv2d(32, 32, 32, 14, 5),
    conv2d(4, 3, 64, 112, 7, stride=2),
    conv2d(64, 32, 64, 16, 3, stride=2),
    conv2d(16, 64, 256, 28, 1),
    conv2d(16, 32, 32, 28, 3, dilation=2),
    conv2d(8, 64, 64, 14, 3, groups=4),
    conv2d(8, 64, 64, 14, 3, groups=64),
    *(
        activation(function, rows, columns)
        for function in ACTIVATIONS
        for rows, columns in [(32, 64), (128, 784), (100_003, 3), (1001, 997), (2048, 4096)]
    ),
    cross_entropy(32, 2),
    cross_entropy(128, 10),
    cross_entropy(256, 100),
    cross_entropy(256, 1000),
    cross_entropy(1001, 37),
    cross_entropy(65_536, 2),
    cross_entropy(16_384, 10),
    cross_entropy(8, 50_257),
    cross_entropy(4096, 2048),
    sgd(1000),
    sgd(65_536),
    sgd(200_003),
    sgd(1 << 20),
    sgd(1 << 23),
    sgd(1300, tensors=6),
    sgd(4097, tensors=60),
    sgd(100_000, tensors=20),
]


# Sizes that give a GPU enough to do.
ON_GPU = [
    gemm(1024, 1024, 1024),
    gemm(2048, 2048, 2048),
    gemm(4096, 4096, 4096),
    gemm(4096, 4096, 4096, "NT"),
    gemm(4096, 4096, 4096, "TN"),
    gemm(3001, 2503, 3511),
    gemm(8, 4096, 4096),
    gemm(64, 65_536, 64, "TN"),
    gemm(128, 64, 128, batch=512),
    conv2d(256, 16, 16, 32, 3),
    conv2d(32, 64, 64, 56, 3),
    conv2d(64, 256, 256, 14, 3),
    conv2d(32, 3, 64, 224, 7, stride=2),
    conv2d(64, 128, 256, 28, 3, stride=2),
    conv2d(64, 256, 64, 28, 1),
    conv2d(64, 128, 128, 28, 3, groups=128),
    activation("relu", 4096, 8192),
    activation("gelu", 4096, 8192),
    cross_entropy(16_384, 1000),
    cross_entropy(512, 50_257),
    sgd(1 << 24),
    sgd(100_000, tensors=60),
]


def _size(rng: Random, low: int, high: int) -> int:
    """Uniform in the logarithm, so that small and large sizes are equally likely."""
    return round(low * math.pow(high / low, rng.random()))


def _random_gemm(rng: Random) -> Case:
    batch = _size(rng, 2, 64) if rng.random() < 0.2 else None
    m, k, n = (_size(rng, 8, 256 if batch else 3000) for _ in range(3))
    return gemm(m, k, n, rng.choice(["NN", "NN", "NT", "TN", "TT"]), batch)


def _random_conv2d(rng: Random) -> Case:
    kernel, stride, dilation, groups = rng.choice(
        [(3, 1, 1, 1)] * 5
        + [(1, 1, 1, 1), (5, 1, 1, 1), (3, 2, 1, 1), (7, 2, 1, 1), (3, 1, 2, 1), (3, 1, 1, 4)]
    )
    c = _size(rng, 1, 15) if rng.random() < 0.25 else _size(rng, 16, 256)
    c, k = (groups * math.ceil(channels / groups) for channels in (c, _size(rng, 12, 256)))
    return conv2d(_size(rng, 2, 128), c, k, _size(rng, 7, 64), kernel, stride, dilation, groups)


_RANDOM: dict[str, Callable[[Random], Case]] = {
    "gemm": _random_gemm,
    "conv2d": _random_conv2d,
    "activation": lambda rng: activation(rng.choice(ACTIVATIONS), _size(rng, 32, 4096), _size(rng, 32, 4096)),
    "cross-entropy": lambda rng: cross_entropy(_size(rng, 16, 16_384), _size(rng, 2, 8192)),
    "sgd": lambda rng: sgd(_size(rng, 1000, 1 << 23), rng.choice([1, 1, _size(rng, 2, 64)])),
}

FAMILIES = tuple(_RANDOM)


def _random_cases(family: str, seed: int) -> Iterator[Case]:
    """An endless supply, without the cases that would take long to time."""
    rng = Random(f"{family} {seed}")
    while True:
        case = _RANDOM[family](rng)
        if case.flops < 6e9 and case.working_set < 1e8:
            yield case


def select(
    family: str | None = None, seed: int | None = None, text: str = "", on_gpu: bool = False
) -> list[Case]:
    """The cases of one family, or of all, whose names contain `text`.

    A `seed` replaces the standard sizes with sixteen random ones a family, which no kernel was tuned to.
    """
    cases = ON_GPU if on_gpu else _STANDARD
    if seed is not None:
        cases = [case for name in FAMILIES for case in islice(_random_cases(name, seed), 16)]
    chosen = [case for case in cases if family in (None, case.family) and text in case.name]
    if not chosen:
        raise ValueError(f"no {family or 'benchmark'} case has {text!r} in its name")
    return chosen
