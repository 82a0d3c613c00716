"""From an investigator's findings to ideas. A finding that its run does not bear out is dropped."""

import re
from collections.abc import Iterator

from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.iterate import guards
from assay.iterate.changes import Change, rebuilt, reserved_knobs
from assay.iterate.findings import Finding, Report
from assay.iterate.ideas import Idea
from assay.iterate.results import Citation, Classification, Discarded
from assay.iterate.specimens import Specimen
from assay.research.matching import quotes, words
from assay.versus import essays, records
from assay.versus.essays import HUMAN

_MOST_FINDINGS = 5
_FEWEST_QUOTED_WORDS = 3
_SEVERITY_OF_THE_FIRST = 3


def ideas_in(lab: Lab, specimen: Specimen, report: Report) -> Iterator[Idea | Discarded]:
    names, held_out = _secrets(lab, specimen)
    reserved = reserved_knobs(rebuilt(lab, specimen))
    for rank, finding in enumerate(report.findings[:_MOST_FINDINGS]):
        exchange, change = specimen.steps.get(finding.step.strip()), _change(finding)
        simulation = None if change is None or change.stage else finding.simulation
        reason = _unfounded(specimen, exchange, finding) or guards.objection(
            specimen, finding.fix, change, simulation, names=names, held_out=held_out, reserved=reserved
        )
        if reason or exchange is None:
            yield Discarded(run_id=specimen.id, problem=finding.problem, reason=reason or "")
            continue
        escalated = guards.reaches_into_research(specimen, exchange.step, change, simulation)
        yield Idea(
            specimen,
            finding.problem,
            finding.fix,
            _classification(finding, change),
            [Citation(run_id=specimen.id, exchange_id=exchange.id, step=exchange.step, quotation=finding.quotation)],
            severity=_SEVERITY_OF_THE_FIRST - bool(rank),
            change=None if escalated else change,
            simulation=None if escalated else simulation,
            escalated=escalated,
            expected=finding.impact,
            risk=finding.risk,
        )


def _unfounded(specimen: Specimen, exchange: Exchange | None, finding: Finding) -> str | None:
    if exchange is None:
        return f"the run has no step '{finding.step}'"
    if len(words(re.sub(r"\[.*?\]", "", finding.quotation))) < _FEWEST_QUOTED_WORDS:
        return f"its quotation has fewer than {_FEWEST_QUOTED_WORDS} words"
    if not any(quotes(finding.quotation, text) for text in specimen.parts(exchange).values()):
        return f"its quotation is not in {exchange.step}"
    return None


def _change(finding: Finding) -> Change | None:
    if (edit := finding.prompt_edit) and (edit.add.strip() or edit.remove.strip()):
        return Change(stage=edit.stage.strip() or "unnamed", remove=edit.remove.strip(), add=edit.add.strip())
    if finding.knobs:
        return Change(knobs={knob.name.strip(): _spelt(knob.value.strip()) for knob in finding.knobs})
    return Change(design=finding.fix) if finding.simulation else None


def _spelt(value: str) -> str:
    return value.lower() if value.lower() in {"true", "false"} else value


def _classification(finding: Finding, change: Change | None) -> Classification:
    """By what the change is, so that calling it a bug fix does not spare it the sweep."""
    return finding.classification if change is None else "prompt_iteration" if change.stage else "structural_change"


def _secrets(lab: Lab, specimen: Specimen) -> tuple[set[str], str]:
    everything = essays.all_essays(lab)
    with lab.database.read() as connection:
        sources = records.source_ids(connection)
    own = next((essay.text for essay in everything if essay.id == specimen.trace.subject.get("essay_id")), "")
    held_out = own.replace(specimen.opening.text, "") if specimen.opening else ""
    return {HUMAN, "orch:", *sources, *(essay.id for essay in everything)}, held_out
