"""The iterate on a user's own eval. It improves the first candidate, by the first scorer.

A hash of its group puts each row among the search rows or the held-out rows, so no row changes sides as the data
grows. Ideas come from the search rows and are tried on them. Only the sweep sees the others.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, Field

from assay.engine.fingerprint import fingerprint
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.tags import escaped
from assay.engine.workflows.workflow import Forecast, Run, Workflow, restored
from assay.errors import AssayError, UsageError, unknown_name
from assay.evals import definitions, journal
from assay.evals.candidates import Ask, Candidate, Outputs
from assay.evals.commands import Command
from assay.evals.data.fields import as_text
from assay.evals.early_stopping import in_random_order
from assay.evals.evaluation import Eval
from assay.evals.scoring.judges import task_of
from assay.evals.scoring.scores import Result
from assay.hashing import digest
from assay.iterate.changes import Change, KnobChange, NamedConfig, PromptEdit, copies
from assay.iterate.experiments import HeldOut, Trial, fewest_groups, run_evals
from assay.iterate.ideas import Idea
from assay.iterate.investigator import Investigation, InvestigatorInput, investigation_forecast
from assay.iterate.loop import MOST_FINDINGS, NO_REPORT, OVER_THE_LIMIT, Loop, Outlook, TaskAdapter
from assay.iterate.punch_lists import Best, Citation, Discarded, PunchList
from assay.iterate.traces import CANDIDATES, TracedRun, start_of
from assay.llm.models import Model
from assay.text import counted

_ONE_GROUP_IN = 3  # So many groups have one among the search rows.
_MOST_SEARCH_ROWS = 50
_WORST_SHOWN, _BEST_SHOWN = 8, 2
_LONGEST_FIELD = 1_500
_TAGS = ("row", "input", "output", "target", "score", "reason")
_NAMES_A_PROMPT = re.compile("prompt|system|instruction|template")
_PLACEHOLDER = re.compile(r"\{[{%#].*?(?:[}%#]\}|\Z)|(?<!\w)\{\w[^{}\s]*\}", re.DOTALL)  # Jinja, or str.format.

_prompt = prompts_beside(__file__)


class EvalAssignment(BaseModel):
    name: str
    definition: definitions.Definition
    search: list[str]
    """The ids of the search rows."""
    held_out: list[str]
    """The held-out groups, in the order of the sweep."""
    state: str
    """A hash of the rows, the candidates and the scorer. If one of them is edited, that makes a new iterate."""


class EvalInvestigatorInput(BaseModel):
    workflow: str = ""
    scorer: str = ""
    prompts: dict[str, str] = {}
    knobs: list[str] = []
    rows: list[InvestigatorInput] = []


class EvalFinding(BaseModel):
    row: int = Field(description="The number of the row that best shows the problem.")
    problem: str = Field(description="What is wrong, in one sentence.")
    fix: str = Field(description="What to change, in one sentence.")
    prompt_edit: PromptEdit | None = None
    knobs: list[KnobChange] = []
    risk: str = Field("", description="What could get worse.")


class EvalReport(BaseModel):
    findings: list[EvalFinding] = Field(description="At most five, the most valuable first.")


_REPORT = Prompt(_prompt("eval_investigator_input"), system=_prompt("eval_investigator"), words=1200)


class EvalInvestigator(Workflow[EvalInvestigatorInput, EvalReport]):
    model: Model

    async def execute(self, run: Run, given: EvalInvestigatorInput) -> EvalReport:
        rows, steps = [], dict[str, dict[str, str]]()
        for number, row in enumerate(given.rows, 1):
            traced = TracedRun(Lab.of(run).trace(row.run_id))
            steps |= (own := {f"row-{number}/{step}": traced.parts(step) for step in sorted(traced.steps)})
            rows.append(dict(row) | {"steps": list(own)})
        investigation = Investigation(run, self.model, _REPORT.returning(EvalReport), steps)
        return await investigation.report({"given": given, "rows": rows})

    def forecast(self, given: EvalInvestigatorInput) -> list[Forecast]:
        return investigation_forecast(self.model, _REPORT)


class IterateEval(Loop[EvalAssignment]):
    model: Model | None = None  # type: ignore[assignment]
    """The investigator's, and by default the candidate's. The candidate and any judge keep the eval's models."""

    def investigator(self, whole: Eval) -> EvalInvestigator:
        own = getattr(whole.candidates[0].source, "model", None)
        return EvalInvestigator.configured({"model": self.model or own or "sonnet"})

    def adapter(self, run: Run, assignment: EvalAssignment) -> TaskAdapter:
        return _EvalAdapter(run, assignment, self)

    def estimate(self, outlook: Outlook, assignment: EvalAssignment) -> None:
        whole, price = _built(outlook.batch.lab, assignment.definition, assignment.name), outlook.price
        search, held_out = _rows(whole, ids=assignment.search), _rows(whole, groups=assignment.held_out)
        # The baseline, with replies that nobody has drawn yet, stands in for each variant.
        rivals = [whole.candidates[0], Candidate("variant", whole.candidates[0].source)]
        trial, sweep = (
            price(replace(rows, candidates=rivals, draw=journal.unused_draw(whole.lab))) for rows in (search, held_out)
        )
        investigation = price([Job(self.investigator(whole), EvalInvestigatorInput())])
        outlook.before_the_sweep = price(search) + investigation + trial.times(self.max_forks)
        outlook.full_sweep = price(held_out).times(bool(self.max_forks)) + sweep.times(self.max_forks)
        outlook.scope = [
            f"{rivals[0].name} on {counted(len(search.samples), 'row')} of {whole.name}",
            f"at most {counted(self.max_forks, 'change')} tried",
            f"{counted(len(held_out.samples), 'row')} held out",
        ]


