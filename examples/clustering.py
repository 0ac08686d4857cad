"""Sort digits into ten groups without their labels: k-means on the pixels, and on an autoencoder's codes."""

import common
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import confusion_matrix

import mlcore
from mlcore import nn, optim
from mlcore.data import augment

parser = common.options(__doc__, "clustering.png")
parser.add_argument("mnist", nargs="?", help="MNIST's folder (default: scikit-learn's digits)")
args = parser.parse_args()
mlcore.manual_seed(0)

(x, _), (x_test, y_test) = common.digits(args.mnist)  # labels serve only to score the result
x, x_test = x[: 300 if args.quick else 20_000].reshape(-1, 784), x_test.reshape(-1, 784)

encoder = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
decoder = nn.Sequential(nn.Linear(10, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 784))
model = nn.Sequential(encoder, decoder)
trainer = mlcore.Trainer(model, nn.BCEWithLogitsLoss(), optim.Adam(model.parameters(), lr=2e-3))
# It must rebuild a clean image from a noisy one, through a code of only ten numbers.
trainer.fit(x, x, epochs=1 if args.quick else 40 if args.mnist else 300, augment=augment.Noise(0.3))


def codes(images: np.ndarray) -> np.ndarray:
    """Scaled to length 1, so that k-means compares their directions."""
    code = encoder(images).numpy()
    return code / np.linalg.norm(code, axis=1, keepdims=True)


means, titles = [], []
for name, points, test_points in [("pixels", x, x_test), ("codes", codes(x), codes(x_test))]:
    kmeans = KMeans(10, n_init=5, random_state=0).fit(points)
    # Give each digit a cluster of its own, in the way that gets the most test images right.
    counts = confusion_matrix(y_test, kmeans.predict(test_points))
    digits, clusters = linear_sum_assignment(counts, maximize=True)
    print(f"k-means on {name}: {counts[digits, clusters].sum() / len(y_test):.1%} in their digit's cluster")
    means += [x[kmeans.labels_ == cluster].mean(0) for cluster in clusters]
    titles += [f"{name} {digit}" for digit in digits]

common.show_images(np.reshape(means, (20, 1, 28, 28)), titles, columns=10, inches=0.9)
common.save_picture(args.picture)
