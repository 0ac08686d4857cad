"""Score a saved model on labelled data."""

import argparse

from mlcore.cli import flags, paths
from mlcore.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, paths.user_path
    add("model", type=path, metavar="MODEL", help="a file that `mlcore train` saved")
    add("data", type=path, metavar="DATA", help="a table with the target, or labelled images")
    flags.add_reading(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlcore.cli.jobs import saved, scores

    with flags.speaking_of_flags() as notes:
        model = saved.load(arguments.model)
        test = saved.unseen(model, saved.read(model, arguments, notes, labelled=True), notes)
        scores.check_truth(test, saved.classes(model), notes)
        found = scores.score(test.y, model.predict(test.x), model.kind == "classifier")
    if arguments.json:
        print_json({**scores.as_json(found, {}), "notes": notes})
        return 0
    for note in notes:
        print(f"note: {note}")
    print(f"test set: {len(test):,} {test.unit}, from {test.source}\n")
    print(scores.as_text(found, {}))
    return 0
