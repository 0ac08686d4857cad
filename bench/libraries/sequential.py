"""The network and the plain loop, which are the same code in mlcore and in PyTorch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from bench.workloads import Step, Workload
from mlcore.selftest.runners import Array


def network(nn: ModuleType, workload: Workload) -> Any:
    activation = {"relu": lambda: nn.ReLU(inplace=True), "sigmoid": nn.Sigmoid}[workload.activation]
    layers = []
    for inputs, conv in workload.conv_layers():
        layers += [nn.Conv2d(inputs, conv.channels, conv.kernel, padding=conv.padding)]
        layers += [activation(), nn.MaxPool2d(2)]
    if workload.convs:
        layers.append(nn.Flatten())
    for inputs, outputs in workload.dense_layers():
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])  # the logits get no activation


def plain_loop(loss_of: Callable[[Any, Any], Any], optimizer: Any, to_tensor: Callable[[Array], Any]) -> Step:
    def step(x: Array, y: Array) -> float:
        optimizer.zero_grad()
        loss = loss_of(to_tensor(x), to_tensor(y))
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
