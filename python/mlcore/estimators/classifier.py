"""Predicting labels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from mlcore import files
from mlcore.creation import Array
from mlcore.estimators.base import Estimator
from mlcore.estimators.labels import Labels, as_labels
from mlcore.nn import Module


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Learns labels from a DataFrame, an array of rows, a sparse matrix or images.

    `model` is "linear", "mlp", "auto" for a mix of the two, or a Module, which is copied. `time_limit` is in
    seconds. `l2` adds `l2 / 2 * sum(weight ** 2)` to the mean loss. `class_weight` is "balanced", a dict from
    label to weight, or a list with one for each target. A setting left at None is chosen from the data.
    For images, `model` may also name one of `mlcore.models`. Photos get a new head on a `pretrained` ResNet-18,
    and with `fine_tune` all of it learns. `augment` is a list from `mlcore.data.augment`.
    After `fit`, `summary_` says what was chosen and which columns were dropped.

    >>> import mlcore, pandas as pd
    >>> x = pd.DataFrame({"legs": [2, 4, None, 4], "coat": ["feathers", "fur", "feathers", "fur"]})
    >>> model = mlcore.Classifier(random_state=0).fit(x, ["bird", "cat", "bird", "cat"])
    >>> model.predict(pd.DataFrame({"coat": ["fur"], "legs": [4]})).tolist()
    ['cat']
    """

    kind = "classifier"

    def __init__(
        self,
        model: str | Module = "auto",
        *,
        pretrained: bool | files.PathLike | None = None,
        fine_tune: bool = False,
        augment: Any = None,
        epochs: int | None = None,
        time_limit: float | None = None,
        class_weight: Any = None,
        l2: float | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            model,
            pretrained=pretrained,
            fine_tune=fine_tune,
            augment=augment,
            epochs=epochs,
            time_limit=time_limit,
            l2=l2,
            learning_rate=learning_rate,
            batch_size=batch_size,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    @property
    def classes_(self) -> Any:
        """The labels in order or, for several targets, a list with each one's."""
        return _one_or_all(self._classes())

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes) or, for several targets, a list with each one's."""
        return _one_or_all(self._probabilities(X))

    def predict(self, X: Any) -> Array:
        """The likeliest labels: (rows,), or (rows, targets)."""
        labels = [
            classes[chances.argmax(1)] for chances, classes in zip(self._probabilities(X), self._classes())
        ]
        if len({one.dtype.kind for one in labels}) > 1:  # each keeps its type
            labels = [one.astype(object) for one in labels]
        return np.column_stack(labels) if labels[1:] else labels[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. For several targets it is the mean of theirs, over the known labels."""
        scores = [
            accuracy_score(as_labels(truth), as_labels(pd.Series(predicted)), sample_weight=weights)
            for truth, predicted, weights in self._scored_cells(self.predict(X), y, sample_weight)
        ]
        return float(np.mean(scores))

    def _classes(self) -> list[Array]:
        check_is_fitted(self)
        assert isinstance(self.network_.targets, Labels)
        return self.network_.targets.classes

    def _probabilities(self, x: Any) -> list[Array]:
        padded = self._predictions(x).astype(np.float64)
        chances = [padded[:, i, : len(classes)] for i, classes in enumerate(self._classes())]
        return [one / one.sum(1, keepdims=True) for one in chances]

    def _learn_targets(self, frame: pd.DataFrame, rows: Array) -> tuple[Labels, Array, Array]:
        labels, codes = Labels.learn(frame)
        if labels.most == 1:
            raise ValueError(f"y has only one class, {labels.classes[0].tolist()[0]!r}: it needs two or more")
        return labels, codes.clip(0), labels.weights(self.class_weight, codes, rows)

    @staticmethod
    def _read_targets(fields: dict[str, Any]) -> Labels:
        return Labels.from_json(fields)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _one_or_all(by_target: list[Array]) -> Any:
    return by_target if by_target[1:] else by_target[0]
