"""Putting every detector to a run."""

from collections.abc import Iterable
from dataclasses import dataclass

from assay.engine.journal.runs import RunInfo
from assay.engine.journal.traces import Trace
from assay.engine.lab import Lab
from assay.iterate.detectors import costs, drafts, failures, verdicts
from assay.iterate.detectors.flags import Flag
from assay.iterate.specimens import Specimen

_DETECTORS = (
    failures.bad_replies,
    failures.failed_run,
    failures.tool_errors,
    failures.tool_loops,
    drafts.duplicate_critiques,
    drafts.fruitless_edits,
    drafts.ignored_research,
    drafts.length_miss,
    verdicts.source_speculation,
    verdicts.order_dependence,
    costs.costly_exchanges,
)


@dataclass(frozen=True)
class Diagnosis:
    run: RunInfo
    flags: list[Flag]
    """The gravest first."""

    @property
    def score(self) -> int:
        """Each kind counts once, so that a long run does not outrank a broken one."""
        return sum({flag.kind: flag.severity for flag in self.flags}.values())


def diagnose(lab: Lab, run_or_exchange_id: str) -> Diagnosis:
    """What the detectors make of a run of any kind or, given an exchange's id, of that exchange. This sends nothing."""
    return diagnosis_of(lab, lab.trace(run_or_exchange_id))


def diagnosis_of(lab: Lab, asked: Trace) -> Diagnosis:
    whole = Specimen.load(lab, asked.run.id) if asked.focus else Specimen(asked)
    return Diagnosis(asked.run, [flag for flag in flags_of(lab, whole) if asked.focus in {None, flag.exchange_id}])


def worst_first(lab: Lab, run_ids: Iterable[str]) -> list[Diagnosis]:
    """Those with a failure, and then by score."""
    found = (diagnose(lab, run_id) for run_id in run_ids)
    return sorted(found, key=lambda one: (not any(flag.is_failure for flag in one.flags), -one.score))


def flags_of(lab: Lab, specimen: Specimen) -> list[Flag]:
    flags = [flag for detector in _DETECTORS for flag in detector(specimen)]
    with lab.database.read() as connection:
        flags += costs.costly_run(connection, specimen)
    return sorted(flags, key=lambda flag: -flag.severity)
