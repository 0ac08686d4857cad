"""Estimators on images. The pretrained weights here are random ones, in a file."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import save_file
from sklearn.model_selection import cross_val_score

import mlcore
from mlcore import Classifier, Regressor, data, models, nn
from mlcore.estimators import ensemble, pixels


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
        [*map(str, photos.paths)],
        pd.Series(photos.paths).astype(str),
        pd.Series(list(last)),
        last,
        x / 255,
        x.astype(float),
        list(x),
        [*x[:3] / 255, *x[3:]],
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


def test_an_image_is_scaled_alike_alone_and_among_others(rng):
    x, y = stripes(30, 8)
    model, dark = Classifier("linear", random_state=0).fit(x / 255, y), x[:1] // 10
    assert_allclose(model.predict_proba(dark), model.predict_proba([dark[0], x[0]])[:1], atol=1e-6)

    strengths = np.geomspace(0.5, 200, 30)
    x = rng.random((30, 8, 8)) * strengths[:, None, None]
    model = Regressor("linear", random_state=0).fit(x, strengths)
    assert_allclose(model.predict(x[:1]), model.predict(x)[:1], atol=1e-3)


def test_values_on_another_scale_than_trainings_dont_pass_in_silence(tmp_path):
    x, y = stripes(10, 8)
    photos, _ = folder_of(tmp_path, x, y)
    signed = Classifier("linear").fit(x / 127.5 - 1, y)
    for form in (x, photos):
        with pytest.raises(ValueError, match="fitted on images with negative values"):
            signed.predict(form)
    with pytest.warns(UserWarning, match="reach 249, .* up to about 1:"):
        signed.predict(x.astype(float))
    with pytest.warns(UserWarning, match="up to about 255:"):
        Classifier("linear").fit(x, y).predict(x * np.uint16(257))


def test_onnx_takes_an_unusual_range_as_it_is(tmp_path):
    x, y = stripes(10, 8)
    x = (x - np.float32(100)) / 30
    model = Classifier("linear").fit(x, y)
    model.export_onnx(tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    assert_allclose(session.run(None, {"input": x})[1], model.predict_proba(x), atol=1e-6)


def test_pillows_images_are_seen_as_their_files_are(tmp_path):
    x, y = stripes(10, 8)
    model, grey = Classifier("linear").fit(x, y), Image.fromarray(x[0, 0])
    turned = Image.Exif()
    turned[0x0112] = 6
    grey.save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(x[0, 0] * np.uint16(257)).save(tmp_path / "deep.png")
    Image.merge("LA", [Image.new("L", grey.size), grey]).save(tmp_path / "clear.png")
    for path in tmp_path.iterdir():
        with Image.open(path) as image:
            assert_allclose(model.predict_proba([image]), model.predict_proba([path]), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "read"),
    [((16, 16, 13), [13, 16, 16]), ((13, 8, 8), [13, 8, 8]), ((3, 2, 2), [3, 2, 2]), ((9, 6, 3), [3, 9, 6])],
)
def test_the_channels_are_found(rng, given, read):
    assert Classifier("linear").fit(rng.random((2, *given)), [0, 1]).summary_.image_shape == read


def test_one_image_isnt_taken_for_many():
    x, y = stripes(4, 8, channels=3)
    model = Classifier("linear").fit(x, y)
    for image in (x[0], x[0].transpose(1, 2, 0)):
        with pytest.raises(ValueError, match=r"looks like one image: pass X\[None\]"):
            model.predict(image)
        assert model.predict([image]).tolist() == ["across"]


def test_other_sizes_and_colours_are_fitted_to_the_training_ones():
    model = Classifier(epochs=5, random_state=0).fit(*stripes(60, 16))
    (large, labels), (small, _) = stripes(4, 48, channels=3), stripes(4, 16)
    assert_array_equal(model.predict([*large, *small]), np.tile(labels, 2))


def test_an_array_is_cropped_where_its_file_would_be(tmp_path, rng):
    image = rng.integers(64, 192, (1, 3, 37, 54), np.uint8)
    Image.fromarray(image[0].transpose(1, 2, 0)).save(tmp_path / "a.png")
    file, array = (
        pixels.Pixels(source, 255, (3, 24, 24), 0.95)[np.arange(1)]
        for source in (data.find_photos(tmp_path), image)
    )
    assert_allclose(array, file, atol=1.5 / 255)  # the file is rounded to bytes after each of two passes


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

    assert_array_equal(model.predict_proba(images), model.predict_proba(photos[:2]))  # cropped only once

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


def test_a_pretrained_module_may_be_asked_to_fine_tune(weights):
    network = models.create("resnet18", pretrained=weights, num_classes=2)
    model = Classifier(network, fine_tune=True, epochs=1).fit(*stripes(2, 8))
    assert model.summary_.candidates[0].name == "fine-tuned module"


def test_augmentation_is_turned_off_by_an_empty_list():
    with pytest.raises(TypeError, match=r"or \[\] for none, not False"):
        Classifier(augment=False).fit(*stripes(2, 8))


def test_a_head_is_trained_though_the_features_used_up_the_time(monkeypatch):
    clock, in_shares = [0], ensemble.in_shares
    for name in ("ensemble", "run", "solving"):
        monkeypatch.setattr(f"{ensemble.__package__}.{name}.monotonic", lambda: clock[-1])
    monkeypatch.setattr(ensemble, "in_shares", lambda *given: clock.append(100) or in_shares(*given))
    assert not Classifier("linear", time_limit=1).fit(*stripes(10, 8)).summary_.reached_time_limit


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
        (np.zeros((2, 8, 8)), {"pretrained": True, "learning_rate": 0.1}, "no use for learning_rate=0.1"),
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
