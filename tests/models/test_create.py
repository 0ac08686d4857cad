import numpy as np
import pytest

import mlcore
from mlcore import models, nn, optim


@pytest.mark.parametrize(("name", "count"), [("lenet5", 61_706), ("convnet", 421_642)])
def test_default_sizes(name, count):
    summary = models.create(name).summary((2, 1, 28, 28))
    assert (summary.parameters, summary.layers[-1].output_shape) == (count, (2, 10))


@pytest.mark.parametrize("name", ["lenet5", "convnet"])
def test_learns_colour_images_of_odd_size(rng, name):
    model = models.create(name, num_classes=3, in_channels=3, image_size=(13, 18))
    y = np.arange(24) % 3
    x = rng.random((24, 3, 13, 18)) + np.eye(3)[y][..., None, None]
    trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters(), 3e-3))
    trainer.fit(x, y, epochs=10, batch_size=8, progress=False)
    assert (trainer.predict(x).argmax(1) == y).all()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lenet", {}, "lenet5"),
        ("lenet5", {"image_size": 8}, "at least 12"),
        ("convnet", {"num_classes": 0}, "num_classes"),
    ],
)
def test_bad_settings(name, settings, message):
    with pytest.raises(ValueError, match=message):
        models.create(name, **settings)
