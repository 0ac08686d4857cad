import functools
import gzip
import hashlib
import http.server
import io
import struct
import sys
import tarfile
import threading

import pytest

from mlcore.data import download, load_cifar10, load_fashion_mnist, load_mnist


def idx_files(label):
    images = struct.pack(">4I", 0x803, 1, 28, 28) + b"\xff" * 784
    labels = struct.pack(">2IB", 0x801, 1, label)
    return {
        name: gzip.compress(images if "images" in name else labels)
        for name in download.SOURCES["mnist"].checksums
    }


def cifar_files(label):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for stem in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]:
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{stem}.bin")
            member.size = 3073
            tar.addfile(member, io.BytesIO(bytes([label]) + b"\xff" * 3072))
    return {"cifar-10-binary.tar.gz": archive.getvalue()}


@pytest.fixture(autouse=True)
def requests(tmp_path, monkeypatch):
    """Serves tiny data sets from tmp_path/site in place of the real ones, and lists the paths asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        for name, files in {
            "mnist": idx_files(1),
            "fashion-mnist": idx_files(2),
            "cifar10": cifar_files(3),
        }.items():
            assert files.keys() == download.SOURCES[name].checksums.keys()
            (tmp_path / "site" / name).mkdir(parents=True)
            for file, content in files.items():
                (tmp_path / "site" / name / file).write_bytes(content)
            sums = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
            url = f"http://127.0.0.1:{server.server_port}/{name}/"
            monkeypatch.setitem(download.SOURCES, name, download.Source(url, sums))
        monkeypatch.setenv("MLCORE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield asked
        server.shutdown()


def test_each_set_is_downloaded_once_into_its_own_folder(requests, capsys):
    for load, label in 2 * [(load_mnist, 1), (load_fashion_mnist, 2), (load_cifar10, 3)]:
        (x, y), (_, y_test) = load()
        assert (x.min(), y[0], y_test.tolist()) == (1, label, [label])
    assert len(requests) == len(set(requests)) == 9
    assert capsys.readouterr().out == ""


def test_a_damaged_file_in_the_cache_is_fetched_again(requests, tmp_path):
    load_mnist()
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte.gz").write_bytes(b"damaged")
    assert load_mnist()[1][1].tolist() == [1]
    assert requests[4:] == ["/mnist/t10k-labels-idx1-ubyte.gz"]


def test_a_wrong_checksum_is_refused_and_not_kept(tmp_path):
    (tmp_path / "site/cifar10/cifar-10-binary.tar.gz").write_bytes(b"<html>Log in to use this network</html>")
    with pytest.raises(OSError, match=r"binary\.tar\.gz arrived with the wrong checksum"):
        load_cifar10()
    assert list((tmp_path / "cache/cifar10").iterdir()) == []


def test_a_failed_download_names_the_address_and_the_way_out(tmp_path):
    (tmp_path / "site/mnist/train-images-idx3-ubyte.gz").unlink()
    with pytest.raises(OSError, match=r"can't download http://127.*404.*pass their folder"):
        load_mnist()


def test_only_downloading_needs_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pooch", None)
    assert load_fashion_mnist(tmp_path / "site/fashion-mnist")[0][1].tolist() == [2]
    with pytest.raises(ImportError, match=r"pip install 'mlcore-native\[hub\]'"):
        load_mnist()
