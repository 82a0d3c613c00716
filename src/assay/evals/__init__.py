"""Any workflow, on any data, with any scorer. These names are the public API; see docs/evals.md."""

from assay.evals.api import evaluate
from assay.evals.candidates import Ask, Outputs
from assay.evals.commands import Command
from assay.evals.comparisons import Comparison
from assay.evals.reporting.report import Report
from assay.evals.samples import Sample, load_samples
from assay.evals.scoring.judges import Judge, Pairwise, Rubric
from assay.evals.scoring.scores import Cost, Latency, Question, Result, Score, Scorer, ToolCalls

__all__ = [
    "Ask",
    "Command",
    "Comparison",
    "Cost",
    "Judge",
    "Latency",
    "Outputs",
    "Pairwise",
    "Question",
    "Report",
    "Result",
    "Rubric",
    "Sample",
    "Score",
    "Scorer",
    "ToolCalls",
    "evaluate",
    "load_samples",
]