def iterate_eval_job(lab: Lab, settings: IterateEval, name: str, *, most_swept: int | None = None) -> Job:
    """For the eval in evals/NAME.yaml. Plan and execute this like any other job, and then read its `punch_list`."""
    whole = _built(lab, definition := definitions.load(lab.project, name), name)
    candidate = whole.candidates[0]
    if isinstance(candidate.source, Outputs | Command) or not (_prompts(candidate.source) or _knobs(candidate.source)):
        raise UsageError(f"The eval's first candidate, {candidate.name}, has no prompt or knob that could be changed.")
    samples = in_random_order(whole.samples, lambda sample: sample.group, whole.seed)
    searched = {one.group for one in samples if int(digest("search", one.group)[:8], 16) % _ONE_GROUP_IN == 0}
    search = [sample.id for sample in samples if sample.group in searched][:_MOST_SEARCH_ROWS]
    others = list(dict.fromkeys(sample.group for sample in samples if sample.group not in searched))
    held_out = others[:most_swept]
    if len(held_out) < (fewest := fewest_groups(settings.alpha)) or not search:
        raise UsageError(
            f"No change could be confirmed with {counted(len(search), 'row')} to search and "
            f"{counted(len(held_out), 'group')} of rows held out. It takes at least 1 and {fewest}."
        )
    work = EvalAssignment(name=name, definition=definition, search=search, held_out=held_out, state=_state(whole))
    settings = settings.model_copy(update={"model": settings.investigator(whole).model})
    return Job(settings, work, label=name, origin={OVER_THE_LIMIT: len(others) - len(held_out)})


