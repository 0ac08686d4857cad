"""DeepDream: change a photo, by gradient ascent, so that a layer of a trained network responds more strongly."""

import common
import numpy as np
from scipy.ndimage import gaussian_filter

import mlcore
from mlcore import Tensor, nn

parser = common.options(__doc__, "deep_dream.jpg")
parser.add_argument("photo", nargs="?", help="default: one of scikit-learn's")
parser.add_argument("--weights", help="ResNet-18's safetensors file (default: download timm's)")
args = parser.parse_args()
rng = np.random.default_rng(0)

net = mlcore.models.create("resnet18", pretrained=args.weights or True)
net.freeze()
layers = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool, net.layer1, net.layer2, net.layer3)


@mlcore.compile
def response(image: Tensor) -> Tensor:
    return (layers(common.standardise(image, net)) ** 2).mean()


photo = common.photo(args.photo, "china.jpg", width=384, height=256)
dream = photo
for _ in range(3 if args.quick else 100):
    # A random shift keeps the network's grid from showing, and a blur favours shapes over speckles.
    shift = rng.integers(-16, 17, size=2)
    image = mlcore.tensor(np.roll(dream, shift, axis=(2, 3)), requires_grad=True)
    response(image).backward()
    gradient = gaussian_filter(np.roll(image.grad.numpy(), -shift, axis=(2, 3)), 0.8, axes=(2, 3))
    dream = (dream + 0.008 * gradient / gradient.std()).clip(0, 1)

print(f"the layer's response: {float(response(dream)) / float(response(photo)):.1f} times the photo's")
common.show_images(np.concatenate([photo, dream]), ["photo", "dream"], columns=2, inches=4.8)
common.save_picture(args.picture)
