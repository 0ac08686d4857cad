"""Train small and medium neural networks fast, on native kernels."""

import importlib
from typing import TYPE_CHECKING, Any

# The tensor layer's modules refer to one another, and load in this order alone.
from mlcore._tensor import Tensor  # isort: skip

from mlcore import cuda, device, distributed, nn, optim
from mlcore.compiled import compile
from mlcore.compiler.spec import BOOL as bool
from mlcore.compiler.spec import FLOAT32 as float32
from mlcore.compiler.spec import INT64 as int64
from mlcore.compiler.spec import INT64 as long
from mlcore.creation import (
    arange,
    full,
    ones,
    ones_like,
    rand,
    randn,
    randn_like,
    randperm,
    tensor,
    zeros,
    zeros_like,
)
from mlcore.device import get_default_device, get_num_threads, set_default_device, set_num_threads
from mlcore.dlpack import from_dlpack
from mlcore.methods import (
    abs,
    argmax,
    argmin,
    clamp,
    cos,
    exp,
    flatten,
    log,
    max,
    mean,
    min,
    relu,
    sigmoid,
    sin,
    softmax,
    sqrt,
    sum,
    tanh,
)
from mlcore.ops.copy import cat, stack
from mlcore.ops.elementwise import where
from mlcore.ops.matmul import matmul
from mlcore.random import manual_seed
from mlcore.tape import enable_grad, is_grad_enabled, no_grad
from mlcore.train import History, Trainer, train_step

if TYPE_CHECKING:
    from mlcore.analysis import (
        apply_corrections,
        diagnose,
        error_sheet,
        evaluate,
        suspect_labels,
        tally_errors,
    )
    from mlcore.estimators import Classifier, Regressor
    from mlcore.export import export_onnx
    from mlcore.saving import load, save

__version__ = "0.1.0"

__all__ = [
    "Classifier",
    "History",
    "Regressor",
    "Tensor",
    "Trainer",
    "abs",
    "apply_corrections",
    "arange",
    "argmax",
    "argmin",
    "bool",
    "cat",
    "clamp",
    "compile",
    "cos",
    "cuda",
    "device",
    "diagnose",
    "distributed",
    "enable_grad",
    "error_sheet",
    "evaluate",
    "exp",
    "export_onnx",
    "flatten",
    "float32",
    "from_dlpack",
    "full",
    "get_default_device",
    "get_num_threads",
    "int64",
    "is_grad_enabled",
    "load",
    "log",
    "long",
    "manual_seed",
    "matmul",
    "max",
    "mean",
    "min",
    "nn",
    "no_grad",
    "ones",
    "ones_like",
    "optim",
    "rand",
    "randn",
    "randn_like",
    "randperm",
    "relu",
    "save",
    "set_default_device",
    "set_num_threads",
    "sigmoid",
    "sin",
    "softmax",
    "sqrt",
    "stack",
    "sum",
    "suspect_labels",
    "tally_errors",
    "tanh",
    "tensor",
    "train_step",
    "where",
    "zeros",
    "zeros_like",
]

# These load on first use, to keep the import quick.
_LAZY_MODULES = ("analysis", "data", "estimators", "export", "files", "models", "reference")
_LAZY_NAMES = {  # with their modules
    "Classifier": "estimators",
    "Regressor": "estimators",
    "apply_corrections": "analysis",
    "diagnose": "analysis",
    "error_sheet": "analysis",
    "evaluate": "analysis",
    "export_onnx": "export",
    "load": "saving",
    "save": "saving",
    "suspect_labels": "analysis",
    "tally_errors": "analysis",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"mlcore.{name}")
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"mlcore.{_LAZY_NAMES[name]}"), name)
    raise AttributeError(f"module 'mlcore' has no attribute {name!r}")
