"""One unit draws one straight line, so it learns AND but not XOR. A hidden layer learns both."""

import common
import matplotlib.pyplot as plt
import numpy as np

import mlcore
from mlcore import nn, optim

args = common.options(__doc__, "xor.png").parse_args()
mlcore.manual_seed(0)

x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = np.array([[0], [0], [0], [1]]), np.array([[0], [1], [1], [0]])
cases = [
    ("AND, one unit", AND, nn.Linear(2, 1)),
    ("XOR, one unit", XOR, nn.Linear(2, 1)),
    ("XOR, a hidden layer", XOR, nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))),
]

side = np.linspace(-0.5, 1.5, 200)
grid = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
_, axes = plt.subplots(1, 3, figsize=(9, 3.2))

for ax, (name, y, model) in zip(axes, cases):
    # The loss applies the sigmoid itself, so an output above 0 means "true".
    trainer = mlcore.Trainer(model, nn.BCEWithLogitsLoss(), optim.SGD(model.parameters(), lr=0.5))
    for _ in range(20 if args.quick else 1000):
        loss = trainer.step(x, y)
    answers = mlcore.sigmoid(trainer.predict(x)).numpy().ravel().round(2)
    print(f"{name}: {float(loss):.3f} loss; it answers {answers} for {y.ravel()}")

    chance = mlcore.sigmoid(trainer.predict(grid)).numpy().reshape(200, 200)
    regions = ax.contourf(side, side, chance, levels=np.linspace(0, 1, 10), cmap="coolwarm")
    ax.scatter(*x.T, c=y, cmap="coolwarm", s=150, edgecolors="white", linewidths=2)
    ax.set(title=name, xticks=[0, 1], yticks=[0, 1])

plt.colorbar(regions, ticks=[0, 0.5, 1], label="probability of true")
common.save_picture(args.picture)
