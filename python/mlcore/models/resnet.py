"""Residual networks (He et al. 2016), with torchvision's parameter names."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from mlcore import nn
from mlcore._tensor import Tensor
from mlcore.models.pretrained import Preprocessing
from mlcore.nn import arguments
from mlcore.nn import functional as F

Shortcut = Callable[[int, int, int], nn.Module]  # from the channels in and out, and the stride


def _conv(ins: int, outs: int, side: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(ins, outs, side, stride, padding=side // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def projection(ins: int, outs: int, stride: int) -> nn.Module:
    return nn.Sequential(_conv(ins, outs, 1, stride), nn.BatchNorm2d(outs))


class ZeroPadding(nn.Module):
    """The paper's shortcut for CIFAR-10, which has no weights: it skips pixels, and adds channels of zeros."""

    def __init__(self, ins: int, outs: int, stride: int) -> None:
        self.added, self.stride = outs - ins, stride

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, 0, self.added))


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, ins: int, width: int, stride: int, shortcut: Shortcut) -> None:
        self.conv1, self.bn1 = _conv(ins, width, 3, stride), nn.BatchNorm2d(width)
        self.relu = nn.ReLU()
        self.conv2, self.bn2 = _conv(width, width, 3), nn.BatchNorm2d(width)
        self.downsample = shortcut(ins, width, stride) if stride > 1 or ins != width else None

    def forward(self, x: Tensor) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """The stride is in the 3x3 convolution, as in torchvision."""

    expansion = 4

    def __init__(self, ins: int, width: int, stride: int, shortcut: Shortcut) -> None:
        outs = width * self.expansion
        self.conv1, self.bn1 = _conv(ins, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, outs, 1), nn.BatchNorm2d(outs)
        self.relu = nn.ReLU()
        self.downsample = shortcut(ins, outs, stride) if stride > 1 or ins != outs else None

    def forward(self, x: Tensor) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Sequential):
    """A stem, stages of blocks that each halve the side and double the width, and a linear head called `fc`."""

    preprocessing: Preprocessing | None = None  # what pretrained weights expect of a photo

    def __init__(
        self,
        stem: nn.Conv2d,
        pools: bool,
        block: type[BasicBlock | Bottleneck],
        depths: Sequence[int],
        num_classes: int,
        shortcut: Shortcut = projection,
    ) -> None:
        channels = stem.out_channels
        layers: dict[str, nn.Module] = {"conv1": stem, "bn1": nn.BatchNorm2d(channels), "relu": nn.ReLU()}
        if pools:
            layers["maxpool"] = nn.MaxPool2d(3, stride=2, padding=1)
        for stage, depth in enumerate(depths):
            width = stem.out_channels << stage
            layers[f"layer{stage + 1}"] = blocks = nn.Sequential()
            for i in range(depth):
                blocks.append(block(channels, width, 2 if stage and not i else 1, shortcut))
                channels = width * block.expansion
        head = {
            "avgpool": nn.AdaptiveAvgPool2d(1),
            "flatten": nn.Flatten(),
            "fc": nn.Linear(channels, num_classes),
        }
        super().__init__(layers | head)


def resnet20(num_classes: int = 10, in_channels: int = 3, shortcut: str = "projection") -> nn.Module:
    shortcuts: dict[str, Shortcut] = {"projection": projection, "zero-padding": ZeroPadding}
    arguments.choice("shortcut", shortcut, list(shortcuts))
    return ResNet(_conv(in_channels, 16, 3), False, BasicBlock, (3, 3, 3), num_classes, shortcuts[shortcut])


def _for_photos(
    block: type[BasicBlock | Bottleneck], depths: Sequence[int], num_classes: int = 1000, in_channels: int = 3
) -> nn.Module:
    return ResNet(_conv(in_channels, 64, 7, 2), True, block, depths, num_classes)


resnet18 = functools.partial(_for_photos, BasicBlock, (2, 2, 2, 2))
resnet34 = functools.partial(_for_photos, BasicBlock, (3, 4, 6, 3))
resnet50 = functools.partial(_for_photos, Bottleneck, (3, 4, 6, 3))
