"""Max and average pooling. The windows are worked out here, so the kernels know nothing of padding."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mlcore.compiler.spec import INT32, Shape, Spec
from mlcore.op import Gradients, Op
from mlcore.ops.conv import images
from mlcore.tape import apply

if TYPE_CHECKING:
    from mlcore._tensor import Tensor

MOST_WINDOWS = 2**22  # along one side, since each is listed


@dataclass(eq=False)
class Windows:
    """Along one axis: for each output, the first input, how many it takes, and an average's divisor."""

    spans: list[tuple[int, int, int]]
    dilation: int = 1

    def parameters(self) -> Shape:
        return self.dilation, *(n for span in self.spans for n in span)


@functools.lru_cache(maxsize=1024)
def sliding_windows(
    size: int, kernel: int, stride: int, padding: int, dilation: int, ceil_mode: bool, counts_padding: bool
) -> Windows:
    reach = (kernel - 1) * dilation + 1
    if padding > kernel // 2:
        raise ValueError(f"pooling: padding {padding} is more than half of kernel_size {kernel}")
    count = (size + 2 * padding - reach + (stride - 1 if ceil_mode else 0)) // stride + 1
    if (count - 1) * stride >= size + padding:  # the last window would start beyond the input
        count -= 1
    if count < 1 or size < 1:
        raise ValueError(f"pooling: a window of {reach} doesn't fit a side of {size} with padding {padding}")
    _check_count(count)
    spans = []
    for start in range(-padding, count * stride - padding, stride):
        inside = range(start if start >= 0 else start % dilation, min(start + reach, size), dilation)
        divisor = min(reach, size + padding - start) if counts_padding else len(inside)
        spans.append((inside.start, len(inside), divisor))
    return Windows(spans, dilation)


@functools.lru_cache(maxsize=1024)
def adaptive_windows(size: int, count: int) -> Windows:
    if size < 1:
        raise ValueError("adaptive pooling: the images are empty")
    _check_count(count)
    bounds = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return Windows([(start, stop - start, stop - start) for start, stop in bounds])


def _check_count(count: int) -> None:
    if count > MOST_WINDOWS:
        raise ValueError(f"pooling: an output side of {count:,} is over the limit of {MOST_WINDOWS:,}")


@dataclass
class _Pooling(Op):
    takes_max: bool
    rows: Windows
    columns: Windows

    def layouts(self, x: Spec, *winners: Spec) -> tuple[Spec, ...]:
        return images(x.shape), *winners

    def parameters(self, *inputs: Spec) -> Shape:
        return self.takes_max, *self.rows.parameters(), *self.columns.parameters()


class Pool(_Pooling):
    kernel = "pool"

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        if x.shape[2] * x.shape[3] >= 2**31:
            raise ValueError(f"pooling: images of shape {x.shape[2:]} have 2^31 pixels or more")
        y = images((*x.shape[:2], len(self.rows.spans), len(self.columns.spans)))
        return (y, y.compact(INT32)) if self.takes_max else (y,)  # with each maximum's pixel

    def gradient(self, dy: Tensor, outputs: Sequence[Tensor], x: Tensor) -> Gradients:
        return (apply(PoolGradient, (self.takes_max, self.rows, self.columns, x.shape), dy, *outputs[1:]),)


@dataclass
class PoolGradient(_Pooling):
    shape: Shape
    kernel = "pool_gradient"

    def infer(self, dy: Spec, *winners: Spec) -> tuple[Spec]:
        return (images(self.shape),)
