"""These run on the GPU, or else in the emulator. Without either they are skipped."""

import pytest

import mlcore


@pytest.fixture(autouse=True)
def gpu():
    name = mlcore.device.available()[-1]
    if name == "cpu":
        pytest.skip(mlcore.device.obstacle("cuda"))
    with mlcore.device.overridden(device=name, poison=True):
        yield name
