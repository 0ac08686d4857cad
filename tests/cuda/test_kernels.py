"""Every kind of kernel, in few enough launches to run under compute-sanitizer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
import mlcore.nn.functional as F
from mlcore import device, models, nn, optim, reference
from mlcore.selftest import check
from mlcore.selftest.cases import CASES


@pytest.mark.parametrize("family", sorted({case.family for case in CASES}))
def test_a_sample_of_the_case_table(gpu, family):
    cases = [case for case in CASES if case.family == family]
    results = [r for case in cases[:: len(cases) // 12 + 1] for r in check.check(case, {gpu: [1, 132]})]
    assert [(r.case, r.error) for r in results if r.error] == []


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 33), nn.GELU(), nn.Dropout(0.3), nn.Linear(33, 10))


@pytest.mark.parametrize(
    ("make", "shape", "options"),
    [
        (mlp, (19, 1, 8, 8), {}),
        (mlp, (19, 1, 8, 8), {"max_grad_norm": 0.1}),
        (mlp, (19, 1, 8, 8), {"compile": False}),
        (lambda: models.create("lenet5"), (6, 1, 28, 28), {}),
        (lambda: models.create("resnet20"), (4, 3, 12, 12), {}),
    ],
    ids=["mlp", "clipped", "eager", "lenet5", "resnet20"],
)
def test_training_steps_match_the_cpu(gpu, make, shape, options):
    # With this seed ResNet's ReLUs get nothing within 1e-5 of 0, where rounding could switch a gradient on or off.
    rng = np.random.default_rng(4)
    batches = [(rng.random(shape, np.float32), rng.integers(10, size=shape[0])) for _ in range(3)]

    def train(name):
        mlcore.manual_seed(0)
        model = make().to(name)
        optimizer = optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=0.01)
        trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optimizer, **options)
        losses = [trainer.step(*batch) for batch in batches]  # kept, so that each has a new address
        assert {x.device for x in (*losses, *model.parameters())} == {name}
        return [float(loss) for loss in losses], model.state_dict()

    (losses, state), (cpu_losses, cpu_state) = train(gpu), train("cpu")
    assert_allclose(losses, cpu_losses, rtol=1e-4)
    for name, values in state.items():
        assert_allclose(values, cpu_state[name], rtol=1e-4, atol=1e-6, err_msg=name)
    np.testing.assert_equal(train(gpu), (losses, state))  # the same bits again


@pytest.mark.parametrize(("precision", "dropped_bits"), [("tf32", 13), ("bf16", 16)])
@pytest.mark.parametrize(("channels", "filters", "side"), [(32, 130, 12), (64, 64, 9), (15, 31, 17)])
def test_tensor_cores_round_the_operands_alone(rng, precision, dropped_bits, channels, filters, side):
    if not device.gpu().has_tensor_cores:
        pytest.skip("this GPU or build has no tensor cores for TF32 and bfloat16")
    shapes = (3, channels, side, side), (filters, channels, 3, 3), (3, filters, side, side)
    # Whole numbers times a factor that either precision rounds to 1.
    x, w, dy = (rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes)
    factor = np.float32(1 + 2.0 ** (dropped_bits - 26))
    images, weight = (mlcore.tensor(a * factor, requires_grad=True) for a in (x, w))
    with device.overridden(multiprocessors=1), device.precision(precision):
        y = F.conv2d(images, weight, padding=1)
        y.backward(dy * factor)
        product = mlcore.matmul(
            images.detach().flatten(0, 1).flatten(1).T, images.detach().flatten(0, 1).flatten(1)
        )
    dx, dw = reference.conv2d_gradient(dy, x, w, padding=1)[:2]
    rows = x.reshape(-1, side * side)
    for result, expected in [
        (y, reference.conv2d(x, w, padding=1)),
        (images.grad, dx),
        (weight.grad, dw),
        (product, rows.T @ rows),
    ]:
        assert_array_equal(result.numpy(), expected)
    assert (F.conv2d(images, weight, padding=1).numpy() != y.numpy()).any()  # float32 again


def test_an_embedding_gradient_with_many_repeats(rng):
    indices, dy = rng.integers(37, size=1500), rng.integers(-9, 9, (1500, 3)).astype(np.float32)
    table = mlcore.zeros(40, 3, requires_grad=True)
    F.embedding(indices, table).backward(dy)
    np.add.at(expected := np.zeros((40, 3)), indices, dy)
    assert_array_equal(table.grad.numpy(), expected)