class _EvalAdapter(TaskAdapter):
    def __init__(self, run: Run, assignment: EvalAssignment, settings: IterateEval) -> None:
        super().__init__(run)
        self._assignment = assignment
        self._eval = _built(self.lab, assignment.definition, assignment.name)
        if _state(self._eval) != assignment.state:
            raise AssayError(f"The eval has changed since this began. Run `assay iterate --eval {assignment.name}`.")
        self._investigator = settings.investigator(self._eval)
        self._search = _rows(self._eval, ids=assignment.search)
        self._baseline = self._eval.candidates[0]
        assert isinstance(self._baseline.source, Workflow)
        self._workflow = self._baseline.source

    async def collect(self) -> list[TracedRun]:
        """The baseline's runs, the worst first."""
        [results] = await run_evals(self.subruns, [self._search], "fresh/run", "fresh/judge")
        table, scorer = self._search.table(), self._search.scorers[0]
        table.add(results)
        runs, name, sign = {}, self._baseline.name, -1 if scorer.lower_is_better else 1
        for result in sorted(table.results[name], key=lambda one: sign * (table.value(one, scorer) or 0)):
            trace, score = self.lab.trace(str(result.run_id)), table.value(result, scorer)
            feedback = _feedback(result, [one for one in results if one.baseline is result], scorer.name, score)
            runs[trace.run.label] = TracedRun(trace, CANDIDATES, name, self._eval.name, score, feedback)
        if not (scored := [label for label, one in runs.items() if one.score is not None]):
            raise AssayError(f"no search row could be scored: {results[0].scores[scorer.name].reason}")
        if not (table.is_share(scorer) and all(runs[label].score == (sign > 0) for label in scored)):
            # A step, so that rows which an outage had hidden do not buy a second investigation.
            shown = await self.run.step("shown", lambda: scored[:_WORST_SHOWN] + scored[-_BEST_SHOWN:])
            for label in runs.keys() & set(shown):
                runs[label].to_investigate = True
        return list(runs.values())

    async def investigate(self, inputs: Mapping[TracedRun, InvestigatorInput]) -> list[Idea | Discarded]:
        """One investigator sees all the rows, to find what they have in common."""
        runs, scorer = list(inputs), self._eval.scorers[0]
        given = EvalInvestigatorInput(
            workflow=runs[0].trace.config.workflow,
            scorer=f"{scorer.name}, and a {'lower' if scorer.lower_is_better else 'higher'} score is better",
            prompts=_prompts(self._workflow),
            knobs=list(_knobs(self._workflow).values()),
            rows=list(inputs.values()),
        )
        step = f"investigate/{digest([one.content_hash for one in runs])[:12]}"
        report = await self.run.optional(self.run.child(step, self._investigator, given))
        for one in runs:
            one.remarks = [NO_REPORT] if one is runs[0] and not report else []
        return (
            [self._idea(one, rank, runs) for rank, one in enumerate(report.findings[:MOST_FINDINGS])] if report else []
        )

    def apply(self, change: Change, base: TracedRun, name: str) -> Workflow[Any, Any]:
        settings, prompts = dict(self._workflow), _prompts(self._workflow)
        if change.stage:
            if change.stage not in prompts:
                raise unknown_name("prompt", change.stage, prompts)
            text = change.edited(prompts[change.stage])
            # A template is code, so a model may write none of it.
            if set(_PLACEHOLDER.findall(text)) != set(_PLACEHOLDER.findall(prompts[change.stage])):
                raise UsageError(f"it would add, drop or alter a placeholder in {change.stage}")
            is_file = isinstance(settings[change.stage], PromptFile)
            settings[change.stage] = PromptFile(f"prompts/{name}.md", text) if is_file else text
        after = restored(type(self._workflow), settings, change.knobs)
        Candidate(name, after).check(self._search.samples[0], self._eval.input_field)
        return after

    def trial(self, idea: Idea, change: Change) -> Trial:
        if idea.variant is None:
            raise UsageError(idea.obstacle)
        return Trial(replace(self._search, candidates=[self._baseline, idea.variant.candidate(self.lab)]))

    def held_out(self, base: TracedRun, variant: NamedConfig) -> HeldOut:
        rivals = replace(self._eval, candidates=[self._baseline, variant.candidate(self.lab)])

        async def evaluation(step: str, groups: Sequence[str]) -> Eval:
            return _rows(rivals, groups=groups)

        has_groups = len({sample.group for sample in rivals.samples}) < len(rivals.samples)
        return HeldOut(f"held-out {'group' if has_groups else 'row'}", self._assignment.held_out, evaluation)

    def add_adoption(self, found: PunchList, ideas: Mapping[str, Idea]) -> None:
        gains = [(item.impact.gain, item) for item in found.items if item.status == "confirmed" and item.impact.gain]
        gain, item = max(gains, key=lambda pair: pair[0], default=(0, None))
        if item and item.change and (variant := ideas[item.id].variant):
            prompts = {name: text for name, text in _prompts(variant.build(self.lab)).items() if text}
            ci, n = item.impact.ci, item.impact.n
            found.best = Best(id=item.id, prompts=prompts, knobs=item.change.knobs, gain=gain, ci=ci, n=n)

    def _idea(self, finding: EvalFinding, rank: int, runs: list[TracedRun]) -> Idea | Discarded:
        change = Change.proposed(finding.prompt_edit, finding.knobs)
        shown = 1 <= finding.row <= len(runs)
        if reason := self._objection(change or Change()) if shown else f"it was shown no row {finding.row}":
            return Discarded(run_id=runs[0].id, problem=finding.problem, reason=reason)
        traced = runs[finding.row - 1]
        step, exchange = next(((step, one.id) for step, one in reversed(traced.steps.items())), (None, None))
        quotation = start_of(as_text(traced.trace.output))
        cited = Citation(run_id=traced.id, exchange_id=exchange, step=step, quotation=quotation)
        idea = Idea.of_finding(traced, finding.problem, finding.fix, cited, change, rank)
        idea.risk = finding.risk
        return idea

    def _objection(self, change: Change) -> str | None:
        if forbidden := sorted(change.knobs.keys() - _knobs(self._workflow).keys()):
            return f"{forbidden[0]} is not among the knobs that an iterate may set"
        texts = (text for one in self._search.samples for text in (task_of(one)[0], as_text(one.target)))
        return "it would copy a row into the prompt" if any(copies(change.add, text) for text in texts) else None


