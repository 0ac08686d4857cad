"""What to do next: evaluating a fitted estimator, diagnosing it, and going through its mistakes and labels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlcore.analysis.classification import ClassificationReport, Threshold
    from mlcore.analysis.corrections import apply_corrections
    from mlcore.analysis.evaluation import TargetsReport, evaluate
    from mlcore.analysis.intervals import Estimate
    from mlcore.analysis.ladder import Gap, Ladder, diagnose
    from mlcore.analysis.regression import RegressionReport
    from mlcore.analysis.report import Report
    from mlcore.analysis.sheet import error_sheet
    from mlcore.analysis.suspects import suspect_labels
    from mlcore.analysis.tally import tally_errors

__all__ = [
    "ClassificationReport",
    "Estimate",
    "Gap",
    "Ladder",
    "RegressionReport",
    "Report",
    "TargetsReport",
    "Threshold",
    "apply_corrections",
    "diagnose",
    "error_sheet",
    "evaluate",
    "suspect_labels",
    "tally_errors",
]

# They load on first use, so that `mlcore train` can take scores and warnings from here without the reports.
_EXPORTS = {
    "classification": ["ClassificationReport", "Threshold"],
    "corrections": ["apply_corrections"],
    "evaluation": ["TargetsReport", "evaluate"],
    "intervals": ["Estimate"],
    "ladder": ["Gap", "Ladder", "diagnose"],
    "regression": ["RegressionReport"],
    "report": ["Report"],
    "sheet": ["error_sheet"],
    "suspects": ["suspect_labels"],
    "tally": ["tally_errors"],
}


def __getattr__(name: str) -> Any:
    if homes := [module for module, names in _EXPORTS.items() if name in names]:
        return getattr(importlib.import_module(f"{__name__}.{homes[0]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
