"""The reports of `evaluate` and `diagnose`."""

import argparse
import difflib
from typing import Any

from sklearn.metrics import get_scorer_names

from mlcore import analysis
from mlcore.analysis.report import Report, check_page_name
from mlcore.cli import flags, paths
from mlcore.cli.jobs import parts, saved, truth
from mlcore.cli.jobs.examples import Examples, listed
from mlcore.cli.output import print_json, print_notes
from mlcore.estimators import Estimator


def evaluation(arguments: argparse.Namespace) -> Report:
    _check_page(arguments, "data")
    with flags.speaking_of_flags() as notes:
        model = saved.load(arguments.model)
        sets = parts.scored(model, arguments.data, arguments, notes)
        truth.check(sets["test"], saved.classes(model), notes)
        estimator, pairs = truth.comparable(model, sets)
        positive = _positive(estimator, arguments.positive)
        report = analysis.evaluate(estimator, *pairs["test"], train=pairs.get("train"), positive=positive)
    if "train" not in sets:
        notes.append("the constant is fitted on the test set")
    report.about = _about(arguments, {"test": sets["test"]}, notes)
    return report


def diagnosis(arguments: argparse.Namespace) -> Report:
    if arguments.data:
        flags.refuse(arguments, ["train"], "takes the place of DATA: give only one of them")
    elif not flags.given(arguments, parts.RUNGS):
        raise ValueError(
            "give DATA, as `mlcore train` got it, or some of --train, --train-dev, --dev and --test"
        )
    _check_page(arguments, "data", *parts.RUNGS)
    with flags.speaking_of_flags() as notes:
        model = saved.load(arguments.model)
        sets = parts.ladder(model, arguments, notes)
        for examples in sets.values():
            truth.check(examples, saved.classes(model), [])  # the ladder has its own note on new labels
        estimator, pairs = truth.comparable(model, sets)
        _check_metric(model, arguments.metric)
        options = flags.given(arguments, ("human_error", "metric", "tolerance"))
        ladder = analysis.diagnose(estimator, *map(pairs.get, parts.RUNGS), **options)
    ladder.notes = list(map(flags.reworded, ladder.notes))
    if not {"dev", "test"} & sets.keys():
        ladder.notes.append("Data mismatch isn't measured: pass --dev, with examples from the real use.")
    ladder.about = _about(arguments, sets, notes)
    return ladder


def deliver(report: Report, arguments: argparse.Namespace) -> None:
    if arguments.report:
        report.save(arguments.report)
        print_notes([f"saved {arguments.report}"])
    if arguments.json:
        print_json(report.to_dict())
    else:
        print(report)


def _check_page(arguments: argparse.Namespace, *inputs: str) -> None:
    if arguments.report:
        paths.check_out(
            arguments.report, arguments.model, *flags.given(arguments, inputs).values(), flag="--report"
        )
        check_page_name(arguments.report)


def _check_metric(model: Estimator, metric: str | None) -> None:
    if metric is not None and metric not in (names := get_scorer_names()):
        close = difflib.get_close_matches(metric, names) or [
            "r2" if saved.classes(model) is None else "f1_macro"
        ]
        raise ValueError(f"--metric {metric!r} is not one of scikit-learn's scorers, such as {listed(close)}")


def _positive(estimator: Any, text: str | None) -> Any:
    """The class that is spelt so."""
    if text is None or (classes := saved.classes(estimator)) is None:
        return text
    labels = dict(zip(truth.as_text(classes[0]).tolist(), classes[0].tolist()))
    if text not in labels:
        raise ValueError(f"--positive {text!r} is none of the classes {listed(labels)}")
    return labels[text]


def _about(arguments: argparse.Namespace, sets: dict[str, Examples], notes: list[str]) -> list[str]:
    sources = [
        f"{name.replace('_', '-')} set: {len(one):,} {one.unit}, from {one.source}"
        for name, one in sets.items()
    ]
    return [f"model: {arguments.model}", *sources, *notes]
