"""A mistake gives an exception that names it, and changes nothing."""

import numpy as np
import pytest

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, ones, optim

SHAPES = [
    (lambda: ones(2, 3) @ ones(4, 5), r"\(2, 3\).*\(4, 5\)"),
    (lambda: ones(2, 3) + ones(4), r"\(2, 3\).*\(4,\)"),
    (lambda: ones(2, 3).reshape(4, -1), r"\(2, 3\).*\(4, -1\)"),
    (lambda: ones(2, 3).permute(0, 0), r"\(0, 0\)"),
    (lambda: ones(2).item(), r"\(2,\)"),
    (lambda: ones(-1), "negative"),
    (lambda: mlcore.cat([ones(2, 3), ones(2, 4)]), r"\(2, 3\).*\(2, 4\)"),
    (lambda: mlcore.stack([ones(2), ones(3)]), r"\(2,\).*\(3,\)"),
    (lambda: F.linear(ones(2, 3), ones(4, 3), ones(3)), "bias"),
    (lambda: F.conv2d(ones(1, 1, 2, 2), ones(1, 1, 3, 3)), "doesn't fit"),
    (lambda: F.conv2d(ones(5, 8, 8), ones(1, 1, 3, 3)), "add the channel"),
    (lambda: F.max_pool2d(ones(1, 1, 2, 2), 3), "doesn't fit"),
    (lambda: F.cross_entropy(ones(2, 3), [0, 1], ones(2)), "class weights"),
    (lambda: F.cross_entropy(ones(2, 3), [[0], [1]]), r"\(2, 1\)"),
]
SETTINGS = [
    (lambda: nn.Linear(-1, 2), "in_features.*-1"),
    (lambda: nn.Conv2d(3, 4, 3, groups=2), "groups=2"),
    (lambda: nn.Conv2d(1, 1, 3, stride=0), "stride.*0"),
    (lambda: nn.Conv2d(1, 1, 3, stride=2, padding="same"), "stride"),
    (lambda: nn.Dropout(1.5), "1.5"),
    (lambda: nn.MSELoss(reduction="average"), "reduction.*average"),
    (lambda: F.cross_entropy(ones(1, 2), [0], label_smoothing=2), "label_smoothing.*2"),
    (lambda: F.huber_loss(ones(1), ones(1), delta=0), "delta"),
    (lambda: F.pad(ones(2), (1, 1), "mirror"), "mode.*mirror"),
    (lambda: ones(1).to("tpu"), "tpu"),
    (lambda: mlcore.set_num_threads(0), "thread count"),
]
TYPES = [
    (lambda: mlcore.tensor(["a"]), "numbers"),
    (lambda: mlcore.tensor([1j]), "complex"),
    (lambda: mlcore.tensor([1.0], np.float64), "float64"),
    (lambda: mlcore.tensor([1], requires_grad=True), "int64"),
    (lambda: ones(3)[ones(1)], "integers"),
    (lambda: mlcore.where(ones(1), 1, 2), "bool"),
    (lambda: F.embedding([0.0], ones(2, 2)), "integers"),
    (lambda: nn.Linear(2.5, 2), "in_features.*2.5"),
    (lambda: nn.Sequential(nn.ReLU), "holds modules"),
]
INDICES = [
    (lambda: ones(3)[3], "3"),
    (lambda: ones(3)[[0, -4]], "-4"),
    (lambda: ones(3)[0, 0], "too many"),
    (lambda: ones(3)[[True, False]], "mask"),
    (lambda: ones(3).sum(1), "dim 1"),
    (lambda: F.embedding([-1], ones(2, 2)), "-1"),
    (lambda: F.one_hot([7], 3), "7"),
]
BY_ERROR = {ValueError: SHAPES + SETTINGS, TypeError: TYPES, IndexError: INDICES}


@pytest.mark.parametrize(
    ("error", "call", "message"), [(error, *case) for error, cases in BY_ERROR.items() for case in cases]
)
def test_the_message_names_the_mistake(error, call, message):
    with pytest.raises(error, match=message):
        call()


BAD_BATCHES = {
    "features": (lambda x, y: (x[:, :3], y), ValueError, "3 features"),
    "rows": (lambda x, y: (x, y[1:]), ValueError, r"\(39,\)"),
    "text": (lambda x, y: (x.astype(str), y), TypeError, "numbers"),
    "float labels": (lambda x, y: (x, y + 0.5), TypeError, "integers"),
    "high label": (lambda x, y: (x, np.r_[y[1:], 3]), IndexError, "3"),
    "low label": (lambda x, y: (x, np.r_[y[1:], -1]), IndexError, "-1"),
    "nan": (lambda x, y: (x * np.nan, y), FloatingPointError, "nan|NaN|finite"),
}


@pytest.mark.parametrize("earlier_steps", [0, 1])
@pytest.mark.parametrize(("kind", "settings"), [(optim.SGD, {"momentum": 0.9}), (optim.Adam, {})])
@pytest.mark.parametrize("fault", BAD_BATCHES)
def test_a_bad_batch_changes_nothing(mlp, rows, compiled, unchanged, fault, kind, settings, earlier_steps):
    spoil, error, message = BAD_BATCHES[fault]
    optimizer = kind(mlp.parameters(), lr=0.01, **settings)
    trainer = mlcore.Trainer(mlp, F.cross_entropy, optimizer, compiled)
    for _ in range(earlier_steps):
        trainer.step(*rows)
    with unchanged(mlp, optimizer), pytest.raises(error, match=message):
        trainer.step(*spoil(*rows))
    assert trainer.step(*rows).item() > trainer.step(*rows).item()


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda out, y: 1.0, TypeError, "must be a tensor"),
        (lambda out, y: out, ValueError, "single value"),
        (lambda out, y: out.detach().sum(), RuntimeError, "no gradient"),
        (lambda out, y: ones(1, requires_grad=True).sum(), ValueError, "none of the optimizer's"),
    ],
)
def test_an_unusable_loss(mlp, rows, compiled, unchanged, loss, error, message):
    optimizer = optim.Adam(mlp.parameters())
    with unchanged(mlp, optimizer), pytest.raises(error, match=message):
        mlcore.Trainer(mlp, loss, optimizer, compiled).step(*rows)


@pytest.mark.parametrize("rate", [-0.1, np.nan, np.inf])
def test_a_rate_set_out_of_range_between_steps(mlp, rows, compiled, unchanged, rate):
    optimizer = optim.Adam([{"params": mlp[0].parameters()}, {"params": mlp[2].parameters()}])
    optimizer.param_groups[1]["lr"] = rate
    with unchanged(mlp, optimizer), pytest.raises(ValueError, match=f"lr={rate}"):
        mlcore.Trainer(mlp, F.cross_entropy, optimizer, compiled).step(*rows)
