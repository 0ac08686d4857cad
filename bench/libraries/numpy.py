"""NumPy at its best, writing into arrays made beforehand. It has no convolution and no erf for GELU."""

import numpy as np
from threadpoolctl import threadpool_info

from mlcore.selftest.runners import Array, Runner, labels_for
from mlcore.selftest.timing import Run


class NumpyRunner(Runner):
    def gemm(self, a: Array, b: Array, transposed: str) -> Run:
        a, b = (x.swapaxes(-1, -2) if flag == "T" else x for x, flag in zip((a, b), transposed, strict=True))
        out = a @ b
        return lambda: np.matmul(a, b, out=out)

    def activation(self, x: Array, function: str) -> Run | None:
        out = np.empty_like(x)

        def denominator() -> Array:
            np.exp(np.negative(x, out=out), out=out)
            return np.add(out, 1, out=out)

        functions: dict[str, Run] = {
            "relu": lambda: np.maximum(x, 0, out=out),
            "tanh": lambda: np.tanh(x, out=out),
            "sigmoid": lambda: np.divide(1, denominator(), out=out),
            "silu": lambda: np.divide(x, denominator(), out=out),
        }
        return functions.get(function)

    def cross_entropy(self, x: Array) -> Run:
        picked, gradient = (np.arange(len(x)), labels_for(x)), np.empty_like(x)

        def run() -> object:
            shifted = np.subtract(x, x.max(axis=1, keepdims=True), out=gradient)[picked]
            total = np.exp(gradient, out=gradient).sum(axis=1)
            np.multiply(gradient, 1 / (len(x) * total[:, None]), out=gradient)
            gradient[picked] -= 1 / len(x)
            return (np.log(total) - shifted).mean(), gradient

        return run

    def sgd(self, *gradients: Array, lr: float, momentum: float) -> Run:
        state = [(g.copy(), g, np.zeros_like(g), np.empty_like(g)) for g in gradients]

        def run() -> None:
            for weight, gradient, velocity, scratch in state:
                velocity *= momentum
                velocity += gradient
                weight -= np.multiply(velocity, lr, out=scratch)

        return run


RUNNER = NumpyRunner()


def describe() -> str:
    pools = [
        "{internal_api} {version} {architecture}, threads: {num_threads}".format_map(
            {"architecture": ""} | pool
        )
        for pool in threadpool_info()
    ]
    return ", ".join([f"NumPy {np.__version__}", *pools])
