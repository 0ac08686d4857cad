"""Gradient clipping."""

import math
from collections.abc import Iterable, Iterator, Sequence

from mlcore._tensor import Tensor
from mlcore.compiled import compile
from mlcore.creation import guest
from mlcore.ops.copy import stack
from mlcore.ops.elementwise import scalar, where
from mlcore.tape import no_grad

__all__ = ["clip_grad_norm_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down so that, taken as one vector, their norm is at most `max_norm`.

    Returns the norm that they had.
    """
    if not (max_norm >= 0 and norm_type > 0):
        raise ValueError(f"max_norm must be 0 or more and norm_type above 0, not {max_norm} and {norm_type}")
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not tensors and isinstance(parameters, Iterator):
        raise ValueError(
            "clip_grad_norm_ got a generator that has run dry: call model.parameters() each time"
        )
    gradients = [x.grad for x in dict.fromkeys(tensors) if x.grad is not None]
    with no_grad():
        norm, scale = compile(clipping)(gradients, scalar(max_norm), float(norm_type))
        if error_if_nonfinite and not math.isfinite(norm):
            raise RuntimeError(f"the gradients' norm is {norm}, so they can't be clipped")
        if float(scale) != 1:
            for gradient in gradients:
                gradient.mul_(scale)
    return norm


def clipping(gradients: Sequence[Tensor], max_norm: Tensor, norm_type: float = 2.0) -> tuple[Tensor, Tensor]:
    """The gradients' joint norm, and the factor that brings it within `max_norm`."""
    gradients = [gradient for gradient in gradients if gradient.numel()] or [guest([0.0])]
    if norm_type == math.inf:
        norm = stack([gradient.abs().max() for gradient in gradients]).max()
    else:
        powers = [
            gradient * gradient if norm_type == 2 else gradient.abs() ** norm_type for gradient in gradients
        ]
        norm = stack([power.sum() for power in powers]).sum() ** (1 / norm_type)
    scale = max_norm / (norm + 1e-6)
    return norm, where(scale > 1, 1.0, scale)
