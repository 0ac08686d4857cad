"""Score Classifier and Regressor, with their defaults, beside scikit-learn's linear models and boosted trees."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mlcore
from mlcore.cli.output import print_table

# By file: the target, whether it is a quantity, and how pandas reads the file.
_FILES: dict[str, tuple[str | int, bool, dict[str, Any]]] = {
    "spambase.data": (57, False, {"header": None}),
    "housing.csv": ("median_house_value", True, {}),
    "wage.csv": ("wage", True, {"usecols": lambda name: name != "logwage"}),  # that one gives the target away
    "adult.data": ("target", False, {"skipinitialspace": True, "na_values": "?"}),
    "sat.trn": (36, False, {"header": None, "sep": " "}),
    "titanic.csv": ("Survived", False, {}),
}
_BUNDLED = {"iris": False, "wine": False, "breast_cancer": False, "diabetes": True, "digits": False}


def _tables(folder: str | None) -> Iterator[tuple[str, pd.DataFrame, Any, bool]]:
    if folder is None:
        for name, is_quantity in _BUNDLED.items():
            x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
            yield name, x, y, is_quantity
        return
    for name, (target, is_quantity, options) in _FILES.items():
        frame = pd.read_csv(Path(folder, name), **options)
        y = frame.pop(target)
        yield Path(name).stem, frame.rename(columns=str), y, is_quantity


def _peers(is_quantity: bool, seed: int) -> dict[str, Any]:
    def behind(numbers: Any, model: Any) -> Any:
        levels = OneHotEncoder(handle_unknown="ignore", min_frequency=10, sparse_output=False)
        columns = (numbers, make_column_selector(dtype_include="number"))
        return make_pipeline(make_column_transformer(columns, remainder=levels), model)

    linear = RidgeCV() if is_quantity else LogisticRegression(max_iter=1000)
    trees = HistGradientBoostingRegressor if is_quantity else HistGradientBoostingClassifier
    return {
        "linear": behind(make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), linear),
        "boosted trees": behind("passthrough", trees(random_state=seed)),
    }


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        help=f"the folder with {', '.join(_FILES)}. Without it, scikit-learn's small tables",
    )
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="how many fits to average")


def run(arguments: argparse.Namespace) -> int:
    """A file's test rows are always each fifth one. A small table's move with the seed, so that all get a turn."""
    rows, means = [], []
    for name, x, y, is_quantity in _tables(arguments.folder):
        scores, seconds = [], []
        for seed in range(arguments.seeds):
            test = np.arange(len(x)) % 5 == (4 if arguments.folder else seed % 5)
            ours = (mlcore.Regressor if is_quantity else mlcore.Classifier)(random_state=seed)
            start = perf_counter()
            models = {"mlcore": ours.fit(x[~test], y[~test])}
            seconds.append(perf_counter() - start)
            models |= {peer: one.fit(x[~test], y[~test]) for peer, one in _peers(is_quantity, seed).items()}
            scores.append({key: model.score(x[test], y[test]) for key, model in models.items()})
        means.append(pd.DataFrame(scores).mean())
        rows.append(_row(name, means[-1], f"{max(seconds):.1f} s"))
    print_table([*rows, _row("mean", pd.DataFrame(means).mean(), "")])
    return 0


def _row(name: str, scores: Any, time: str) -> dict[str, str]:
    return {
        "table": name,
        **{key: f"{score:.3f}" for key, score in scores.items()},
        "mlcore's slowest fit": time,
    }
