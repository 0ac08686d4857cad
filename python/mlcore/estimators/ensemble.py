"""Several networks as one: each recipe is trained on each fold, and the held-out rows say how to mix them."""

import itertools
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

import numpy as np
from scipy.special import softmax
from tqdm import tqdm

from mlcore import nn, random
from mlcore._tensor import Tensor
from mlcore.creation import Array
from mlcore.estimators import folds
from mlcore.estimators.inputs import Recipe, Rows, in_shares, outputs_of, piece_size, pieces
from mlcore.estimators.run import Run
from mlcore.estimators.solving import solve
from mlcore.estimators.summary import Candidate
from mlcore.estimators.targets import Targets
from mlcore.estimators.training import Data, Trained, build, train
from mlcore.nn import Module

_LEAST_SHARE = 0.05
_HEAD_TIME = 0.1  # of the time that the features took: an untrained head would waste them


class Ensemble(Module):
    """Encoded rows -> the weighted mean of the members' predictions. A member is Sequential(front, body)."""

    def __init__(
        self, trunk: Module | None, members: Sequence[Module], shares: Sequence[float], targets: Targets
    ) -> None:
        self.trunk = trunk  # comes before them all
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


def features_of(trunk: Module, rows: Rows, run: Run) -> Array:
    """A network's are kept in the checkpoint, since they take longer than all that learns from them."""
    if (features := run.state["features"]) is not None:
        return np.asarray(features)
    size, start = piece_size(rows), monotonic()

    def read(own: Array) -> Array:
        done = []
        with tqdm(
            total=len(own), disable=not run.verbose, desc="reading", unit="image", mininterval=0.5
        ) as bar:
            for numbers in pieces(own, size):
                done.append(outputs_of(trunk, rows, numbers, size))
                bar.update(len(numbers))
        return np.concatenate(done)

    features = in_shares(run.ranks, np.arange(rows.shape[0]), read)
    run.allow(_HEAD_TIME * (monotonic() - start))
    if run.checkpoint and list(trunk.parameters()):
        run.save(features=features)
    return features


def fit(
    trunk: Module | None, recipes: Sequence[Recipe], data: Data, run: Run
) -> tuple[Ensemble, list[Candidate], bool]:
    """`data` has been through the trunk. The last result is whether the time limit cut training short."""
    fold_of = folds.assign(data.rows, data.targets.strata(data.y, data.weights))
    validates = fold_of.max() != folds.NEVER
    count = min(recipe.folds for recipe in recipes) if validates else 1
    trained: list[list[Trained]] = [[] for _ in recipes]
    total, layout = count * len(recipes), "training: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, disable=not run.verbose, bar_format=layout, mininterval=0.5) as bar:
        for done, (fold, i) in enumerate(itertools.product(range(count), range(len(recipes)))):
            seconds, is_saved = run.seconds_left(), done < len(run.state["finished"])
            if seconds <= 0 and fold and not i and not is_saved:
                break

            def report(part: float, done: int = done) -> None:
                bar.update(min(done + part, total - 1e-6) - bar.n)

            if is_saved:
                trained[i].append(_rebuilt(recipes[i], data, fold_of == fold, run.state["finished"][done]))
            else:
                trained[i].append(
                    _trained(recipes[i], data, fold_of == fold, seconds / (total - done), report, run)
                )
            report(1)
    finished = len(trained[0])
    losses: list[float | None] = [None] * len(recipes)
    shares = np.full(len(recipes), 1 / len(recipes))
    if validates:
        rows = np.concatenate([np.flatnonzero(fold_of == fold) for fold in range(finished)])
        predictions = [np.concatenate([one.predictions for one in runs]) for runs in trained]
        shares, losses = run.ranks.from_first("mixing the networks", _mix(np.stack(predictions), data, rows))
    members = [(one.network, float(s) / finished) for runs, s in zip(trained, shares) if s for one in runs]
    candidates = [
        Candidate(recipe.name, float(share), loss, [one.best_epoch for one in runs])
        for recipe, share, loss, runs in zip(recipes, shares, losses, trained)
    ]
    was_hurried = finished < count or any(one.was_hurried for runs in trained for one in runs)
    networks, weights = zip(*members)
    return Ensemble(trunk, networks, weights, data.targets), candidates, was_hurried


def _trained(
    recipe: Recipe, data: Data, held_out: Array, seconds: float, report: Callable[[float], None], run: Run
) -> Trained:
    if recipe.is_linear:  # it isn't worth dividing. All ranks take one result, lest their clocks differ
        one = run.ranks.from_first("a linear model", solve(recipe, data, held_out, seconds, report))
    else:
        one = train(recipe, data, held_out, seconds, report, run)
    if run.checkpoint:
        saved = {**vars(one), "network": one.network.state_dict(), "random": random.get_state()}
        run.save(finished=[*run.state["finished"], saved], unfinished=None)
    return one


def _rebuilt(recipe: Recipe, data: Data, held_out: Array, saved: dict[str, Any]) -> Trained:
    network = nn.Sequential(*build(recipe, data, np.flatnonzero(~held_out))[:2]).eval()
    network.load_state_dict(saved["network"])
    random.set_state(saved["random"])
    return Trained(network, saved["best_epoch"], saved["predictions"], saved["was_hurried"])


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
