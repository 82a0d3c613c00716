"""From traces to a ranked list of fixes. These names are the public API; see docs/iterate.md."""

from assay.iterate.choosing import iterate_job
from assay.iterate.diagnosis import diagnose
from assay.iterate.results import PunchList, punch_list
from assay.iterate.workflow import Iterate

__all__ = ["Iterate", "PunchList", "diagnose", "iterate_job", "punch_list"]
