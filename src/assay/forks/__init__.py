"""Edit any recorded exchange, fire it again, and continue its run from there. See docs/forks.md."""

from assay.forks.branches import branch_job, reply_by_hand
from assay.forks.firing import Firing, fire, plan_firing
from assay.forks.overrides import Edit, Overrides
from assay.forks.records import Fork, Variant, variants

__all__ = [
    "Edit",
    "Firing",
    "Fork",
    "Overrides",
    "Variant",
    "branch_job",
    "fire",
    "plan_firing",
    "reply_by_hand",
    "variants",
]
