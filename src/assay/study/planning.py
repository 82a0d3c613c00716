"""What a study lacks, and its plan's file in the form that batch runners read."""

import json
import math
from pathlib import Path

from assay.files import write_text
from assay.study.task import Fill, Task
from assay.text import counted

DEFAULT_SHARDS = 5


def fill_of(task: Task) -> Fill:
    """A closed study lacks nothing."""
    fill = task.fill()
    return Fill([], 0, {cell: "the study is closed" for cell, _ in fill.runs}) if task.study.closed else fill


def at_once(fill: Fill, shards: int | None = None) -> int:
    return min(filter(None, [shards or DEFAULT_SHARDS, fill.most_at_once]))


def wall_clock(fill: Fill, shards: int | None = None) -> float | None:
    rounds = math.ceil(len(fill.runs) / at_once(fill, shards))
    return fill.seconds and fill.seconds / len(fill.runs) * rounds


def plan_path(task: Task) -> Path:
    return task.root / "experiments" / "batch-plans" / f"{task.study.id.lower()}-fill.json"


def write_plan(task: Task, fill: Fill) -> bool:
    """With nothing missing there is no new file, but an old one is emptied so that nobody runs it again."""
    path, study = plan_path(task), task.study
    if not (fill.runs or path.exists()):
        return False
    plan = {
        "name": path.stem,
        "description": f"{counted(len(fill.runs), 'run')} to bring {study.id} to min_replicates={study.min_replicates}",
        "runs": [entry for _, entry in fill.runs],
    }
    write_text(path, json.dumps(plan, indent=2) + "\n")
    return True
