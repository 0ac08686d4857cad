"""Whole jobs, in scikit-learn's conventions: data in, a model out."""

from mlcore import files
from mlcore.estimators import storage
from mlcore.estimators.base import Estimator
from mlcore.estimators.classifier import Classifier
from mlcore.estimators.regressor import Regressor
from mlcore.estimators.summary import Candidate, FitSummary
from mlcore.nn import Module
from mlcore.train import checkpoint

__all__ = ["Candidate", "Classifier", "Estimator", "FitSummary", "Regressor"]


def restore(contents: files.Contents, model: Module | None) -> Estimator:
    """What `mlcore.load` does with a file that isn't a network's."""
    for kind in (Classifier, Regressor):
        if contents.kind == kind.kind:
            return storage.restore(kind, contents, model)
    if contents.kind == checkpoint.KIND:
        raise ValueError(
            "it is a checkpoint, not a model: run the same training again, and save what that gives"
        )
    raise ValueError(f"it is of kind {contents.kind!r}, not 'module', 'classifier' or 'regressor'")
