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
    print(f"devices          {', '.join(facts['devices'])} (default: {facts['default_device']})")
    print(f"GPU              {facts['gpu']}")
    print(f"instruction set  {facts['instruction_set']} (available: {', '.join(facts['instruction_sets'])})")
    print(f"threads          {facts['threads']} ({threading})")
    return 0


def describe() -> dict[str, Any]:
    """This build and this machine."""
    return {
        "version": mlcore.__version__,
        "processor": _processor(),
        "devices": device.available(),
        "default_device": device.get_default_device(),
        "gpu": _gpu(),
        "instruction_set": device.instruction_set(),
        "instruction_sets": device.instruction_sets(),
        "threads": mlcore.get_num_threads(),
        "openmp": device.has_openmp(),
    }


def _gpu() -> str:
    if len(device.available()) == 1:
        return f"none: {device.obstacle('cuda')}"
    gpu = device.gpu()
    precisions = ", ".join(device.PRECISIONS if gpu.has_tensor_cores else device.PRECISIONS[:1])
    return f"{gpu.name}, compute capability {gpu.capability / 10}, {gpu.free_bytes / 2**30:.1f} GiB free, {precisions}"


def _processor() -> str:
    """The model's name where Linux gives one, and otherwise the architecture."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE)
    return model[1] if model else platform.machine()
