import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlcore
from mlcore import files, models, nn, optim, saving
from mlcore.saving import network


class Scaled(nn.Module):
    def __init__(self, width=4):
        self.layer, self.drop = nn.Linear(width, 2), nn.Dropout()
        self.register_buffer("scale", mlcore.rand(width))

    def forward(self, x):
        return self.drop(self.layer(x * self.scale))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mlcore"


@pytest.fixture
def reloaded(path):
    def run(module, **options):
        mlcore.save(module, path)
        return mlcore.load(path, **options)

    return run


def facts(module):
    """All that a network is made of."""
    layers = [
        (
            name,
            type(m),
            m.training,
            m._frozen,
            dict(m._buffers),
            {
                k: repr(v)
                for k, v in vars(m).items()
                if k[0] != "_" and k != "training" and not isinstance(v, (nn.Module, mlcore.Tensor))
            },
        )
        for name, m in module.named_modules()
    ]
    tensors = [
        (name, type(x), x._spec, x.requires_grad, x.device) for name, x in module._saved_tensors().items()
    ]
    return layers, tensors, {name: x.tobytes() for name, x in module.state_dict().items()}


def test_every_layer_comes_back(reloaded):
    settings = {
        nn.Linear: (3, 0, False),
        nn.Conv1d: (2, 4, 3, 2, 1, 2, 2, True, "reflect"),
        nn.Conv2d: (2, 4, (3, 2), 1, "same"),
        nn.ConvTranspose2d: (2, 4, 3, 2, 1, 1),
        nn.Embedding: (5, 3, -1),
        nn.BatchNorm1d: (3, 1e-3, None, False, False),
        nn.BatchNorm2d: (3,),
        nn.MaxPool2d: ([2, 3],),
        nn.AvgPool2d: (2, 1, 1, True, False),
        nn.AdaptiveAvgPool2d: ((None, 2),),
        nn.ConstantPad2d: (1, -np.inf),
        nn.CrossEntropyLoss: ([1.0, 2.0],),
        **dict.fromkeys([nn.ZeroPad2d, nn.ReflectionPad2d, nn.ReplicationPad2d, nn.CircularPad2d], (1,)),
        **dict.fromkeys([nn.Softmax, nn.LogSoftmax], (1,)),
    }
    kinds = [
        getattr(nn, name) for name in nn.__all__ if name[0].isupper() and name not in ("Module", "Parameter")
    ]
    model = nn.ModuleList(kind(*settings.get(kind, ())) for kind in kinds)
    model.notes = {"classes": ["cat", "dog"], 3: (1.5, None)}
    assert facts(reloaded(model)) == facts(model)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("name", ["lenet5", "convnet", "resnet20", "resnet50"])
def test_ready_models_predict_the_same_bits(reloaded, rng, name):
    model = models.create(name, in_channels=1, **{"shortcut": "zero-padding"} if name == "resnet20" else {})
    model[-1] = nn.Sequential(nn.Dropout(), nn.Linear(model[-1].in_features, 3))
    x = rng.standard_normal((2, 1, 28, 28), "f")
    model(x)  # moves the running statistics
    loaded = reloaded(model.eval())
    assert facts(loaded) == facts(model)
    np.testing.assert_array_equal(loaded(x).numpy(), model(x).numpy())


def test_sharing_freezing_and_modes_survive_and_training_goes_on_alike(reloaded, rows):
    shared, tied = nn.Linear(4, 4), nn.Linear(4, 4)
    tied.weight = shared.weight
    model = nn.Sequential(
        nn.BatchNorm1d(4).freeze(), shared, nn.Dropout().eval(), shared, nn.LeakyReLU(np.float32(0.5)), tied
    )
    loaded = reloaded(model)
    assert loaded[1] is loaded[3]
    assert loaded[5].weight is loaded[1].weight
    for one in (model, loaded):
        mlcore.Trainer(one, nn.CrossEntropyLoss(), optim.SGD(one.parameters(), 0.1)).step(*rows)
    assert facts(loaded)[1:] == facts(model)[1:]


