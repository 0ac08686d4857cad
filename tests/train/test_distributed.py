import sys
from pathlib import Path

import numpy as np
import pytest

import mlcore
from mlcore import distributed, nn, optim

LOOP = """
import os, signal, sys, time
import numpy as np
import mlcore
from mlcore import nn, optim

model = nn.Linear(4, 2)
trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters()), distributed=True)
for step in range(10**9):
    if step == 5 and mlcore.distributed.rank() == 1:
        {}
    if step == 5 and mlcore.distributed.rank() == 0:
        {}
    trainer.step(np.ones((4, 4)), np.zeros(4, int))
"""


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_train_as_one_process_does(mpiexec, tmp_path, ranks):
    result = mpiexec(ranks, Path(__file__).with_name("on_ranks.py"), tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("passed") == ranks
    assert result.stderr.count("0/1 [") == 1


@pytest.mark.parametrize(
    ("fate", "meanwhile", "message"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "pass", ""),
        ("raise KeyError('lost')", "pass", "KeyError: 'lost'"),
        ("raise KeyError('lost')", "time.sleep(10**6)", "KeyError: 'lost'"),
        ("sys.exit(0)", "pass", "rank 1 ended while the others were still at work"),
    ],
)
def test_losing_a_rank_ends_the_job(mpiexec, fate, meanwhile, message):
    result = mpiexec(2, "-c", LOOP.format(fate, meanwhile))
    assert result.returncode != 0
    assert message in result.stderr


def test_a_rank_that_fails_before_mpi_starts_ends_the_job(mpiexec):
    script = "import os, mlcore; 1 / int(os.getenv('PMI_RANK') or os.getenv('OMPI_COMM_WORLD_RANK'))"
    result = mpiexec(2, "-c", script + "; mlcore.distributed.rank()")
    assert result.returncode != 0
    assert "ZeroDivisionError" in result.stderr


def test_without_mpiexec_the_process_trains_alone(mpiexec):
    assert mpiexec(1, "-c", LOOP.format("pass", "break")).returncode == 0


def test_without_mpi_the_error_says_what_to_install(mlp, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ImportError, match=r"mlcore-native\[mpi\]"):
        mlcore.Trainer(mlp, nn.MSELoss(), optim.SGD(mlp.parameters()), distributed=True)


@pytest.mark.parametrize(("count", "size"), [(0, 2), (1, 3), (7, 3), (128, 5)])
def test_shares_cover_the_rows_evenly(count, size):
    ranks, shares = distributed.Ranks(), []
    for ranks.rank in range(size):
        ranks.size = size
        shares.append(np.arange(count)[ranks.share(count)].tolist())
    assert shares == [part.tolist() for part in np.array_split(np.arange(count), size)]
