import shlex
from pathlib import Path

import numpy as np
import pytest

import mlcore


def test_it_prints_its_choices_the_scores_and_a_command_that_works(shell, fruit):
    lines = shell("train", "fruit.csv", "--epochs", 20).splitlines()
    assert lines[0] == "task: classify 'label': text with 2 values"
    assert {"rows: 80", "dropped id: an id", "test set: 20 rows, held out with seed 0"} < set(lines)
    assert [" ".join(line.split()) for line in lines[-6:-1]] == [
        "model 1.000 0.832 to 1.000",
        "linear 1.000 0.832 to 1.000",
        "constant 0.600 0.361 to 0.809",  # so the fifth is stratified
        "",
        "saved fruit.mlcore",
    ]
    assert lines[-1] == "next: mlcore predict fruit.mlcore fruit.csv"
    assert shell.predict(*lines[-1].split()[3:])["label"] == fruit["label"].tolist()


def test_a_seed_repeats_and_a_default_name_overwrites_nothing(shell, fruit):
    fruit.to_csv("fruit.csv.gz", index=False)
    Path("fruit.mlcore").write_text("mine")
    names = [shell.train("fruit.csv.gz", "--seed", seed)["model"] for seed in (1, 1, 2)]
    assert names == ["fruit-2.mlcore", "fruit-3.mlcore", "fruit-4.mlcore"]
    first, again, other = (mlcore.load(name) for name in names)
    assert first.notes_ == again.notes_ != other.notes_
    assert Path(names[0]).read_bytes() == Path(names[1]).read_bytes()
    assert Path("fruit.mlcore").read_text() == "mine"


def test_the_test_set_has_no_part_in_the_model(shell, fruit):
    fruit[:30].to_csv("a.csv", index=False)
    fruit[50:].assign(width=1e6, label=["plum"] + ["pear"] * 49).iloc[:, ::-1].to_csv("b.csv", index=False)
    shell.train("fruit.csv", "--test", "a.csv", "--out", "a.mlcore")
    result = shell.train("fruit.csv", "--test", "b.csv", "--out", "b.mlcore")
    assert Path("a.mlcore").read_bytes() == Path("b.mlcore").read_bytes()
    assert (result["summary"]["rows"], result["test_rows"]) == (100, 50)
    assert result["notes"] == ["1 of the test rows count as errors, since training had no 'plum'"]


@pytest.mark.parametrize(
    ("values", "flags", "task"),
    [
        (np.arange(100) % 20, [], "classify"),
        (np.arange(100) % 21, [], "regress"),
        (np.arange(100) % 2 + 0.5, [], "regress"),
        (np.arange(100) % 2 > 0, [], "classify"),
        (np.arange(100) % 3, ["--task", "regress"], "regress"),
        (np.arange(100) % 21, ["--task", "classify"], "classify"),
        (np.arange(100) % 2 + 0.5, ["--text", "label"], "classify"),
    ],
)
def test_the_target_decides_the_task(shell, fruit, values, flags, task):
    fruit.assign(label=values).to_csv("fruit.csv", index=False)
    result = shell.train("fruit.csv", *flags)
    assert result["task"] == task
    assert shell.json("evaluate", "fruit.mlcore", "fruit.csv")[result["metric"]]["value"] == result["score"]


def test_rows_without_a_target_are_counted_and_a_lone_class_is_learnt(shell, fruit):
    fruit.assign(label=["?", "NA", "", "plum", *fruit["label"][4:]]).to_csv("fruit.csv", index=False)
    assert shell.train("fruit.csv")["notes"] == ["fruit.csv: dropped 3 of 100 rows, which have no target"]
    assert mlcore.load("fruit.mlcore").classes_.tolist() == ["apple", "pear", "plum"]


def test_a_pattern_gives_several_targets_with_unknown_labels(shell, fruit):
    is_pear = (fruit.pop("label") == "pear").astype(int)
    fruit.assign(is_pear=is_pear.mask(fruit.index % 9 == 0), is_apple=1 - is_pear).to_csv(
        "f.csv", index=False
    )
    result = shell.train("f.csv", "--target", "is_*", "--drop", "id,farm")
    assert {name: one["score"] for name, one in result["by_target"].items()} == {"is_pear": 1, "is_apple": 1}
    assert list(result["summary"]["columns"]) == ["width", "length"]
    written = shell.predict("f.mlcore", "f.csv", "--proba")
    assert list(written)[:5] == ["id", "is_pear", "p_is_pear_0", "p_is_pear_1", "is_apple"]
    assert written["is_pear"] == list(map(str, is_pear))
    assert "Mean accuracy 100.00%" in shell("evaluate", "f.mlcore", "f.csv")


@pytest.mark.parametrize("target", ["label", "width"])
def test_a_column_that_gives_the_target_away(shell, fruit, target):
    clue = fruit["label"].str.upper() if target == "label" else np.log(fruit["width"])
    fruit.assign(**{"a clue": clue}).to_csv("fruit.csv", index=False)
    result = shell.train("fruit.csv", "--target", target)
    assert result["warnings"][0].startswith("The column a clue alone gives the target away")
    assert result["next"].endswith("--drop 'a clue'")
    shell(*shlex.split(result["next"])[1:])
    assert '"warnings": []' in shell.out


