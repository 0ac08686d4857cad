import pytest

import mlcore
from mlcore import nn, optim


@pytest.mark.parametrize("optimizer", [optim.SGD, optim.AdamW])
def test_a_profile_lists_the_plan_and_changes_nothing(rng, monkeypatch, unchanged, optimizer):
    monkeypatch.setattr("mlcore.train.profile._SECONDS", 0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(36, 3))
    trainer = mlcore.Trainer(model, nn.CrossEntropyLoss(), optimizer(model.parameters(), 0.1))
    mlcore.manual_seed(1)
    next_draw = mlcore.randn(1).item()
    mlcore.manual_seed(1)
    with unchanged(model, trainer.optimizer):
        profile = trainer.profile(rng.standard_normal((6, 2, 5, 5)), rng.integers(0, 3, 6))
    assert mlcore.randn(1).item() == next_draw
    conv, dense = 2 * 6 * 36 * 18, 2 * 6 * 36 * 3
    assert sum(row.flops for row in profile.instructions) == 2 * conv + 3 * dense
    assert "conv2d + moments" in repr(profile) and "GFLOP/s" in repr(profile)
