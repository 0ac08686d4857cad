import errno
import hashlib
import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from mlcore import files

TENSORS = {"w": np.arange(6, dtype="f").reshape(2, 3), "steps": np.array(7)}


@pytest.fixture
def path(tmp_path):
    files.write(tmp_path / "model.mlcore", "test", {"rate": 1e-5}, TENSORS)
    return tmp_path / "model.mlcore"


@pytest.fixture
def umask():
    earlier = os.umask(0o022)
    yield os.umask
    os.umask(earlier)


def test_any_array_comes_back_with_its_values(path, rng):
    x = rng.standard_normal((2, 3, 4, 5), "f")
    tensors = {
        "channels last": x.transpose(0, 3, 1, 2),
        "reversed": x[::-1, :, ::2],
        "repeated": np.broadcast_to(x[0, 0, 0], (3, 5)),
        "big-endian": x.astype(">f8"),
        "empty": x[:0],
        "scalar": np.int64(2**62),
        "truths": x > 0,
    }
    metadata = {"labels": ["å", None, np.True_], "n": np.int64(2**62), "limit": -np.inf}
    files.write(path, "checkpoint", metadata, tensors)
    contents = files.read(path, "checkpoint")
    assert contents[:2] == ("checkpoint", metadata)
    np.testing.assert_equal(contents.tensors, tensors)
    np.testing.assert_equal(safetensors.numpy.load_file(path), tensors)
    assert contents.tensors["scalar"].shape == ()


def test_equal_contents_give_equal_bytes(path):
    first = path.read_bytes()
    for _ in range(5):
        files.write(path, "test", {"rate": 1e-5}, TENSORS)
        assert path.read_bytes() == first


def test_the_checksum_is_as_documented(path):
    text = r'["1","test","{\"rate\":1e-05}",[["steps","int64",[]],["w","float32",[2,3]]]]'
    expected = hashlib.sha256(text.encode() + TENSORS["steps"].tobytes() + TENSORS["w"].tobytes())
    with safetensors.safe_open(path, "np") as opened:
        assert opened.metadata()["sha256"] == expected.hexdigest()


@pytest.mark.parametrize("read", [files.read, files.read_tensors])
def test_every_flipped_bit_and_every_cut_is_refused(path, read):
    data = path.read_bytes()
    flipped = [data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :] for i in range(len(data))]
    for damaged in [*flipped, *(data[:i] for i in range(len(data))), data + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model\.mlcore"):
            read(path)


def test_a_newer_format_and_another_kind(path, monkeypatch):
    with pytest.raises(ValueError, match="kind 'test', not 'module'"):
        files.read(path, "module")
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", 2)
        files.write(path, "test", {}, {})
    with pytest.raises(ValueError, match="version 2, from a newer mlcore"):
        files.read(path)


def test_files_of_other_programs(path):
    safetensors.numpy.save_file(TENSORS, path)
    np.testing.assert_equal(files.read_tensors(path), TENSORS)
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    for data, message in [
        (path.read_bytes(), "mlcore didn't save it"),
        (pickle.dumps(TENSORS), "looks like a pickle"),
        (len(header).to_bytes(8, "little") + header + b"\0\0", "BF16"),
        ((2**40).to_bytes(8, "little") + b"{}", "over the limit"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            files.read(path)


@pytest.mark.parametrize(
    ("metadata", "tensors", "error"),
    [
        ({"f": print}, {}, TypeError),
        ({}, {"names": np.array(["a"])}, TypeError),
        ({}, {"__metadata__": np.zeros(1)}, ValueError),
        ({"text": "a" * 1000}, {}, ValueError),
        ({}, {"a" * 1000: np.zeros(1)}, ValueError),
    ],
)
def test_what_could_not_be_read_back_is_not_written(path, monkeypatch, metadata, tensors, error):
    monkeypatch.setattr(files, "MOST_HEADER_BYTES", 1000)
    with pytest.raises(error):
        files.write(path, "other", metadata, tensors)
    assert files.read(path).kind == "test"


def test_a_full_disk_leaves_the_old_file_and_no_other(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left.*model\.mlcore"):
        files.write(path, "other", {}, {})
    assert (files.read(path).kind, list(path.parent.iterdir())) == ("test", [path])


def test_a_killed_save_leaves_the_old_file(path):
    script = (
        "import os, sys; from mlcore import files\n"
        "with files.replacing(sys.argv[1]) as file: file.write(b'half'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert files.read(path).kind == "test"


@pytest.mark.parametrize(("mask", "permissions"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_permissions_follow_the_umask(tmp_path, umask, mask, permissions):
    umask(mask)
    files.write(tmp_path / "new", "test", {}, {})
    assert (tmp_path / "new").stat().st_mode & 0o777 == permissions


def test_a_link_stays_a_link_and_a_private_file_private(path, umask):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    files.write(link, "other", {}, {})
    assert (link.is_symlink(), files.read(path).kind, path.stat().st_mode & 0o777) == (True, "other", 0o600)


def test_paths_that_cannot_be_written(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [
        ("missing/model", "No such file.*missing/model'"),
        ("", "directory"),
        ("pipe", "regular"),
    ]:
        with pytest.raises(OSError, match=message):
            files.write(tmp_path / name, "test", {}, {})
    assert os.listdir(tmp_path) == ["pipe"]
