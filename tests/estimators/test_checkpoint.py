import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy import sparse

import mlcore
from mlcore import Classifier, Regressor, files, nn
from mlcore.estimators import ensemble


class Interrupted(Exception):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def fit_in_spurts(path, monkeypatch):
    """Fails after every few saves, and starts again. Gives the model, and how many saves it took."""

    def fit(make, x, y, spurt):
        write, saves = files.write, itertools.count(1)

        def write_and_fail(*arguments):
            write(*arguments)
            if next(saves) % spurt == 0:
                raise Interrupted

        with monkeypatch.context() as patch:
            patch.setattr(files, "write", write_and_fail)
            for _ in range(100):
                try:
                    return make().fit(x, y, checkpoint=path), next(saves) - 1
                except Interrupted:
                    continue
        pytest.fail("it makes no progress")

    return fit


def assert_same(model, expected):
    np.testing.assert_equal(model.network_.state_dict(), expected.network_.state_dict())
    assert (model.network_.shares, model.summary_) == (expected.network_.shares, expected.summary_)


def test_a_table_resumes_to_the_same_bits_and_repeats_no_epoch(people, fit_in_spurts):
    def make():
        return Regressor(epochs=3, random_state=0)

    model, saves = fit_in_spurts(make, *people, spurt=5)
    assert_same(model, make().fit(*people))
    assert saves == 5 + 2 * 5 * 3  # the linear models, and each MLP's epochs


def test_an_unseeded_fit_keeps_its_folds(plane, fit_in_spurts):
    def make():
        return Regressor(nn.Linear(3, 1), epochs=4)

    expected = make().fit(*plane)
    mlcore.manual_seed(0)
    assert_same(fit_in_spurts(make, *plane, spurt=1)[0], expected)


@pytest.fixture
def photos(tmp_path, rng):
    for i in range(30):
        (folder := tmp_path / "photos" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(100 + 150 * (i % 2), size=(12, 12, 3), dtype=np.uint8)).save(
            folder / f"{i}.png"
        )
    return mlcore.data.image_folder(tmp_path / "photos")


def test_an_image_folder_resumes_to_the_same_bits(photos, fit_in_spurts):
    def make():
        return Classifier("convnet", epochs=4, random_state=0)

    assert_same(fit_in_spurts(make, *photos, spurt=1)[0], make().fit(*photos))


def test_a_pretrained_networks_features_are_computed_once(photos, fit_in_spurts, tmp_path, monkeypatch):
    save_file(mlcore.models.create("resnet18", num_classes=3).state_dict(), weights := tmp_path / "weights")
    passes, in_shares = [], ensemble.in_shares
    monkeypatch.setattr(ensemble, "in_shares", lambda *given: passes.append(1) or in_shares(*given))
    _, saves = fit_in_spurts(lambda: Classifier(pretrained=weights), photos[0][:4], [0, 1, 0, 1], spurt=1)
    assert (saves, len(passes)) == (2, 1)


def test_another_fits_checkpoint_is_refused(plane, path):
    x, y = plane
    Regressor("linear", random_state=0).fit(x, y, checkpoint=path)
    for model, data, message in [
        (Regressor("mlp", random_state=0), plane, "for model it has linear, where this run has mlp"),
        (Regressor("linear", random_state=1), plane, "for random_state it has 0"),
        (Regressor("linear", random_state=0), (x[::-1], y), "for the inputs"),
        (Regressor("linear", random_state=0), (x, y[::-1]), "for the targets"),
        (Classifier("linear", random_state=0), (x, y > 0), "for the kind of run it has Regressor"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*data, checkpoint=path)


def test_sparse_rows_are_known_by_their_contents(path):
    x, y = sparse.eye_array(40, 3000, format="csr"), np.arange(40) % 2
    for _ in range(2):
        Classifier("linear").fit(x.copy(), y, checkpoint=path)
    with pytest.raises(ValueError, match="for the inputs"):
        Classifier("linear").fit(x[::-1], y, checkpoint=path)


def test_a_checkpoint_of_format_1_resumes(path):
    """It was left by this same fit, after its second epoch."""
    x, y = np.arange(120.0).reshape(60, 2) % 7, np.arange(60) % 7 > 3
    path.write_bytes(Path(__file__).with_name("version1.checkpoint").read_bytes())
    network = nn.Sequential(nn.Linear(2, 2))
    resumed = Classifier(network, epochs=4, random_state=0).fit(x, y, checkpoint=path)
    unbroken = Classifier(network, epochs=4, random_state=0).fit(x, y)
    np.testing.assert_allclose(resumed.predict_proba(x), unbroken.predict_proba(x), atol=1e-4)
