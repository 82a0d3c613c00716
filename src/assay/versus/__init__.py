"""Essays in, blind verdicts out. These names are the public API; see docs/versus.md."""

from assay.versus.essays import Essay, Opening, all_essays
from assay.versus.evals import completion_jobs, judgment_jobs
from assay.versus.fan_out import FanOut
from assay.versus.imports import add
from assay.versus.judges.blind import BlindJudge, ReflectiveJudge
from assay.versus.judges.judge import BlindPair, Judge, Verdict
from assay.versus.judges.labels import Label, final_label
from assay.versus.reporting.calibration import GoldPairs, calibrate_verdicts
from assay.versus.reporting.exports import export_judgments, export_texts
from assay.versus.reporting.report import Report, report
from assay.versus.reporting.staleness import status
from assay.versus.workflows import read_variants
from assay.versus.writers.drafts import DraftAndEdit, SingleShot

__all__ = [
    "BlindJudge",
    "BlindPair",
    "DraftAndEdit",
    "Essay",
    "FanOut",
    "GoldPairs",
    "Judge",
    "Label",
    "Opening",
    "ReflectiveJudge",
    "Report",
    "SingleShot",
    "Verdict",
    "add",
    "all_essays",
    "calibrate_verdicts",
    "completion_jobs",
    "export_judgments",
    "export_texts",
    "final_label",
    "judgment_jobs",
    "read_variants",
    "report",
    "status",
]
