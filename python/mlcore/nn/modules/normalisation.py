"""Batch normalisation."""

import contextlib
from collections.abc import Iterator
from typing import Any

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor, ones, tensor, zeros
from mlcore.nn import arguments
from mlcore.nn import functional as F
from mlcore.nn.module import Module
from mlcore.nn.parameter import Parameter


class BatchNorm(Module):
    """With `momentum=None` the running statistics are plain means over all batches so far."""

    _ranks: tuple[int, ...]
    _allows_single_values = False

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        self.num_features = channels = arguments.integer("num_features", num_features, 1)
        self.momentum = None if momentum is None else arguments.fraction("momentum", momentum)
        self.eps, self.affine, self.track_running_stats = eps, affine, track_running_stats
        self.weight = Parameter(ones(channels)) if affine else None
        self.bias = Parameter(zeros(channels)) if affine else None
        for name, start in (
            ("running_mean", zeros(channels)),
            ("running_var", ones(channels)),
            ("num_batches_tracked", tensor(0)),
        ):
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, input: Any) -> Tensor:
        x = as_tensor(input)
        if x.ndim not in self._ranks:
            raise ValueError(
                f"{type(self).__name__} takes {' or '.join(map(str, self._ranks))} dimensions, not shape {x.shape}"
            )
        is_exempt = self._allows_single_values and x.numel() == self.num_features
        uses_batch = self.running_mean is None or (self.training and not self._frozen and not is_exempt)
        tracks = self.track_running_stats and self.running_mean is not None
        mean, variance = (self.running_mean, self.running_var) if tracks or not uses_batch else (None, None)
        count = self.num_batches_tracked + 1 if tracks and uses_batch else None
        momentum = 1 / count if count is not None and self.momentum is None else self.momentum
        y = F.batch_norm(x, mean, variance, self.weight, self.bias, uses_batch, momentum, self.eps)
        if count is not None:
            self.num_batches_tracked.copy_(count)
        return y

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, track_running_stats={self.track_running_stats}"
        )


@contextlib.contextmanager
def allowing_single_values(model: Module) -> Iterator[None]:
    """Inside, a batch of one value for each channel, which has no variance, uses the running statistics."""
    norms = [x for x in model.modules() if isinstance(x, BatchNorm) and not x._allows_single_values]
    for norm in norms:
        norm._allows_single_values = True
    try:
        yield
    finally:
        for norm in norms:
            del norm._allows_single_values


class BatchNorm1d(BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    _ranks = (4,)
