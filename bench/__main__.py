"""Time mlcore beside NumPy, PyTorch and JAX, and print Markdown tables."""

import sys

from bench import accuracy, analysis, cifar10, epochs, gpu, kernels, scale, steps, tables, transfer
from mlcore.cli.parser import Parser

if __name__ == "__main__":
    parser = Parser(prog="python -m bench", description=__doc__)
    parser.add_commands(kernels, steps, epochs, scale, gpu, accuracy, cifar10, tables, transfer, analysis)
    sys.exit(parser.run())
