import gzip
import struct

import numpy as np
import pytest

from mlcore.data import load_mnist

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
RNG = np.random.default_rng(0)
ARRAYS = {
    IMAGES: RNG.integers(256, size=(5, 28, 28), dtype=np.uint8),
    LABELS: np.array([3, 0, 9, 1, 1], np.uint8),
    "t10k-images-idx3-ubyte": RNG.integers(256, size=(2, 28, 28), dtype=np.uint8),
    "t10k-labels-idx1-ubyte": np.array([7, 2], np.uint8),
}


def header(*shape):
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def idx(array):
    return header(*array.shape) + array.astype(np.uint8).tobytes()


def flip(content, position):
    damaged = bytearray(content)
    damaged[position] ^= 0xFF
    return bytes(damaged)


@pytest.fixture
def folder(tmp_path):
    for name, array in ARRAYS.items():
        (tmp_path / name).write_bytes(idx(array))
    return tmp_path


@pytest.mark.parametrize("separator", ["-idx", ".idx"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_every_spelling_gives_the_same_arrays(tmp_path, separator, suffix, encode):
    for name, array in ARRAYS.items():
        (tmp_path / (name.replace("-idx", separator) + suffix)).write_bytes(encode(idx(array)))
    stored = list(ARRAYS.values())
    for (x, y), images, labels in zip(load_mnist(str(tmp_path)), stored[::2], stored[1::2], strict=True):
        np.testing.assert_array_equal(x, images[:, None].astype(np.float32) / 255, strict=True)
        np.testing.assert_array_equal(y, labels.astype(np.int64), strict=True)
        assert (x.min(), x.max()) == (0, 1)
        assert x.flags.c_contiguous and x.flags.writeable and y.flags.writeable


def test_a_folder_named_like_a_file_is_passed_over(folder):
    (folder / IMAGES).rename(folder / "train-images.idx3-ubyte")
    (folder / IMAGES).mkdir()
    assert load_mnist(folder)[0][0].shape == (5, 1, 28, 28)


@pytest.mark.parametrize("name", ["nowhere", IMAGES])
def test_what_is_not_a_folder_is_refused(folder, name):
    with pytest.raises(FileNotFoundError, match=f"{name} is not a folder"):
        load_mnist(folder / name)


@pytest.mark.parametrize("name", ARRAYS)
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"has no {name}"):
        load_mnist(folder)


WHOLE = idx(ARRAYS[IMAGES])
ZIPPED = gzip.compress(WHOLE)
ENORMOUS = header(2**32 - 1, 2**32 - 1, 2**32 - 1) + bytes(100)
DAMAGED = {
    "no bytes": (IMAGES, b"", "ends inside its header"),
    "half a header": (IMAGES, WHOLE[:9], "ends inside its header"),
    "a byte short": (IMAGES, WHOLE[:-1], "promises 3920 bytes but it holds 3919"),
    "a byte over": (IMAGES, WHOLE + b"\0", "holds more than the 3920 bytes"),
    "enormous header": (IMAGES, ENORMOUS, "but it holds 100"),
    "enormous header, gzipped": (IMAGES, gzip.compress(ENORMOUS), "but it holds 100"),
    "no images": (IMAGES, header(0, 28, 28), "is empty"),
    "a web page": (IMAGES, b"<html>404 Not Found</html>", "not an IDX file"),
    "images as labels": (LABELS, WHOLE, "not an IDX file of 1-dimensional"),
    "gzip cut short": (IMAGES, ZIPPED[:-20], "truncated or corrupt"),
    "gzip with a bad block": (IMAGES, flip(ZIPPED, 11), "truncated or corrupt"),
    "gzip with a bad checksum": (IMAGES, flip(ZIPPED, -8), "truncated or corrupt"),
    "too few labels": (LABELS, idx(np.arange(4)), "5 images but .* 4 labels"),
    "a label out of range": (LABELS, idx(np.arange(6, 11)), "label 10, outside 0 to 9"),
}


@pytest.mark.parametrize(("name", "content", "message"), DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_file_is_named_with_its_fault(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(ValueError, match=message) as caught:
        load_mnist(folder)
    assert name in str(caught.value)


def test_training_and_test_images_must_be_the_same_size(folder):
    (folder / IMAGES).write_bytes(idx(np.zeros((5, 14, 14))))
    with pytest.raises(ValueError, match=r"\(14, 14\) but test images are \(28, 28\)"):
        load_mnist(folder)
