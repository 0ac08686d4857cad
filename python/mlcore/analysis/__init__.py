"""What to do next: evaluating a fitted estimator, diagnosing it, and going through its mistakes and labels."""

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
