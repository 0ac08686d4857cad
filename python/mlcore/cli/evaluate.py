"""Report how good a saved model is on labelled data."""

import argparse

from mlcore.cli import flags, paths


def configure(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, paths.user_path
    add("model", type=path, metavar="MODEL", help="a file that `mlcore train` saved")
    add("data", type=path, metavar="DATA", help="a table with the target, or labelled images")
    add("--positive", metavar="CLASS", help="of two, the one that curves are for (default: the later)")
    flags.add_report(parser)
    flags.add_reading(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlcore.cli.jobs import reports

    reports.deliver(reports.evaluation(arguments), arguments)
    return 0
