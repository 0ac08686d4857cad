"""The case table: mlcore's public functions and their gradients, against `mlcore.reference`."""

from . import conv, copy, elementwise, gemm, loss, norm, pool, reduce, update, warp, winograd
from .case import Case

CASES: list[Case] = [
    case
    for family in (gemm, conv, winograd, norm, pool, elementwise, reduce, copy, loss, update, warp)
    for case in family.cases()
]
