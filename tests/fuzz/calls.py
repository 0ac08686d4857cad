"""Chains of public calls, with arguments that are mostly valid and sometimes absurd, and then their gradients."""

import contextlib
import math

import numpy as np

import mlcore
from mlcore import optim
from mlcore.data import augment
from mlcore.nn import functional as F

REFUSALS = (ValueError, TypeError, IndexError, RuntimeError, MemoryError, FloatingPointError, OverflowError)
SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 33, 65]
ABSURD = [
    0,
    -1,
    -2,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32 + 1,
    2**62,
    2**63 - 1,
    -(2**63),
    2**64,
    1.5,
    None,
    True,
]
SPECIAL = [0.0, -0.0, 1e-42, 1e38, -1e38, math.inf, -math.inf, math.nan, 1e300]


class Draws:
    def __init__(self, rng):
        self.rng, self.leaves = rng, []
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.wildness = rng.choice([0, 0.03, 0.15])

    def is_wild(self):
        return self.rng.random() < self.wildness

    def choice(self, *options):
        return self.rng.choice(options)

    def integer(self, low, high):
        return self.rng.choice(ABSURD) if self.is_wild() else self.rng.randint(low, max(low, high))

    def pair(self, low, high):
        return self.choice(self.integer(low, high), (self.integer(low, high), self.integer(low, high)))

    def number(self):
        return self.rng.choice(SPECIAL) if self.is_wild() else self.rng.random()

    def size(self):
        return 0 if self.is_wild() else self.rng.choice(SIZES)

    def dim(self, x):
        return self.integer(-x.ndim, x.ndim - 1)

    def indices(self, limit, *shape):
        values = self.numbers.integers(max(limit, 1), size=shape)
        if values.size and self.is_wild():
            values.flat[-1] = self.choice(-1, limit, -limit - 1, -100, 2**32, 2**63 - 1, -(2**63))
        return values

    def tensor(self, *shape):
        """In a random layout, and perhaps a strided or expanded view."""
        shape = [self.size() if self.is_wild() else n for n in shape]
        if math.prod(shape) > 2**20:
            raise MemoryError
        order = self.rng.sample(range(len(shape)), len(shape)) if self.choice(0, 1) else range(len(shape))
        steps = [self.choice(1, 1, 1, 1, 1, 1, 1, 2, 0) for _ in shape]
        values = self.numbers.standard_normal([shape[dim] * steps[dim] or 1 for dim in order], np.float32)
        if self.is_wild():
            values.flat[::3] = self.rng.choice(SPECIAL)
        x = mlcore.tensor(values.astype(self.choice(np.int64, np.bool_)) if self.is_wild() else values)
        if x.dtype == mlcore.float32:
            self.leaves.append(x.requires_grad_())
        x = x.permute(*np.argsort(list(order)).tolist()) if shape else x
        return x[tuple(slice(None, None, step or 1) for step in steps)].expand(*shape) if shape else x

    def like(self, x):
        """It can be broadcast with x."""
        return self.tensor(*[self.choice(n, n, 1) for n in x.shape[self.rng.randint(0, x.ndim) :]])

    def maybe(self, *shape):
        return self.tensor(*shape) if self.choice(0, 1) else None

    def key(self, x):
        def item(n):
            ends = (self.choice(None, self.integer(-n - 1, n + 1)) for _ in range(2))
            return self.choice(
                slice(*ends, self.integer(1, 3)),
                slice(None),
                self.integer(-n, n - 1),
                self.indices(n, 3),
                None,
            )

        return tuple(map(item, x.shape[: self.rng.randint(0, x.ndim)]))


