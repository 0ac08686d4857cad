import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlcore
from mlcore import nn


@pytest.fixture(autouse=True)
def _seeded():
    mlcore.manual_seed(0)


@pytest.fixture
def on_cpu():
    """For what holds on the CPU alone. Other tests run on the default device."""
    with mlcore.device.overridden(device="cpu"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def compiled(request):
    return request.param


@pytest.fixture
def differentiate(compiled):
    """Gives (the result, each input's gradient of the result's sum) as arrays, in each of the two modes."""

    def run(function, *inputs):
        leaves = [mlcore.tensor(x, mlcore.float32, requires_grad=True) for x in inputs]
        result = (mlcore.compile(function) if compiled else function)(*leaves)
        result.sum().backward()
        return result.numpy(), *(leaf.grad.numpy() for leaf in leaves)

    return run


@pytest.fixture
def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))


@pytest.fixture
def rows(rng):
    """Forty rows for `mlp`, with labels that can be learnt."""
    x = rng.standard_normal((40, 4), np.float32)
    return x, x[:, :3].argmax(1)


@pytest.fixture
def unchanged():
    """A context after which the models and optimizers must hold the bits that they held before."""

    @contextlib.contextmanager
    def check(*owners):
        before = [owner.state_dict() for owner in owners]
        yield
        np.testing.assert_equal([owner.state_dict() for owner in owners], before)

    return check


@pytest.fixture
def mpiexec():
    """Runs Python with these arguments on several ranks, and gives the finished process."""
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if launcher is None:
        pytest.skip("there is no mpiexec")

    def run(ranks, *arguments):
        command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, stdin=subprocess.DEVNULL)

    return run
