"""What an agent did, as the same events whichever harness ran it, and the TDD outcomes that follow from them."""

from assay.katas.activity.outcomes import measure_process
from assay.katas.activity.transcripts import Bill, cut_off, read_usage
from assay.katas.activity.watcher import Watcher

__all__ = ["Bill", "Watcher", "cut_off", "measure_process", "read_usage"]
