"""Published data sets, fetched once into a cache and checked against their SHA-256 sums."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from mlcore.extras import require


class Source(NamedTuple):
    url: str  # of the folder that holds the files
    checksums: dict[str, str]  # by file name


SOURCES = {
    "mnist": Source(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
    ),
    "fashion-mnist": Source(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        },
    ),
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
}


def download(name: str) -> Path:
    """The cache's folder for a data set, after fetching each file that is missing or damaged."""
    pooch = require("pooch", "hub")
    folder = Path(os.environ.get("MLCORE_CACHE") or pooch.os_cache("mlcore")).expanduser() / name
    url, checksums = SOURCES[name]
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
    way_out = "try again, or get the files another way and pass their folder"
    for file, checksum in checksums.items():
        try:
            pooch.retrieve(url + file, f"sha256:{checksum}", file, folder, downloader=downloader)
        except OSError as error:
            raise OSError(f"can't download {url}{file} to {folder} ({error}): {way_out}") from error
        except ValueError as error:
            raise OSError(f"{url}{file} arrived with the wrong checksum: {way_out}") from error
    return folder
