import json
import os
import subprocess
import sys

import pytest

import mlcore
from mlcore import device
from mlcore.cli import main
from mlcore.selftest import check


def test_python_dash_m_runs_the_command_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "mlcore", "info"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert mlcore.__version__ in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mlcore.cli" in imported
    assert not imported & {"tqdm", "sklearn", "pandas", "scipy", "PIL", "mlcore.selftest.check"}


def test_info_as_json(capsys):
    assert main(["info", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["version"] == mlcore.__version__
    assert "cpu" in facts["devices"]
    assert facts["instruction_set"] in facts["instruction_sets"]
    assert facts["threads"] == mlcore.get_num_threads()


@pytest.mark.parametrize("openmp", [True, False])
def test_info_says_when_the_build_is_single_threaded(capsys, monkeypatch, openmp):
    monkeypatch.setattr(device, "has_openmp", lambda: openmp)
    assert main(["info"]) == 0
    assert ("no OpenMP, so it is single-threaded" in capsys.readouterr().out) != openmp


@pytest.mark.parametrize(
    ("argv", "hint"),
    [
        ([], "info,check,bench"),
        (["dance"], "dance"),
        (["info", "--loud"], "--loud"),
        (["bench", "fft"], "gemm"),
        (["bench", "--seed", "x"], "--seed"),
        (["bench", "gemm", "--filter", "nothing"], "'nothing'"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(capsys, argv, hint):
    with pytest.raises(SystemExit) as caught:
        main(argv)
    out, err = capsys.readouterr()
    assert (caught.value.code, out, err.count("\n")) == (2, "", 1)
    assert hint in err


def pretend_checks(monkeypatch, *errors):
    results = [
        check.Result(family="gemm", case=f"case {index}", kernels="avx2", width=3, error=error)
        for index, error in enumerate(errors)
    ]

    def run(progress, only):
        for result in results:
            progress(result)
        return results

    monkeypatch.setattr(check, "run", run)


def test_check_passes(capsys, monkeypatch):
    pretend_checks(monkeypatch, None, None)
    assert main(["check"]) == 0
    assert "All 2 checks passed" in capsys.readouterr().out


def test_a_failed_check_is_named_and_gives_status_1(capsys, monkeypatch):
    pretend_checks(monkeypatch, None, "off by 3")
    assert main(["check"]) == 1
    out = capsys.readouterr().out
    assert "FAILED gemm case 1 (avx2, width 3): off by 3" in out
    assert "1 of 2 checks failed" in out


def test_check_as_json(capsys, monkeypatch):
    pretend_checks(monkeypatch, None, None, "off by 3")
    assert main(["check", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["passed"], report["failed"]) == (2, 1)
    assert [result["error"] for result in report["results"]] == [None, None, "off by 3"]


def test_ctrl_c_ends_quietly(capsys, monkeypatch):
    def interrupted(progress, only):
        raise KeyboardInterrupt

    monkeypatch.setattr(check, "run", interrupted)
    assert main(["check"]) == 130
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("command", ["info", "check", "bench"])
def test_an_unknown_instruction_set_gives_one_line(command):
    environment = {**os.environ, "MLCORE_ISA": "mmx"}
    result = subprocess.run(
        [sys.executable, "-m", "mlcore", command], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1 and "MLCORE_ISA" in result.stderr
