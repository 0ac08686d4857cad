"""One network answers many yes-or-no questions at once, although half of its training labels are unknown."""

import common
import numpy as np
from sklearn.preprocessing import StandardScaler

import mlcore
import mlcore.nn.functional as F
from mlcore import Tensor, nn, optim

parser = common.options(__doc__)
parser.add_argument("table", nargs="?", help="such as yeast.csv, with labels Class1... (default: generated)")
args = parser.parse_args()
mlcore.manual_seed(0)
rng = np.random.default_rng(0)

if args.table:
    frame = mlcore.data.read_table(args.table)
    answers = frame.filter(regex="^Class")
    inputs, labels = frame.drop(columns=answers.columns).to_numpy(float), answers.to_numpy(float)
else:  # fourteen labels that depend on the same four hidden causes
    inputs = rng.normal(size=(2000, 20))
    causes = np.abs(inputs @ rng.normal(size=(20, 4)))
    labels = ((causes - causes.mean(0)) @ rng.normal(size=(4, 14)) > 0).astype(float)

parts = mlcore.data.split(inputs, labels, train_dev=0, dev=0, test=0.25)
(x, y), (x_test, y_test) = parts.train, parts.test
scaler = StandardScaler().fit(x)  # on the training rows alone
x, x_test = scaler.transform(x), scaler.transform(x_test)
y = np.where(rng.random(y.shape) < 0.5, np.nan, y)


def loss_on_known(scores: Tensor, labels: Tensor) -> Tensor:
    known = ~labels.isnan()
    losses = F.binary_cross_entropy_with_logits(scores, mlcore.where(known, labels, 0), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


def predict_after_training(y: np.ndarray) -> np.ndarray:
    """Trains a network with an output for each column of `y`, and gives its answers for the test rows."""
    model = nn.Sequential(nn.Linear(x.shape[1], 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, y.shape[1]))
    trainer = mlcore.Trainer(model, loss_on_known, optim.AdamW(model.parameters(), lr=3e-3))
    held_out = len(x) // 5  # to say when to stop
    trainer.fit(
        x[held_out:],
        y[held_out:],
        epochs=1 if args.quick else 200,
        validation=(x[:held_out], y[:held_out]),
        patience=10,
        progress=False,
    )
    return trainer.predict(x_test) > 0


predictions = {
    "the commonest answer": np.nanmean(y, axis=0) > 0.5,
    "unknown taken as no": predict_after_training(np.nan_to_num(y)),
    "a network for each label": np.hstack([predict_after_training(column[:, None]) for column in y.T]),
    "one network for all": predict_after_training(y),
}
for name, predicted in predictions.items():
    print(f"{name}: {np.mean(predicted == y_test):.1%} of labels right")
