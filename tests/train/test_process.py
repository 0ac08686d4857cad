"""Threads, forks, signals and memory."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import mlcore
from mlcore import nn, optim

PRELUDE = """
import os, signal, threading
import numpy as np
import mlcore
from mlcore import nn, optim

mlcore.set_num_threads(2)
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 2))
trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), 0.001))
x, y = np.ones((1024, 256), np.float32), np.arange(1024) % 2
"""


def output_of(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_threads_predict_with_one_model(mlp, rng):
    trainer = mlcore.Trainer(mlp.append(nn.Dropout()), nn.MSELoss(), optim.SGD(mlp.parameters()))
    inputs = [rng.standard_normal((2000 + i % 3, 4)) for i in range(48)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(trainer.predict, inputs))
    for x, output in zip(inputs, outputs):
        assert_array_equal(output, trainer.predict(x))
    assert mlp.training


def test_a_fork_after_a_parallel_kernel(monkeypatch):
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    script = """
        expected = trainer.predict(x)
        if not os.fork():
            signal.alarm(60)
            os._exit(7 if (trainer.predict(x) == expected).all() else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]), (trainer.predict(x) == expected).all())
    """
    assert output_of(script) == "7 True"


def test_ctrl_c_leaves_a_usable_model():
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        try:
            timer.start()
            trainer.fit(x, y, epochs=10**6, progress=False)
        except KeyboardInterrupt:
            print(np.isfinite(trainer.step(x, y).item()), np.isfinite(model(x).numpy()).all())
    """
    assert output_of(script) == "True True"


def test_exit_while_a_daemon_thread_computes():
    script = """
        started = threading.Event()
        def work():
            while True:
                trainer.step(x, y)
                started.set()
        threading.Thread(target=work, daemon=True).start()
        print(started.wait(60))
    """
    assert output_of(script) == "True"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("steps", "size"), [(100_000, "2"), (1000, "1 + i")], ids=["steps", "shapes"])
def test_memory_levels_off(steps, size):
    script = f"""
        model = nn.Linear(4, 2)
        trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters()))
        def resident_after(steps):
            for i in steps:
                trainer.step(np.ones(({size}, 4)), np.zeros({size}, int))
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before = resident_after(range(2 * {steps}))
        print(resident_after(range(2 * {steps}, 3 * {steps})) - before)
    """
    assert int(output_of(script)) < 2**22
