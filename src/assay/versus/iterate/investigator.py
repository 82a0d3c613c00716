"""The investigator of one writer's or judge's run, and the ideas in its report."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Exchange, Trace
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import escaped
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.iterate.changes import Change, KnobChange, OptionalText, PromptEdit, Simulation, typed
from assay.iterate.editing import Editor
from assay.iterate.ideas import Idea
from assay.iterate.investigator import Investigation, InvestigatorInput, investigation_forecast, shortened
from assay.iterate.punch_lists import Citation, Classification, Discarded
from assay.iterate.traces import TracedRun, reply_text, start_of
from assay.llm.models import Model
from assay.money import dollars
from assay.research.matching import quotes
from assay.text import words
from assay.versus.iterate.guards import EssayGuards, reserved_knobs
from assay.versus.iterate.runs import (
    CLOSER,
    SHARED_WITH_RESEARCH,
    at_stage,
    is_research,
    opening_of,
    original_in,
    pair_of,
    stage_of,
)
from assay.versus.judges.judge import BlindPair
from assay.versus.records import text_hash
from assay.versus.scorers import share_of

_MOST_FINDINGS = 5
_MOST_FLAGS = 12
_JUDGMENT_TAGS = ("rubric", "rival", "reasons")
_NO_REMARK = {"", "none", "no", "nothing", "n a", "na", "null"}
_LONGEST_PREVIEW = 400
_FEWEST_QUOTED_WORDS = 3


# The names and descriptions in these two are part of the prompt.
class EssayFinding(BaseModel):
    step: str = Field(description="The step that shows the problem.")
    quotation: str = Field(description="Three or more consecutive words of that step, copied exactly.")
    problem: str = Field(description="What is wrong, in one sentence.")
    fix: str = Field(description="What to change. For a new stage, a short design.")
    classification: Classification
    prompt_edit: PromptEdit | None = None
    knobs: list[KnobChange] | None = None
    simulation: Simulation | None = None
    impact: OptionalText = Field(
        "", description="What should get better, and for a stage that needs code, how much code."
    )
    risk: OptionalText = Field("", description="What could get worse.")


class EssayReport(BaseModel):
    findings: list[EssayFinding] = Field(description="At most five, the most valuable first.")
    downstream_use: OptionalText = Field(
        "", description="Whether what the earlier steps made was used by the later ones."
    )
    cost: OptionalText = Field("", description="Any step that cost much more than it gave.")


_prompt = prompts_beside(__file__)
_REPORT = Prompt(_prompt("investigator_input"), system=_prompt("investigator"), words=1200).returning(EssayReport)


class Investigator(Workflow[InvestigatorInput, EssayReport]):
    model: Model

    async def execute(self, run: Run, given: InvestigatorInput) -> EssayReport:
        traced = TracedRun(Lab.of(run).trace(given.run_id))
        investigation = Investigation(run, self.model, _REPORT, {step: traced.parts(step) for step in traced.steps})
        overview = _overview(Lab.of(run), traced, investigation.overview_size)
        judgment = {tag: shortened(text, investigation.overview_size // 2) for tag, text in given.judgment.items()}
        told = {"given": given, "judgment": judgment, "flags": given.flags[:_MOST_FLAGS]}
        return await investigation.report(overview | told)

    def forecast(self, given: InvestigatorInput) -> list[Forecast]:
        return investigation_forecast(self.model, _REPORT)


def add_judgment(traced: TracedRun, judgment: Trace) -> None:
    """Gives a writer's run its score, and what its investigator needs to see why: rubric, rival text and reasons."""
    pair = BlindPair.model_validate(judgment.input)
    is_a = text_hash(traced.trace.output) == text_hash(pair.a)
    if judgment.run.status is Status.DONE and (score := share_of(judgment.output, is_a=is_a)).value is not None:
        rival = "the essay's real ending" if original_in(judgment.subject) else "another writer's text"
        traced.score = score.value if original_in(judgment.subject) else None
        traced.feedback = (
            f"A blind judge compared its text with {rival}, in both orders. It scored {score.value:g} of 1."
        )
        texts = zip(_JUDGMENT_TAGS, (pair.rubric, pair.b if is_a else pair.a, score.reason), strict=True)
        traced.judgment = {tag: escaped(text, _JUDGMENT_TAGS) for tag, text in texts}


