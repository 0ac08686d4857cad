"""Layers, losses and networks, with PyTorch's names and arguments."""

from mlcore.nn import functional, init, utils
from mlcore.nn.module import Module
from mlcore.nn.modules.activations import (
    GELU,
    Dropout,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from mlcore.nn.modules.containers import ModuleList, Sequential
from mlcore.nn.modules.layers import Conv1d, Conv2d, ConvTranspose2d, Embedding, Linear
from mlcore.nn.modules.losses import BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, L1Loss, MSELoss, NLLLoss
from mlcore.nn.modules.normalisation import BatchNorm1d, BatchNorm2d
from mlcore.nn.modules.shapes import (
    AdaptiveAvgPool2d,
    AvgPool2d,
    CircularPad2d,
    ConstantPad2d,
    Flatten,
    Identity,
    MaxPool2d,
    ReflectionPad2d,
    ReplicationPad2d,
    ZeroPad2d,
)
from mlcore.nn.parameter import Parameter

__all__ = [
    "GELU",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "CircularPad2d",
    "ConstantPad2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "ReflectionPad2d",
    "ReplicationPad2d",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "ZeroPad2d",
    "functional",
    "init",
    "utils",
]
