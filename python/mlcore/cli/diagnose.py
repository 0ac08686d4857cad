"""Find where a saved model loses most, and what to try."""

import argparse

from mlcore.cli import flags, paths


def configure(parser: argparse.ArgumentParser) -> None:
    add, path, size = parser.add_argument, paths.user_path, flags.bounded(float, 0)
    add("model", type=path, metavar="MODEL", help="a file that `mlcore train` saved")
    add("data", type=path, nargs="?", metavar="DATA", help="what `mlcore train` got, to split as it did")
    for flag, meaning in {
        "--train": "what the model learnt from, in place of DATA",
        "--train-dev": "examples that are drawn like those, but were held out",
        "--dev": "examples from the real use, on which choices are made",
        "--test": "examples from the real use, on which none are",
    }.items():
        add(flag, type=path, metavar="DATA", help=meaning)
    add("--human-error", type=size, metavar="ERROR", help="the least that you think possible, such as 0.01")
    add("--metric", metavar="NAME", help="a scikit-learn scorer (default: the error rate, or the RMSE)")
    add("--tolerance", type=size, metavar="ERROR", help="a smaller gap isn't named (default: one point)")
    flags.add_report(parser)
    flags.add_reading(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlcore.cli.jobs import reports

    reports.deliver(reports.diagnosis(arguments), arguments)
    return 0
