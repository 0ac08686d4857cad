"""`python -m mlcore`, the same as the `mlcore` command."""

import sys

from mlcore.cli import run

if __name__ == "__main__":
    sys.exit(run())
