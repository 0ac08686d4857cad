"""PyTorch at its best: channels-last, with the fused optimizer. The harness tunes its allocator."""

from typing import Any

import torch
from torch import nn

from bench.libraries.sequential import network, plain_loop
from bench.workloads import LEARNING_RATE, MOMENTUM, Batches, Step, Workload
from mlcore.selftest.runners import Array, TensorRunner
from mlcore.selftest.timing import Run


class TorchRunner(TensorRunner):
    def conv2d_weight(self, values: Any, groups: int) -> Any:
        return values.requires_grad_()  # already channels-last

    def sgd(self, *arrays: Array, **options: float) -> Run:
        return super().sgd(*arrays, fused=True, **options)


RUNNER = TorchRunner(torch)


def describe() -> str:
    capability = torch.backends.cpu.get_cpu_capability()
    return f"PyTorch {torch.__version__}, {capability}, threads: {torch.get_num_threads()}"


def build(workload: Workload) -> nn.Module:
    model: nn.Module = network(nn, workload).to(memory_format=torch.channels_last)
    return model


def batches(workload: Workload) -> Batches:
    if len(workload.input_shape) == 1:
        return workload.batches()
    return workload.batches(lambda x: torch.from_numpy(x).to(memory_format=torch.channels_last).numpy())


def training_step(model: nn.Module, compiled: bool) -> Step:
    def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(x), y)

    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=MOMENTUM, fused=True)
    return plain_loop(torch.compile(loss_of) if compiled else loss_of, optimizer, torch.from_numpy)
