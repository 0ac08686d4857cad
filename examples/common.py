"""What the examples share: their options, the data that they use by default, and saving a picture."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import zoom
from sklearn.datasets import load_digits, load_sample_image
from sklearn.model_selection import train_test_split

import mlcore

Examples = tuple[np.ndarray, np.ndarray]  # inputs and labels
SHAPES = ["disc", "triangle", "square", "pentagon", "hexagon"]

plt.rcParams.update({"figure.constrained_layout.use": True, "savefig.dpi": 80})


def options(description: str | None, picture: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="only check that it runs; the results are poor")
    if picture:
        parser.add_argument("--picture", type=Path, default=picture, help=f"where to save it ({picture})")
    return parser


def save_picture(path: Path) -> None:
    plt.savefig(path)
    print(f"Saved {path}")


def show_images(images: np.ndarray, titles: list[str], columns: int, inches: float = 1.0) -> None:
    """Draws a grid of images, each (channels, height, width) from 0 to 1."""
    rows = -(-len(images) // columns)
    height = inches * images.shape[2] / images.shape[3] + 0.3
    _, axes = plt.subplots(rows, columns, figsize=(columns * inches, rows * height), squeeze=False)
    for ax in axes.flat:
        ax.axis("off")
    for ax, image, title in zip(axes.flat, images, titles):
        ax.imshow(image.transpose(1, 2, 0).clip(0, 1), cmap="gray", vmin=0, vmax=1)
        ax.set_title(title, fontsize=10)


def digits(mnist_folder: str | None) -> tuple[Examples, Examples]:
    """Training and test images (n, 1, 28, 28): MNIST's, or scikit-learn's 8x8 digits enlarged to look like them."""
    if mnist_folder:
        return mlcore.data.load_mnist(mnist_folder)
    small = load_digits()
    images = zoom(small.images / 16, (1, 2.5, 2.5), order=1)
    images = np.pad(images, [(0, 0), (4, 4), (4, 4)])[:, None].astype(np.float32)
    x, x_test, y, y_test = train_test_split(images, small.target, stratify=small.target, random_state=0)
    return (x, y), (x_test, y_test)


def shapes(count: int, size: int, seed: int) -> Examples:
    """Images (count, 3, size, size) of a bright shape on a dim piece of a photo. The labels index SHAPES."""
    rng = np.random.default_rng(seed)
    scenery = Image.fromarray(load_sample_image("china.jpg") // 2)
    images, labels = [], rng.integers(len(SHAPES), size=count)
    for label in labels:
        left, top = rng.integers(290, size=2).tolist()
        image = scenery.crop((left, top, left + 128, top + 128))
        circle = (*rng.uniform(50, 78, 2), rng.uniform(30, 48))
        colour = tuple(rng.integers(110, 256, 3).tolist())
        sides = [60, 3, 4, 5, 6][label]
        ImageDraw.Draw(image).regular_polygon(circle, sides, rotation=rng.uniform(0, 360), fill=colour)
        images.append(image.resize((size, size)))
    return np.array(images, np.float32).transpose(0, 3, 1, 2) / 255, labels


def photo(path: str | None, default: str, width: int, height: int, part: tuple | None = None) -> np.ndarray:
    """The photo at `path`, or else (a `part` of) one of scikit-learn's, as (1, 3, height, width) from 0 to 1."""
    image = (
        mlcore.data.find_photos(path)[0] if path else Image.fromarray(load_sample_image(default)).crop(part)
    )
    image = ImageOps.fit(image.convert("RGB"), (width, height))
    return np.array(image, np.float32).transpose(2, 0, 1)[None] / 255


def standardise[T: (np.ndarray, mlcore.Tensor)](images: T, network: mlcore.nn.Module) -> T:
    """Scales images from 0 to 1 as a pretrained network expects."""
    mean = np.float32(network.preprocessing.mean).reshape(3, 1, 1)
    std = np.float32(network.preprocessing.std).reshape(3, 1, 1)
    return (images - mean) / std
