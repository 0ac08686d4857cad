"""Sort digits into ten groups without their labels: k-means on the pixels, and on an autoencoder's codes."""

import common
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import confusion_matrix
from sklearn.preprocessing import normalize

import mlcore
from mlcore import nn, optim
from mlcore.data import augment

parser = common.options(__doc__, "clustering.png")
parser.add_argument("mnist", nargs="?", help="MNIST's folder (default: scikit-learn's digits)")
args = parser.parse_args()
mlcore.manual_seed(0)

(x, _), (x_test, y_test) = common.digits(args.mnist)  # labels serve only to score the result
x = x[: 300 if args.quick else 20_000]

encoder = mlcore.models.create("lenet5")  # its ten outputs serve as the code
decoder = nn.Sequential(nn.Linear(10, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 784))
model = nn.Sequential(encoder, decoder)
trainer = mlcore.Trainer(model, nn.BCEWithLogitsLoss(), optim.Adam(model.parameters(), lr=2e-3))
# It must rebuild each image from a shifted and noisy copy, through a code of only ten numbers.
epochs = 1 if args.quick else 20 if args.mnist else 150
trainer.fit(x, x.reshape(-1, 784), epochs=epochs, augment=[augment.PaddedCrop(2), augment.Noise(0.3)])


def pixels(images: np.ndarray) -> np.ndarray:
    return images.reshape(-1, 784)


def codes(images: np.ndarray) -> np.ndarray:
    with mlcore.no_grad():
        return normalize(encoder(images).numpy())  # to length 1, so that k-means compares directions


shifted = augment.PaddedCrop(2)(x_test).numpy()
# k-means can stop at a poor optimum, and a small set can afford more tries.
starts = 5 if args.mnist or args.quick else 50
means, titles = [], []
for name, describe in [("pixels", pixels), ("codes", codes)]:
    kmeans = KMeans(10, n_init=starts, random_state=0).fit(describe(x))
    # Give each digit a cluster of its own, in the way that gets the most test images right.
    counts = confusion_matrix(y_test, kmeans.predict(describe(x_test)))
    digits, clusters = linear_sum_assignment(counts, maximize=True)
    for kind, images in [("test", x_test), ("shifted", shifted)]:
        share = np.mean(kmeans.predict(describe(images)) == clusters[y_test])
        print(f"{name}, {kind} images: {share:.1%} in their digit's cluster")
    means += [x[kmeans.labels_ == cluster].mean(0) for cluster in clusters]
    titles += [f"{name} {digit}" for digit in digits]

common.show_images(np.array(means), titles, columns=10, inches=0.9)
common.save_picture(args.picture)
