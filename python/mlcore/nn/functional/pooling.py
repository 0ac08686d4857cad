"""Pooling of images (n, c, h, w). The batch dimension is optional."""

from collections.abc import Sequence
from typing import Any

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor
from mlcore.nn import arguments
from mlcore.nn.arguments import Sizes
from mlcore.ops.pool import Pool, Windows, adaptive_windows, sliding_windows
from mlcore.tape import apply


def max_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    x = _images("max_pool2d", input)
    return _pool(x, True, _sliding(x, kernel_size, stride, padding, dilation, ceil_mode, False))


def avg_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    x = _images("avg_pool2d", input)
    return _pool(x, False, _sliding(x, kernel_size, stride, padding, 1, ceil_mode, count_include_pad))


def adaptive_avg_pool2d(input: Any, output_size: int | Sequence[int | None]) -> Tensor:
    """Averages down to `output_size`, in which None keeps a side as it is."""
    x = _images("adaptive_avg_pool2d", input)
    sides = x.shape[-2:]
    wanted: Any = output_size
    if isinstance(wanted, (tuple, list)) and len(wanted) == 2:
        wanted = [side if count is None else count for side, count in zip(sides, wanted)]
    return _pool(x, False, list(map(adaptive_windows, sides, arguments.sizes("output_size", wanted, 2, 1))))


def _images(function: str, input: Any) -> Tensor:
    x = as_tensor(input)
    if x.ndim not in (3, 4):
        raise ValueError(f"{function} takes (n, c, h, w) or (c, h, w), not {x.shape}")
    return x


def _sliding(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    counts_padding: bool,
) -> list[Windows]:
    axes = zip(
        x.shape[-2:],
        arguments.sizes("kernel_size", kernel, 2, 1),
        arguments.sizes("stride", kernel if stride is None else stride, 2, 1),
        arguments.sizes("padding", padding, 2, 0),
        arguments.sizes("dilation", dilation, 2, 1),
    )
    return [sliding_windows(*axis, bool(ceil_mode), bool(counts_padding)) for axis in axes]


def _pool(x: Tensor, takes_max: bool, windows: list[Windows]) -> Tensor:
    if x.ndim == 3:
        return _pool(x.unsqueeze(0), takes_max, windows).squeeze(0)
    return apply(Pool, (takes_max, *windows), x)
