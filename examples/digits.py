"""Train a small convolutional network on scikit-learn's 8x8 digits, which need no download."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import mlcore
from mlcore import nn, optim

digits = load_digits()
images = digits.images[:, None] / 16  # (1797, 1, 8, 8), from 0 to 1
x, x_test, y, y_test = train_test_split(
    images, digits.target, test_size=0.2, stratify=digits.target, random_state=0
)

mlcore.manual_seed(0)
model = mlcore.models.create("convnet", image_size=8)
trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters(), lr=3e-3))
trainer.fit(x, y, epochs=30, batch_size=64)

accuracy = (trainer.predict(x_test).argmax(axis=1) == y_test).mean()
print(f"{accuracy:.1%} right on {len(y_test)} held-out digits")
