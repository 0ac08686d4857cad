"""Train a model on a table or on images, score it on a test set, and save it."""

import argparse
import dataclasses
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from mlcore import distributed
from mlcore.cli import flags, paths
from mlcore.cli.output import print_json
from mlcore.cli.parser import MISTAKES

if TYPE_CHECKING:
    from mlcore.cli.jobs.training import Result


def configure(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, paths.user_path
    add(
        "data",
        type=path,
        metavar="DATA",
        help="a table, an image folder, an MNIST or CIFAR folder, or digits",
    )
    for flag, meaning in {
        "--target": "what to predict: names with commas between, or a pattern such as 'Class*' "
        "(default: the column named target, label or class, or a headerless table's last)",
        "--drop": "columns not to learn from",
        "--text": "columns to keep as written and use as categories, such as postcodes",
    }.items():
        add(flag, action="append", metavar="COLUMNS", help=meaning)
    add("--task", choices=["classify", "regress"], help="default: classify text, or up to 20 whole numbers")
    add("--test", type=path, metavar="DATA", help="the test set (default: the data's own, or a fifth of it)")
    add("--model", default="auto", metavar="NAME", help="auto, linear, mlp, or a network such as resnet18")
    add("--weights", type=path, metavar="FILE", help="pretrained weights, in a safetensors file")
    add(
        "--fine-tune",
        action="store_true",
        default=None,
        help="train all pretrained layers, not only the head",
    )
    add("--epochs", type=flags.bounded(int, 1), metavar="N", help="the most for each network")
    add("--time-limit", type=flags.bounded(float, 0.001), metavar="SECONDS", help="for training the model")
    add("--seed", type=flags.bounded(int, 0, 2**32 - 1), default=0, metavar="N", help="default: 0")
    add("--out", type=path, metavar="FILE", help="default: a new file here, named after the data")
    _add_running(parser)
    flags.add_reading(parser)


def _add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", type=paths.user_path, metavar="FILE", help="save each epoch here, and resume from it")
    add("--distributed", action="store_true", help="share the work among the processes of mpiexec")


def run(arguments: argparse.Namespace) -> int:
    ranks = distributed.join() if arguments.distributed else distributed.ALONE
    try:
        with ranks.failing_together():
            _check_paths(arguments)
            from mlcore.cli.jobs import training

            with flags.speaking_of_flags() as notes:
                task, model = training.fit(arguments, notes)
                result = None if ranks.rank else training.save_and_score(arguments, task, model, notes)
    except MISTAKES:
        if ranks.rank:  # rank 0 has the error too, and prints it
            return 2
        raise
    if result:
        _print(arguments, result, notes)
    return 0


def _check_paths(arguments: argparse.Namespace) -> None:
    inputs = arguments.data, arguments.test, arguments.weights
    paths.check_out(arguments.out, *inputs)
    if arguments.checkpoint:
        paths.check_out(arguments.checkpoint, flag="--checkpoint")
        if arguments.out and arguments.out.resolve() == arguments.checkpoint.resolve():
            raise ValueError(f"--out and --checkpoint are both {arguments.out}: give two names")


def _print(arguments: argparse.Namespace, result: "Result", notes: list[str]) -> None:
    from mlcore.cli.jobs import scores

    task, summary, command = result.task, result.model.summary_, _next_command(arguments, result)
    if arguments.json:
        print_json(
            {
                "model": str(result.file),
                "task": task.name,
                "reason": task.reason,
                "targets": list(task.train.y),
                "test_set": task.test_set,
                "test_rows": len(task.test),
                **scores.as_json(result.scores, result.baselines),
                "summary": dataclasses.asdict(summary),
                "notes": notes,
                "warnings": result.warnings,
                "next": command,
            }
        )
        return
    print(f"task: {task.name} {task.reason}", *(f"note: {note}" for note in notes), summary, sep="\n")
    print(f"test set: {len(task.test):,} {task.test.unit}, {task.test_set}\n")
    print(scores.as_text(result.scores, result.baselines), end="\n\n")
    for warning in result.warnings:
        print(f"warning: {warning}")
    print(f"saved {result.file}\nnext: {command}")


def _next_command(arguments: argparse.Namespace, result: "Result") -> str:
    """To train again without the columns that give the target away, to diagnose, or with no error to predict."""
    if 0 < len(result.leaks) < len(result.model.summary_.columns):
        _add_running(running := argparse.ArgumentParser(add_help=False))  # the checkpoint would not fit
        words = [
            *running.parse_known_args(arguments.argv)[1],
            *(word for name in result.leaks for word in _flag("drop", name)),
        ]
    else:
        layout = flags.given(arguments, ("skip", "sheet", "encoding", "separator"))  # the model has the rest
        if result.scores.mean.value == 1:
            words = ["predict", _operand(result.file), _operand(result.task.test.source)]
        else:
            words = ["diagnose", _operand(result.file), _operand(arguments.data)]
            words += _flag("dev", str(arguments.test)) if arguments.test else []
        words += [word for name, value in layout.items() for word in _flag(name, str(value))]
    return shlex.join(["mlcore", *words])


def _flag(name: str, value: str) -> list[str]:
    return [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]


def _operand(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
