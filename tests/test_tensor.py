import copy
import pickle

import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_array_equal

import mlcore
from mlcore import nn

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
KEYS = [
    s_[1],
    s_[-1, 2, -2],
    s_[:, 1:],
    s_[..., ::3],
    s_[None, :, None, 1],
    s_[:, 5:],
    s_[[1, 0, 1]],
    s_[:, [2, -1], [0, 3]],
    s_[[0, 1], :, [3, 1]],
    s_[..., np.array([[0, 1], [3, 3]])],
    s_[VALUES % 5 == 0],
    s_[:, np.array([True, False, True])],
]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([1, 2], "int64"),
        ([True], "bool"),
        (np.uint8([3]), "int64"),
        (np.ones(2), "float32"),
    ],
)
def test_types(data, dtype):
    assert_array_equal(mlcore.tensor(data).numpy(), np.array(data, dtype), strict=True)


def test_integer_arithmetic_is_exact():
    assert (mlcore.tensor([2**40]) * 2 + 1).tolist() == [2**41 + 1]


def test_values_are_copied_in_and_out():
    source = VALUES.copy()
    x = mlcore.tensor(source)
    for array in (source, x.numpy(), np.asarray(x)):
        array[:] = -1
    assert_array_equal(x, VALUES)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_indexing_and_its_gradient(key):
    x = mlcore.tensor(VALUES, requires_grad=True)
    assert_array_equal(x[key].numpy(), VALUES[key], strict=True)
    x[key].backward(VALUES[key])
    expected = np.zeros_like(VALUES)
    np.add.at(expected, key, VALUES[key])
    assert_array_equal(x.grad, expected)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_item_assignment(key):
    x, expected = mlcore.tensor(VALUES), VALUES.copy()
    x[key] = expected[key] = -VALUES[key]
    assert_array_equal(x, expected)


def test_views_share_memory_and_clones_do_not():
    x = mlcore.zeros(2, 2)
    transposed, clone = x.T, x.clone()
    x[0].fill_(1)
    x.detach()[1, 1] += 5
    assert transposed.tolist() == [[1, 0], [1, 5]]
    assert_array_equal(clone, 0)


def test_a_write_from_overlapping_memory():
    x, square = mlcore.arange(100.0), mlcore.tensor(VALUES[0, :, :3])
    x[1:] = x[:-1]
    square.copy_(square.T)
    assert x.tolist() == [0, *range(99)]
    assert_array_equal(square, VALUES[0, :, :3].T)


def test_updates_by_hand():
    w = alias = nn.Parameter([4.0])
    with mlcore.no_grad():
        w -= 1
    w.data *= 2
    assert w is alias
    assert (w.item(), w.requires_grad) == (6, True)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda w: w.zero_(), "no_grad"),
        (lambda w: w.__isub__(1), "no_grad"),
        (lambda w: (w * 2).__setitem__(0, 1), "computed"),
        (lambda w: w.detach().expand(3, 2).zero_(), "expanded"),
    ],
)
def test_writes_that_are_refused(write, message):
    w = nn.Parameter([1.0, 2.0])
    with pytest.raises(RuntimeError, match=message):
        write(w)
    assert w.tolist() == [1, 2]


@pytest.mark.parametrize("grad_mode", [mlcore.enable_grad, mlcore.no_grad])
def test_augmented_assignment_rebinds_an_intermediate(compiled, grad_mode):
    """Otherwise one model would compute one thing in training and another in prediction."""

    def function(w):
        h = skip = w * 2
        h += 1
        return h + skip

    with grad_mode():
        assert (mlcore.compile(function) if compiled else function)(nn.Parameter([1.0])).item() == 5


@pytest.mark.usefixtures("on_cpu")
def test_dlpack_both_ways():
    assert_array_equal(np.from_dlpack(mlcore.tensor(VALUES).T), VALUES.T, strict=True)
    assert_array_equal(mlcore.from_dlpack(VALUES[:, ::2]).numpy(), VALUES[:, ::2], strict=True)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_duplicates(duplicate):
    original = nn.Parameter(mlcore.tensor(VALUES).permute(2, 0, 1))
    twin, labels = duplicate([original, mlcore.tensor([1, 2, 3])[1:]])
    nn.init.zeros_(original)
    assert (type(twin), twin.requires_grad) == (nn.Parameter, True)
    assert_array_equal(twin, VALUES.transpose(2, 0, 1))
    assert_array_equal(labels.numpy(), np.int64([2, 3]), strict=True)


def test_python_protocols():
    x = mlcore.tensor([[1.5], [0.0]])
    assert (len(x), float(x[0]), int(x[0]), [bool(row) for row in x]) == (2, 1.5, 1, [True, False])
    assert f"{x.sum():.2f}" == "1.50"
    assert "abc"[mlcore.tensor(1)] == "b"
    assert repr(mlcore.ones(1, requires_grad=True)) == "tensor([1.], requires_grad=True)"
