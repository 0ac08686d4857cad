"""Tensor methods as functions, as PyTorch has them. They take arrays too."""

import functools
from collections.abc import Callable
from typing import Any

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor


def _function(name: str) -> Callable[..., Any]:
    method = getattr(Tensor, name)

    @functools.wraps(method, assigned=("__doc__",))
    def function(input: Any, *arguments: Any, **keywords: Any) -> Any:
        return method(as_tensor(input), *arguments, **keywords)

    function.__name__ = function.__qualname__ = name
    return function


abs = _function("abs")
argmax = _function("argmax")
argmin = _function("argmin")
clamp = _function("clamp")
cos = _function("cos")
exp = _function("exp")
flatten = _function("flatten")
log = _function("log")
max = _function("max")
mean = _function("mean")
min = _function("min")
relu = _function("relu")
sigmoid = _function("sigmoid")
sin = _function("sin")
softmax = _function("softmax")
sqrt = _function("sqrt")
sum = _function("sum")
tanh = _function("tanh")
