"""Show the version, devices, instruction set and threads."""

import argparse
import platform
import re
from pathlib import Path
from typing import Any

import mlcore
from mlcore import device
from mlcore.cli.output import print_json


def run(arguments: argparse.Namespace) -> int:
    facts = describe()
    if arguments.json:
        print_json(facts)
        return 0
    threading = "OpenMP" if facts["openmp"] else "this build has no OpenMP, so it is single-threaded"
    print(f"mlcore           {facts['version']}")
    print(f"processor        {facts['processor']}")
    print(f"devices          {', '.join(facts['devices'])}")
    print(f"instruction set  {facts['instruction_set']} (available: {', '.join(facts['instruction_sets'])})")
    print(f"threads          {facts['threads']} ({threading})")
    return 0


def describe() -> dict[str, Any]:
    """This build and this machine."""
    return {
        "version": mlcore.__version__,
        "processor": _processor(),
        "devices": device.available(),
        "instruction_set": device.instruction_set(),
        "instruction_sets": device.instruction_sets(),
        "threads": mlcore.get_num_threads(),
        "openmp": device.has_openmp(),
    }


def _processor() -> str:
    """The model's name where Linux gives one, and otherwise the architecture."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
    return model[1] if model else platform.machine()
