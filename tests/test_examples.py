"""Every example starts, and on its default data shows the lesson that it is there for."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from PIL import Image

import mlcore

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py") if path.stem != "common")
PRETRAINED = {"deep_dream", "style_transfer", "transfer_learning"}
WITHOUT_PICTURE = {"multi_task", "transfer_learning"}

# What must hold of the figures, which an example prints as "name: number".
LESSONS: dict[str, Callable[[dict[str, float]], list[bool]]] = {
    "xor": lambda f: [f["AND, one unit"] < 0.1, f["XOR, one unit"] > 0.69, f["XOR, a hidden layer"] < 0.1],
    "linear_regression": lambda f: [
        f["loss at a rate that is right"] < 0.55,
        0.7 < f["loss at a rate that is too small"] < 3,
        f["loss at a rate that is too large"] > 10,
        f["test R² with the best penalty"] > max(0.35, f["test R² with almost no penalty"] + 0.05),
    ],
    "spam_filter": lambda f: [
        min(f["naive Bayes"], f["SVM"], f["logistic regression"]) > 93,
        f["precision at the chosen threshold"] > f["precision at the even threshold"],
        70 < f["recall at the chosen threshold"] < f["recall at the even threshold"],
    ],
    "digits": lambda f: [f["sigmoid network"] > 95, f["LeNet-5"] > max(98, f["sigmoid network"])],
    "resnet20": lambda f: [f["ResNet-20"] > 95],
    "transfer_learning": lambda f: [f["a new head"] > 55, f["fine-tuned"] > f["a new head"] + 3],
    "land_cover": lambda f: [
        min(f["CNN"], f["SVM on autoencoder features"]) > 88,
        max(f["decision tree"], f["linear SVM"]) < 70,
    ],
    "clustering": lambda f: [
        f["codes, test images"] > 68,
        f["codes, shifted images"] > f["pixels, shifted images"] + 15,
    ],
    "source_separation": lambda f: [
        f["correlation with the sources, mixed"] < 0.8,
        f["correlation with the sources, unmixed"] > 0.99,
    ],
    "multi_task": lambda f: [
        f["one network for all"] > max(88, f["a network for each label"] + 2),
        f["unknown taken as no"] < 70,
    ],
    "what_next": lambda f: [
        f["dev error with clean images"] > 10,
        f["dev error with synthesised noise"] < f["dev error with clean images"] / 2,
    ],
    "deep_dream": lambda f: [f["the layer's response"] > 4],
    "style_transfer": lambda f: [f["style loss at the end"] < f["style loss after recolouring"] / 3],
}


def run(name: str, folder: Path, *arguments: str, **environment: str) -> str:
    """Runs an example in `folder`, on the CPU, since the emulated GPU would take far too long."""
    result = subprocess.run(
        [sys.executable, ROOT / "examples" / f"{name}.py", *arguments],
        cwd=folder,
        env=os.environ | {"MLCORE_DEVICE": "cpu", "PYTHONUTF8": "1"} | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def figures(output: str) -> dict[str, float]:
    return {
        name: float(number) for name, number in re.findall(r"^(.+?): (-?\d+\.?\d*)", output, re.MULTILINE)
    }


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory: pytest.TempPathFactory) -> str:
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    mlcore.save(mlcore.models.create("resnet18"), path)
    return str(path)


@pytest.mark.parametrize("name", EXAMPLES)
def test_starts(name: str, tmp_path: Path, random_weights: str) -> None:
    weights = ["--weights", random_weights] if name in PRETRAINED else []
    output = run(name, tmp_path, "--quick", *weights, HF_HUB_OFFLINE="1")
    LESSONS[name](figures(output))  # the figures are there, however poor
    if name not in WITHOUT_PICTURE:
        (picture,) = tmp_path.glob(f"{name}.*")
        with Image.open(picture) as image:
            image.verify()


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_shows_its_lesson(name: str, tmp_path: Path) -> None:
    output = run(name, tmp_path)
    print(output)
    assert all(LESSONS[name](figures(output)))
    if name == "what_next":
        before, after = re.findall(r"largest gap: (.+)", output)
        assert before == "data mismatch" != after
        assert (tmp_path / "errors.xlsx").exists()


def test_the_gallery_has_every_example_and_small_pictures() -> None:
    page = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\.\./examples/(\w+)\.py", page)) >= set(EXAMPLES)
    pictures = list((ROOT / "docs" / "gallery").iterdir())
    assert set(re.findall(r"\(gallery/(.+?)\)", page)) == {path.name for path in pictures}
    assert all(path.stat().st_size < 60_000 for path in pictures)
