"""Gradient descent at three learning rates, and then an L2 penalty chosen on a validation set."""

import common
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import mlcore
import mlcore.nn.functional as F
from mlcore import nn, optim

parser = common.options(__doc__, "linear_regression.png")
parser.add_argument("table", nargs="?", help="such as housing.csv (default: scikit-learn's diabetes data)")
parser.add_argument("--target", default="target", help="the column to predict")
parser.add_argument("--drop", nargs="+", default=[], help="columns to leave out")
args = parser.parse_args()
mlcore.manual_seed(0)

frame = mlcore.data.read_table(args.table) if args.table else load_diabetes(as_frame=True).frame
inputs = pd.get_dummies(frame.drop(columns=[args.target, *args.drop])).to_numpy(float)
parts = mlcore.data.split(inputs, frame[args.target].to_numpy(float), train_dev=0, dev=0.25, test=0.25)
(x, y), (x_val, y_val), (x_test, y_test) = parts.train, parts.dev, parts.test

# Split first: every mean and scale comes from the training rows alone.
y, y_val, y_test = ((values[:, None] - y.mean()) / y.std() for values in (y, y_val, y_test))


def descend(x: np.ndarray, y: np.ndarray, rate: float, steps: int, l2: float = 0) -> tuple[nn.Module, list]:
    """Fits a line by gradient descent on all the rows at once. Returns it, and the loss at each step."""
    model = nn.Linear(x.shape[1], 1)  # weights and a bias, of which only the weights are penalised
    step = mlcore.train_step(
        lambda x, y: F.mse_loss(model(x), y) + l2 * (model.weight**2).sum(),
        optim.SGD(model.parameters(), lr=rate),
    )
    x, y = mlcore.tensor(x), mlcore.tensor(y)
    return model, [float(step(x, y)) for _ in range(steps)]


def largest_rate(x: np.ndarray, l2: float = 0) -> float:
    """Above this rate, each step overshoots the loss's steepest valley by more than the last."""
    return 1 / (np.linalg.eigvalsh(x.T @ x / len(x)).max() + l2)


_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4))

scaled = make_pipeline(SimpleImputer(), StandardScaler()).fit_transform(x)
for name, factor in [("too small", 0.005), ("right", 0.5), ("too large", 1.05)]:
    rate = factor * largest_rate(scaled)
    _, losses = descend(scaled, y, rate, steps=50)
    print(f"loss at a rate that is {name}: {losses[-1]:.3f} after 50 steps at {rate:.2g}")
    left.semilogy(losses, label=f"{name} ({rate:.2g})")
left.set(title="Learning rate", xlabel="step", ylabel="training loss")
left.legend()

# With few rows and the product of each pair of columns, a line can overfit.
x, y = x[:150], y[:150]
scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(x)
products = PolynomialFeatures(include_bias=False)  # the model has its own bias
# Clipping keeps a rare value's square from dwarfing the rest.
x, x_val, x_test = (products.fit_transform(scaler.transform(rows).clip(-3, 3)) for rows in (x, x_val, x_test))

penalties = np.logspace(-4, 2, 13)
steps = 50 if args.quick else 5000
models = [descend(x, y, 0.5 * largest_rate(x, l2), steps, l2)[0] for l2 in penalties]
errors = [float(F.mse_loss(model(x_val), y_val)) for model in models]
best = np.argmin(errors)
print(f"best penalty on the validation set: {penalties[best]:.2g}")
print(f"test R² with almost no penalty: {r2_score(y_test, models[0](x_test).numpy()):.3f}")
print(f"test R² with the best penalty: {r2_score(y_test, models[best](x_test).numpy()):.3f}")

right.semilogx(penalties, [float(F.mse_loss(model(x), y)) for model in models], label="training")
right.semilogx(penalties, errors, "o-", label="validation")
right.set(title="L2 penalty", xlabel="penalty", ylabel="mean squared error")
right.legend()
common.save_picture(args.picture)
