"""The `mlcore` command."""

import gc
from collections.abc import Sequence

import mlcore
from mlcore.cli import bench, check, diagnose, evaluate, info, predict, train
from mlcore.cli.parser import Parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (by default the process's) and return its exit status."""
    parser = Parser(prog="mlcore", description="Train neural networks on native kernels.")
    parser.add_argument("--version", action="version", version=f"mlcore {mlcore.__version__}")
    for command in parser.add_commands(train, predict, evaluate, diagnose, info, check, bench):
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser.run(argv)


def run() -> int:
    """`main`, as the whole of a process. Importing and exiting would spend much of their time seeking garbage."""
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()
