"""Damaged files. A reader may succeed, or raise ValueError or OSError."""

import contextlib
import functools
import gzip
import io
import pickle
import struct
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import mlcore
from mlcore import files, nn, optim

TESTS = Path(__file__).parents[1]
MODELS = ["saving/version1.mlcore", "estimators/version1.mlcore", "estimators/version1-images.mlcore"]
WORDS = [
    bytes(4),
    b"\xff" * 4,
    b"\x7f\xff\xff\xff",
    b"\x00\x00\x00\x01",
    b"\x80\x00\x00\x00",
    b"-1",
    b"9" * 20,
]
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2**31,
    2**64,
    -0.5,
    float("nan"),
    "",
    "a",
    "Linear",
    [],
    [1],
    [[]],
    {},
    {"list": []},
]
refused = functools.partial(contextlib.suppress, ValueError, OSError)


def damaged(rng, data, header=64):
    """Most changes fall in the first `header` bytes."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(1 + min(len(data), rng.choice([header, header, len(data)])))
        word, noise = rng.choice(WORDS), rng.randbytes(rng.randint(1, 9))
        start, stop, new = rng.choice(
            [
                (at, at + 1, noise[:1]),
                (at, at + len(word), word),
                (at, at, noise),
                (at, at + 9, b""),
                (at, None, b""),
            ]
        )
        data[start:stop] = new
    return bytes(data)


def idx(rng, folder):
    for part in ("train", "t10k"):
        for name, shape in (("images-idx3", (3, 4, 5)), ("labels-idx1", (3,))):
            data = struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape) + bytes(int(np.prod(shape)))
            for change in rng.sample(
                [gzip.compress, lambda data: damaged(rng, data, 16)], rng.choice([0, 0, 1, 2])
            ):
                data = change(data)
            (folder / f"{part}-{name}-ubyte").write_bytes(data)
    with refused():
        for x, y in mlcore.data.load_mnist(folder):
            assert x.ndim == 4 and len(x) == len(y) and 0 <= y.min() <= y.max() <= 9


def cifar(rng, folder):
    pickled = pickle.dumps({b"data": np.zeros((2, 3072), np.uint8), b"labels": [1, 2]}, 4)
    suffix, whole = rng.choice([(".bin", bytes(2 * 3073)), ("", pickled), ("", pickled)])
    batches = {stem + suffix: whole for stem in ["test_batch", *(f"data_batch_{i}" for i in range(1, 6))]}
    if rng.random() < 0.6:
        batches[rng.choice(list(batches))] = damaged(rng, whole, 200)
        for name, data in batches.items():
            (folder / name).write_bytes(data)
    else:
        compression = rng.choice(["", "gz", "bz2", "xz"])
        with tarfile.open(None, f"w:{compression}", packed := io.BytesIO()) as archive:
            for name, data in batches.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        (folder / "cifar-10-binary.tar.gz").write_bytes(damaged(rng, packed.getvalue(), 512))
    with refused():
        for x, y in mlcore.data.load_cifar10(folder):
            assert x.shape == (len(y), 3, 32, 32) and 0 <= y.min() <= y.max() <= 9


def forged(rng, source, path):
    """Damaged, or else changed and given the right checksum, which takes the reader much further."""
    path.write_bytes(source)
    if rng.random() < 0.2:
        return path.write_bytes(damaged(rng, source, 2000))
    kind, metadata, tensors = files.read(path)
    places = list(all_places(metadata))
    for _ in range(rng.choice([1, 1, 2])):
        if rng.random() < 0.25:
            x = tensors[name := rng.choice(list(tensors))]
            changes = [
                x.ravel()[1:],
                x[None],
                x.T,
                x.astype(np.int8),
                x > 0,
                x.astype(float) * 1e30,
                -x.astype(float),
            ]
            tensors[name] = rng.choice(changes)
        else:
            (owner, key), (other, its_key) = rng.choice(places), rng.choice(places)
            owner[key] = rng.choice([rng.choice(VALUES), pickle.loads(pickle.dumps(other[its_key]))])
    return files.write(path, kind, metadata, tensors)


def all_places(value):
    for key in (
        value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from all_places(value[key])


def model_file(rng, folder):
    forged(rng, (TESTS / rng.choice(MODELS)).read_bytes(), path := folder / "model")
    with refused():
        model = mlcore.load(path)
        table = pd.DataFrame({"size": [45, None], "town": ["Oslo", "Bø"], "joined": "2021-03-04"})
        for x in (table, np.ones((2, 1, 8, 8)), np.ones((2, 1, 2, 2)), np.ones((2, 3, 8, 8))):
            with contextlib.suppress(Exception):  # a forged model needn't work, but it mustn't crash
                getattr(model, "predict", model)(x)


def fit(path, epochs):
    mlcore.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    optimizer = optim.Adam(model.parameters())
    trainer = mlcore.Trainer(
        model, nn.CrossEntropyLoss(), optimizer, scheduler=optim.lr_scheduler.StepLR(optimizer, 2)
    )
    trainer.fit(np.eye(3, 2), [0, 1, 2], epochs, checkpoint=path, progress=False)


@functools.cache
def whole_checkpoint():
    with tempfile.TemporaryDirectory() as folder:
        fit(path := Path(folder, "run"), 1)
        return path.read_bytes()


def checkpoint(rng, folder):
    forged(rng, whole_checkpoint(), path := folder / "run")
    with contextlib.suppress(Exception):  # as for a model
        fit(path, 2)
