import os
import re
import subprocess
import sys

import pytest

import mlcore

# On whole numbers direct convolution is exact, and Winograd's fractions round.
IS_EXACT = """
import numpy as np, mlcore
rng = np.random.default_rng(0)
x, w = (rng.integers(-8, 9, shape).astype("f") for shape in [(8, 32, 16, 16), (32, 32, 3, 3)])
y = mlcore.nn.functional.conv2d(x, w, padding=1).numpy()
print((y == y.round()).all())
"""


@pytest.mark.parametrize(("setting", "is_exact"), [("0", "True"), ("1", "False")])
def test_the_environment_turns_winograd_off(setting, is_exact):
    environment = os.environ | {"MLCORE_WINOGRAD": setting, "MLCORE_DEVICE": "cpu"}
    assert (
        subprocess.check_output([sys.executable, "-c", IS_EXACT], env=environment, text=True).strip()
        == is_exact
    )


def run_with(script, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "MLCORE_DEVICE"} | variables
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_importing_loads_nothing_of_cuda():
    result = run_with("import mlcore; print('cuda' in open('/proc/self/maps').read().lower())")
    assert result.stdout == "False\n"


def test_without_a_gpu_the_cpu_is_used_and_cuda_says_why():
    script = (
        "import mlcore; print(mlcore.ones(2).sum().device, mlcore.cuda.is_available()); mlcore.ones(1).cuda()"
    )
    result = run_with(script, CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "cpu False\n"
    assert re.search("'cuda' is not available: .*(no NVIDIA (driver|GPU)|too old|no kernels)", result.stderr)


@pytest.mark.parametrize("name", ["cuda", "tpu"])
def test_the_environment_names_a_device_that_is_missing(name):
    result = run_with(
        "import mlcore; print('imported'); mlcore.ones(1)", MLCORE_DEVICE=name, CUDA_VISIBLE_DEVICES=""
    )
    assert result.stdout == "imported\n"
    assert f"MLCORE_DEVICE: device '{name}' is not available" in result.stderr


def test_a_second_gpu_is_chosen_in_the_environment():
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES"):
        mlcore.zeros(1, device="cuda:1")


@pytest.mark.usefixtures("on_cpu")
def test_the_cpu_computes_in_float32_whatever_the_precision(mlp, rows):
    def trainer(precision):
        return mlcore.Trainer(
            mlp, mlcore.nn.MSELoss(), mlcore.optim.SGD(mlp.parameters()), precision=precision
        )

    assert (trainer("bf16").predict(rows[0]) == trainer("float32").predict(rows[0])).all()
    with pytest.raises(ValueError, match="precision must be"):
        trainer("fp16")


@pytest.mark.parametrize(
    ("groups", "limits", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, mlcore.device.MOST_THREADS),
        ("0::/jobs/a", {"jobs/cpu.max": "300000 100000", "jobs/a/cpu.max": "max 100000"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, mlcore.device.MOST_THREADS),
    ],
)
def test_a_cpu_quota_is_found_in_either_kind_of_control_group(tmp_path, groups, limits, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    files |= {"proc/self/cgroup": groups, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert mlcore.device.cpu_quota(f"{tmp_path}/") == cores
