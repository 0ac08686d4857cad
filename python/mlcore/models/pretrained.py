"""timm's `a1_in1k` weights (Wightman, Touvron and Jégou 2021, "ResNet strikes back"), read without PyTorch."""

import dataclasses
import os
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from mlcore import files
from mlcore.creation import Array
from mlcore.extras import require
from mlcore.nn import Module, init

REPOSITORIES = {name: f"timm/{name}.a1_in1k" for name in ("resnet18", "resnet34", "resnet50")}
_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """How a network wants its photos.

    Scale the short side to `resize` with `interpolation`, and cut a square of `size` from the centre. Then,
    with RGB values from 0 to 1, subtract `mean` and divide by `std`.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    size: int
    crop: float  # the share of the short side that is kept
    interpolation: str

    @property
    def resize(self) -> int:
        return int(self.size / self.crop)


A1_IN1K = Preprocessing((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224, 0.95, "bicubic")


def with_weights(
    name: str, build: Callable[..., Module], source: bool | files.PathLike, settings: dict[str, Any]
) -> Module:
    """The network in evaluation mode. Its head is new only if `num_classes` differs from the weights'."""
    if not isinstance(source, (bool, str, os.PathLike)):
        raise TypeError(f"pretrained must be True, False or a safetensors file's path, not {source!r}")
    if name not in REPOSITORIES:
        raise ValueError(f"pretrained weights are for {', '.join(REPOSITORIES)}, not {name}")
    if settings.get("in_channels", 3) != 3:
        raise ValueError(
            f"pretrained weights take colour images, not in_channels={settings['in_channels']}: "
            "repeat a grey image's channel three times"
        )
    path = _download(name) if isinstance(source, bool) else source
    weights = files.read_tensors(path)
    classes = _classes(weights)
    loading = copy_context()
    loading.run(init.skips_draws.set, True)
    model = loading.run(build, **({"num_classes": classes} if classes else {}) | settings)
    if settings.get("num_classes", classes) != classes:
        model.fc.reset_parameters()
        weights |= {f"fc.{key}": value for key, value in model.fc.state_dict().items()}
    counters = {key: x.numpy() for key, x in model.named_buffers() if key.endswith("num_batches_tracked")}
    try:
        model.load_state_dict(counters | weights)  # older files have no counters
    except RuntimeError as error:
        raise ValueError(f"{path} doesn't hold the weights of a {name}: {str(error)[:400]}") from error
    model.preprocessing = A1_IN1K
    return model.eval()


def _classes(weights: dict[str, Array]) -> int | None:
    head = weights.get("fc.weight")
    return len(head) if head is not None and head.ndim == 2 and head.size else None


def _download(name: str) -> str:
    hub, repository = require("huggingface_hub", "hub"), REPOSITORIES[name]
    cached = hub.try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):  # so that only the first use needs the network
        return cached
    try:
        return str(hub.hf_hub_download(repository, _FILE))
    except Exception as error:  # the client's errors have no common base
        raise OSError(
            f"can't download {repository} from Hugging Face ({type(error).__name__}). Fetch "
            f"https://huggingface.co/{repository}/resolve/main/{_FILE} elsewhere, and give its path as pretrained="
        ) from error