def remarks_in(report: EssayReport) -> list[str]:
    remarks = {"Use of earlier steps": report.downstream_use, "Cost": report.cost}
    return [f"{about}: {text}" for about, text in remarks.items() if " ".join(words(text)) not in _NO_REMARK]


def ideas_in(lab: Lab, traced: TracedRun, report: EssayReport) -> Iterator[Idea | Discarded]:
    """A finding is discarded if its run does not bear it out, or a guard stops it."""
    guards = EssayGuards(lab, traced)
    for rank, finding in enumerate(report.findings[:_MOST_FINDINGS]):
        step, change = finding.step.strip(), Change.proposed(finding.prompt_edit, finding.knobs)
        if change and change.stage:
            change.stage = stage_of(change.stage)  # It may have given a step's name.
            if exchanges := at_stage(traced, change.stage):
                change = change.as_meant(traced.request(exchanges[-1]).system)
        change = change or (Change(design=finding.fix) if finding.simulation else None)
        simulation = None if change is None or change.stage else finding.simulation
        objection = guards.objection(finding.fix, change or Change(), simulation)
        if reason := _unfounded(traced, step, finding.quotation) or objection:
            yield Discarded(run_id=traced.id, problem=finding.problem, reason=reason)
            continue
        cited = Citation(run_id=traced.id, exchange_id=traced.steps[step].id, step=step, quotation=finding.quotation)
        idea = Idea.of_finding(traced, finding.problem, finding.fix, cited, change, rank)
        idea.classification = idea.classification if change else finding.classification
        idea.expected, idea.risk, idea.simulation = finding.impact, finding.risk, simulation
        if _reaches_into_research(traced, step, change, simulation):
            idea.change, idea.simulation, idea.escalated = None, None, SHARED_WITH_RESEARCH
        yield idea


def _unfounded(traced: TracedRun, step: str, quotation: str) -> str | None:
    if step not in traced.steps:
        return f"the run has no step '{step}'"
    if len(words(re.sub(r"\[.*?\]", "", quotation))) < _FEWEST_QUOTED_WORDS:
        return f"its quotation has fewer than {_FEWEST_QUOTED_WORDS} words"
    if not any(quotes(quotation, text) for text in traced.parts(step).values()):
        return f"its quotation is not in {step}"
    return None


def _reaches_into_research(traced: TracedRun, step: str, change: Change | None, simulation: Simulation | None) -> bool:
    """Research questions run on the same orchestrators, so only their budget and their closer may be changed."""
    if change is None:
        return is_research(step)
    targets = {change.stage, *change.knobs, stage_of(simulation.step) if simulation else ""}
    return any(map(is_research, traced.steps)) and not targets <= {"", CLOSER, "budget"}


def _overview(lab: Lab, traced: TracedRun, size: int) -> dict[str, Any]:
    run, exchanges = traced.trace.run, list(traced.steps.values())
    lines = [_line(exchange, min(_LONGEST_PREVIEW, size // len(exchanges))) for exchange in exchanges]
    while len(lines) > 2 and len("".join(lines)) > 2 * size:  # The middle of a long run can still be searched.
        del lines[len(lines) // 2]
    if left_out := len(exchanges) - len(lines):
        lines.append(f"({left_out} more in the middle)")
    reserved = reserved_knobs(workflow := traced.workflow(lab))
    stages = sorted({stage_of(step) for step in traced.steps if not is_research(step)})
    knobs = {name: typed(value) for name, value in workflow or () if name not in reserved}
    if any(map(is_research, traced.steps)):
        knobs = {name: value for name, value in knobs.items() if name == "budget"}
    return {
        "workflow": traced.trace.config.workflow,
        "task": "continues an essay" if opening_of(traced) else "judges two texts" if pair_of(traced) else "",
        "ending": f"{run.status} ({run.error})" if run.error else run.status,
        "stages": stages,
        "editable": [stage for stage in stages if f"{stage}_prompt_path" in reserved],
        "knobs": [Editor(workflow).describe(*knob) for knob in knobs.items()] if workflow else [],
        "steps": lines,
    }


def _line(exchange: Exchange, preview: int) -> str:
    facts = f"{exchange.outcome}, {exchange.input_tokens} tokens in, {exchange.output_tokens} out"
    return f"{exchange.step} ({facts}, {dollars(exchange.full_cost_usd)}): {start_of(reply_text(exchange), preview)}"
