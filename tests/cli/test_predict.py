import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlcore


@pytest.fixture
def model(shell, fruit):
    return shell.train("fruit.csv")["model"]


def test_rows_keep_their_order_and_ids_and_match_python(shell, fruit, model):
    new = fruit.drop(columns="label").sample(frac=1, random_state=0).assign(remark="-").iloc[:, ::-1]
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    written = shell.predict(model, "new.csv", "--proba")
    assert list(written) == ["id", "label", "p_apple", "p_pear"]
    assert (written["id"], written["label"]) == (new["id"].tolist(), fruit["label"][new.index].tolist())
    chances = mlcore.load(model).predict_proba(new)[:, 1]
    np.testing.assert_allclose(np.array(written["p_pear"], float), chances, rtol=1e-5)


def test_one_row_is_read_as_training_read_it(shell, fruit, model):
    fruit.assign(label=np.where(fruit["farm"] == "007", "spy", "other")).to_csv("farms.csv", index=False)
    shell.train("farms.csv")
    Path("new.csv").write_text("width,length,farm\n7,,007\n")
    assert shell.json("predict", "farms.mlcore", "new.csv") == [{"row": 1, "label": "spy"}]


def test_names_in_another_case_match_and_new_categories_are_noted(shell, model):
    Path("new.csv").write_text("ID,Width,LENGTH,Farm\na,7,9,south\nb,7,5,\n")
    assert shell.predict(model, "new.csv") == {"id": ["a", "b"], "label": ["pear", "apple"]}
    assert shell.err.startswith("note: in 1 of 2 rows, 'farm'") and shell.err.endswith(": 'south'\n")


@pytest.mark.parametrize(("target", "flags"), [(2, []), (0, ["--target", "0"])])
def test_a_headerless_table_with_or_without_its_target(shell, fruit, target, flags):
    table = fruit[["width", "length"]].copy()
    table.insert(target, "label", fruit["label"])
    table.to_csv("with.csv", index=False, header=False)
    table.drop(columns="label").to_csv("without.csv", index=False, header=False)
    table[["width"]].to_csv("narrow.csv", index=False, header=False)
    table.assign(more=1).to_csv("wide.csv", index=False, header=False)
    shell.train("with.csv", *flags)
    for name in ("with.csv", "without.csv"):
        assert shell.predict("with.mlcore", name)[f"column_{target}"] == fruit["label"].tolist()
    for name in ("narrow.csv", "wide.csv"):
        assert "needs 3, or 2 without the target" in shell.mistake("predict", "with.mlcore", name)


def test_no_header_matches_named_columns_by_position(shell, fruit, model):
    fruit.drop(columns="label").to_csv("bare.csv", index=False, header=False)
    assert "pass --no-header" in shell.mistake("predict", model, "bare.csv")
    assert shell("predict", model, "bare.csv", "--no-header") == shell("predict", model, "fruit.csv")


@pytest.mark.parametrize(
    ("labels", "written"),
    [(["=1+1", "@home"], ["'=1+1", "'@home"]), (["-1", "-x"], ["-1", "'-x"]), ([-1, 1], ["-1", "1"])],
)
def test_text_stays_text_and_numbers_stay_numbers(shell, fruit, labels, written):
    fruit["id"] = ["+1+1", "-2.5", *fruit["id"][2:]]
    fruit["=y"] = np.where(fruit.pop("label") == "apple", *labels)
    fruit.to_csv("f.csv", index=False)
    shell.train("f.csv", "--target", "=y", "--drop", "id")
    columns = shell.predict("f.mlcore", "f.csv")
    assert columns["id"][:2] == ["'+1+1", "-2.5"]
    assert columns["'=y"][::99] == written
    assert shell.json("predict", "f.mlcore", "f.csv")[0] == {"id": "+1+1", "=y": labels[0]}


def test_out_gets_the_same_text(shell, model):
    assert shell("predict", model, "fruit.csv", "--out", "out.csv") == ""
    assert Path("out.csv").read_text() == shell("predict", model, "fruit.csv")


@pytest.mark.parametrize("has_names", [True, False])
def test_a_model_fitted_in_python(shell, fruit, has_names):
    table = fruit[["width", "length"]].assign(y=-fruit["width"] - fruit["length"])
    table.to_csv("t.csv", index=False, header=has_names)
    x, y = (table.iloc[:, :2], table["y"]) if has_names else (table.to_numpy()[:, :2], table.to_numpy()[:, 2])
    mlcore.Regressor("linear", l2=0).fit(x, y).save("m.mlcore")
    _, predicted = shell.predict("m.mlcore", "t.csv").values()
    np.testing.assert_allclose(np.array(predicted, float), y, rtol=1e-3)
    assert shell.json("evaluate", "m.mlcore", "t.csv")["r2"]["value"] == pytest.approx(1)
    assert "predicts numbers" in shell.mistake("predict", "m.mlcore", "t.csv", "--proba")


def test_mistakes(shell, model):
    Path("short.csv").write_text("width,farm\n5,north\n")
    Path("typo.csv").write_text("width,length,farm\n5,6,north\nwide,6,north\n")
    Path("cut.mlcore").write_bytes(Path(model).read_bytes()[:-9])
    mlcore.save(mlcore.nn.Linear(2, 2), "bare.mlcore")
    for words, hint in {
        f"predict {model} short.csv": "lacks columns that the model learns from: 'length'",
        f"predict {model} typo.csv": "holds 'wide' in row 2",
        f"predict {model} .": "was trained on a table",
        f"predict {model} fruit.csv --out {model}": "would overwrite an input",
        f"predict fruit.csv {model}": "MODEL comes before DATA",
        "predict none.mlcore fruit.csv": "no model file",
        "predict cut.mlcore fruit.csv": "damaged",
        "predict bare.mlcore fruit.csv": "bare network",
        f"evaluate {model} typo.csv": "lacks the target 'label'",
    }.items():
        assert hint in shell.mistake(*words.split())


def test_a_reader_that_stops_early_gets_no_traceback(shell, model):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mlcore", "predict", model, "fruit.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
