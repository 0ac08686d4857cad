"""Write a saved model's predictions for a table or for photos, as CSV."""

import argparse
import io
import json
import sys

from mlcore.cli import flags, paths
from mlcore.cli.output import print_notes, write_csv


def configure(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, paths.user_path
    add("model", type=path, metavar="MODEL", help="a file that `mlcore train` saved")
    add("data", type=path, metavar="DATA", help="a table with or without the target, a photo or a folder")
    add("--proba", action="store_true", help="add each class's probability")
    add("--out", type=path, metavar="FILE", help="default: standard output")
    flags.add_reading(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.out:
        paths.check_out(arguments.out, arguments.model, arguments.data)
    from mlcore import files
    from mlcore.cli.jobs import predictions, saved

    with flags.speaking_of_flags() as notes:
        model = saved.load(arguments.model)
        if arguments.proba and model.kind != "classifier":
            raise ValueError(f"--proba is for classes, but {arguments.model} predicts numbers")
        examples = saved.read(model, arguments.data, arguments, notes, labelled=False)
        columns = predictions.as_columns(model, examples, arguments.proba)
    print_notes(notes)

    rows, text = zip(*columns.values()), io.StringIO()
    if arguments.json:
        print(json.dumps([dict(zip(columns, row)) for row in rows], indent=2), file=text)
    else:
        write_csv([columns, *rows], text)
    content = text.getvalue().encode(errors="surrogateescape")  # a file's name needn't be UTF-8
    if arguments.out:
        with files.replacing(arguments.out) as file:
            file.write(content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    return 0
