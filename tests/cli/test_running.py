"""Checkpoints and several ranks."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import mlcore

TRAIN = ["-m", "mlcore", "train", "rows.csv", "--epochs", "4"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLCORE_DEVICE", "cpu")
    frame = pd.DataFrame(rng.standard_normal((203, 3)), columns=["a", "b", "c"])
    frame.assign(label=np.where(frame.a * frame.b > 0, "same", "other")).to_csv("rows.csv", index=False)
    return frame


def test_a_killed_command_resumes_to_the_same_file(shell, tmp_path):
    words = [*TRAIN, "--checkpoint", "run", "--out", "resumed.mlcore"]
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL) as victim:
        while not os.path.exists("run") and victim.poll() is None:
            time.sleep(0.01)
        victim.kill()
    assert "note: resumed from run" in shell(*words[2:])
    shell(*TRAIN[2:], "--out", "unbroken.mlcore")
    assert (tmp_path / "resumed.mlcore").read_bytes() == (tmp_path / "unbroken.mlcore").read_bytes()
    assert "for --epochs it has 4" in shell.mistake(*words[2:], "--epochs", 5)


def test_a_checkpoint_overwrites_nothing_else(shell):
    assert "two names" in shell.mistake("train", "rows.csv", "--checkpoint", "a", "--out", "a")
    assert "not a safetensors file" in shell.mistake("train", "rows.csv", "--checkpoint", "rows.csv")


def test_ranks_train_one_model_and_print_once(shell, mpiexec, table, tmp_path):
    result = mpiexec(2, *TRAIN, "--distributed", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["model"] == "rows.mlcore"
    assert [path.name for path in tmp_path.glob("*.mlcore")] == ["rows.mlcore"]
    shell(*TRAIN[2:], "--out", "alone.mlcore")
    shared, alone = (mlcore.load(f"{name}.mlcore").predict_proba(table) for name in ("rows", "alone"))
    np.testing.assert_allclose(shared, alone, atol=1e-4)


def test_ranks_report_a_mistake_once(mpiexec):
    result = mpiexec(2, *TRAIN, "--distributed", "--target", "z")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
