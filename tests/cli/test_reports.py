import shlex
from pathlib import Path

import numpy as np
import pytest

import mlcore


@pytest.fixture
def noisy(fruit, rng):
    """fruit.csv with some labels swapped, and with two quantities and two classes to predict."""
    label = fruit["label"].mask(fruit.index % 4 == 0, fruit["label"][::-1].to_numpy())
    frame = fruit.assign(label=label, ripe=(rng.random(100) < 0.5), grade=rng.integers(9, 12, 100))
    frame.to_csv("fruit.csv", index=False)
    return frame


@pytest.mark.parametrize("target", ["label", "ripe", "grade", "width", "label,ripe,grade", "width,length"])
def test_train_evaluate_and_diagnose_agree(shell, noisy, target):
    trained = shell.train("fruit.csv", "--target", target)
    report, metric = shell.json("evaluate", "fruit.mlcore", "fruit.csv"), trained["metric"]
    found = report["score" if "," in target else metric]
    assert list(found.values()) == pytest.approx([trained["score"], *trained["interval"]])
    assert report["baseline"][metric] == pytest.approx(trained["baselines"]["constant"])
    assert {note.replace("evaluated", "test") for note in report["notes"]} >= set(trained["warnings"])

    assert trained["next"] == "mlcore diagnose fruit.mlcore fruit.csv"
    ladder = shell.json(*trained["next"].split()[1:])
    assert ladder["rows"] == {"train": 80, "train_dev": 20}
    if metric == "accuracy":
        assert ladder["errors"]["train_dev"]["value"] == pytest.approx(1 - trained["score"])


def test_json_is_the_reports_dict(shell, noisy):
    shell.train("fruit.csv")
    noisy[30:90].to_csv("some.csv", index=False)
    found = shell.json("evaluate", "fruit.mlcore", "some.csv", "--positive", "apple")
    report = mlcore.evaluate(
        mlcore.load("fruit.mlcore"), noisy[30:90], noisy["label"][30:90], positive="apple"
    )
    assert found == {**report.to_dict(), "about": found["about"]}
    assert found["about"][1] == "test set: 60 rows, from some.csv"


@pytest.mark.parametrize("command", ["evaluate", "diagnose"])
def test_the_page_has_what_is_printed_and_keeps_names_as_text(shell, noisy, command):
    noisy.replace("pear", "<b>pear").to_csv("a&b.csv", index=False)
    shell.train("a&b.csv", "--out", "m.mlcore")
    printed = shell(command, "m.mlcore", "a&b.csv", "--report", "page.html")
    assert shell.err == "note: saved page.html\n"
    page = Path("page.html").read_text()
    assert "20 rows, from a&b.csv" in printed and "20 rows, from a&amp;b.csv" in page
    assert "held out" in page and "<b>" not in page


def test_a_test_file_becomes_the_dev_set(shell, noisy):
    noisy[:70].assign(label=np.where(noisy["label"][:70] == "pear", "apple", "pear")).assign(
        width=noisy["width"] + 0.001
    ).to_csv("real use.csv", index=False)
    command = shell.train("fruit.csv", "--test", "real use.csv")["next"]
    assert command == "mlcore diagnose fruit.mlcore fruit.csv --dev 'real use.csv'"
    ladder = shell.json(*shlex.split(command)[1:])
    assert (ladder["rows"], ladder["largest_gap"]) == ({"train": 100, "dev": 70}, "variance or data mismatch")
    assert "pass --human-error," in ladder["notes"][0]


def test_every_rung(shell, fruit):
    shell.train("fruit.csv")
    fruit.assign(length=fruit["length"] + 5).to_csv("dev.csv", index=False)
    fruit[::2].assign(length=fruit["length"] + 5).to_csv("test.csv", index=False)
    words = ["--dev", "dev.csv", "--test", "test.csv", "--human-error", "0"]
    ladder = shell.json("diagnose", "fruit.mlcore", "fruit.csv", *words)
    assert ladder["rows"] == {"train": 80, "train_dev": 20, "dev": 100, "test": 50}
    assert [error["value"] for error in ladder["errors"].values()] == [0, 0, 0, 0.6, 0.6]
    assert ladder["largest_gap"] == "data mismatch"
    named = shell.json("diagnose", "fruit.mlcore", "--train", "fruit.csv", "--train-dev", "fruit.csv", *words)
    assert named["errors"] == ladder["errors"]


def test_training_data_that_has_changed_is_not_taken_for_new(shell, fruit):
    shell.train("fruit.csv")
    fruit[::-1].to_csv("fruit.csv", index=False)
    assert (
        "has the training data's name, but differs"
        in shell.json("evaluate", "fruit.mlcore", "fruit.csv")["about"][2]
    )


def test_mistakes(shell, fruit):
    shell.train("fruit.csv")
    fruit[1:].to_csv("table.html", index=False)
    table = Path("table.html").read_bytes()
    for words, hint in {
        "evaluate table.html --report table.html": "--report table.html would overwrite an input",
        "diagnose --dev table.html --report table.html": "would overwrite an input",
        "evaluate fruit.csv --report page.txt": "must end in .html",
        "evaluate fruit.csv --report no/page.html": "there is no folder no",
        "evaluate fruit.csv --positive plum": "none of the classes 'apple', 'pear'",
        "diagnose": "give DATA",
        "diagnose table.html": "say which set it is",
        "diagnose fruit.csv --train fruit.csv": "--train takes the place of DATA",
        "diagnose fruit.csv --train-dev table.html": "--train-dev is the part of fruit.csv",
        "diagnose fruit.csv --human-error 5": "--human-error must be a fraction under 1",
        "diagnose fruit.csv --metric f1macro": "such as 'f1_macro'",
        "diagnose fruit.csv --metric neg_mean_gamma_deviance": "deviance' doesn't suit this target",
    }.items():
        command, *rest = words.split()
        assert hint in shell.mistake(command, "fruit.mlcore", *rest)
    assert Path("table.html").read_bytes() == table