def convolve(d, x):
    channels = x.shape[1]
    groups = d.choice(1, 1, channels, math.gcd(channels, 6))
    if d.choice(0, 0, 1):  # the shapes that take Winograd's method
        return F.conv2d(x, d.tensor(outs := d.size(), channels, 3, 3), d.maybe(outs), 1, d.pair(0, 2))
    outs = groups * (d.size() if groups < 4 else d.choice(1, 2))
    weight = d.tensor(outs, channels // max(groups, 1), d.rng.randint(1, 7), d.rng.randint(1, 7))
    padding = d.choice(d.pair(0, 4), d.pair(2, 9), "same")
    stride = 1 if padding == "same" else d.pair(1, 4)
    return F.conv2d(x, weight, d.maybe(outs), stride, padding, d.choice(1, d.pair(1, 3)), groups)


def convolve_transposed(d, x):
    groups = d.choice(1, 1, x.shape[1])
    weight = d.tensor(x.shape[1], d.size() if groups == 1 else 1, d.rng.randint(1, 5), d.rng.randint(1, 5))
    return F.conv_transpose2d(
        x, weight, None, d.pair(1, 3), d.pair(0, 2), d.choice(0, d.pair(0, 1)), groups, d.pair(1, 2)
    )


def normalise(d, x):
    statistics = [mlcore.ones(x.shape[1]) for _ in range(2)]
    scale, shift = (d.maybe(x.shape[1]) for _ in range(2))
    y = F.batch_norm(x, *statistics, scale, shift, d.choice(False, True), d.number(), d.number())
    return d.choice(y, y.relu())


def cross_entropy(d, x):
    labels = d.indices(x.shape[1], x.shape[0], *x.shape[2:])
    weight, reduction = d.choice(None, np.ones(x.shape[1])), d.choice("mean", "sum", "none")
    return F.cross_entropy(
        x, labels, weight, ignore_index=d.integer(-1, 1), reduction=reduction, label_smoothing=d.number()
    )


def assign(d, x):
    y = x.detach().clone()
    y[d.key(x)] = d.number()
    return x + y


def augmented(d, x):
    kind, setting = d.choice(
        (augment.PaddedCrop, d.integer(0, 9)),
        (augment.Flip, d.number()),
        (augment.ResizedCrop, d.pair(1, 40)),
        (augment.Noise, d.number()),
        (augment.ColorJitter, d.number()),
    )
    return kind(setting)(x.detach())


ON_IMAGES = [
    convolve,
    convolve,
    convolve,
    convolve_transposed,
    normalise,
    normalise,
    augmented,
    lambda d, x: F.max_pool2d(
        x, d.pair(2, 4), d.pair(1, 3), d.pair(0, 1), d.pair(1, 2), d.choice(False, True)
    ),
    lambda d, x: F.avg_pool2d(
        x, d.pair(2, 4), d.pair(1, 3), d.pair(0, 1), d.choice(False, True), d.choice(False, True)
    ),
    lambda d, x: F.adaptive_avg_pool2d(x, d.pair(1, 9)),
]
ON_MATRICES = [
    cross_entropy,
    normalise,
    lambda d, x: F.linear(x, d.tensor(outs := d.choice(d.size(), 300), x.shape[-1]), d.maybe(outs)),
    lambda d, x: x @ d.tensor(*x.shape[: d.choice(0, -2)], x.shape[-1], d.size()),
    lambda d, x: F.embedding(d.indices(len(x), d.size()), x.flatten(1), d.choice(None, d.integer(-1, 0))),
]
ON_ANY = [
    assign,
    lambda d, x: x[d.key(x)],
    lambda d, x: d.choice(x.add, x.mul, x.sub, x.div, x.pow, x.eq)(
        d.choice(d.like(x), d.number(), d.integer(-3, 3))
    ),
    lambda d, x: d.choice(
        F.relu, F.gelu, F.silu, F.sigmoid, F.tanh, F.softplus, mlcore.abs, mlcore.log, mlcore.sin
    )(x),
    lambda d, x: d.choice(x.sum, x.mean, x.argmax, x.argmin)(
        d.choice(None, d.dim(x)), keepdim=d.choice(False, True)
    ),
    lambda d, x: d.choice(x.max, x.min)(d.dim(x))[0],
    lambda d, x: d.choice(x.softmax, x.log_softmax, x.unsqueeze, x.squeeze, x.flatten)(d.dim(x)),
    lambda d, x: d.choice(x.long, x.bool, x.float, x.contiguous)(),
    lambda d, x: d.choice(mlcore.cat, mlcore.stack)([x, d.tensor(*x.shape), x], d.dim(x)),
    lambda d, x: mlcore.where(d.like(x) > 0, x, d.like(x)).clamp(d.number()),
    lambda d, x: x.transpose(d.dim(x), d.dim(x)),
    lambda d, x: x.reshape(-1, d.integer(1, 3)),
    lambda d, x: x.expand(d.integer(0, 3), *x.shape),
    lambda d, x: F.dropout(x, d.number()),
    lambda d, x: F.pad(
        x, [d.integer(-1, 3) for _ in range(d.choice(2, 4))], d.choice("constant", "reflect", "circular")
    ),
]


def chain(rng, folder):
    d = Draws(rng)

    def forward():
        x = d.tensor(
            *d.choice([d.choice(1, 2, 5), d.size(), d.size(), d.size()], [d.size(), d.choice(d.size(), 700)])
        )
        for _ in range(rng.randint(1, 5)):
            calls = ON_ANY + ON_MATRICES * (x.ndim >= 2) + ON_IMAGES * 3 * (x.ndim == 4)
            with contextlib.suppress(*REFUSALS):
                x = rng.choice(calls)(d, x)
            if x.numel() > 2**20:  # a long computation is no hang
                raise MemoryError
        return x

    with contextlib.suppress(*REFUSALS):
        if (way := rng.choice(["eager", "compiled", "step"])) == "step":
            optimizer = rng.choice([optim.SGD, optim.Adam])(
                [mlcore.nn.Parameter([0.0])], d.number(), weight_decay=d.number()
            )

            def loss():
                y = forward()
                optimizer.add_param_group({"params": d.leaves})
                return y.float().mean()

            mlcore.train_step(loss, optimizer, rng.choice([None, 1.0]))().item()
        else:
            y = mlcore.compile(forward)() if way == "compiled" else forward()
            y.numpy()
            y.backward(mlcore.ones_like(y))
