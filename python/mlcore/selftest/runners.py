"""Turns a benchmark case into a call to time, with its operands made beforehand."""

from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlcore.selftest.benchmarks import Case
from mlcore.selftest.timing import Run

Array = NDArray[Any]


class Runner:
    """One library's kernels: a method per family, from the case's arrays and parameters to a call."""

    def prepare(self, case: Case) -> Run | None:
        """The call to time, or None if the library has no such kernel."""
        method = getattr(self, case.family.replace("-", "_"), None)
        if method is None:
            return None
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape, dtype=np.float32) for shape in case.shapes]
        run: Run | None = method(*arrays, **case.parameters)
        return run


def labels_for(logits: Array) -> Array:
    """A class for each row of (rows, classes)."""
    rows, classes = map(int, logits.shape)
    return np.random.default_rng(0).integers(classes, size=rows)


class TensorRunner(Runner):
    """The kernels through the public functions of `library`: mlcore, or another with PyTorch's interface."""

    def __init__(self, library: ModuleType) -> None:
        self.library = library
        self.functional = import_module(f"{library.__name__}.nn.functional")

    def gemm(self, a: Array, b: Array, transposed: str) -> Run:
        matmul = self.library.matmul
        left, right = (
            self.library.tensor(x).transpose(-1, -2) if flag == "T" else self.library.tensor(x)
            for x, flag in zip((a, b), transposed, strict=True)
        )
        return lambda: matmul(left, right)

    def conv2d(self, images: Array, filters: Array, output_gradient: Array, **options: int) -> Run:
        x, values, dy = (
            self.library.tensor(a).permute(0, 3, 1, 2) for a in (images, filters, output_gradient)
        )
        x.requires_grad_()
        weight = self.conv2d_weight(values, options["groups"])
        conv2d = self.functional.conv2d

        def run() -> object:
            x.grad = weight.grad = None
            conv2d(x, weight, **options).backward(dy)
            return x.grad, weight.grad

        return run

    def conv2d_weight(self, values: Any, groups: int) -> Any:
        """`values` (k, c / groups, kh, kw) in the layout that the library gives to a layer's weight."""
        k, c, *kernel = values.shape
        weight = self.library.nn.Conv2d(c * groups, k, tuple(kernel), groups=groups).weight
        with self.library.no_grad():
            weight.copy_(values)
        return weight

    def activation(self, values: Array, function: str) -> Run:
        apply, x = getattr(self.functional, function), self.library.tensor(values)
        return lambda: apply(x)

    def cross_entropy(self, logits: Array) -> Run:
        x, y = self.library.tensor(logits, requires_grad=True), self.library.tensor(labels_for(logits))
        cross_entropy = self.functional.cross_entropy

        def run() -> object:
            x.grad = None
            cross_entropy(x, y).backward()
            return x.grad

        return run

    def sgd(self, *arrays: Array, **options: float) -> Run:
        weights = [self.library.nn.Parameter(self.library.tensor(array)) for array in arrays]
        for weight, array in zip(weights, arrays, strict=True):
            weight.grad = self.library.tensor(array)
        step: Run = self.library.optim.SGD(weights, **options).step
        return step

    def copy(self, values: Array) -> Run:
        clone: Run = self.library.tensor(values).clone
        return clone
