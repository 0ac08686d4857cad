"""JAX at its best: one `jit` of the whole call, NHWC, donated buffers. Every call waits for its result."""

import math
import os
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bench.workloads import LEARNING_RATE, MOMENTUM, Batches, Step, Trunk, Workload
from mlcore.selftest.runners import Array, Runner, labels_for
from mlcore.selftest.timing import Run

# The same cores as the others. Handing a call to another thread only adds latency when each is waited for.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)

Tree = Any  # nested lists and tuples of arrays

_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
}


def _conv2d(
    x: jax.Array, w: jax.Array, padding: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> jax.Array:
    return lax.conv_general_dilated(
        x,
        w,
        window_strides=(stride, stride),
        padding=[(padding, padding)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


def _cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return (jax.nn.logsumexp(logits, axis=1) - jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]).mean()


def _sgd(weights: Tree, velocities: Tree, gradients: Tree, lr: float, momentum: float) -> tuple[Tree, Tree]:
    velocities = jax.tree.map(lambda v, g: momentum * v + g, velocities, gradients)
    return jax.tree.map(lambda w, v: w - lr * v, weights, velocities), velocities


def _jitted(function: Callable[..., Tree], *arrays: Array) -> Run:
    """The outputs of one computation are ready together, so it is enough to wait for the first."""
    compiled, operands = jax.jit(lambda *xs: jax.tree.leaves(function(*xs))), [jnp.array(a) for a in arrays]
    return lambda: compiled(*operands)[0].block_until_ready()


class JaxRunner(Runner):
    def gemm(self, a: Array, b: Array, transposed: str) -> Run:
        left, right = "km" if transposed[0] == "T" else "mk", "nk" if transposed[1] == "T" else "kn"
        return _jitted(partial(jnp.einsum, f"...{left},...{right}->...mn"), a, b)

    def conv2d(self, images: Array, filters: Array, output_gradient: Array, **options: int) -> Run:
        def passes(x: jax.Array, w: jax.Array, dy: jax.Array) -> Tree:
            y, backward = jax.vjp(partial(_conv2d, **options), x, w)
            return y, backward(dy)

        return _jitted(passes, images, np.moveaxis(filters, 0, -1), output_gradient)

    def activation(self, x: Array, function: str) -> Run:
        return _jitted(_ACTIVATIONS[function], x)

    def cross_entropy(self, x: Array) -> Run:
        return _jitted(jax.value_and_grad(_cross_entropy), x, labels_for(x))

    def sgd(self, *arrays: Array, lr: float, momentum: float) -> Run:
        update = jax.jit(partial(_sgd, lr=lr, momentum=momentum), donate_argnums=(0, 1))
        gradients = [jnp.array(a) for a in arrays]
        state = [jnp.array(a) for a in arrays], [jnp.zeros_like(a) for a in arrays]

        def run() -> object:
            nonlocal state
            state = update(*state, gradients)
            return state[0][0].block_until_ready()

        return run


RUNNER = JaxRunner()


def describe() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"JAX {jax.__version__}, threads: {cores}"


class Model(NamedTuple):
    workload: Workload
    weights: Tree  # (weight, bias) for each convolution, and for each dense layer


def build(workload: Workload) -> Model:
    rng = np.random.default_rng(0)

    def layer(*shape: int) -> Tree:
        bound = math.prod(shape[:-1]) ** -0.5  # PyTorch's initialisation
        return [jnp.array(rng.uniform(-bound, bound, s).astype(np.float32)) for s in (shape, shape[-1:])]

    convs = [
        layer(conv.kernel, conv.kernel, inputs, conv.channels) for inputs, conv in workload.conv_layers()
    ]

    def normalised(ins: int, outs: int, side: int) -> Tree:
        return layer(side, side, ins, outs)[0], jnp.ones(outs), jnp.zeros(outs)

    if trunk := workload.trunk:
        convs = [normalised(3, trunk.widths[0], 7 if trunk.for_photos else 3)]
        for ins, outs, stride in trunk.blocks():
            shortcut = normalised(ins, outs, 1) if stride > 1 else None
            convs.append((normalised(ins, outs, 3), normalised(outs, outs, 3), shortcut))
    return Model(workload, (convs, [layer(*shape) for shape in workload.dense_layers()]))


def batches(workload: Workload) -> Batches:
    return workload.batches(lambda x: np.ascontiguousarray(np.moveaxis(x, 1, -1)))


def _max_pool(x: jax.Array) -> jax.Array:
    """2x2 windows on an even side. Slices give a faster step than `lax.reduce_window` or a reshape."""
    return reduce(jnp.maximum, (x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)))


def _normalised_conv(x: jax.Array, weights: Tree, stride: int = 1) -> jax.Array:
    """It keeps no running statistics, which spares JAX a little work."""
    weight, scale, shift = weights
    y = _conv2d(x, weight, len(weight) // 2, stride)
    return (y - y.mean((0, 1, 2))) * (scale * lax.rsqrt(y.var((0, 1, 2)) + 1e-5)) + shift


def _trunk(trunk: Trunk, weights: Tree, x: jax.Array) -> jax.Array:
    x = jax.nn.relu(_normalised_conv(x, weights[0], 2 if trunk.for_photos else 1))
    if trunk.for_photos:
        x = lax.reduce_window(
            x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
        )
    for (first, second, shortcut), (_, _, stride) in zip(weights[1:], trunk.blocks(), strict=True):
        y = _normalised_conv(jax.nn.relu(_normalised_conv(x, first, stride)), second)
        x = jax.nn.relu(y + (x if shortcut is None else _normalised_conv(x, shortcut, stride)))
    return x.mean((1, 2))


def _loss(workload: Workload, weights: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
    activation = _ACTIVATIONS[workload.activation]
    convs, (*hidden, (last_weight, last_bias)) = weights
    if workload.trunk:
        x, convs = _trunk(workload.trunk, convs, x), []
    for (weight, bias), conv in zip(convs, workload.convs, strict=True):
        x = _max_pool(activation(_conv2d(x, weight, conv.padding) + bias))
    x = x.reshape(len(x), -1)
    for weight, bias in hidden:
        x = activation(x @ weight + bias)
    return _cross_entropy(x @ last_weight + last_bias, y)


def training_step(model: Model, compiled: bool) -> Step:
    @partial(jax.jit, donate_argnums=(0, 1))
    def update(weights: Tree, velocities: Tree, x: jax.Array, y: jax.Array) -> Tree:
        loss, gradients = jax.value_and_grad(partial(_loss, model.workload))(weights, x, y)
        return loss, _sgd(weights, velocities, gradients, LEARNING_RATE, MOMENTUM)

    state = model.weights, jax.tree.map(jnp.zeros_like, model.weights)

    def step(x: Array, y: Array) -> float:
        nonlocal state
        loss, state = update(*state, x, y)
        return float(loss)

    return step
