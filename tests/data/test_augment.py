import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlcore
from mlcore import nn, optim
from mlcore.data.augment import ColorJitter, Flip, Noise, PaddedCrop, ResizedCrop


@pytest.fixture
def x(rng):
    return rng.random((100, 3, 5, 7), np.float32)


@pytest.mark.parametrize("change", [PaddedCrop(), Flip(), ResizedCrop(), Noise(), ColorJitter()], ids=repr)
def test_draws_follow_the_seed_and_differ_by_image_and_call(x, change):
    same = np.broadcast_to(x[0], x.shape)
    first, second = change(same).numpy(), change(same).numpy()
    assert first.shape == x.shape and (first != second).any() and (first != first[0]).any()
    mlcore.manual_seed(0)
    assert_array_equal(change(same), first)
    assert change(x[:0]).shape == x[:0].shape


@pytest.mark.parametrize(
    "change",
    [PaddedCrop(0), Flip(0), ResizedCrop(None, (1, 1), (1.4, 1.4)), Noise(0), ColorJitter(0, 0, 0)],
    ids=repr,
)
def test_neutral_settings_change_nothing(x, change):
    assert_allclose(change(x), x, atol=1e-6)


def test_a_padded_crop_is_any_window_of_the_padded_image(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    y = PaddedCrop(1)(x).numpy()
    matches = np.array([(padded[..., i : i + 5, j : j + 7] == y).all((1, 2, 3)) for i, j in np.ndindex(3, 3)])
    assert matches.any(0).all() and matches.any(1).all()


def test_flips_noise_sizes_and_greys(x):
    assert_array_equal(Flip(1)(x), x[..., ::-1])
    assert_array_equal(Flip(1, vertical=True)(x), x[:, :, ::-1])
    assert (Noise(0.5)(x).numpy() - x).std() == pytest.approx(0.5, rel=0.03)
    assert_allclose(ResizedCrop((9, 4))(np.ones_like(x)), np.ones((100, 3, 9, 4)), rtol=1e-6)
    grey = x[:, :1].repeat(3, 1)
    assert_allclose(ColorJitter(0, 0, 0.9, 0.5)(grey), grey, atol=1e-6)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: PaddedCrop(-1),
        lambda: Flip(2),
        lambda: Noise(-1),
        lambda: ResizedCrop(scale=(0.5, 2)),
        lambda: Flip()(np.ones((3, 4, 4))),
        lambda: ColorJitter()(np.ones((1, 4, 4, 3))),
    ],
)
def test_mistakes(mistake):
    with pytest.raises(ValueError):
        mistake()


def test_fit_augments_the_training_batches_alone(x, compiled):
    y, histories = np.arange(100) % 2, []
    for images, augment in (x, [Flip(1), lambda batch: batch * 2]), (x[..., ::-1] * 2, None):
        mlcore.manual_seed(0)
        model = nn.Sequential(nn.Flatten(), nn.Linear(105, 2))
        trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), 0.01), compiled)
        history = trainer.fit(images, y, 2, 32, (x, y), shuffle=False, augment=augment, progress=False)
        histories.append(history.loss + history.val_loss)
    assert_allclose(*histories, rtol=1e-6)
    with pytest.raises(TypeError, match="augment"):
        trainer.fit(x, y, augment=Flip)
