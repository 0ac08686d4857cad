"""Runs a command line made of commands.

A command is a module: its docstring is its help, `run(arguments)` returns the exit status, and
`configure(parser)`, if it has one, adds its options. Whatever is slow to import, `run` imports.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

MISTAKES = (OSError, ValueError, ImportError)  # the user's, which get one line


class Parser(argparse.ArgumentParser):
    """Reports a user's mistake in one line, with exit status 2."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {' '.join(message.splitlines())}\n")

    def add_commands(self, *modules: ModuleType) -> list["Parser"]:
        """Add a command named after each module, and return their parsers."""
        named = {module.__name__.rpartition(".")[2]: module for module in modules}
        commands = self.add_subparsers(required=True, metavar="{" + ",".join(named) + "}")
        parsers = []
        for name, module in named.items():
            parser = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
            parser.set_defaults(run=module.run)
            if hasattr(module, "configure"):
                module.configure(parser)
            parsers.append(parser)
        return parsers

    def run(self, argv: Sequence[str] | None = None) -> int:
        """Run the command that `argv` names, and return its exit status."""
        words = list(sys.argv[1:] if argv is None else argv)
        arguments = self.parse_args(words, argparse.Namespace(argv=words))
        try:
            return int(arguments.run(arguments))
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail too
            return 141
        except MISTAKES as mistake:
            self.error(str(mistake))
        except KeyboardInterrupt:
            return 130  # as a shell reports Ctrl-C
