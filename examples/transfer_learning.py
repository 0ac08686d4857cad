"""Learn from a few hundred images: put a new head on a frozen ImageNet network, and then fine-tune it."""

import common
import numpy as np

import mlcore
from mlcore import nn, optim
from mlcore.data import augment

parser = common.options(__doc__)
parser.add_argument("photos", nargs="?", help="a folder with train/ and val/ (default: generated shapes)")
parser.add_argument("--weights", help="ResNet-18's safetensors file (default: download timm's)")
args = parser.parse_args()
mlcore.manual_seed(0)

network = mlcore.models.create("resnet18", pretrained=args.weights or True)
size = 32 if args.quick else 224 if args.photos else 96
if args.photos:
    photos, labels = mlcore.data.image_folder(f"{args.photos}/train")
    test_photos, test_labels = mlcore.data.image_folder(f"{args.photos}/val")
    x, x_test = (part.load(size, crop=network.preprocessing.crop) for part in (photos, test_photos))
else:
    (x, labels), (x_test, test_labels) = common.shapes(250, size, seed=0), common.shapes(300, size, seed=1)
classes, y = np.unique(labels, return_inverse=True)
x, x_test = common.standardise(x, network), common.standardise(x_test, network)

# Without its head, the network turns an image into 512 features. While it is frozen, once is enough.
network.fc = nn.Identity()
network.freeze()
features, test_features = (
    np.concatenate([network(part[i : i + 32]).numpy() for i in range(0, len(part), 32)])
    for part in (x, x_test)
)
head = nn.Linear(512, len(classes))
trainer = mlcore.Trainer(head, nn.CrossEntropyLoss(), optim.AdamW(head.parameters(), lr=3e-3))
trainer.fit(features, y, epochs=2 if args.quick else 50, batch_size=32, progress=False)
print(f"a new head: {np.mean(classes[trainer.predict(test_features).argmax(1)] == test_labels):.1%} right")

# Now the convolutions of the last two stages learn too, slowly. Batch norm keeps ImageNet's statistics.
network.fc = head
for layer in [*network.layer3.modules(), *network.layer4.modules()]:
    if isinstance(layer, nn.Conv2d):
        layer.unfreeze()
trainer = mlcore.Trainer(network, nn.CrossEntropyLoss(), optim.AdamW(network.parameters(), lr=1e-4))
trainer.fit(x, y, epochs=1 if args.quick else 3 if args.photos else 8, batch_size=32, augment=augment.Flip())
print(f"fine-tuned: {np.mean(classes[trainer.predict(x_test).argmax(1)] == test_labels):.1%} right")
