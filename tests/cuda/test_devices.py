"""Where tensors live, and how they move."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_tensors_go_where_they_are_told(gpu):
    x = mlcore.tensor(VALUES)
    assert (x.device, x.is_cuda, x.to(gpu) is x, x.to(f"{gpu}:0") is x) == (gpu, True, True, True)
    on_cpu = x.T.cpu()
    assert (on_cpu.device, (on_cpu * 2).device, mlcore.zeros_like(on_cpu).device) == ("cpu",) * 3
    assert "device='cpu'" in repr(on_cpu)
    assert_array_equal(on_cpu.to(gpu, mlcore.int64).numpy(), VALUES.T.astype(np.int64), strict=True)


def test_tensors_on_different_devices_are_refused(gpu):
    with pytest.raises(RuntimeError, match=f"different devices, {gpu} and cpu.*to"):
        mlcore.ones(2) + mlcore.ones(2, device="cpu")


@pytest.mark.parametrize("home", ["cpu", None])
def test_arrays_and_constants_follow_the_tensors(compiled, home):
    def function(x):
        masked = x[np.array([1, 0])] * F.relu(VALUES) + F.one_hot(np.array([0, 2]), 3)
        return F.pad(masked, (1, 1)).max(1).values.sum() + mlcore.zeros(1, device=x.device).sum()

    x = mlcore.tensor(VALUES, device=home, requires_grad=True)
    y = (mlcore.compile(function) if compiled else function)(x)
    y.backward()
    assert (y.item(), y.device, x.grad.device) == (21, x.device, x.device)


def test_a_compiled_function_runs_on_one_device(gpu):
    x = mlcore.ones(2, device=mlcore.device(gpu))
    assert mlcore.compile(lambda x: (x * 2).to(gpu))(x).to(mlcore.ones(1).cpu()).device == "cpu"
    with pytest.raises(RuntimeError, match="another device"):
        mlcore.compile(lambda x: (x * 2).cpu())(x)


def test_moving_a_module_leaves_the_callers_tensor(gpu):
    weight = mlcore.ones(3)
    assert (nn.CrossEntropyLoss(weight=weight).cpu().weight.device, weight.device) == ("cpu", gpu)


def test_a_pickle_from_the_default_device_loads_on_the_default_device(gpu):
    with mlcore.device.overridden(device="cpu"):
        saved = pickle.dumps(mlcore.ones(1))
    assert pickle.loads(saved).device == gpu


def test_copy_crosses_devices():
    x, y = mlcore.zeros(2, 3), mlcore.zeros(2, 3, device="cpu")
    x.copy_(mlcore.tensor(VALUES, device="cpu"))
    y[1] = x[0]
    assert (y.tolist(), y.device) == ([[0, 0, 0], [0, 1, 2]], "cpu")


def test_gradients_cross_devices(gpu):
    x, w = mlcore.tensor(VALUES, device="cpu", requires_grad=True), mlcore.tensor(3.0, requires_grad=True)
    for _ in range(2):
        ((x.exp().to(gpu) * w).cpu() * x).sum().backward()
    assert (x.grad.device, w.grad.device) == ("cpu", gpu)
    assert_allclose(x.grad.numpy(), 6 * np.exp(VALUES) * (1 + VALUES), rtol=1e-6)
    assert_allclose(w.grad.item(), 2 * (np.exp(VALUES) * VALUES).sum(), rtol=1e-6)


def test_a_model_moves_in_mid_training_with_its_optimizer(gpu, mlp, rows):
    mlp.insert(1, nn.BatchNorm1d(8))
    twin = copy.deepcopy(mlp)
    trainers = [
        mlcore.Trainer(m, nn.CrossEntropyLoss(), optim.AdamW(m.parameters(), eps=1e-3)) for m in (mlp, twin)
    ]
    for name in ("cpu", gpu, gpu, "cpu"):
        mlp.to(name)
        moved, still = (trainer.step(*rows) for trainer in trainers)
        assert (moved.device, moved.item()) == (name, pytest.approx(still.item(), rel=1e-5))


def test_state_passes_between_devices(gpu, mlp, rows):
    on_cpu = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3)).cpu()
    for source, target in [(mlp, on_cpu), (on_cpu, mlp)]:
        nn.init.normal_(source[0].weight)
        target.load_state_dict(source.state_dict())
        assert_allclose(target(rows[0]).numpy(), source(rows[0]).numpy(), atol=1e-5)
    assert [pickle.loads(pickle.dumps(m))[0].weight.device for m in (mlp, on_cpu)] == [gpu, "cpu"]


@pytest.mark.parametrize("values", [VALUES, VALUES.astype(np.int64), VALUES > 2, VALUES[0, 1], VALUES[:0]])
def test_dlpack_stays_on_the_gpu(gpu, values):
    x = mlcore.tensor(values).T
    assert x.__dlpack_device__() == (2, 0)
    assert_array_equal(mlcore.from_dlpack(x).numpy(), values.T, strict=True)
    assert_array_equal(mlcore.from_dlpack(x, device="cpu").numpy(), values.T, strict=True)
    assert mlcore.from_dlpack(VALUES).device == gpu


def test_dlpack_with_pytorch(gpu):
    torch = pytest.importorskip("torch")
    if gpu != "cuda" or not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    theirs = torch.from_dlpack(mlcore.tensor(VALUES).T * 2)
    assert (theirs.is_cuda, theirs.tolist()) == (True, (VALUES.T * 2).tolist())
    for x in (theirs.T, theirs[1:, 1], theirs.double(), theirs.int(), theirs[0].expand(2, 2), theirs > 3):
        assert mlcore.from_dlpack(x).tolist() == x.tolist()


def test_running_out_of_memory_loses_nothing():
    x = mlcore.ones(1, dtype=mlcore.int64).expand(2**31 - 2**20)  # 16 GiB in each copy
    with pytest.raises(MemoryError, match=r"no room for \d+ MiB"):
        mlcore.compile(lambda: sum(part.sum() for part in [x + i for i in range(64)]))()
    mlcore.cuda.empty_cache()
    assert x[:3].sum().item() == 3


def test_a_forked_child_computes_on_the_cpu_and_explains_the_gpu(gpu):
    if gpu != "cuda":
        pytest.skip("the emulator survives a fork")
    script = """if True:
        import os, pickle, mlcore
        x = mlcore.ones(3, device="cuda")
        saved = pickle.dumps(x)
        if not os.fork():
            print(pickle.loads(saved).sum().item(), flush=True)
            try:
                x.sum().item()
            except RuntimeError as error:
                print(error, flush=True)
            del x
            os._exit(0)
        print(os.wait()[1], x.sum().item())
    """
    lines = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).splitlines()
    assert (lines[0], "spawn" in lines[1], lines[2]) == ("3.0", True, "0 3.0")
