"""Read handwritten digits with a 784-256-10 sigmoid network, and then with LeNet-5."""

import common
import numpy as np

import mlcore
from mlcore import nn, optim
from mlcore.data import augment

parser = common.options(__doc__, "digits.png")
parser.add_argument("mnist", nargs="?", help="MNIST's folder (default: scikit-learn's digits)")
args = parser.parse_args()
mlcore.manual_seed(0)

(x, y), (x_test, y_test) = common.digits(args.mnist)
if args.quick:
    x, y = x[:500], y[:500]
epochs = 1 if args.quick else 10 if args.mnist else 100

# Neither network ends in a softmax: the loss takes raw scores, and so never has to take the log of 0.
network = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.Sigmoid(), nn.Linear(256, 10))
trainer = mlcore.Trainer(network, nn.CrossEntropyLoss(), optim.SGD(network.parameters(), lr=0.5))
trainer.fit(x, y, epochs=3 * epochs, batch_size=128)
print(f"sigmoid network: {np.mean(trainer.predict(x_test).argmax(1) == y_test):.2%} right")

lenet = mlcore.models.create("lenet5")
optimizer = optim.AdamW(lenet.parameters(), lr=3e-3)
schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)
trainer = mlcore.Trainer(lenet, nn.CrossEntropyLoss(), optimizer, scheduler=schedule)
trainer.fit(x, y, epochs=epochs, batch_size=128, augment=augment.PaddedCrop(1))
scores = trainer.predict(x_test)
predicted = scores.argmax(1)
print(f"LeNet-5: {np.mean(predicted == y_test):.2%} right")

chance_of_label = mlcore.softmax(scores, dim=1).numpy()[np.arange(len(y_test)), y_test]
hardest = chance_of_label.argsort()[:16]
common.show_images(x_test[hardest], [f"{y_test[i]}, read as {predicted[i]}" for i in hardest], 8, inches=1.1)
common.save_picture(args.picture)
