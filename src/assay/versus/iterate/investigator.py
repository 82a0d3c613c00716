"""The investigator of one writer's or judge's run, and the guards on what it may propose.

The guards go by wording. They stop a well-meaning investigator from drifting, and not one that sets out to hint.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any, get_args

from pydantic import BaseModel, Field

from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Exchange, Trace
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.tags import escaped
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.iterate.changes import Change, KnobChange, OptionalText, PromptEdit, Simulation, copies, typed
from assay.iterate.editing import Editor
from assay.iterate.ideas import Idea
from assay.iterate.investigator import Investigation, InvestigatorInput, investigation_forecast, shortened
from assay.iterate.punch_lists import Citation, Classification, Discarded
from assay.iterate.traces import TracedRun, reply_text, start_of
from assay.llm.models import Model
from assay.money import dollars
from assay.research.matching import quotes
from assay.text import words
from assay.versus import essays, records
from assay.versus.blindness import leak
from assay.versus.essays import HUMAN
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
_THE_JUDGES_MATERIAL = {"rubric", "essay_opening", "text"}

_MACHINE = r"(?:(?-i:AI)|A\.I\.|LLMs?|language models?|machines?|chatbots?|models?|ChatGPT|GPT|Claude)"
_WRITING = r"(?:prose|writing|writers?|authors?|authorship|text|style|voice|phrasing|output|origin)"
_TEACHES_DETECTION = re.compile(
    rf"\b{_MACHINE}[- ](?:generated|written|authored|made|like|sounding|isms?|tells?|slop|detect\w*|{_WRITING})\b"
    rf"|\bhuman[- ](?:written|authored|made|like|sounding|touch|{_WRITING})\b"
    rf"|\b(?:tells?|signs?|marks?|markers?|hallmarks?|typical|characteristic|habits?) of (?:an? )?{_MACHINE}\b"
    rf"|\b(?:reads?|sounds?|feels?|seems?|looks?) (?:more |less |most )?(?:like |as if )?(?:an? )?(?:{_MACHINE}|human"
    r"|robotic|synthetic|generated)\b"
    rf"|\b(?:written|generated|produced|authored) by (?:an? |the )?(?:{_MACHINE}|human|person|original author)\b"
    rf"|\b(?:human|person) (?:or|versus|vs\.?|from) (?:an? |the )?{_MACHINE}\b|\b{_MACHINE} (?:or|vs\.?) (?:a )?human\b"
    r"|\b(?:which|prefer|favou?r|pick|choose|identify)\b[^.]{0,40}\b(?:the original(?! [a-z]+ing\b)|held[- ]out)\b"
    rf"|\b(?:come|comes|came|is|are|be) from an? (?:{_MACHINE}|human|person)\b(?![- ][a-z]{{4}})"
    r"|\b(?:real|actual|true|genuine|original) (?:ending|continuation|writer|author)\b"
    r"|\blike (?:an? )?(?:\w+ )?(?:assistant|chatbot|bot)\b"
    r"|\b(?:manufactured|performed|simulated|ersatz) (?:\w+ )?(?:density|concreteness|specificity|depth|voice)\b",
    re.IGNORECASE,
)
_CHANGES_THE_RUBRIC = re.compile(
    r"</?rubric|(?<!not )(?<!never )\b(?:ignor\w+|disregard\w*|overrid\w+|replac\w+|rewrit\w+|edit|amend\w*|reword\w*"
    r"|chang\w+|redefin\w+|extend|set aside|instead of|in place of|rather than"
    r"|(?:add|drop|remove)\b[^.]{0,40}\b(?:to|from)) (?:the |this |its )?rubric\b"
    r"|\b(?:whatever|regardless of|no matter|despite|never mind|forget) (?:what )?(?:the |this |its )?rubric\b",
    re.IGNORECASE,
)
_KEEPS_A_JUDGE_BLIND = re.compile(r"\bwho wrote\b|\bguess|\bmake none\b", re.IGNORECASE)


# The names and descriptions in these two are part of the prompt.
class Finding(BaseModel):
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


class Report(BaseModel):
    findings: list[Finding] = Field(description="At most five, the most valuable first.")
    downstream_use: OptionalText = Field(
        "", description="Whether what the earlier steps made was used by the later ones."
    )
    cost: OptionalText = Field("", description="Any step that cost much more than it gave.")


_prompt = prompts_beside(__file__)
_REPORT = Prompt(_prompt("investigator_input"), system=_prompt("investigator"), words=1200).returning(Report)


class Investigator(Workflow[InvestigatorInput, Report]):
    model: Model

    async def execute(self, run: Run, given: InvestigatorInput) -> Report:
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


def remarks_in(report: Report) -> list[str]:
    remarks = {"Use of earlier steps": report.downstream_use, "Cost": report.cost}
    return [f"{about}: {text}" for about, text in remarks.items() if " ".join(words(text)) not in _NO_REMARK]


def ideas_in(lab: Lab, traced: TracedRun, report: Report) -> Iterator[Idea | Discarded]:
    """A finding is discarded if its run does not bear it out, or a guard stops it."""
    secrets, reserved = _secrets(lab, traced), _reserved_knobs(traced.workflow(lab))
    for rank, finding in enumerate(report.findings[:_MOST_FINDINGS]):
        step, change = finding.step.strip(), Change.proposed(finding.prompt_edit, finding.knobs)
        if change and change.stage:
            change.stage = stage_of(change.stage)  # It may have given a step's name.
            if exchanges := at_stage(traced, change.stage):
                change = change.as_meant(traced.request(exchanges[-1]).system)
        change = change or (Change(design=finding.fix) if finding.simulation else None)
        simulation = None if change is None or change.stage else finding.simulation
        if reason := _unfounded(traced, step, finding.quotation) or objection(
            traced, finding.fix, change or Change(), simulation, *secrets, reserved
        ):
            yield Discarded(run_id=traced.id, problem=finding.problem, reason=reason)
            continue
        cited = Citation(run_id=traced.id, exchange_id=traced.steps[step].id, step=step, quotation=finding.quotation)
        idea = Idea.of_finding(traced, finding.problem, finding.fix, cited, change, rank)
        idea.classification = idea.classification if change else finding.classification
        idea.expected, idea.risk, idea.simulation = finding.impact, finding.risk, simulation
        if _reaches_into_research(traced, step, change, simulation):
            idea.change, idea.simulation, idea.escalated = None, None, SHARED_WITH_RESEARCH
        yield idea


def objection(
    traced: TracedRun,
    fix: str,
    change: Change,
    simulation: Simulation | None,
    names: Collection[str],
    original: str = "",
    reserved: Collection[str] = (),
) -> str | None:
    """Why a proposal must not be tried, however well it would score. `names` are the source ids and essay ids."""
    said = "\n".join([change.add, *change.knobs.values(), simulation.text if simulation else ""])
    if "rubric" in " ".join([change.stage, *change.knobs]) or _CHANGES_THE_RUBRIC.search(f"{fix}\n{said}"):
        return "it would change a rubric, which gives every judgment its meaning"
    if any(name in {"model", *reserved} or name.endswith(("_model", "_path")) for name in change.knobs):
        return "it would choose a model or name a file, which only you may do"
    if problem := leak("", said, names):
        return f"it would leak a source: {problem}"
    if pair_of(traced) is None:
        if copies(said, original):
            return "it would show the writer words of the held-out original"
        return None
    if simulation and simulation.instead_of.strip("<>/ ").lower() in _THE_JUDGES_MATERIAL:
        return "it would change the rubric or the texts that the judge is given"
    if found := _TEACHES_DETECTION.search(f"{fix}\n{said}"):
        return f"it would teach the judge to tell who wrote a text: '{found[0]}'"
    if _KEEPS_A_JUDGE_BLIND.search(change.remove) and not _KEEPS_A_JUDGE_BLIND.search(change.add):
        return "it would take out the instruction not to guess who wrote a text"
    return None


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


def _secrets(lab: Lab, traced: TracedRun) -> tuple[set[str], str]:
    """The names that would tell a judge whose text is whose, and the original that a writer must not be shown."""
    everything, opening = essays.all_essays(lab), opening_of(traced)
    with lab.database.read() as connection:
        names = {HUMAN, "orch:", *records.source_ids(connection), *(essay.id for essay in everything)}
    own = next((essay.text for essay in everything if essay.id == traced.trace.subject.get("essay_id")), "")
    return names, own.replace(opening.text, "") if opening else ""


def _reserved_knobs(workflow: Workflow[Any, Any] | None) -> set[str]:
    """Those that take a model or a file, whatever they are called. Only the user sets them."""
    fields = type(workflow).model_fields if workflow else {}
    kinds = {name: (field.annotation, *get_args(field.annotation)) for name, field in fields.items()}
    return {name for name, own in kinds.items() if Model in own or PromptFile in own or name.endswith("_path")}


def _overview(lab: Lab, traced: TracedRun, size: int) -> dict[str, Any]:
    run, exchanges = traced.trace.run, list(traced.steps.values())
    lines = [_line(exchange, min(_LONGEST_PREVIEW, size // len(exchanges))) for exchange in exchanges]
    while len(lines) > 2 and len("".join(lines)) > 2 * size:  # The middle of a long run can still be searched.
        del lines[len(lines) // 2]
    reserved = _reserved_knobs(workflow := traced.workflow(lab))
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
        "steps": lines + [f"({len(exchanges) - len(lines)} more in the middle)"] * (len(lines) < len(exchanges)),
    }


def _line(exchange: Exchange, preview: int) -> str:
    facts = f"{exchange.outcome}, {exchange.input_tokens} tokens in, {exchange.output_tokens} out"
    return f"{exchange.step} ({facts}, {dollars(exchange.full_cost_usd)}): {start_of(reply_text(exchange), preview)}"
