"""The training workloads, as plain data from which each library builds its own network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, pairwise
from random import Random
from typing import NamedTuple

import numpy as np

from mlcore.selftest.runners import Array

Batches = Iterator[tuple[Array, Array]]
Step = Callable[[Array, Array], float]

# A step's time doesn't depend on the rate. At a low one no unit dies, so no velocity decays into subnormals.
LEARNING_RATE = 1e-5
MOMENTUM = 0.9


class Conv(NamedTuple):
    """A convolution, followed by the activation and a 2x2 max pool."""

    channels: int
    kernel: int
    padding: int


class Trunk(NamedTuple):
    """A ResNet of basic blocks with projection shortcuts, up to its global average pool."""

    widths: tuple[int, ...]  # by stage
    depth: int  # blocks in a stage
    for_photos: bool  # the stem is a strided 7x7 convolution and a max pool, and not a 3x3 convolution

    def blocks(self) -> list[tuple[int, int, int]]:
        """The channels in and out, and the stride."""
        outs = [width for width in self.widths for _ in range(self.depth)]
        return [(ins, out, 1 if ins == out else 2) for ins, out in pairwise([outs[0], *outs])]


@dataclass(frozen=True)
class Workload:
    """Convolutions or a ResNet's trunk, then dense layers, trained on cross-entropy by SGD with momentum."""

    name: str
    target: float  # times the fastest peer
    batch: int
    input_shape: tuple[int, ...]  # (features,) or (channels, side, side)
    hidden: tuple[int, ...]
    classes: int
    activation: str = "relu"
    convs: tuple[Conv, ...] = ()
    trunk: Trunk | None = None

    def conv_layers(self) -> list[tuple[int, Conv]]:
        """Each convolution with its number of input channels."""
        inputs = [self.input_shape[0], *(conv.channels for conv in self.convs)]
        return list(zip(inputs, self.convs, strict=False))

    def dense_layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each dense layer."""
        if self.trunk:
            return [(self.trunk.widths[-1], self.classes)]
        channels, side = self.input_shape[0], self.input_shape[-1] if self.convs else 1
        for conv in self.convs:
            channels, side = conv.channels, (side + 2 * conv.padding - conv.kernel + 1) // 2
        return list(pairwise([channels * side * side, *self.hidden, self.classes]))

    def describe(self) -> str:
        if self.trunk:
            return f"widths {'-'.join(map(str, self.trunk.widths))}, side {self.input_shape[-1]}, batch {self.batch}"
        convs = [f"conv {inputs}-{conv.channels}" for inputs, conv in self.conv_layers()]
        dense = "-".join(map(str, [self.dense_layers()[0][0], *self.hidden, self.classes]))
        return ", ".join([*convs, dense, f"batch {self.batch}"])

    def varied(self, seed: int) -> "Workload":
        """The same kind of network, with each width and the batch size scaled by 0.7 to 1.4."""
        rng = Random(f"{self.name} {seed}")

        def vary(size: int) -> int:
            return round(size * 2 ** rng.uniform(-0.5, 0.5))

        if self.trunk:
            side, width = vary(self.input_shape[-1]), vary(self.trunk.widths[0])
            trunk = self.trunk._replace(
                widths=tuple(width << stage for stage in range(len(self.trunk.widths)))
            )
            return replace(self, batch=vary(self.batch), input_shape=(3, side, side), trunk=trunk)
        return replace(
            self,
            batch=vary(self.batch),
            input_shape=self.input_shape if self.convs else (vary(self.input_shape[0]),),
            hidden=tuple(map(vary, self.hidden)),
            convs=tuple(conv._replace(channels=vary(conv.channels)) for conv in self.convs),
        )

    def batches(self, arrange: Callable[[Array], Array] = np.asarray) -> Batches:
        """Endless NumPy batches, whose inputs `arrange` has put from NCHW into a library's layout beforehand.

        Inputs and labels cycle with coprime periods, so a row's label keeps changing and can't be learnt.
        """
        rng = np.random.default_rng(0)
        shape = self.batch, *self.input_shape
        inputs = [arrange(rng.random(shape, dtype=np.float32)) for _ in range(2 if self.trunk else 8)]
        labels = [rng.integers(self.classes, size=self.batch) for _ in range(61)]
        return zip(cycle(inputs), cycle(labels))


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("tabular", 2.5, 32, (57,), (64, 64), 2),
        Workload("mlp", 2.0, 128, (784,), (256,), 10, "sigmoid"),
        Workload("wide-mlp", 1.3, 256, (1024,), (1024, 1024, 1024), 10),
        Workload("lenet5", 3.0, 128, (1, 28, 28), (120, 84), 10, convs=(Conv(6, 5, 2), Conv(16, 5, 0))),
        Workload("convnet", 2.5, 128, (1, 28, 28), (128,), 10, convs=(Conv(32, 3, 1), Conv(64, 3, 1))),
        Workload("resnet20", 2.5, 128, (3, 32, 32), (), 10, trunk=Trunk((16, 32, 64), 3, False)),
        Workload("resnet18", 2.0, 16, (3, 224, 224), (), 1000, trunk=Trunk((64, 128, 256, 512), 2, True)),
    ]
}