def test_a_new_process_predicts_the_same_and_loads_libraries_late(path, mlp, rows):
    mlcore.save(mlcore.compile(mlp), path)
    script = (
        "import sys, mlcore; assert not {'safetensors', 'onnx', 'mlcore.files'} & sys.modules.keys();"
        f"print(mlcore.load(sys.argv[1])({rows[0][:2].tolist()}).tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == str(mlp(rows[0][:2]).tolist())


def test_a_file_of_format_version_1():
    model = mlcore.load(Path(__file__).with_name("version1.mlcore"))
    x = np.sin(np.arange(72)).reshape(2, 1, 6, 6)
    expected = [[0.076111, 0.467502, 0.429802], [0.076769, 0.466974, 0.431348]]
    np.testing.assert_allclose(model(x).numpy(), expected, atol=1e-5)
    assert (model[3] is model[5], model[1].preprocessing.size) == (True, 224)


def test_a_custom_module_is_passed_in(reloaded, path, rows, unchanged):
    model, fresh, wrong = Scaled().eval(), Scaled(), Scaled(5)
    assert reloaded(model, model=fresh) is fresh
    np.testing.assert_array_equal(fresh(rows[0]).numpy(), model(rows[0]).numpy())
    with pytest.raises(ValueError, match=r"is a Scaled, which.*model=network"):
        mlcore.load(path)
    with unchanged(wrong), pytest.raises(ValueError, match=r"layer.weight has shape \(2, 4\), not \(2, 5\)"):
        mlcore.load(path, wrong)
    assert wrong.training


def test_more_classes_can_be_allowed():
    model = nn.Sequential(Scaled())
    assert facts(saving.unpack(*saving.pack(model, [Scaled]), layers=[Scaled])) == facts(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.append(type("ReLU", (nn.ReLU,), {})()), "layer 3 is a ReLU, which is not one of"),
        (lambda m: m[0].register_forward_hook(lambda *_: 0), "layer 0 had a forward hook"),
        (lambda m: setattr(m[1], "forward", abs), "1.forward is not a setting"),
        (lambda m: m.register_buffer("b", [1], persistent=False), "b is not a setting"),
        (lambda m: setattr(m, "notes", [{1}]), "notes holds a set"),
    ],
)
def test_what_a_description_would_lose_needs_the_model(reloaded, path, mlp, change, message):
    change(mlp)
    with pytest.raises(ValueError, match=message):
        reloaded(mlp)
    assert mlcore.load(path, mlp) is mlp


def layer(kind, **attributes):
    return {"layer": kind, "frozen": False, "buffers": {}, "attributes": attributes}


def doubling(levels):
    """A few lines that stand for 2^levels layers."""
    chain = {
        f"n{i}": layer("Sequential", a={"same_as": f"n{i - 1}"}, b={"same_as": f"n{i - 1}"})
        for i in range(1, levels)
    }
    return layer("Sequential", n0=layer("ReLU"), **chain)


def nested(levels):
    return layer("Sequential", a=nested(levels - 1)) if levels else layer("ReLU")


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        (layer("this.s"), "no layer 'this.s'"),
        (layer("ReLU", forward=1), "no setting 'forward'"),
        (layer("ReLU", __class__="x"), "no setting '__class__'"),
        (layer("ReLU", x={"set": []}), "no setting like"),
        (layer("Sequential", a=layer("Sequential", b={"same_as": "a"})), "malformed"),
        (layer("Linear", bias={"tensor": "parameter", "order": [0], "requires_grad": True}), "malformed"),
        (
            layer("Linear", weight={"tensor": "parameter", "order": [0, 0], "requires_grad": True}),
            "listed as",
        ),
        (layer("Linear", in_features=2**30, out_features=2**30), "don't match, at weight"),
        (doubling(60), "over the limit"),
        (nested(network.MOST_DEPTH + 1), "over the limit"),
        ([], "malformed"),
    ],
)
def test_bad_descriptions(path, architecture, message):
    described = {"architecture": architecture, "training": True, "in_other_mode": []}
    files.write(path, "module", {"network": described}, {"weight": np.zeros((2, 2), "f")})
    with pytest.raises(ValueError, match=f"can't load .*model.mlcore: .*{message}"):
        mlcore.load(path)
    assert "this" not in sys.modules


def test_bad_arguments(path, mlp):
    with pytest.raises(TypeError, match=r"takes an nn\.Module, not a dict"):
        mlcore.save(mlp.state_dict(), path)
    with pytest.raises(TypeError, match="not the class Scaled"):
        mlcore.load(path, Scaled)
    with pytest.raises(FileNotFoundError):
        mlcore.load(path)
