"""Check diagnose on planted faults and on sets drawn alike, the intervals' coverage, and suspect_labels."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import mlcore
from mlcore import nn
from mlcore.cli.output import print_table
from mlcore.creation import Array

_HUMAN_ERROR = 0.002
_PLANTED = {  # the training rows, the hidden units, the pixels that dev and test move right, and the gap to find
    "too small a model": (10_000, 2, 0, "avoidable bias"),
    "too few rows": (300, 128, 0, "variance"),
    "a shifted dev set": (10_000, 128, 2, "data mismatch"),
}
_HOUSING = "median_house_value"

Row = dict[str, str]


class _Stored:
    """A real model's predictions on held-out rows. Its x is a row's number, so that thousands of draws are quick."""

    def __init__(self, truth: Array, predicted: Array) -> None:
        self.truth, self.predicted = truth, predicted

    def predict(self, rows: Array) -> Array:
        return np.asarray(self.predicted[rows])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """With replacement, so that the figure on all the rows is exactly the true one."""
        rows = rng.integers(len(self.truth), size=size)
        return rows, self.truth[rows]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the folder with MNIST's four files")
    parser.add_argument(
        "--housing", metavar="FILE", help="California housing as CSV, to check regression too"
    )
    parser.add_argument("--only", choices=["faults", "alarms", "coverage", "suspects"], help="run one part")
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="fits of each kind")
    parser.add_argument("--draws", type=int, default=1000, metavar="N", help="draws of each kind")


def run(arguments: argparse.Namespace) -> int:
    (images, y), _ = mlcore.data.load_mnist(arguments.folder)
    x = images.reshape(len(images), -1)
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "faults": lambda: _faults(x, y, arguments.seeds),
        "alarms": lambda: _alarms(_populations(x, y, arguments.housing), arguments.draws),
        "coverage": lambda: _coverage(_populations(x, y, arguments.housing), arguments.draws),
        "suspects": lambda: _suspects(images, y, arguments.seeds),
    }
    for name, part in parts.items():
        if arguments.only in (None, name):
            print_table(list(part()))
            print(flush=True)
    return 0


def _network(x: Array, y: Array, hidden: int, seed: int) -> Any:
    mlcore.manual_seed(seed)
    layers = nn.Sequential(nn.Linear(x.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, 10))
    return mlcore.Classifier(layers, random_state=seed).fit(x, y)


def macro_f1(truth: Array, predicted: Array) -> float:
    """Of the ten digits. scikit-learn's checks would take most of the time of a million calls."""
    hits, rows, guesses = (
        np.bincount(one, minlength=10) for one in (truth[truth == predicted], truth, predicted)
    )
    return float(np.mean(2 * hits / (rows + guesses)))


def _faults(x: Array, y: Array, seeds: int) -> Iterator[Row]:
    for fault, (rows, hidden, shift, expected) in _PLANTED.items():
        ladders = []
        for seed in range(seeds):
            train, train_dev, *real = mlcore.data.split(
                x, y, train_dev=2000, dev=2000, test=2000, random_state=seed
            )
            assert train is not None
            train = train[0][:rows], train[1][:rows]
            moved = [(np.roll(pixels, shift, 1), digits) for pixels, digits in filter(None, real)]
            model = _network(*train, hidden, seed)
            ladders.append(mlcore.diagnose(model, train, train_dev, *moved, human_error=_HUMAN_ERROR))
        errors = pd.DataFrame([{name: one.errors[name].value for name in one.rows} for one in ladders]).mean()
        right = sum(one.largest_gap == expected for one in ladders)
        means = {str(name): f"{error:.1%}" for name, error in errors.items()}
        yield {"fault": fault, **means, "gap": expected, "named": f"{right} of {seeds}"}


def _populations(x: Array, y: Array, housing: str | None) -> dict[str, _Stored]:
    found = {"MNIST": _Stored(y[10_000:], _network(x[:10_000], y[:10_000], 128, 0).predict(x[10_000:]))}
    if housing:
        frame = mlcore.data.read_table(Path(housing)).sample(frac=1, random_state=0)
        truth = frame.pop(_HOUSING).to_numpy(np.float64)
        model = mlcore.Regressor(random_state=0).fit(frame[:4000], truth[:4000])
        found["housing"] = _Stored(truth[4000:], model.predict(frame[4000:]))
    return found


