from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import mlcore
from mlcore import Classifier, Regressor, files, nn


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mlcore"


@pytest.fixture
def served(tmp_path):
    def run(model, feed):
        model.export_onnx(tmp_path / "model.onnx")
        session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
        assert [one.name for one in session.get_inputs()] == list(feed)
        return dict(zip([one.name for one in session.get_outputs()], session.run(None, feed)))

    return run


class Own(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 1)

    def forward(self, x):
        return self.layer(x).tanh()


def test_a_loaded_classifier_is_the_same(people, path):
    x, price = people
    y = pd.DataFrame({"dear": price > 75, "band": np.where(price > 60, "high", "low"), "tens": price // 30})
    model = Classifier(epochs=2, class_weight=[{True: 2}, "balanced", None], random_state=3).fit(x, y)
    model.save(path)
    loaded = mlcore.load(path)
    np.testing.assert_equal(loaded.predict_proba(x), model.predict_proba(x))
    assert [one.dtype for one in loaded.classes_] == [one.dtype for one in model.classes_]
    assert (loaded.predict(x) == model.predict(x)).all()
    assert (loaded.get_params(), loaded.summary_) == (model.get_params(), model.summary_)
    assert (list(loaded.feature_names_in_), loaded.target_names_) == (list(x), list(y))


def test_a_module_of_mlcores_own_layers_needs_no_model(plane, path):
    model = Regressor(nn.Sequential(nn.Linear(3, 1)), epochs=1).fit(*plane)
    model.save(path)
    np.testing.assert_array_equal(mlcore.load(path).predict(plane[0]), model.predict(plane[0]))


def test_a_class_of_the_users_own_is_passed_in(plane, path, unchanged):
    model, fresh = Regressor(Own(), epochs=1).fit(*plane), Own()
    model.save(path)
    with pytest.raises(ValueError, match=r"Own.*model="):
        mlcore.load(path)
    with unchanged(fresh):
        np.testing.assert_array_equal(mlcore.load(path, fresh).predict(plane[0]), model.predict(plane[0]))


def test_mistakes_in_saving_and_loading(plane, path):
    with pytest.raises(NotFittedError):
        Regressor().save(path)
    Regressor("linear", epochs=1).fit(*plane).save(path)
    with pytest.raises(ValueError, match="takes no Module"):
        mlcore.load(path, Own())
    kind, metadata, tensors = files.read(path)
    files.write(path, kind, {**metadata, "input_kind": "sound"}, tensors)
    with pytest.raises(
        ValueError, match=r"model\.mlcore: its regressor is malformed, or from a newer mlcore"
    ):
        mlcore.load(path)


def test_a_file_of_version_1():
    """It was fitted to tell whether size + 20 * (town == "Oslo") is over 60."""
    model = mlcore.load(Path(__file__).with_name("version1.mlcore"))
    x = pd.DataFrame({"size": [45, 45, None], "town": ["Oslo", "Bø", "Bergen"], "joined": "2021-03-04"})
    assert model.predict(x).tolist() == ["dear", "cheap", "cheap"]
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], [0.971613, 0.000127, 0.354274], atol=1e-5)


def test_onnx_takes_columns_by_name(people, served):
    x, price = people
    x = x.rename(columns={"member": "label"})
    model = Classifier("mlp", epochs=3).fit(x, np.where(price > 75, "dear", "cheap"))
    x.loc[:3, "town"], x.loc[2:5, "size"], x.loc[7, "joined"] = ["Bergen", None] * 2, np.nan, pd.NaT
    feed = {
        "size": x["size"].to_numpy("f"),
        "town": x["town"].fillna("").to_numpy(object),
        "label": x["label"].to_numpy("f"),
        "joined": (x["joined"] - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "age": x["age"].to_numpy("f"),
    }
    outputs = served(model, feed)
    np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(x), atol=1e-5)
    assert outputs["label_"].tolist() == model.predict(x).tolist()


def test_onnx_with_several_labels(plane, served):
    x = plane[0].astype("f")
    model = Classifier("linear", epochs=3).fit(x, np.column_stack([x[:, 0] > 0, x.argmax(1) * 5]))
    outputs = served(model, {"input": x})
    for i, chances in enumerate(model.predict_proba(x)):
        np.testing.assert_allclose(outputs[f"probabilities_{i}"], chances, atol=1e-5)
        np.testing.assert_array_equal(outputs[f"label_{i}"], model.predict(x)[:, i])


@pytest.mark.parametrize("form", ["huge", "sparse", "two targets"])
def test_a_regressor_is_the_same_loaded_and_in_onnx(plane, form, path, served):
    x, y = plane[0].astype("f"), plane[1] + 1e5
    if form == "huge":
        x = plane[0] + [1e12, 0, 0]
    elif form == "sparse":
        x = np.pad(x, [(0, 0), (300, 0)])
    else:
        y = np.column_stack([y, -y])
    model = Regressor("linear", epochs=3).fit(sparse.csr_array(x) if form == "sparse" else x, y)
    model.save(path)
    np.testing.assert_array_equal(mlcore.load(path).predict(x), model.predict(x))
    np.testing.assert_allclose(served(model, {"input": x})["prediction"], model.predict(x), rtol=0, atol=1e-5)


def test_the_functions_for_modules_point_to_an_estimators_own(tmp_path):
    with pytest.raises(TypeError, match="a save and an export_onnx of its own"):
        mlcore.save(mlcore.Classifier(), tmp_path / "model.mlcore")