def test_duplicated_test_rows_are_found_whatever_their_ids(shell, fruit):
    test = fruit[:10].assign(id="new", width=[*fruit["width"][:3], *fruit["width"][3:10] + 0.001])
    test.to_csv("test.csv", index=False)
    warnings = shell.train("fruit.csv", "--test", "test.csv")["warnings"]
    assert warnings[-1].startswith("The training set also has 3 of the 10 test rows")
    assert warnings[-1].endswith("On new inputs, the accuracy is 1.000.")


def test_a_model_no_better_than_a_constant(shell, fruit):
    warnings = shell.train("fruit.csv", "--drop", "length")["warnings"]
    assert warnings[0] == "The accuracy is not clearly better than that of a constant, apple."


def test_other_spellings_and_units_are_pointed_out(shell, fruit):
    farms = ["North."] * 4 + fruit["farm"].tolist()[4:]
    fruit.assign(farm=farms, mass=[f"{i}.5 g" for i in range(100)]).to_csv("fruit.csv", index=False)
    spelt, unit = shell.train("fruit.csv")["warnings"]
    assert spelt == "'farm' has both 'north' and 'North.', which count as different values"
    assert unit.startswith("'mass' was read as text")


def test_digits(shell):
    result = shell.train("digits")
    assert (result["model"], result["test_rows"]) == ("digits.mlcore", 360)
    assert result["score"] > 0.93


def test_evaluate_scores_no_training_rows_without_saying_so(shell, fruit):
    trained = shell.train("fruit.csv", "--target", "width")
    fruit.to_excel("same.xlsx", index=False)
    again = shell.json("evaluate", "fruit.mlcore", "same.xlsx")
    assert [*again["r2"].values(), again["rows"]] == [
        pytest.approx(one) for one in (trained["score"], *trained["interval"], 20)
    ]
    fruit[:50].to_csv("other.csv", index=False)
    assert shell.json("evaluate", "fruit.mlcore", "other.csv")["rows"] == 50
    shell.train("fruit.csv", "--test", "other.csv", "--out", "all.mlcore")
    assert "was trained on these rows" in shell("evaluate", "all.mlcore", "fruit.csv")


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("nothing.csv", "there is no file or folder nothing.csv"),
        ("fruit.csv --target colour", "'id', 'width', 'length', 'farm', 'label'"),
        ("fruit.csv --drop label", "pass --target with one of 'id', 'width'"),
        ("fruit.csv --target * ", "no column to learn from"),
        ("fruit.csv --target id --text id", "--task classify"),
        ("fruit.csv --task regress", "holds 'apple'"),
        ("fruit.csv --target width --task classify", "pass --text='width'"),
        ("fruit.csv --target width,label", "'label' is text, but 'width' is a quantity"),
        ("fruit.csv --model forest", "auto, linear, mlp, lenet5"),
        ("fruit.csv --model lenet5", "is for images"),
        ("fruit.csv --fine-tune", "--fine-tune is for images"),
        ("fruit.csv --epochs 0", "--epochs"),
        ("fruit.csv --time-limit nan", "--time-limit"),
        ("fruit.csv --sheet 2", "--sheet '2' was given"),
        ("fruit.csv --out fruit.csv", "would overwrite an input"),
        ("fruit.csv --out no/model.mlcore", "there is no folder no"),
        ("fruit.csv --test short.csv", "short.csv lacks columns that the model learns from: 'farm'"),
        ("fruit.csv --test shouted.csv", "has the labels 'APPLE', 'PEAR', but training had 'apple', 'pear'"),
        ("fruit.csv --out .", "is a folder"),
        ("digits --skip 1", "--skip is for a table's file"),
        ("short.csv", "too few rows"),
    ],
)
def test_mistakes(shell, fruit, words, hint):
    fruit[59:61].drop(columns="farm").to_csv("short.csv", index=False)
    fruit.assign(label=fruit["label"].str.upper()).to_csv("shouted.csv", index=False)
    assert hint in shell.mistake("train", *words.split())
    assert not list(Path().glob("*.mlcore"))


@pytest.mark.parametrize(
    ("first", "cell", "hint", "flag"),
    [
        ("x;label\n", "1.{i:03}", "pass --decimal '.' or ','", "--decimal=."),
        ("x;label\n", "01/02/20{i:02}", "pass --dayfirst or --no-dayfirst", "--dayfirst"),
        ("x;label\n0.5;a\noops;b\n", "{i}.5", "pass --gaps='oops' or --text='x'", "--gaps=oops"),
        ("Fruit;sold\nx;label\n", "{i}.5", "pass --skip 1 if", "--skip=1"),
    ],
)
def test_a_message_names_the_flag_that_settles_it(shell, first, cell, hint, flag):
    Path("t.csv").write_text(first + "".join(f"{cell.format(i=i)};{'ab'[i % 2]}\n" for i in range(1, 30)))
    assert hint in shell.mistake("train", "t.csv")
    shell(*shlex.split(shell.train("t.csv", flag)["next"])[1:])
