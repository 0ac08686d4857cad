import pickle
import shutil
import struct

import numpy as np
import pytest

from mlcore.data import load_cifar10

STEMS = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 2, 3072), np.uint8)
LABELS = np.arange(12).reshape(6, 2) % 10


def binary(pixels, labels):
    return np.column_stack([labels, pixels]).astype(np.uint8).tobytes()


def python2(pixels, labels):
    """A pickle as Python 2 wrote the official ones, with byte strings for text."""
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
    array += struct.pack("<cHcH", b"M", len(pixels), b"M", 3072) + b"\x86" + dtype
    array += b"\x89T" + struct.pack("<I", pixels.size) + pixels.tobytes() + b"tb"
    items = b"".join(struct.pack("<ci", b"J", label) for label in labels)
    return b"\x80\x02}(U\x04data" + array + b"U\x06labels](" + items + b"eu."


def python3(pixels, labels):
    return pickle.dumps({"data": np.asfortranarray(pixels), "labels": np.asarray(labels).tolist()}, 4)


def write(parent, encode):
    folder = parent / ("cifar-10-batches-bin" if encode is binary else "cifar-10-batches-py")
    folder.mkdir()
    paths = [folder / (stem + ".bin" * (encode is binary)) for stem in STEMS]
    for path, *batch in zip(paths, PIXELS, LABELS):
        path.write_bytes(encode(*batch))
    return paths


def pack(folder):
    name = "cifar-10-binary" if folder.name.endswith("bin") else "cifar-10-python"
    shutil.make_archive(folder.parent / name, "gztar", folder.parent, folder.name)
    shutil.rmtree(folder)
    return folder.parent / f"{name}.tar.gz"


@pytest.mark.parametrize("encode", [binary, python2, python3])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("from_parent", [False, True])
def test_every_form_gives_the_same_arrays(tmp_path, encode, packed, from_parent):
    folder = write(tmp_path, encode)[0].parent
    place = pack(folder) if packed else folder
    for (x, y), part in zip(load_cifar10(tmp_path if from_parent else str(place)), (slice(5), 5)):
        images = PIXELS[part].reshape(-1, 3, 32, 32) / np.float32(255)
        np.testing.assert_array_equal(x, images, strict=True)
        np.testing.assert_array_equal(y, LABELS[part].ravel(), strict=True)


@pytest.mark.parametrize("encode", [binary, python2])
@pytest.mark.parametrize(("kept", "message"), [(0, "empty"), (9, "truncated"), (-1, "truncated")])
def test_a_short_file_is_named(tmp_path, encode, kept, message):
    path = write(tmp_path, encode)[2]
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"{path.name} is {message}"):
        load_cifar10(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:5], lambda b: b[:9000], lambda b: b[:-4], lambda b: b[:9000] + b"1234" + b[9004:]],
)
def test_a_damaged_archive_is_refused(tmp_path, damage):
    archive = pack(write(tmp_path, binary)[0].parent)
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(ValueError, match="truncated or corrupt"):
        load_cifar10(archive)


@pytest.mark.parametrize(("encode", "label"), [(binary, 10), (python2, 10), (python2, -1)])
def test_a_bad_label_is_named(tmp_path, encode, label):
    write(tmp_path, encode)[5].write_bytes(encode(PIXELS[0], [3, label]))
    with pytest.raises(ValueError, match=f"test_batch.* label {label} for image 1"):
        load_cifar10(tmp_path)


@pytest.mark.parametrize(
    "content", [python3(PIXELS[0], [1]), python3(PIXELS[0], [1.5, 2]), python3(PIXELS[0] / 2, [1, 2]), b"]."]
)
def test_another_pickle_is_refused(tmp_path, content):
    write(tmp_path, python2)[0].write_bytes(content)
    with pytest.raises(ValueError, match="not a CIFAR-10 batch"):
        load_cifar10(tmp_path)


def test_a_pickle_gets_no_room_for_objects_that_it_lacks(tmp_path):
    write(tmp_path, python2)[0].write_bytes(b"]r" + struct.pack("<I", 10**9) + b".")
    with pytest.raises(ValueError, match="numbers an object 1000000000"):
        load_cifar10(tmp_path)


def test_a_pickle_calls_nothing(tmp_path, capsys):
    write(tmp_path, python2)[0].write_bytes(b"cbuiltins\nprint\n(Vcalled\ntR.")
    with pytest.raises(ValueError, match=r"builtins\.print, which is refused"):
        load_cifar10(tmp_path)
    assert not capsys.readouterr().out


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="not a folder"):
        load_cifar10(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="no data_batch_1"):
        load_cifar10(tmp_path)
    write(tmp_path, binary)[3].unlink()
    with pytest.raises(FileNotFoundError, match=r"no data_batch_4\.bin"):
        load_cifar10(tmp_path)
