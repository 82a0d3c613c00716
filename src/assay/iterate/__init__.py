"""From traces to a ranked list of fixes. These names are the public API; see docs/iterate.md.

`loop.py` is the loop of every iterate. `eval_loop.py` runs it on any eval, and `assay.versus.iterate` on essays.
"""

from importlib import import_module
from typing import Any

from assay.engine.workflows.registry import WORKFLOWS, load_entry_point
from assay.iterate.detectors import Detector, Flag, diagnose
from assay.iterate.evals import IterateEval, iterate_eval_job
from assay.iterate.proposers import Example
from assay.iterate.punch_lists import PunchList, punch_list

__all__ = [
    "Detector",
    "Example",
    "Flag",
    "Iterate",
    "IterateEval",
    "PunchList",
    "diagnose",
    "iterate_eval_job",
    "iterate_job",
    "punch_list",
]


def __getattr__(name: str) -> Any:
    """The iterate on essays is defined by versus, which registers it as the workflow `iterate`."""
    if name not in ("Iterate", "iterate_job"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(load_entry_point(WORKFLOWS, "workflow", "iterate").__module__), name)
