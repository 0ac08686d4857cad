"""The network and the plain loop, which are the same code in mlcore and in PyTorch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from bench.workloads import Step, Trunk, Workload
from mlcore.selftest.runners import Array


def network(nn: ModuleType, workload: Workload) -> Any:
    activation = {"relu": lambda: nn.ReLU(inplace=True), "sigmoid": nn.Sigmoid}[workload.activation]
    layers = _trunk(nn, workload.trunk) if workload.trunk else []
    for inputs, conv in workload.conv_layers():
        layers += [nn.Conv2d(inputs, conv.channels, conv.kernel, padding=conv.padding)]
        layers += [activation(), nn.MaxPool2d(2)]
    if workload.convs:
        layers.append(nn.Flatten())
    for inputs, outputs in workload.dense_layers():
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])  # the logits get no activation


def _trunk(nn: Any, trunk: Trunk) -> list[Any]:
    def normalised(ins: int, outs: int, side: int, stride: int = 1) -> list[Any]:
        return [nn.Conv2d(ins, outs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outs)]

    class Block(nn.Module):  # type: ignore[misc]
        def __init__(self, ins: int, outs: int, stride: int) -> None:
            super().__init__()
            self.relu = nn.ReLU(inplace=True)
            self.branch = nn.Sequential(
                *normalised(ins, outs, 3, stride), self.relu, *normalised(outs, outs, 3)
            )
            self.shortcut = nn.Sequential(*normalised(ins, outs, 1, stride)) if stride > 1 else nn.Identity()

        def forward(self, x: Any) -> Any:
            y = self.branch(x)
            y += self.shortcut(x)
            return self.relu(y)

    if trunk.for_photos:
        stem = [*normalised(3, trunk.widths[0], 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    else:
        stem = [*normalised(3, trunk.widths[0], 3), nn.ReLU(inplace=True)]
    return [*stem, *(Block(*block) for block in trunk.blocks()), nn.AdaptiveAvgPool2d(1), nn.Flatten()]


def plain_loop(loss_of: Callable[[Any, Any], Any], optimizer: Any, to_tensor: Callable[[Array], Any]) -> Step:
    def step(x: Array, y: Array) -> float:
        optimizer.zero_grad()
        loss = loss_of(to_tensor(x), to_tensor(y))
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
