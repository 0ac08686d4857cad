import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mlcore


def fill(folder, count, rng):
    for label, colour in {"red": (200, 0, 0), "blue": (0, 0, 200)}.items():
        Path(folder, label).mkdir(parents=True)
        for i in range(count):
            pixels = rng.integers(0, 50, (8, 8, 3)) + colour
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, label, f"{i}.png"))


def test_a_folder_of_classes(shell, rng):
    fill("paint", 15, rng)
    Path("paint/green").mkdir()
    result = shell.json("train", "paint", "--epochs", 8)
    assert (result["test_rows"], result["score"]) == (6, 1)
    assert result["baselines"] == {"linear": 1, "constant": 0.5}
    assert "['green'] have no photos" in result["notes"][0]
    assert shell.json("evaluate", "paint.mlcore", "paint")["rows"] == 6
    assert shell("predict", "paint.mlcore", "paint/red/3.png") == "file,label\n3.png,red\n"
    shutil.copy("paint/red/3.png", "paint/blue/=a.png")
    written = shell.predict("paint.mlcore", "paint/blue")
    assert (written["file"][-2:], written["label"][-2:]) == (["9.png", "'=a.png"], ["blue", "red"])


@pytest.mark.parametrize("data", ["paint", "paint/train"])
def test_its_own_test_set_and_copied_photos(shell, rng, data):
    fill("paint/train", 5, rng)
    fill("paint/val", 2, rng)
    shutil.copytree("paint/val/red", "paint/test")
    shutil.copy("paint/train/red/0.png", "paint/val/red/copy.png")
    result = shell.train(data)
    assert (result["summary"]["rows"], result["test_rows"], result["test_set"]) == (10, 5, "from paint/val")
    assert result["notes"] == ["paint/test is not used: its photos have no classes"]
    assert result["warnings"][-1].startswith("The training set also has 1 of the 5 test rows")
    assert shell.json("evaluate", result["model"], "paint")["rows"] == 5
    assert result["warnings"][-1] == shell.json("evaluate", result["model"], "paint")["notes"][-1].replace(
        "evaluated", "test"
    )
    assert shell.json("diagnose", result["model"], data)["rows"] == {"train": 10, "dev": 5}
    assert shell.json("diagnose", result["model"], data, "--dev", "paint/val")["rows"] == {
        "train": 10,
        "dev": 5,
    }
    assert shell.json("diagnose", result["model"], "--train", data)["rows"] == {"train": 10}


def test_a_competitions_test_photos_are_passed_over(shell, rng):
    fill("paint/train", 5, rng)
    shutil.copytree("paint/train/red", "paint/test/test_images")
    assert shell.train("paint")["notes"] == ["paint/test is not used: its photos have no classes"]
    Path("paint/test/test_images").rename("paint/test/red")
    assert shell.train("paint")["test_set"] == "from paint/test"


def test_out_replaces_an_earlier_result_but_no_photo(shell, rng):
    fill("paint", 5, rng)
    for _ in range(2):
        shell.train("paint", "--out", "paint/model.mlcore")
        shell("predict", "paint/model.mlcore", "paint", "--out", "paint/labels.csv")
        shell("evaluate", "paint/model.mlcore", "paint", "--report", "paint/report.html")
    for words in (["train"], ["predict", "paint/model.mlcore"]):
        assert "would overwrite an input" in shell.mistake(*words, "paint", "--out", "paint/red/0.png")


def test_a_folder_cant_score_numbers_or_several_targets(shell, rng):
    fill("paint", 2, rng)
    photos, labels = mlcore.data.image_folder("paint")
    for kind, y in {mlcore.Regressor: [1, 2, 3, 4], mlcore.Classifier: np.c_[labels, labels]}.items():
        kind("linear").fit(photos, y).save("model.mlcore")
        assert "score it in Python" in shell.mistake("evaluate", "model.mlcore", "paint")


def test_weights_from_a_file(shell, rng):
    fill("paint", 2, rng)
    mlcore.save(mlcore.models.create("resnet18"), "weights.safetensors")
    result = shell.json("train", "paint", "--weights", "weights.safetensors")
    assert result["summary"]["candidates"][0]["name"] == "linear on pretrained resnet18"
    assert result["baselines"] == {"constant": 0.5}


def test_mnist_files(shell, rng):
    Path("idx").mkdir()
    for name, count in {"train": 40, "t10k": 6}.items():
        labels = np.arange(count, dtype=np.uint8) % 2 * 7
        pixels = rng.integers(0, 40, (count, 6, 6), np.uint8) + 30 * labels[:, None, None]
        for stem, array in {"images-idx3": pixels, "labels-idx1": labels}.items():
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            Path(f"idx/{name}-{stem}-ubyte").write_bytes(header + array.tobytes())
    result = shell.train("idx")
    assert (result["summary"]["rows"], result["test_rows"], result["score"]) == (40, 6, 1)
    assert shell.predict("idx.mlcore", "idx")["label"] == ["0", "7"] * 3
    Path("scans/7").mkdir(parents=True)
    Image.new("L", (12, 12), 230).save("scans/7/a.png")
    assert shell.json("evaluate", "idx.mlcore", "scans")["accuracy"]["value"] == 1
    assert shell.json("diagnose", "idx.mlcore", "idx", "--dev", "scans")["rows"] == {
        "train": 40,
        "dev": 1,
        "test": 6,
    }
    for folder, classes in {"scans/3": [0, 3, 7], "scans/other": ["0", "3", "7", "other"]}.items():
        shutil.copytree("scans/7", folder)
        report = shell.json("evaluate", "idx.mlcore", "scans")
        assert (report["classes"], report["accuracy"]["value"]) == (classes, 1 / (len(classes) - 1))


def test_cifar_files(shell, rng):
    Path("batches").mkdir()
    for stem in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]:
        records = rng.integers(0, 2, (2, 3073), np.uint8)
        records[:, 0], records[1, 1:] = (3, 5), records[1, 1:] + 200
        Path(f"batches/{stem}.bin").write_bytes(records.tobytes())
    assert shell.train("batches")["summary"]["rows"] == 10
    assert shell.predict("batches.mlcore", "batches")["label"] == ["3", "5"]


def test_mistakes(shell, rng):
    fill("paint", 3, rng)
    for words, hint in {
        "paint --target colour": "--target is for tables",
        "paint --no-header": "--no-header is for tables",
        "paint --task regress": "--task regress is for tables",
        "paint --weights none": "there is no file none",
        "paint --model convnet --fine-tune": "--fine-tune needs pretrained weights",
        "paint/red": "put each photo in a subfolder",
    }.items():
        assert hint in shell.mistake("train", *words.split())
    Path("paint/red/1.png").write_text("no photo")
    assert "1.png is corrupt" in shell.mistake("train", "paint", "--model", "linear")


def test_train_loads_no_reports(shell, rng):
    fill("paint/train", 2, rng)
    fill("paint/val", 1, rng)
    code = (
        "import sys, mlcore.cli; mlcore.cli.main('train paint --model linear'.split()); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"mlcore.analysis.report", "mlcore.data.splits", "matplotlib", "sklearn.tree"} & set(loaded)
