import numpy as np
import pytest

import mlcore
from mlcore import nn


class Function(nn.Module):
    def __init__(self, function):
        self.forward = function


@pytest.fixture
def path(tmp_path):
    pytest.importorskip("onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def session(path):
    """Opens the file at `path` in ONNX Runtime."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return lambda: runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@pytest.fixture
def export(path):
    """Exports a module, or a function as one, and returns that module."""

    def run(function, example, **options):
        module = function if isinstance(function, nn.Module) else Function(function)
        mlcore.export_onnx(module, example, path, **options)
        return module

    return run


@pytest.fixture
def agrees(export, session):
    """Exports from one row of `x`, and compares the outputs on batches of other sizes."""

    def check(function, x, sizes=(1, 5), tolerance=1e-5):
        module, opened = export(function, x[:1]).eval(), session()
        for size in sizes:
            with mlcore.no_grad():
                expected = module(mlcore.tensor(x[:size])).numpy()
            (actual,) = opened.run(None, {"input": x[:size]})
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)

    return check
