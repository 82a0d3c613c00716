"""Essays in, blind verdicts out. These names are the public API; see docs/versus.md."""

from assay.versus.calibrating import GoldPairs, calibrate_verdicts
from assay.versus.completing import completion_jobs
from assay.versus.essays import Essay, all_essays
from assay.versus.exporting import export_judgments, export_texts
from assay.versus.fanning import FanOut
from assay.versus.importing import add
from assay.versus.judges.blind import BlindJudge
from assay.versus.judges.judge import BlindPair, Judge, Verdict
from assay.versus.judges.labels import Label, final_label
from assay.versus.judges.reflective import ReflectiveJudge
from assay.versus.judging import judgment_jobs
from assay.versus.openings import Opening
from assay.versus.reporting import Report, report
from assay.versus.staleness import status
from assay.versus.variants import read_variants
from assay.versus.writers.draft_and_edit import DraftAndEdit
from assay.versus.writers.single_shot import SingleShot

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
