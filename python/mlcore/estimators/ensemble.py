"""Several networks as one: each recipe is trained on each fold, and the held-out rows say how to mix them."""

import itertools
from collections.abc import Sequence
from time import monotonic
from typing import Any

import numpy as np
from scipy.special import softmax
from tqdm import tqdm

from mlcore import nn
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.estimators import folds
from mlcore.estimators.inputs import Recipe, Rows, outputs_of, piece_size, pieces
from mlcore.estimators.solving import solve
from mlcore.estimators.summary import Candidate
from mlcore.estimators.targets import Targets
from mlcore.estimators.training import Data, Trained, train
from mlcore.nn import Module

_LEAST_SHARE = 0.05


class Ensemble(Module):
    """Encoded rows -> the weighted mean of the members' predictions. A member is Sequential(front, body)."""

    trunk: Module | None = None  # comes before them all

    def __init__(self, members: Sequence[Module], shares: Sequence[float], targets: Targets) -> None:
        self.members, self.shares, self.targets = nn.ModuleList(members), list(shares), targets
        self.eval()

    def forward(self, x: Any) -> Tensor:
        x = x if self.trunk is None else self.trunk(x)
        first, *others = [self.targets.link(one(x)) * share for one, share in zip(self.members, self.shares)]
        return sum(others, first)

    def predict(self, rows: Rows) -> Array:
        """A table's batches are filled to one size, so a row's bits don't depend on how many come with it."""
        count, size = rows.shape[0], piece_size(rows)
        filler = -count % size if len(rows.shape) == 2 else 0
        return outputs_of(self, rows, np.arange(count + filler) % count, size)[:count]


def features_of(trunk: Module, rows: Rows, verbose: bool) -> Array:
    size, done = piece_size(rows), []
    with tqdm(total=rows.shape[0], disable=not verbose, desc="reading", unit="image", mininterval=0.5) as bar:
        for numbers in pieces(np.arange(rows.shape[0]), size):
            done.append(outputs_of(trunk, rows, numbers, size))
            bar.update(len(numbers))
    return np.concatenate(done)


def fit(
    recipes: Sequence[Recipe], data: Data, deadline: float, verbose: bool
) -> tuple[Ensemble, list[Candidate], bool]:
    """The last result is whether the deadline cut training short."""
    fold_of = folds.assign(data.rows, data.targets.strata(data.y, data.weights))
    validates = fold_of.max() != folds.NEVER
    count = min(recipe.folds for recipe in recipes) if validates else 1
    trained: list[list[Trained]] = [[] for _ in recipes]
    total, layout = count * len(recipes), "training: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, disable=not verbose, bar_format=layout, mininterval=0.5) as bar:
        for done, (fold, i) in enumerate(itertools.product(range(count), range(len(recipes)))):
            now = monotonic()
            if now >= deadline and fold and not i:
                break

            def report(part: float, done: int = done) -> None:
                bar.update(min(done + part, total - 1e-6) - bar.n)

            share = (deadline - now) / (total - done)
            method = solve if recipes[i].is_linear else train
            trained[i].append(method(recipes[i], data, fold_of == fold, now + share, report))
            report(1)
    finished = len(trained[0])
    losses: list[float | None] = [None] * len(recipes)
    shares = np.full(len(recipes), 1 / len(recipes))
    if validates:
        rows = np.concatenate([np.flatnonzero(fold_of == fold) for fold in range(finished)])
        predictions = [np.concatenate([one.predictions for one in runs]) for runs in trained]
        shares, losses = _mix(np.stack(predictions), data, rows)
    members = [(one.network, float(s) / finished) for runs, s in zip(trained, shares) if s for one in runs]
    candidates = [
        Candidate(recipe.name, float(share), loss, [one.best_epoch for one in runs])
        for recipe, share, loss, runs in zip(recipes, shares, losses, trained)
    ]
    was_hurried = finished < count or any(one.was_hurried for runs in trained for one in runs)
    networks, weights = zip(*members)
    return Ensemble(networks, weights, data.targets), candidates, was_hurried


def _mix(predictions: Array, data: Data, rows: Array) -> tuple[Array, list[float | None]]:
    """Each recipe's share and its own loss, from its predictions for held-out rows.

    The shares are the mean of all mixtures in tenths, weighted by likelihood. With many rows that is the best
    mixture, and with few it stays near an even one, and doesn't chase noise.
    """

    def loss(mixture: Array) -> float:
        return data.loss(np.tensordot(mixture.astype(np.float32), predictions, 1), rows)

    tenths = np.array(list(itertools.product(range(11), repeat=len(predictions))))
    mixtures = tenths[tenths.sum(1) == 10] / 10
    weights = data.weights[rows].astype(np.float64)
    evidence = weights.sum() ** 2 / np.square(weights).sum()  # in cells
    shares = softmax(-evidence * data.targets.surprise(np.array([loss(one) for one in mixtures]))) @ mixtures
    shares[shares < _LEAST_SHARE] = 0
    return shares / shares.sum(), [loss(alone) for alone in np.eye(len(predictions))]
