"""Repaint one photo in the style of another, by matching the Gram matrices of a trained network's features."""

import common
import numpy as np

import mlcore
import mlcore.nn.functional as F
from mlcore import Tensor, nn, optim

parser = common.options(__doc__, "style_transfer.jpg")
parser.add_argument("content", nargs="?", help="the photo to repaint (default: one of scikit-learn's)")
parser.add_argument("style", nargs="?", help="the picture to imitate (default: a flower's petals)")
parser.add_argument("--weights", help="ResNet-18's safetensors file (default: download timm's)")
parser.add_argument("--softmax", action="store_true", help="take a softmax over the features' channels first")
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
    if args.softmax:  # this bounds the high peaks in a ResNet's features
        feature = feature.softmax(dim=1)
    rows = feature[0].flatten(1)  # (channels, pixels)
    return rows @ rows.T / rows.shape[1]


content = common.photo(args.content, "china.jpg", width=288, height=192)
style = common.photo(args.style, "flower.jpg", width=288, height=192, part=(195, 150, 435, 310))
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
    return style_loss(found) + 0.3 * content_loss + 2 * roughness


# The pixels are what is trained. They start as the content, in the style's colours.
by_colour = {"axis": (2, 3), "keepdims": True}
start = (content - content.mean(**by_colour)) / content.std(**by_colour)
start = (start * style.std(**by_colour) + style.mean(**by_colour)).clip(0, 1)
image = nn.Parameter(mlcore.tensor(start))
step = mlcore.train_step(lambda: loss(image), optim.Adam([image], lr=0.02))
for _ in range(3 if args.quick else 150):
    step()
    with mlcore.no_grad():
        image.clamp_(0, 1)

print(f"style loss after recolouring: {float(style_loss(features(start))):.1%} of the photo's")
print(f"style loss at the end: {float(style_loss(features(image))):.1%} of the photo's")
pictures = np.concatenate([content, style, image.numpy()])
common.show_images(pictures, ["content", "style", "result"], columns=3, inches=3.6)
common.save_picture(args.picture)
