"""PyTorch on the GPU at its best: cuDNN's timed choices, the fused optimizer, and the step in a CUDA graph."""

import copy
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import nn

from bench.libraries.sequential import network, plain_loop
from bench.libraries.torch import RUNNER
from bench.workloads import LEARNING_RATE, MOMENTUM, Batches, Step, Workload
from mlcore.selftest.runners import Array
from mlcore.selftest.timing import median_seconds

__all__ = ["RUNNER"]

torch.backends.cudnn.benchmark = True
finish = torch.cuda.synchronize


def describe() -> str:
    return f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"


def use_precision(name: str) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = name != "float32"
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    torch.set_autocast_cache_enabled(False)  # a cached copy of a weight would go stale
    torch.set_autocast_enabled("cuda", name == "bf16")


def kernel_context() -> Any:
    """What makes the operands of single kernels. A default device would slow every later call down."""
    return torch.device("cuda")


def build(workload: Workload) -> tuple[nn.Module, Workload]:
    return network(nn, workload).cuda(), workload


def batches(workload: Workload) -> Batches:
    return workload.batches()


def training_step(built: tuple[nn.Module, Workload], compiled: bool) -> Step:
    """The quickest of the layouts and, for a graph, of the two ways to send a batch."""
    model, workload = built
    batch = next(workload.batches())
    layouts = [torch.contiguous_format, torch.channels_last][: 1 + (len(workload.input_shape) > 1)]
    steps = []
    for layout, pins in product(layouts, [False, True][: 1 + compiled]):
        twin = copy.deepcopy(model).to(memory_format=layout)
        optimizer = torch.optim.SGD(twin.parameters(), LEARNING_RATE, momentum=MOMENTUM, fused=True)

        def loss_of(x: torch.Tensor, y: torch.Tensor, twin: nn.Module = twin) -> torch.Tensor:
            return nn.functional.cross_entropy(twin(x), y)

        step = (
            _graphed(loss_of, optimizer, batch, pins)
            if compiled
            else plain_loop(loss_of, optimizer, lambda array: torch.from_numpy(array).cuda())
        )
        step(*batch)
        steps.append((median_seconds(lambda step=step: step(*batch), 0.05), step))  # type: ignore[misc]
    return min(steps, key=lambda timed: timed[0])[1]


def _graphed(loss_of: Callable[..., Any], optimizer: Any, batch: tuple[Array, Array], pins: bool) -> Step:
    """If it `pins`, a batch goes to pinned memory, and the graph makes the copy from there."""
    inputs = [torch.from_numpy(array).cuda() for array in batch]
    targets = [x.cpu().pin_memory() for x in inputs] if pins else inputs

    def train() -> Any:
        for x, pinned in zip(inputs, targets if pins else ()):
            x.copy_(pinned, non_blocking=True)
        loss = loss_of(*inputs)
        loss.backward()
        optimizer.step()
        return loss

    finish()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            train()
            optimizer.zero_grad()
    finish()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = train()

    def step(*arrays: Array) -> float:
        for target, array in zip(targets, arrays):
            target.copy_(torch.from_numpy(array), non_blocking=True)
        graph.replay()
        return float(loss.item())

    step.keeps_alive = train  # type: ignore[attr-defined]  # the graph holds only the tensors' addresses
    return step
