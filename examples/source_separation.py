"""Two microphones each hear a mix of two sounds. Maximum likelihood unmixes them, knowing neither."""

import common
import matplotlib.pyplot as plt
import numpy as np

import mlcore
import mlcore.nn.functional as F
from mlcore import Tensor, nn, optim

args = common.options(__doc__, "source_separation.png").parse_args()
mlcore.manual_seed(0)

time = np.linspace(0, 1, 4000)
beeps = np.sin(2 * np.pi * 60 * time) * np.sin(2 * np.pi * 1.5 * time) ** 8
knocks = np.random.default_rng(0).normal(0, 0.6, len(time)) * np.exp(-6 * (7 * time % 1))
sources = np.stack([beeps, knocks], axis=1)
mixed = sources @ np.array([[1.0, 0.7], [0.9, 1.0]])

unmix = nn.Linear(2, 2)


def negative_log_likelihood(mixed: Tensor) -> Tensor:
    """Takes the sources to be independent, and each logistic: mostly quiet and now and then loud, like speech."""
    s, w = unmix(mixed), unmix.weight
    log_density = -F.softplus(s) - F.softplus(-s)  # the log of the sigmoid's slope
    determinant = w[0, 0] * w[1, 1] - w[0, 1] * w[1, 0]  # how much unmixing stretches the plane
    return -log_density.sum(1).mean() - determinant.abs().log()


step = mlcore.train_step(negative_log_likelihood, optim.Adam(unmix.parameters(), lr=0.05))
for _ in range(20 if args.quick else 3000):
    step(mixed)
unmixed = unmix(mixed).numpy()

# The sources' order, sign and loudness can't be recovered, so compare each with its closest signal.
for name, signals in [("mixed", mixed), ("unmixed", unmixed)]:
    correlation = np.abs(np.corrcoef(sources.T, signals.T)[:2, 2:]).max(axis=1)
    print(f"correlation with the sources, {name}: {correlation.mean():.4f}")

_, axes = plt.subplots(2, 3, figsize=(9, 3))
for column, (name, signals) in zip(axes.T, [("sources", sources), ("mixed", mixed), ("unmixed", unmixed)]):
    column[0].set_title(name)
    for ax, signal in zip(column, signals.T):
        ax.plot(time, signal, linewidth=0.6)
        ax.set(xticks=[], yticks=[])
common.save_picture(args.picture)
