import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from mlcore.cli import main


class Shell:
    """Runs `mlcore` with these words."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words):
        assert main(list(map(str, words))) == 0
        self.out, self.err = self.capsys.readouterr()
        return self.out

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def train(self, *words):
        """Quickly."""
        return self.json("train", "--model", "linear", "--epochs", 10, *words)

    def predict(self, *words):
        """The columns that it writes, by name."""
        return {name: cells for name, *cells in zip(*csv.reader(io.StringIO(self("predict", *words))))}

    def mistake(self, *words):
        with pytest.raises(SystemExit) as caught:
            main(list(map(str, words)))
        out, err = self.capsys.readouterr()
        assert (caught.value.code, out, err.count("\n")) == (2, "", 1)
        return err


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture
def fruit(shell, rng):
    """Also saved as fruit.csv: 60 apples and then 40 pears, which are longer than they are wide."""
    is_pear, width = np.arange(100) >= 60, rng.uniform(4, 10, 100).round(2)
    frame = pd.DataFrame(
        {
            "id": [f"{i:04}" for i in range(100)],
            "width": width,
            "length": (width + np.where(is_pear, 1, -1) * rng.uniform(1, 1.5, 100)).round(2),
            "farm": rng.choice(["north", "007", "12"], 100),
            "label": np.where(is_pear, "pear", "apple"),
        }
    )
    frame.to_csv("fruit.csv", index=False)
    return frame
