import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mlcore.data import Photos, split

pytestmark = pytest.mark.filterwarnings("error")

ROWS = np.arange(1000)
SORTED = np.repeat(["a", "b", "c"], [700, 200, 100])


def test_every_row_is_in_one_set_and_the_classes_are_spread():
    parts = split(ROWS, SORTED, dev=0.1, test=0.1)
    assert sorted(np.concatenate([x for x, _ in parts])) == ROWS.tolist()
    assert [(y == "c").sum() for _, y in parts] == [72, 8, 10, 10]
    assert [len(x) for x, _ in parts] == [720, 80, 100, 100]
    assert all((SORTED[x] == y).all() and (np.diff(x) < 0).any() for x, y in parts)


def test_the_seed_is_fixed_and_other_sizes_leave_the_test_set_alone():
    first = set(split(ROWS, SORTED).test[0])
    assert first == set(split(ROWS, SORTED, train_dev=0, dev=0.3).test[0])
    assert first != set(split(ROWS, SORTED, random_state=1).test[0])


def test_counts_and_empty_sets():
    parts = split(ROWS, SORTED, train_dev=0, dev=1, test=33)
    assert (parts.train_dev, len(parts.dev[0]), len(parts.test[0])) == (None, 1, 33)


def test_a_class_of_one_row_stays_in_training():
    for seed in range(10):
        assert "z" in split(ROWS[:21], ["a", "b"] * 10 + ["z"], dev=0.3, test=0.3, random_state=seed).train[1]


@pytest.mark.parametrize("y", [ROWS, ROWS / 1000])
def test_a_quantity_is_spread_by_tenths(y):
    assert np.bincount(split(ROWS, y).test[0] // 100).tolist() == [15] * 10


def test_groups_stay_together_and_are_stratified():
    parts = split(ROWS, SORTED, groups=[f"p{i // 5}" for i in ROWS], dev=0.1, test=100)
    assert sum(len(set(x // 5)) for x, _ in parts) == 200
    assert [(y == "c").sum() for _, y in parts[2:]] == [10, 10]


def test_dev_and_test_come_from_the_real_use():
    parts = split(ROWS[:100], ROWS[:100] % 2, elsewhere=(ROWS[100:], ROWS[100:] % 2))
    assert [int((x < 100).sum()) for x, _ in parts[2:]] == [len(x) for x, _ in parts[2:]] == [25, 25]
    assert sorted(np.concatenate([x for x, _ in parts])) == ROWS.tolist()
    for real in 99, 100, 101:
        parts = split(ROWS[:real], SORTED[:real], dev=0.5, test=0.5, elsewhere=(ROWS[real:], SORTED[real:]))
        assert sorted([*parts.dev[0], *parts.test[0]]) == list(range(real))


def test_a_group_that_is_also_elsewhere_stays_in_training():
    groups = ROWS % 50 + 10 * (ROWS >= 500)
    parts = split(
        ROWS[:500], SORTED[:500], groups=groups[:500], elsewhere=(ROWS[500:], SORTED[500:], groups[500:])
    )
    assert groups[np.concatenate([parts.dev[0], parts.test[0]])].max() < 10


def test_each_kind_of_x_keeps_its_form(tmp_path):
    y = pd.Series(ROWS[:40] % 2, ROWS[:40][::-1], name="kind")
    for x, numbers in [
        (pd.DataFrame({"n": ROWS[:40]}, y.index), lambda x: x["n"]),
        (sparse.coo_array(ROWS[:40, None]), lambda x: x.toarray()[:, 0]),
        (ROWS[:40].reshape(40, 1, 1, 1), np.ravel),
        (list(map(str, range(40))), lambda x: np.array(x, int)),
        (Photos(map(str, range(40)), tmp_path), lambda x: x.names.astype(int)),
    ]:
        for options in {}, {"elsewhere": (x, y)}:
            some, labels = split(x, y, **options).train
            assert (labels.name, labels.tolist()) == ("kind", (numbers(some) % 2).tolist())


def test_photos_from_two_folders(tmp_path):
    real, web = (Photos(list("abcd"), tmp_path / name) for name in ("real", "web"))
    parts = split(real, [0] * 4, elsewhere=(web, [0] * 4))
    assert sorted(path for x, _ in parts for path in x.paths) == real.paths + web.paths


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": SORTED[1:]}, "not 1,000 and 999"),
        ({"dev": 0.5, "test": 0.5}, "train needs some"),
        ({"test": 20.0}, "test must be a fraction"),
        ({"dev": -1}, "dev must be a fraction"),
        ({"groups": [1, 2]}, r"groups must have shape \(1000,\)"),
        ({"groups": [None, *ROWS[1:]]}, "gap in row 0"),
        ({"groups": ROWS * 0}, "1 groups"),
        ({"elsewhere": (ROWS[:, None], SORTED)}, "doesn't match"),
        ({"elsewhere": (ROWS, ROWS)}, "holds numbers"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        split(**{"x": ROWS, "y": SORTED} | options)
