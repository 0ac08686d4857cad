"""What `Classifier` and `Regressor` share."""

import contextlib
import dataclasses
import math
import numbers
import os
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mlcore import export, files, random
from mlcore.creation import Array
from mlcore.distributed import ALONE, join
from mlcore.estimators import ensemble, kinds, storage
from mlcore.estimators.ensemble import Ensemble
from mlcore.estimators.images import Images
from mlcore.estimators.inputs import Choice, Inputs, Recipe, contents_of
from mlcore.estimators.run import Run
from mlcore.estimators.summary import FitSummary
from mlcore.estimators.targets import Targets, as_columns, row_weights, target_names
from mlcore.estimators.training import Data
from mlcore.extras import require
from mlcore.nn import Module
from mlcore.tape import enable_grad
from mlcore.train import description
from mlcore.train.fitting import augmentations


class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base of `Classifier` and `Regressor`."""

    kind: ClassVar[str]  # of its model file

    def __init__(
        self,
        model: str | Module = "auto",
        *,
        pretrained: bool | files.PathLike | None = None,
        fine_tune: bool = False,
        augment: Any = None,
        epochs: int | None = None,
        time_limit: float | None = None,
        l2: float | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.pretrained = pretrained
        self.fine_tune = fine_tune
        self.augment = augment
        self.epochs = epochs
        self.time_limit = time_limit
        self.l2 = l2
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: files.PathLike | None = None,
        distributed: bool = False,
    ) -> Self:
        """Trains afresh. A 2-D `y` is several targets, with NaN for the unknown. If it fails, nothing changes.

        The file `checkpoint` is written after each epoch. If it is there at the start, training goes on from it.
        With `distributed`, the processes that `mpiexec` started share each batch. All must pass the same data.
        """
        self._check_settings()
        run = Run(self.time_limit, bool(self.verbose), join() if distributed else ALONE)
        with run.ranks.failing_together():
            self._adopt(*self._fitted(X, y, sample_weight, run, checkpoint), target_names(y))
        return self

    def _fitted(
        self, X: Any, y: Any, sample_weight: Any, run: Run, checkpoint: files.PathLike | None
    ) -> tuple[Inputs, Ensemble, FitSummary]:
        (x, are_images), name = kinds.examples(X), type(self).__name__
        frame = as_columns(y, x.shape[0], name)
        targets, encoded, weights = self._learn_targets(frame, row_weights(sample_weight, len(frame)))
        if not (known := weights.any(0)).all():
            target = frame.columns.tolist()[known.argmin()]
            raise ValueError(f"y's target {target!r} is unknown, or has a weight of zero, in every row")
        used = np.asarray(weights.any(1))
        choice = Choice(self.model, self.pretrained, self.fine_tune, self.augment, self.kind == "classifier")
        inputs = kinds.learn(x, are_images, used, choice)
        rows = inputs.encode(x if used.all() else x[used], name)
        weights = (weights[used] / weights[used].mean()).clip(1e-30 * (weights[used] > 0))  # none underflows
        data = Data(rows, encoded[used], weights.astype(np.float32), targets)
        about = self._description(inputs, data) if checkpoint is not None or run.ranks.size > 1 else {}
        with _seeded(self.random_state), enable_grad():
            run.begin(checkpoint, about)
            plan = inputs.plan(choice, rows, targets.outputs)
            if plan.has_linear_head:
                self._refuse_steps("without fine_tune=True, the head on a pretrained network")
            if plan.trunk is not None:
                data.rows = ensemble.features_of(plan.trunk, rows, run)
            recipes = [self._adjusted(recipe) for recipe in plan.recipes(data.rows)]
            network, candidates, was_hurried = ensemble.fit(plan.trunk, recipes, data, run)
        counts = int(used.sum()), int((~used).sum())
        shape = list(inputs.shape) if isinstance(inputs, Images) else None
        return (
            inputs,
            network,
            FitSummary(*counts, inputs.used, inputs.dropped, candidates, was_hurried, shape),
        )

    def _description(self, inputs: Inputs, data: Data) -> dict[str, Any]:
        """What a checkpoint, or another rank, must have in common with this fit."""
        settings = self.get_params(deep=False)
        model, augment = settings.pop("model"), settings.pop("augment")
        del settings["verbose"]
        if isinstance(self.pretrained, (str, os.PathLike)):
            settings["pretrained"] = np.fromfile(self.pretrained, np.uint8)
        return {
            "the kind of run": type(self).__name__,
            **(description.of_object("model", model) if isinstance(model, Module) else {"model": model}),
            **description.of_augmentations(augmentations(augment)),
            "the default augmentation": augment is None,
            **{name: description.of_data(value) for name, value in settings.items()},
            "the seed": random.last_seed() if self.random_state is None else None,
            "the columns": list(inputs.used),
            "the inputs": description.of_data(contents_of(data.rows)),
            "the targets": description.of_data(data.y),
            "the weights": description.of_data(data.weights),
        }

    def save(self, path: files.PathLike) -> None:
        """Saves the networks, the preprocessing and the labels in one file, for `mlcore.load`."""
        check_is_fitted(self)
        storage.save(self, path)

    def export_onnx(self, path: files.PathLike) -> None:
        """Saves the whole model as an ONNX graph, which takes a table's columns by name, or an array as "input"."""
        check_is_fitted(self)
        require("onnx", "onnx")
        inputs, rows = self.inputs_.graph()
        predictions = export.trace(self.network_, np.zeros((1, *rows.shape[1:]), rows.dtype), [rows])[
            "output"
        ]
        taken, outputs = {one.name for one in inputs}, {}
        for name, value in self.network_.targets.graph(predictions).items():
            while name in taken:  # a column has this name
                name += "_"
            outputs[name] = value
        export.write_model(export.build_model(inputs, outputs), path)

    def _learn_targets(self, frame: pd.DataFrame, rows: Array) -> tuple[Targets, Array, Array]:
        """From y's columns and the rows' weights: the targets, y encoded, and each cell's weight."""
        raise NotImplementedError

    @staticmethod
    def _read_targets(fields: dict[str, Any]) -> Targets:
        raise NotImplementedError

    def _adopt(
        self, inputs: Inputs, network: Ensemble, summary: FitSummary, targets: list[str] | None
    ) -> None:
        """Becomes fitted."""
        self.inputs_, self.network_, self.summary_, self.target_names_ = inputs, network, summary, targets
        self.notes_: dict[str, Any] = {}  # JSON values of the caller's own, which are saved with the model
        self.n_features_in_ = inputs.width
        self.__dict__.pop("feature_names_in_", None)
        if inputs.names is not None:
            self.feature_names_in_ = np.array(inputs.names, object)

    def _predictions(self, x: Any) -> Array:
        check_is_fitted(self)
        return self.network_.predict(self.inputs_.encode(x, type(self).__name__))

    def _scored_cells(
        self, predicted: Array, y: Any, sample_weight: Any
    ) -> Iterator[tuple[pd.Series, Array, Array]]:
        """By target: the truth, the prediction and the weight, in the rows where the truth is known."""
        frame, predicted = (
            as_columns(y, len(predicted), type(self).__name__),
            predicted.reshape(len(predicted), -1),
        )
        if frame.shape != predicted.shape:
            raise ValueError(f"y has {frame.shape[1]} targets, but the model predicts {predicted.shape[1]}")
        names = target_names(y)
        if names and names != self.target_names_ and sorted(names) == sorted(self.target_names_ or []):
            frame = frame.iloc[:, [names.index(name) for name in self.target_names_ or []]]
        weights = row_weights(sample_weight, len(frame))
        known = frame.notna().to_numpy() & (weights[:, None] > 0)
        if not known.any():
            raise ValueError("y has no known value to score against")
        for i in np.flatnonzero(known.any(0)).tolist():
            yield frame.iloc[:, i][known[:, i]], predicted[known[:, i], i], weights[known[:, i]]

    def _check_settings(self) -> None:
        if not isinstance(self.model, (str, Module)):
            raise TypeError(
                f"model must be a name, such as 'auto', or an mlcore.nn.Module, not {self.model!r:.200}"
            )
        if not isinstance(self.pretrained, (type(None), bool, str, os.PathLike)):
            raise TypeError(
                f"pretrained must be None, True, False or a file's path, not {self.pretrained!r:.200}"
            )
        augmentations(self.augment)
        for name in ("epochs", "batch_size", "time_limit", "learning_rate", "l2"):
            value, is_whole = getattr(self, name), name in ("epochs", "batch_size")
            kind = numbers.Integral if is_whole else numbers.Real
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if value is not None and not (is_number and (0 < value < math.inf or (name, value) == ("l2", 0))):
                wanted = "a whole number" if is_whole else "a finite number"
                least = "of 0 or more" if name == "l2" else "above 0"
                raise ValueError(f"{name} must be {wanted} {least}, or None, not {value!r}")
        if self.model == "linear":
            self._refuse_steps("model='linear'")

    def _refuse_steps(self, what: str) -> None:
        for name in ("learning_rate", "batch_size"):
            if (value := getattr(self, name)) is not None:
                raise ValueError(f"{what} is solved on all rows at once, and has no use for {name}={value!r}")

    def _adjusted(self, recipe: Recipe) -> Recipe:
        given = {"epochs": self.epochs, "batch_size": self.batch_size, "rate": self.learning_rate}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if self.l2 is not None:
            changes.update(l2=self.l2, decay=0.0)
        return dataclasses.replace(recipe, **changes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


@contextlib.contextmanager
def _seeded(random_state: Any) -> Iterator[None]:
    """With a seed, mlcore's generator is afterwards as it was. Without one, `mlcore.manual_seed` decides."""
    if random_state is None:
        yield
        return
    try:
        seed = check_random_state(random_state).randint(2**31)
    except ValueError as error:
        wanted = "None, a RandomState or a whole number from 0 to 2**32 - 1"
        raise ValueError(f"random_state must be {wanted}, not {random_state!r}") from error
    with random.undone():
        random.set_state(np.random.default_rng(seed).bit_generator.state)
        yield
