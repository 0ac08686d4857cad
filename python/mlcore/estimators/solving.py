"""Fitting one linear model by L-BFGS, with the penalty that suits the held-out rows.

Gradient descent would stop far short wherever columns are correlated.
"""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np
from scipy import optimize, sparse
from threadpoolctl import ThreadpoolController

from mlcore import nn
from mlcore.creation import Array, tensor
from mlcore.estimators.inputs import Recipe, Rows, outputs_of, pieces
from mlcore.estimators.training import Data, Trained
from mlcore.nn import Module

_PENALTIES = 1000 / 5.0 ** np.arange(9)  # on the summed loss. Each solution is the start for the next
_HOPELESS = 1.05  # times the lowest validation loss: a weaker penalty would only do worse

_libraries = ThreadpoolController()


def solve(
    recipe: Recipe, data: Data, held_out: Array, seconds: float, report: Callable[[float], None]
) -> Trained:
    """As `training.train`, for a body that is one Linear. An epoch is an iteration, for each penalty."""
    training, validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    deadline = monotonic() + seconds
    front, targets = recipe.front(training).eval(), data.targets
    x, y, weights = _expanded(front, data.rows, training), data.y[training], data.weights[training]
    x_held = _expanded(front, data.rows, validation) if len(validation) else None
    body = recipe.body(x.shape[1:], targets.constant(y, weights))
    shares = weights / weights.sum(dtype=np.float64)

    def split(flat: Array) -> Array:
        """(features + 1, outputs): the weights, and then the biases."""
        return flat.reshape(-1, targets.outputs).astype(np.float32)

    def objective(flat: Array, l2: float) -> tuple[float, Array]:
        table, penalised = split(flat), flat[: -targets.outputs]
        loss, slopes = targets.descent(x @ table[:-1] + table[-1], y, shares)
        gradient = np.append((x.T @ slopes.astype(np.float32)).ravel() + l2 * penalised, slopes.sum(0))
        return loss + l2 / 2 * float(penalised @ penalised), gradient

    def watch_clock(_: Any) -> None:
        if monotonic() >= deadline:
            raise StopIteration

    penalties, given = _PENALTIES / y.size, recipe.l2
    if given is None and x_held is None:
        given = 1 / y.size  # scikit-learn's default
    if given is not None:
        penalties = np.append(penalties[penalties > given], given)
    best = flat = np.append(body.weight.numpy().T, body.bias.numpy()).astype(np.float64)
    lowest, epochs, best_epoch, kept = math.inf, 0, 0, np.empty(0)
    options = {"maxiter": recipe.epochs, "maxls": 10, "ftol": 1e-8, "gtol": 1e-5}
    with _libraries.limit(limits=1, user_api="blas"):  # its idle threads would spin against mlcore's
        for done, l2 in enumerate(penalties, 1):
            found = optimize.minimize(
                objective, flat, (l2,), "L-BFGS-B", True, callback=watch_clock, options=options
            )
            flat, epochs, error, predictions = found.x, epochs + int(found.nit), 0.0, kept
            if x_held is not None:
                predictions = targets.link(tensor(x_held @ split(flat)[:-1] + split(flat)[-1])).numpy()
                error = data.loss(predictions, validation)
            if error < lowest or done == 1 or given is not None:
                lowest, best, best_epoch, kept = error, flat, epochs, predictions
            report(done / len(penalties))
            if (was_hurried := monotonic() >= deadline) or error > _HOPELESS * lowest:
                break
    body.load_state_dict({"weight": split(best)[:-1].T, "bias": split(best)[-1]})
    return Trained(nn.Sequential(front, body).eval(), best_epoch, kept, was_hurried)


def _expanded(front: Module, rows: Rows, numbers: Array) -> Any:
    """The front's outputs: a sparse matrix if they are mostly zeros, so they never take much more room than `rows`."""
    if sparse.issparse(rows):  # this front only scales, and makes gaps 0
        scaled = sparse.csr_array(
            rows[numbers].multiply(front(np.ones((1, rows.shape[1]), np.float32)).numpy())
        )
        scaled.data[~np.isfinite(scaled.data)] = 0
        return scaled
    width = outputs_of(front, rows, numbers[:1], 1).shape[1]
    size = max(1, 2**19 // width)
    if width <= 3 * math.prod(rows.shape[1:]):
        return outputs_of(front, rows, numbers, size)
    blocks = [sparse.csr_array(outputs_of(front, rows, piece, size)) for piece in pieces(numbers, size)]
    return sparse.vstack(blocks, "csr")