def _built(lab: Lab, definition: definitions.Definition, name: str) -> Eval:
    """With its first scorer alone. Only a pairwise scorer needs the other candidates, to score the first."""
    whole = definition.build(lab, name)
    candidates = whole.candidates if whole.scorers[0].pairwise else whole.candidates[:1]
    return replace(whole, candidates=candidates, scorers=whole.scorers[:1], until_settled=False)


def _rows(whole: Eval, *, ids: Collection[str] = (), groups: Collection[str] = ()) -> Eval:
    ids, groups = set(ids), set(groups)
    return replace(whole, samples=[sample for sample in whole.samples if sample.id in ids or sample.group in groups])


def _state(whole: Eval) -> str:
    hashes = [whole.lab.identify(one.source).hash for one in whole.candidates if isinstance(one.source, Workflow)]
    scorer = fingerprint(whole.scorers[0], lambda _: None)
    return digest([(sample.id, sample.digest) for sample in whole.samples], hashes, scorer)


def _prompts(workflow: Workflow[Any, Any]) -> dict[str, str]:
    """By knob: each prompt file, and each text whose name says that it is a prompt."""
    found = {"system": ""} if isinstance(workflow, Ask) else {}
    for name, value in workflow:
        if isinstance(value, PromptFile) or (isinstance(value, str) and _NAMES_A_PROMPT.search(name)):
            found[name] = value.text if isinstance(value, PromptFile) else value
    return found


def _knobs(workflow: Workflow[Any, Any]) -> dict[str, str]:
    """A description of each switch, number and fixed choice. Any other knob could name a model, a file or a command."""
    found = {}
    for name, value in workflow:
        field = type(workflow).model_fields[name]
        is_choice = get_origin(field.annotation) is Literal or isinstance(value, Enum)
        if is_choice or isinstance(value, int | float):
            choices = [one.value for one in type(value)] if isinstance(value, Enum) else get_args(field.annotation)
            options = f" (one of {', '.join(map(str, choices))})" * is_choice
            found[name] = f"{name} = {getattr(value, 'value', value)}{options}. {field.description or ''}".strip()
    return found


def _feedback(result: Result, rivals: Sequence[Result], scorer: str, score: float | None) -> str:
    """A pairwise scorer gives its reasons with the scores of the baseline's rivals."""
    reasons = (
        f"Another output, {as_text(one.output)!r:.400}, was judged so: {one.scores[scorer].reason}" for one in rivals
    )
    parts = {
        "input": task_of(result.sample)[0],
        "output": as_text(result.output),
        "target": as_text(result.sample.target),
        "score": f"{score or 0:g}",
        "reason": "\n".join(reasons) or result.scores[scorer].reason,
    }
    return "\n".join(f"<{tag}>{escaped(_shortened(text), _TAGS)}</{tag}>" for tag, text in parts.items())


def _shortened(text: str) -> str:
    """The middle goes, since an answer often comes last."""
    half = _LONGEST_FIELD // 2
    return text if len(text) <= _LONGEST_FIELD else f"{text[:half]} […] {text[-half:]}"
