"""Estimators on images. The pretrained weights here are random ones, in a file."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import save_file
from sklearn.model_selection import cross_val_score

import mlcore
from mlcore import Classifier, Regressor, data, models, nn
from mlcore.estimators import pixels


def stripes(count, side, channels=1, seed=0):
    """Noisy uint8 images (n, c, h, w), and which way their stripes run."""
    rng = np.random.default_rng(seed)
    labels = np.array(["across", "down"] * (count // 2))
    lines = np.arange(side) // max(1, side // 8) % 2 * 150
    patterns = np.where((labels == "down")[:, None, None], lines, lines[:, None])
    return (patterns[:, None] + rng.integers(100, size=(count, channels, side, side))).astype(
        np.uint8
    ), labels


def folder_of(folder, images, labels):
    for i, (image, label) in enumerate(zip(images, labels)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(folder / label / f"{i:03}.png")
    return data.image_folder(folder)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    with mlcore.device.overridden(device="cpu"):
        mlcore.manual_seed(0)
        save_file(models.create("resnet18", num_classes=3).state_dict(), path)
    return path


@pytest.mark.parametrize("model", ["auto", "linear", "mlp", "lenet5", "convnet", "resnet20"])
def test_each_model_learns_small_images(model):
    fitted = Classifier(model, epochs=8, random_state=0).fit(*stripes(60, 12))
    assert fitted.score(*stripes(20, 12, seed=1)) == 1
    assert fitted.summary_.image_shape == [1, 12, 12]


def test_every_form_of_the_same_images_predicts_the_same(tmp_path):
    x, y = stripes(30, 12, channels=3)
    x = x[np.argsort(y, kind="stable")]
    photos, y = folder_of(tmp_path, x, np.sort(y))
    model = Classifier(epochs=1, learning_rate=1e-4, random_state=0).fit(x, y)
    last = x.transpose(0, 2, 3, 1)
    for form in (
        photos,
        photos.paths,
        last,
        x / 255,
        x.astype(float),
        list(x),
        [*map(Image.fromarray, last)],
    ):
        assert_allclose(model.predict_proba(form), model.predict_proba(x), atol=1e-6)
    for form in (photos, x / 255):
        twin = Classifier(epochs=1, learning_rate=1e-4, random_state=0).fit(form, y)
        assert_allclose(twin.predict_proba(x), model.predict_proba(x), atol=1e-4)


def test_a_dark_image_keeps_the_scale_of_the_training_images():
    x, y = stripes(30, 8)
    model, dark = Classifier("linear", random_state=0).fit(x.astype(float), y), x[:1] // 150
    assert_array_equal(model.predict_proba(dark.astype(float)), model.predict_proba([dark[0], x[0]])[:1])


def test_other_sizes_and_colours_are_fitted_to_the_training_ones():
    model = Classifier(epochs=5, random_state=0).fit(*stripes(60, 16))
    (large, labels), (small, _) = stripes(4, 48, channels=3), stripes(4, 16)
    assert_array_equal(model.predict([*large, *small]), np.tile(labels, 2))


def test_a_folder_that_doesnt_fit_in_memory_gives_the_same_model(tmp_path, monkeypatch):
    photos, y = folder_of(tmp_path, *stripes(30, 12))
    kept = Classifier(epochs=2, random_state=0).fit(photos, y)
    monkeypatch.setattr(pixels, "_MOST_KEPT_BYTES", 0)
    streamed = Classifier(epochs=2, random_state=0).fit(photos, y)
    assert_array_equal(streamed.predict_proba(photos), kept.predict_proba(photos))
    assert kept.summary_.image_shape == [1, 12, 12]


def test_a_regressor_doesnt_shift_its_images(rng):
    x, place = np.zeros((200, 12, 12), np.float32), rng.integers(12, size=200)
    x[np.arange(200), :, place] = 1
    assert Regressor(epochs=15, random_state=0).fit(x, place).score(x, place) > 0.98


def test_augmentation_sees_training_batches_alone():
    sizes = []
    x, y = stripes(50, 8)
    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    Classifier(network, augment=lambda batch: sizes.append(len(batch)) or batch, epochs=1).fit(x, y)
    assert sum(sizes) == 40


def test_photos_get_a_head_on_features_that_are_computed_once(tmp_path, weights, monkeypatch):
    photos, y = folder_of(tmp_path / "photos", *stripes(8, 80, channels=3))
    decoded, decode = [], data.Photos.pixels
    monkeypatch.setattr(
        data.Photos, "pixels", lambda self, *a, **k: decoded.extend(self.names) or decode(self, *a, **k)
    )
    model = Classifier(pretrained=weights).fit(photos, y)
    assert sorted(decoded) == sorted(photos.names)
    assert "images: 3 x 224 x 224\nmodel: 100% linear on pretrained resnet18" in str(model.summary_)

    network = models.create("resnet18", pretrained=weights)
    network.fc, facts = nn.Identity(), network.preprocessing
    images = photos[:2].load(facts.size, crop=facts.crop)
    mean, std = (np.reshape(values, (3, 1, 1)) for values in (facts.mean, facts.std))
    assert_allclose(model.network_.trunk(images).numpy(), network((images - mean) / std).numpy(), atol=1e-3)

    model.notes_["source"] = ["mine"]
    model.save(tmp_path / "model.mlcore")
    loaded = mlcore.load(tmp_path / "model.mlcore")
    assert (loaded.pretrained, loaded.notes_) == (True, {"source": ["mine"]})
    assert_array_equal(loaded.predict_proba(photos[:2]), model.predict_proba(photos[:2]))
    model.export_onnx(tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    labels, chances = session.run(None, {"input": images})
    assert labels.tolist() == model.predict(photos[:2]).tolist()
    assert_allclose(chances, model.predict_proba(photos[:2]), atol=1e-3)


def test_fine_tuning_changes_the_trunk_but_not_its_statistics(weights):
    model = Classifier(pretrained=weights, fine_tune=True, epochs=2).fit(*stripes(4, 32))
    before, after = models.create("resnet18", pretrained=weights), model.network_.members[0][1]
    assert (after.conv1.weight.numpy() != before.conv1.weight.numpy()).any()
    assert_array_equal(after.bn1.running_mean.numpy(), before.bn1.running_mean.numpy())


def test_scikit_learn_splits_photos_and_pickles_the_model(tmp_path):
    photos, y = folder_of(tmp_path, *stripes(40, 8))
    assert cross_val_score(Classifier("linear"), photos, y, cv=2).tolist() == [1, 1]
    model = Classifier(epochs=1).fit(photos, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(photos), model.predict_proba(photos))


def test_a_file_of_format_1_still_opens():
    model = mlcore.load(Path(__file__).with_name("version1-images.mlcore"))
    assert model.score(*stripes(10, 2, seed=1)) == 1


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (np.zeros((2, 1, 1, 8, 8)), {}, r"not float64 \(2, 1, 1, 8, 8\)"),
        (np.full((2, 8, 8), [[[0]], [[np.nan]]]), {}, "image 1 of X holds NaN"),
        (np.zeros((2, 8, 8)), {"model": "vgg"}, "one of auto, .*resnet50"),
        (
            np.zeros((2, 8, 8)),
            {"model": "convnet", "pretrained": True},
            "pretrained weights are for resnet18",
        ),
        (np.zeros((2, 8, 8)), {"fine_tune": True, "pretrained": False}, "needs pretrained weights"),
        (np.full((2, 8, 8), -2.0), {"pretrained": True}, "from 0 to 1"),
        (np.zeros((2, 8, 8)), {"model": "linear", "augment": [abs]}, "fine_tune=True"),
        (np.zeros((2, 8)), {"pretrained": True}, "are for images"),
    ],
)
def test_bad_input(x, settings, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**settings).fit(x, [0, 1])


def test_tables_and_images_arent_mixed_up():
    x, y = stripes(4, 4)
    with pytest.raises(ValueError, match=r"takes photos, or images .* has shape \(4, 16\)"):
        Classifier("linear").fit(x, y).predict(x.reshape(4, 16))
    with pytest.raises(ValueError, match="fitted on a table"):
        Classifier("linear").fit(x.reshape(4, 16), y).predict(x)
