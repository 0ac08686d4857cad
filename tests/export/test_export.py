import sys

import numpy as np
import pytest

import mlcore
import mlcore.nn.functional as F
from mlcore import nn
from mlcore.export import BATCH, build_model, cast, graph_input, node, trace, write_model

onnx = pytest.importorskip("onnx")

X = np.arange(8, dtype="f").reshape(2, 4)


def interface(values):
    return [(x.name, x.shape) for x in values]


def test_the_file_has_pinned_versions_and_a_dynamic_batch(path, session, mlp):
    mlcore.export_onnx(mlcore.compile(mlp), X.astype(float), path)
    model, opened = onnx.load(path), session()
    assert (model.ir_version, [(x.domain, x.version) for x in model.opset_import]) == (8, [("", 18)])
    assert {x.name for x in model.graph.initializer} == set(mlp.state_dict())
    assert interface(opened.get_inputs()) == [("input", ["batch", 4])]
    assert interface(opened.get_outputs()) == [("output", ["batch", 3])]


def test_batch_norm_follows_its_convolution_directly(export, path):
    export(nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2)), np.zeros((1, 2, 6, 6)))
    ops = [x.op_type for x in onnx.load(path).graph.node]
    assert {"Conv", "BatchNormalization", "MaxPool"} <= set(ops)
    assert not {"Transpose", "Reshape"} & set(ops)


def test_several_inputs_and_outputs(export, session):
    labels = np.array([1, 2, 3])
    export(lambda x, n: {"sum": x + n[:, None], "same": n}, (mlcore.tensor(X), labels[:2]))
    results = session().run(["sum", "same"], {"input_0": np.ones((3, 4), "f"), "input_1": labels})
    np.testing.assert_equal(results, [np.ones((3, 4)) + labels[:, None], labels])
    export(lambda x: (x, x), X, input_names=["rows"], output_names=["a", "b"])
    np.testing.assert_equal(session().run(["a", "b"], {"rows": X}), [X, X])


def test_the_module_and_the_random_stream_are_left_alone(export, unchanged):
    class Keeps(nn.Module):
        def __init__(self):
            self.norm, self.drop, self.last = nn.BatchNorm1d(4), nn.Dropout().eval(), None

        def forward(self, x):
            self.last = self.also = self.drop(self.norm(x))
            F.dropout(x)  # unused, and so no obstacle
            return self.last

    model = Keeps()
    with unchanged(model):
        export(model, X)
    assert (model.norm.training, model.drop.training) == (True, False)
    assert (model.last, hasattr(model, "also")) == (None, False)
    drawn = mlcore.rand(2).numpy()
    mlcore.manual_seed(0)
    np.testing.assert_equal(drawn, mlcore.rand(2).numpy())


def test_a_mean_of_more_values_than_float32_counts_exactly(agrees):
    agrees(lambda x: x.mean(), np.ones((2, 70_001), "f"), sizes=[2])


def test_a_deep_network(agrees):
    agrees(nn.Sequential(*[nn.Tanh()] * 1200), X, sizes=[2])


COUNTER = mlcore.zeros(1, device="cpu")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.dropout(x), "dropout_mask, which has no ONNX rule"),
        (lambda x: F.cross_entropy(x, x.argmax(1)), "cross_entropy, which has no ONNX rule"),
        (lambda x: x if x.sum() > 0 else -x, "read a tensor's value"),
        (lambda x: x[x > 0], "read a tensor's value"),
        (lambda x: x + mlcore.randn(4), "random"),
        (lambda x: x * (1 / len(x)), "depends on the batch size"),
        (lambda x: x @ x.T + np.eye(len(x)), "depends on the batch size"),
        (lambda x: x if len(x) < 100 else x.relu(), "other steps for a batch of 259"),
        (lambda x: x[:64], "other steps"),
        (lambda x: mlcore.stack([row * 2 for row in x]), "other steps for a batch of 3"),
        (lambda x: x.view(2, 4), r"any size of batch, but fails on shape \(3, 4\)"),
        (lambda x: (COUNTER.add_(1), x)[1], "changes a buffer"),
        (lambda x: (x, None), "must return a tensor"),
    ],
)
def test_what_cannot_be_exported_leaves_the_old_file(export, path, function, message):
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=f"can't export this Function to ONNX: .*{message}"):
        export(function, X)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (1.0, {}, "first dimension"),
        ((X, X[:1]), {}, "of one size"),
        (X[:, :3], {}, "has 3 features"),
        (X, {"input_names": "x"}, "input_names must be a list"),
        (X, {"output_names": ["a", "b"]}, "output_names"),
        (X, {"output_names": ["input"]}, "all differ"),
    ],
)
def test_bad_arguments(export, mlp, example, options, message):
    with pytest.raises(ValueError, match=message):
        export(mlp, example, **options)


def test_limits_and_a_missing_extra(export, mlp, monkeypatch):
    monkeypatch.setattr("mlcore.export.graph.MOST_BYTES", 100)
    with pytest.raises(ValueError, match="268 bytes"):
        export(mlp, X)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"mlcore-native\[onnx\]"):
        export(mlp, X)


def test_named_columns_in_front_of_a_network(path, session):
    age, town = graph_input("age", np.float32, [BATCH]), graph_input("town", str, [BATCH])
    code = node(
        "LabelEncoder",
        town,
        domain="ai.onnx.ml",
        keys_strings=["Ås", "Bø"],
        values_int64s=[1, 2],
        default_int64=0,
    )
    axis = mlcore.export.constant([1])
    rows = node(
        "Concat", node("Unsqueeze", age, axis), node("Unsqueeze", cast(code, np.float32), axis), axis=1
    )
    network = nn.Linear(2, 3)
    logits = trace(network, np.zeros((1, 2)), [rows])["output"]
    chances = node("Softmax", logits).typed(np.float32, logits.shape)
    write_model(build_model([age, town], {"chances": chances}, {"labels": "a,b,c"}), path)

    opened = session()
    (actual,) = opened.run(None, {"age": np.array([3, 4], "f"), "town": np.array(["Bø", "Oslo"], object)})
    np.testing.assert_allclose(actual, network([[3.0, 2.0], [4.0, 0.0]]).softmax(1).numpy(), atol=1e-6)
    assert opened.get_modelmeta().custom_metadata_map == {"labels": "a,b,c"}
