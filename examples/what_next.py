"""A model learns from clean digits but is used on noisy ones. Diagnose that, mend it, and list what is left."""

from pathlib import Path

import common
import matplotlib.pyplot as plt
import numpy as np

import mlcore

parser = common.options(__doc__, "what_next.png")
parser.add_argument("mnist", nargs="?", help="MNIST's folder (default: scikit-learn's digits)")
parser.add_argument("--sheet", type=Path, default="errors.xlsx", help="where to list the mistakes")
args = parser.parse_args()
rng = np.random.default_rng(0)


def add_noise(images: np.ndarray, strength: float | np.ndarray) -> np.ndarray:
    return (images + strength * rng.normal(size=images.shape)).clip(0, 1).astype(np.float32)


def synthesise(x: np.ndarray, y: np.ndarray) -> common.Examples:
    """The true strength of the noise isn't known, so cover a range."""
    return add_noise(x, rng.uniform(0, 0.7, (len(x), 1, 1, 1))), y


def fit(x: np.ndarray, y: np.ndarray) -> mlcore.Classifier:
    return mlcore.Classifier("lenet5", epochs=1 if args.quick else None, random_state=0).fit(x, y)


# Clean images are plentiful. The few from the real use are noisy, and only they may go to dev and test.
(x_clean, y_clean), (x_real, y_real) = common.digits(args.mnist)
clean = x_clean[:15_000], y_clean[:15_000]
train, train_dev, _, _ = mlcore.data.split(*clean, train_dev=0.2, dev=0, test=0)
dev, _, _, test = mlcore.data.split(add_noise(x_real, 0.4), y_real, train_dev=0, dev=0, test=0.5)

model = fit(*train)
before = mlcore.diagnose(model, train=train, train_dev=train_dev, dev=dev)
print(before, end="\n\n")

# Train-dev must stay like the training set, so it gets the synthesised noise too.
train, train_dev = synthesise(*train), synthesise(*train_dev)
model = fit(*train)
after = mlcore.diagnose(model, train=train, train_dev=train_dev, dev=dev, test=test)
print(after, end="\n\n")

_, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True)
for ax, name, ladder in zip(axes, ["clean images", "synthesised noise"], [before, after]):
    print(f"dev error with {name}: {ladder.errors['dev'].value:.1%}; largest gap: {ladder.largest_gap}")
    bars = ax.bar(list(ladder.errors), [100 * error.value for error in ladder.errors.values()])
    ax.bar_label(bars, fmt="{:.1f}")
    ax.set(title=f"Trained with {name}", ylabel="error (%)", ymargin=0.1)
common.save_picture(args.picture)

if args.sheet.exists():  # it may have been filled in
    print(f"Kept {args.sheet} as it is. Delete it to get a new one.")
else:
    mlcore.error_sheet(model, *dev, args.sheet, tags=["too noisy", "badly written"])
    print(f"Saved {args.sheet}. Mark each mistake's cause in it, and then call mlcore.tally_errors on it.")
