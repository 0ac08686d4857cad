"""A spam filter: logistic regression beside an SVM and naive Bayes, and a threshold that spares good mail."""

import common
import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import precision_recall_curve, precision_score, recall_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import StandardScaler

import mlcore
from mlcore import Tensor, nn, optim

parser = common.options(__doc__, "spam_filter.png")
parser.add_argument(
    "table",
    nargs="?",
    help="word counts (such as spambase.data) or one column of text, and then 1 for spam or 0 "
    "(default: made-up messages)",
)
args = parser.parse_args()
mlcore.manual_seed(0)


def made_up_messages(count: int) -> common.Examples:
    """Both kinds of message use all the words, but each prefers its own."""
    words = np.array(
        [
            ["meeting", "report", "lunch", "thanks", "project", "tomorrow", "draft", "notes"],
            ["free", "winner", "cash", "offer", "click", "prize", "urgent", "cheap"],
            ["the", "you", "for", "today", "please", "your", "now", "this"],
        ]
    )
    chances = [[0.35, 0.1, 0.55], [0.1, 0.35, 0.55]]  # of each row of words, in good mail and in spam
    rng = np.random.default_rng(0)
    labels = rng.choice(2, count, p=[0.6, 0.4])
    picked = [words[rng.choice(3, 20, p=chances[label]), rng.integers(8, size=20)] for label in labels]
    return np.array([[" ".join(message)] for message in picked]), labels


if args.table:
    frame = mlcore.data.read_table(args.table)
    inputs, labels = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()
else:
    inputs, labels = made_up_messages(4000)
parts = mlcore.data.split(inputs, labels, train_dev=0, dev=0.2, test=0.2)
(x, y), (x_dev, y_dev), (x_test, y_test) = parts.train, parts.dev, parts.test

# The vocabulary and the scaling both come from the training rows alone.
if isinstance(x[0, 0], str):
    counter = CountVectorizer(max_features=2000).fit(x[:, 0])
    x, x_dev, x_test = (counter.transform(rows[:, 0]).toarray() for rows in (x, x_dev, x_test))
x, x_dev, x_test = np.log1p(x), np.log1p(x_dev), np.log1p(x_test)
print(f"naive Bayes: {MultinomialNB().fit(x, y).score(x_test, y_test):.1%} right")
scaler = StandardScaler().fit(x)
x, x_dev, x_test = scaler.transform(x), scaler.transform(x_dev), scaler.transform(x_test)


def hinge_loss(score: Tensor, label: Tensor) -> Tensor:
    return (1 - (2 * label - 1) * score).relu().mean()


# An SVM and logistic regression are one model with two losses.
for name, loss in [("SVM", hinge_loss), ("logistic regression", nn.BCEWithLogitsLoss())]:
    model = nn.Linear(x.shape[1], 1)
    optimizer = optim.SGD(
        [{"params": [model.weight], "weight_decay": 1e-3}, {"params": [model.bias]}], lr=0.1
    )
    trainer = mlcore.Trainer(model, loss, optimizer)
    trainer.fit(x, y[:, None], epochs=2 if args.quick else 100, progress=False)
    print(f"{name}: {np.mean((trainer.predict(x_test)[:, 0] > 0) == y_test):.1%} right")

# Losing good mail is worse than seeing spam. So choose a threshold on the dev set, and check it on the test set.
dev_chance, test_chance = (mlcore.sigmoid(trainer.predict(rows)).numpy()[:, 0] for rows in (x_dev, x_test))
precision, recall, thresholds = precision_recall_curve(y_dev, dev_chance)
chosen = thresholds[precision[:-1] >= 0.98].min(initial=1)  # the lowest with a precision of 98%
for name, threshold in [("even", 0.5), ("chosen", chosen)]:
    flagged = test_chance >= threshold
    print(f"precision at the {name} threshold: {precision_score(y_test, flagged):.1%} (at {threshold:.2f})")
    print(f"recall at the {name} threshold: {recall_score(y_test, flagged):.1%}")

plt.figure(figsize=(6, 3.4))
plt.plot(thresholds, precision[:-1], label="precision: flagged mail that is spam")
plt.plot(thresholds, recall[:-1], label="recall: spam that is flagged")
plt.axvline(chosen, color="grey", linestyle=":", label="chosen threshold")
plt.xlabel("threshold on the probability of spam (dev set)")
plt.legend()
common.save_picture(args.picture)
