"""Train a ResNet-20 from scratch, on images that are shifted and flipped at random."""

import math

import common
import numpy as np

import mlcore
from mlcore import nn, optim
from mlcore.data import augment

parser = common.options(__doc__, "resnet20.jpg")
parser.add_argument("cifar10", nargs="?", help="CIFAR-10's folder (default: generated shapes)")
parser.add_argument("--epochs", type=int, help="default: enough to see 30,000 images")
args = parser.parse_args()
mlcore.manual_seed(0)

if args.cifar10:
    (x, y), (x_test, y_test) = mlcore.data.load_cifar10(args.cifar10)
    names = ["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
else:
    (x, y), (x_test, y_test) = common.shapes(3000, 32, seed=0), common.shapes(500, 32, seed=1)
    names = common.SHAPES
epochs = args.epochs or math.ceil(30_000 / len(x))
if args.quick:
    x, y, epochs = x[:256], y[:256], 1

mean, std = x.mean(axis=(0, 2, 3), keepdims=True), x.std(axis=(0, 2, 3), keepdims=True)  # of training images

model = mlcore.models.create("resnet20", num_classes=len(names))
optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
# The rate rises and then falls, which suits a short run better than the paper's three steps.
schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=epochs * math.ceil(len(x) / 64))
trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optimizer, scheduler=schedule)
trainer.fit(
    (x - mean) / std, y, epochs=epochs, batch_size=64, augment=[augment.PaddedCrop(4), augment.Flip()]
)

predicted = trainer.predict((x_test - mean) / std).argmax(1)
print(f"ResNet-20: {np.mean(predicted == y_test):.1%} right, where guessing gets {1 / len(names):.0%}")

titles = [names[guess] + (" ✓" if guess == label else " ✗") for guess, label in zip(predicted, y_test)]
common.show_images(x_test[:16], titles[:16], columns=8, inches=1.1)
common.save_picture(args.picture)