def _alarms(populations: dict[str, _Stored], draws: int) -> Iterator[Row]:
    cases: list[tuple[str, Any, tuple[int, ...]]] = [
        *(("MNIST", None, sizes) for sizes in [(100, 100), (1000, 1000), (10_000, 10_000), (100, 10_000)]),
        *(("MNIST", None, sizes) for sizes in [(10_000, 100), (2000,) * 4]),
        ("MNIST", macro_f1, (500, 500)),
        *(
            ("housing", None, sizes)
            for sizes in [(100, 100), (1000, 1000), (100, 2000), (2000, 100), (30, 1000)]
        ),
        ("housing", "neg_mean_squared_error", (100, 2000)),
    ]
    for name, metric, sizes in cases:
        if stored := populations.get(name):
            rng, count = np.random.default_rng(0), max(1, draws // 5) if metric else draws
            ladders = [
                mlcore.diagnose(stored, *(stored.draw(size, rng) for size in sizes), metric=metric)
                for _ in range(count)
            ]
            yield {
                "data": name,
                "metric": ladders[0].metric,
                "rows": ", ".join(map(str, sizes)),
                "draws": str(count),
                "names a gap": f"{np.mean([one.largest_gap is not None for one in ladders]):.1%}",
                "with no tolerance": f"{np.mean([any(gap.size.low > 0 for gap in one.gaps) for one in ladders]):.1%}",
            }


def _coverage(populations: dict[str, _Stored], draws: int) -> Iterator[Row]:
    for name, stored in populations.items():
        whole = mlcore.evaluate(stored, np.arange(len(stored.truth)), stored.truth)
        figures = ["accuracy"] if name == "MNIST" else ["mae", "rmse", "r2"]
        rng = np.random.default_rng(0)
        for size in (30, 100, 1000):
            reports = [mlcore.evaluate(stored, *stored.draw(size, rng)) for _ in range(draws)]
            for figure in figures:
                yield _covered(
                    name, figure, size, whole.metrics[figure], [getattr(one, figure) for one in reports]
                )
    stored, rng = populations["MNIST"], np.random.default_rng(0)
    truth = 1 - macro_f1(stored.truth, stored.predicted)
    ladders = [
        mlcore.diagnose(stored, stored.draw(500, rng), metric=macro_f1) for _ in range(max(1, draws // 5))
    ]
    yield _covered("MNIST", "macro_f1", 500, truth, [one.errors["train"] for one in ladders])


def _covered(name: str, figure: str, size: int, truth: float, estimates: list[Any]) -> Row:
    share = np.mean([one.low <= truth <= one.high for one in estimates])
    return {
        "data": name,
        "figure": figure,
        "rows": str(size),
        "draws": str(len(estimates)),
        "covered": f"{share:.1%}",
    }


def _suspects(images: Array, y: Array, seeds: int) -> Iterator[Row]:
    flat = images.reshape(len(images), -1)
    models = {
        "LeNet-5, 10 epochs": (mlcore.Classifier("lenet5", epochs=10, random_state=0), images),
        "LogisticRegression": (LogisticRegression(alpha=20, max_iter=300), flat),
    }
    for name, (model, x) in models.items():
        found, restored, start = [], [], perf_counter()
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            rows = rng.permutation(len(y))[:10_000]
            truth, given = y[rows], y[rows].copy()
            given[:500] = (given[:500] + rng.integers(1, 10, 500)) % 10  # each to another digit, at random
            top = mlcore.suspect_labels(model, x[rows], given).head(500)
            flipped = top[top["row"] < 500]
            found.append(len(flipped) / 500)
            restored.append(np.mean(flipped["suggested_label"] == truth[flipped["row"]]))
        yield {
            "model": name,
            "flipped among the top 500": ", ".join(f"{share:.1%}" for share in found),
            "of those, suggested rightly": f"{np.mean(restored):.1%}",
            "time for one": f"{(perf_counter() - start) / seeds:.0f} s",
        }
