import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

import mlcore
from mlcore import files, models

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """The path and the contents of a file like timm's, with 5 classes."""
    with mlcore.device.overridden(device="cpu"):
        state = models.create("resnet18", num_classes=5).state_dict()
    state["bn1.num_batches_tracked"], state["bn1.running_var"][0] = np.array(374_981), 1e-42
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    safetensors.numpy.save_file(state, path)
    return path, state


def test_weights_from_a_file_and_their_preprocessing_survive_saving(weights, tmp_path):
    path, state = weights
    model = models.create("resnet18", pretrained=path)
    np.testing.assert_equal(model.state_dict(), state)
    mlcore.save(model, tmp_path / "saved")
    for one in (model, mlcore.load(tmp_path / "saved")):
        assert not any(module.training for module in one.modules())
        assert one.preprocessing == models.Preprocessing(
            (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224, 0.95, "bicubic"
        )
    assert model.preprocessing.resize == 235
    assert models.create("resnet20").preprocessing is None


@pytest.mark.parametrize("classes", [2, 5])
def test_only_another_number_of_classes_gives_a_new_head(weights, classes):
    path, state = weights
    model = models.create("resnet18", pretrained=str(path), num_classes=classes)
    changed = [name for name, x in model.state_dict().items() if not np.array_equal(x, state[name])]
    assert (changed, model.fc.weight.shape) == (["fc.weight", "fc.bias"] * (classes != 5), (classes, 512))


def test_a_file_without_a_head_or_counters(weights, tmp_path):
    trunk = {name: x for name, x in weights[1].items() if "fc." not in name and "num_batches" not in name}
    safetensors.numpy.save_file(trunk, tmp_path / "trunk")
    model = models.create("resnet18", pretrained=tmp_path / "trunk", num_classes=2)
    np.testing.assert_equal(model.conv1.weight.numpy(), trunk["conv1.weight"])
    with pytest.raises(ValueError, match=r"missing: fc\.weight"):
        models.create("resnet18", pretrained=tmp_path / "trunk")


@pytest.mark.parametrize(
    ("name", "settings", "error", "message"),
    [
        ("resnet34", {}, ValueError, "doesn't hold the weights of a resnet34.*missing: layer1.2"),
        ("lenet5", {}, ValueError, "are for resnet18, resnet34, resnet50"),
        ("resnet18", {"in_channels": 1}, ValueError, "colour"),
        ("resnet18", {"pretrained": 1}, TypeError, "pretrained must be"),
        ("resnet18", {"pretrained": "missing.safetensors"}, FileNotFoundError, "missing"),
    ],
)
def test_bad_settings(weights, name, settings, error, message):
    with pytest.raises(error, match=message):
        models.create(name, **{"pretrained": weights[0], **settings})


def test_the_hub_is_asked_only_for_what_is_not_cached(weights, monkeypatch):
    def offline(*_):
        raise ConnectionError

    cache = {("timm/resnet18.a1_in1k", "model.safetensors"): str(weights[0])}
    hub = SimpleNamespace(try_to_load_from_cache=lambda *key: cache.get(key), hf_hub_download=offline)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    assert models.create("resnet18", pretrained=True).fc.out_features == 5
    with pytest.raises(OSError, match=r"can't download timm/resnet50\.a1_in1k.*pretrained="):
        models.create("resnet50", pretrained=True)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"mlcore-native\[hub\]"):
        models.create("resnet18", pretrained=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_the_published_weights_and_preprocessing(name):
    hub = pytest.importorskip("huggingface_hub")
    model, repository = models.create(name, pretrained=True), f"timm/{name}.a1_in1k"
    np.testing.assert_equal(
        model.state_dict(), files.read_tensors(hub.hf_hub_download(repository, "model.safetensors"))
    )
    theirs = json.loads(Path(hub.hf_hub_download(repository, "config.json")).read_text())["pretrained_cfg"]
    assert model.preprocessing == models.Preprocessing(
        tuple(theirs["mean"]),
        tuple(theirs["std"]),
        theirs["input_size"][1],
        theirs["crop_pct"],
        theirs["interpolation"],
    )
