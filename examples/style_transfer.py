"""Repaint one photo in the style of another, by matching the Gram matrices of a trained network's features."""

import common
import numpy as np

import mlcore
import mlcore.nn.functional as F
from mlcore import Tensor, nn, optim

parser = common.options(__doc__, "style_transfer.jpg")
parser.add_argument("content", nargs="?", help="the photo to repaint (default: one of scikit-learn's)")
parser.add_argument("style", nargs="?", help="the picture to imitate (default: the other one)")
parser.add_argument("--weights", help="ResNet-18's safetensors file (default: download timm's)")
parser.add_argument("--no-softmax", action="store_true", help="match the raw features, to compare")
args = parser.parse_args()

net = mlcore.models.create("resnet18", pretrained=args.weights or True)
net.freeze()
stages = [
    nn.Sequential(net.conv1, net.bn1, net.relu),
    nn.Sequential(net.maxpool, net.layer1),
    net.layer2,
    net.layer3,
]


def features(image: Tensor | np.ndarray) -> list[Tensor]:
    outputs = [common.standardise(image, net)]
    for stage in stages:
        outputs.append(stage(outputs[-1]))
    return outputs[1:]


def gram(feature: Tensor) -> Tensor:
    """Which channels fire together, wherever that is in the picture."""
    if not args.no_softmax:  # a ResNet's features have a few high peaks, which would drown the rest
        feature = feature.softmax(dim=1)
    rows = feature[0].flatten(1)  # (channels, pixels)
    return rows @ rows.T / rows.shape[1]


content = common.photo(args.content, "china.jpg", width=288, height=192)
style = common.photo(args.style, "flower.jpg", width=288, height=192)
content_features = features(content)
style_grams = [gram(feature) for feature in features(style)]
first_distances = [F.mse_loss(gram(f), wanted) for f, wanted in zip(content_features, style_grams)]


def style_loss(found: list[Tensor]) -> Tensor:
    """Each stage counts alike, and the content photo scores 1."""
    distances = [F.mse_loss(gram(f), wanted) for f, wanted in zip(found, style_grams)]
    return sum(now / first for now, first in zip(distances, first_distances)) / len(stages)


def loss(image: Tensor) -> Tensor:
    found = features(image)
    content_loss = F.mse_loss(found[2], content_features[2]) / (content_features[2] ** 2).mean()
    roughness = (image[:, :, 1:] - image[:, :, :-1]).abs().mean() + (
        image[..., 1:] - image[..., :-1]
    ).abs().mean()
    return style_loss(found) + 0.3 * content_loss + 0.5 * roughness


image = nn.Parameter(mlcore.tensor(content))  # the pixels are what is trained
step = mlcore.train_step(lambda: loss(image), optim.Adam([image], lr=0.02))
for _ in range(3 if args.quick else 250):
    step()
    with mlcore.no_grad():
        image.clamp_(0, 1)

print(f"style loss: {float(style_loss(features(image))):.1%} of what it was")
pictures = np.concatenate([content, style, image.numpy()])
common.show_images(pictures, ["content", "style", "result"], columns=3, inches=3.6)
common.save_picture(args.picture)
