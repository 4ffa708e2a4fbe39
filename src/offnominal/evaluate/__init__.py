"""How well a detector does against labels, or against simulated faults where there are none."""

from offnominal.evaluate.models import evaluate
from offnominal.evaluate.scores import evaluate_files, evaluate_scores
from offnominal.evaluate.sensitivity import smallest_faults

__all__ = ["evaluate", "evaluate_files", "evaluate_scores", "smallest_faults"]
