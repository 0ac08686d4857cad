"""Threads, forks, signals and memory."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import mlcore
from mlcore import nn, optim

PRELUDE = """
import os, signal, threading
import numpy as np
import mlcore
from mlcore import nn, optim

mlcore.set_num_threads(2)
mlcore.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 2))
trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), 0.001))
x, y = np.ones((1024, 256), np.float32), np.arange(1024) % 2
"""


def output_of(script, before=""):
    command = [sys.executable, "-c", before + PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def threads_in(setup="", **environment):
    script = f"import os\n{setup}\nimport mlcore\nprint(mlcore.get_num_threads())"
    return int(subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment))


@pytest.mark.skipif(sys.platform != "linux", reason="sets an affinity mask")
def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads_in(OMP_NUM_THREADS="1") == 1
    assert threads_in("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == 1


def test_threadpoolctl_limits_the_threads():
    with threadpoolctl.threadpool_limits(1):
        assert mlcore.get_num_threads() == 1


@pytest.mark.parametrize("limit", ["1", "3"])
def test_fewer_threads_than_asked_for_give_the_same_bits(monkeypatch, limit):
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    script = """
        mlcore.set_num_threads(7)
        print([trainer.step(x * np.arange(256) / 256, y).item() for _ in range(3)])
    """
    expected = output_of(script)
    monkeypatch.setenv("OMP_THREAD_LIMIT", limit)
    assert output_of(script) == expected


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("library", ["sklearn", "torch"])
def test_beside_another_library_with_its_own_openmp(monkeypatch, library, is_first):
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    if library == "torch":
        pytest.importorskip("torch")
    use = {
        "sklearn": "from sklearn.cluster import KMeans; KMeans(2).fit([[i] for i in range(2000)])\n",
        "torch": "import torch; (torch.ones(300, 300) @ torch.ones(300, 300)).exp()\n",
    }[library]
    step = "print(trainer.step(x, y).item())\n"
    assert output_of(step + use + step, before=use * is_first) == output_of(step + step)


def test_workers_of_a_pool_train_after_their_parent_did(monkeypatch):
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    script = """
        import multiprocessing
        def loss(_):
            signal.alarm(60)
            return trainer.step(x, y).item()
        loss(0)
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            print(set(pool.map(loss, range(4), 1)) == {loss(0)})
    """
    assert output_of(script) == "True"


def test_a_fork_while_another_thread_computes(monkeypatch):
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    script = """
        def work():
            for rows in range(10**6):  # each is a new shape, so the compiler and its locks are busy too
                trainer.predict(x[: 200 + rows % 800])
        threading.Thread(target=work, daemon=True).start()
        codes = []
        while len(codes) < 40 and set(codes) <= {7}:
            if not os.fork():
                signal.alarm(20)
                os._exit(7 if trainer.predict(x[:100]).shape == (100, 2) else 1)
            codes.append(os.waitstatus_to_exitcode(os.wait()[1]))
            os.sched_yield()
        print(set(codes))
    """
    assert output_of(script) == "{7}"


def test_a_fork_while_another_thread_holds_a_lock(monkeypatch):
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    script = """
        import time
        entered, slow = threading.Event(), nn.Identity()
        slow.train = lambda mode: (entered.set(), time.sleep(0.2))  # predict calls it under a lock
        threading.Thread(target=mlcore.Trainer(slow, trainer.loss, trainer.optimizer).predict, args=[x]).start()
        entered.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(trainer.predict(x).ndim)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert output_of(script) == "2"


def test_other_python_threads_run_during_a_kernel():
    script = """
        import sys
        sys.setswitchinterval(1000)  # so that only a release lets the other thread in
        a, ticks = mlcore.ones(1000, 1000, device="cpu"), []
        a @ a
        (gate := threading.Lock()).acquire()
        threading.Thread(target=lambda: ticks.append(gate.acquire())).start()
        gate.release()
        print(any((a @ a) is None or ticks for _ in range(100)))
    """
    assert output_of(script) == "True"


def test_threads_predict_with_one_model(mlp, rng):
    trainer = mlcore.Trainer(mlp.append(nn.Dropout()), nn.MSELoss(), optim.SGD(mlp.parameters()))
    inputs = [rng.standard_normal((2000 + i % 3, 4)) for i in range(48)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(trainer.predict, inputs))
    for x, output in zip(inputs, outputs):
        assert_array_equal(output, trainer.predict(x))
    assert mlp.training


@pytest.mark.parametrize("before", ["", "import sklearn\n"], ids=["alone", "after scikit-learn"])
def test_a_fork_after_a_parallel_kernel(monkeypatch, before):
    monkeypatch.delenv("KMP_INIT_AT_FORK", raising=False)
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    script = """
        expected = trainer.predict(x)
        if not os.fork():
            signal.alarm(60)
            os._exit(7 if (trainer.predict(x) == expected).all() else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]), (trainer.predict(x) == expected).all())
    """
    assert output_of(script, before) == "7 True"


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
