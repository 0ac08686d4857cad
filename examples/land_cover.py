"""Tell land cover from 3x3 satellite pixels in four bands: a tree, an SVM, an autoencoder's features and a CNN."""

from collections.abc import Callable

import common
import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import mlcore
import mlcore.nn.functional as F
from mlcore import Tensor, nn, optim

parser = common.options(__doc__, "land_cover.png")
parser.add_argument("landsat", nargs="?", help="the folder of sat.trn and sat.tst (default: generated land)")
args = parser.parse_args()
mlcore.manual_seed(0)


def generated_land(count: int, seed: int) -> common.Examples:
    """Six covers: three colours that are each smooth or rough, under varying light."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(6, size=count)
    colour = np.array([[70, 80, 100, 90], [64, 70, 108, 100], [76, 90, 98, 82]])[labels // 2, None]
    roughness = np.array([0.02, 0.08])[labels % 2, None, None]
    light = rng.normal(1, 0.1, (count, 1, 1)) + roughness * rng.normal(size=(count, 9, 1))
    return (colour * light + rng.normal(0, 5, (count, 9, 4))).reshape(count, 36), labels


def read(name: str) -> common.Examples:
    rows = mlcore.data.read_table(f"{args.landsat}/{name}").to_numpy()
    return rows[:, :-1], rows[:, -1]


x, labels = read("sat.trn") if args.landsat else generated_land(4000, seed=0)
x_test, test_labels = read("sat.tst") if args.landsat else generated_land(2000, seed=1)
classes, y = np.unique(labels, return_inverse=True)
scaler = StandardScaler().fit(x)  # on the training rows alone
x, x_test = scaler.transform(x), scaler.transform(x_test)


def train(model: nn.Module, loss: Callable, x: np.ndarray, y: np.ndarray) -> mlcore.Trainer:
    epochs = 1 if args.quick else 100
    optimizer = optim.AdamW(model.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)
    trainer = mlcore.Trainer(model, loss, optimizer, scheduler=schedule)
    trainer.fit(x, y, epochs=epochs, progress=False)
    return trainer


def hinge_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """The right class should beat each of the others by a margin of 1."""
    is_right = F.one_hot(labels, len(classes)).float()
    right_score = (scores * is_right).sum(1, keepdim=True)
    return ((1 + scores - right_score).relu() * (1 - is_right)).mean()


def as_images(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(-1, 3, 3, 4).transpose(0, 3, 1, 2)


scores = {"decision tree": DecisionTreeClassifier(random_state=0).fit(x, y).predict_proba(x_test)}
scores["linear SVM"] = train(nn.Linear(36, len(classes)), hinge_loss, x, y).predict(x_test)

# The autoencoder learns without labels, by rebuilding its input after dropout has hidden a part of it.
encoder = nn.Sequential(nn.Linear(36, 128), nn.ReLU())
train(nn.Sequential(nn.Dropout(0.2), encoder, nn.Linear(128, 36)), nn.MSELoss(), x, x)
svm = train(nn.Linear(128, len(classes)), hinge_loss, encoder(x).numpy(), y)
scores["SVM on autoencoder features"] = svm.predict(encoder(x_test).numpy())

cnn = nn.Sequential(
    nn.Conv2d(4, 32, 2),
    nn.ReLU(),
    nn.Conv2d(32, 64, 2),
    nn.ReLU(),
    nn.Flatten(),
    nn.Dropout(0.2),
    nn.Linear(64, len(classes)),
)
scores["CNN"] = train(cnn, nn.CrossEntropyLoss(), as_images(x), y).predict(as_images(x_test))

plt.figure(figsize=(7, 2.2))
for name, score in scores.items():
    accuracy = np.mean(classes[score.argmax(1)] == test_labels)
    print(f"{name}: {accuracy:.1%} right")
    plt.bar_label(plt.barh(name, accuracy, color="C0"), fmt="{:.1%}", padding=-42, color="white")
plt.gca().set(xlabel="test accuracy", xlim=(0, 1))
plt.gca().invert_yaxis()
common.save_picture(args.picture)
