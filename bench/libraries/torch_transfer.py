"""A logistic head on a frozen ResNet-18 in PyTorch, as a program that takes a folder and a file to save to.

It is PyTorch at its best: channels-last, with batch norm folded in, photos decoded on threads, and no timm to import.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from PIL import Image, ImageOps
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F

_WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
_MEAN, _STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
_BATCH = 8


class Trunk:
    def __init__(self) -> None:
        self.state = state = load_file(str(try_to_load_from_cache(*_WEIGHTS) or hf_hub_download(*_WEIGHTS)))
        self.layers = {}
        for norm in (name.removesuffix(".running_var") for name in state if name.endswith("running_var")):
            conv = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
            scale = state[f"{norm}.weight"] * (state[f"{norm}.running_var"] + 1e-5).rsqrt()
            weight = (state[f"{conv}.weight"] * scale.view(-1, 1, 1, 1)).contiguous(
                memory_format=torch.channels_last
            )
            self.layers[conv] = weight, state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale

    def conv(self, name: str, x: Any, stride: int = 1) -> Any:
        weight, bias = self.layers[name]
        return F.conv2d(x, weight, bias, stride, weight.shape[2] // 2)

    def __call__(self, x: Any) -> Any:
        x = F.max_pool2d(self.conv("conv1", x, 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)):
            halves = f"{block}.downsample.0" in self.layers
            y = self.conv(f"{block}.conv2", self.conv(f"{block}.conv1", x, 1 + halves).relu_())
            x = y.add_(self.conv(f"{block}.downsample.0", x, 2) if halves else x).relu_()
        return x.mean((2, 3))


def _decoded(path: Path) -> Any:
    return np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (224, 224), bleed=0.025))


def _features(trunk: Trunk, folder: Path) -> tuple[Any, list[str]]:
    paths, features = sorted(folder.glob("*/*")), []
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, torch.inference_mode():
        for start in range(0, len(paths), _BATCH):
            pixels = torch.from_numpy(np.stack(list(pool.map(_decoded, paths[start : start + _BATCH]))))
            features.append(trunk((pixels.permute(0, 3, 1, 2) / 255 - _MEAN) / _STD))
    return torch.cat(features).numpy(), [path.parent.name for path in paths]


def main(folder: str, out: str) -> None:
    trunk = Trunk()
    head = LogisticRegression(max_iter=1000).fit(*_features(trunk, Path(folder, "train")))
    print(json.dumps({"score": head.score(*_features(trunk, Path(folder, "val")))}))
    torch.save(
        {**trunk.state, "fc.weight": torch.tensor(head.coef_), "fc.bias": torch.tensor(head.intercept_)}, out
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
