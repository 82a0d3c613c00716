"""The iterate on a user's own eval. It improves the first candidate, by the first scorer.

A search on half of the rows picks one change, and that change then meets the baseline on rows of the other half.
Every score and proposal is recorded as a step, so a resumed search takes the same path and picks the same change.
"""

import asyncio
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, mean
from typing import Any, NamedTuple

from pydantic import BaseModel, PositiveInt

from assay.engine.failures import explain
from assay.engine.fingerprint import fingerprint
from assay.engine.lab import Lab
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.evals import definitions, journal
from assay.evals.candidates import Candidate, Outputs
from assay.evals.commands import Command
from assay.evals.data.fields import as_text
from assay.evals.evaluation import Eval, Wave
from assay.evals.scoring.judges import task_of
from assay.evals.scoring.scores import Result
from assay.files import read_text
from assay.hashing import digest
from assay.iterate import confirmation
from assay.iterate.adoption import candidate_entry
from assay.iterate.changes import Change, unified_diff
from assay.iterate.editing import Editor, Guards
from assay.iterate.experiments import paired_scores, run_evals
from assay.iterate.ideas import PRIORITY, Idea, merged
from assay.iterate.investigator import InvestigatorInput
from assay.iterate.loop import NO_REPORT, Iteration, Outlook, recorded_flags
from assay.iterate.proposers import EvalInvestigator, EvalInvestigatorInput, Example, load_proposer, shortened
from assay.iterate.punch_lists import (
    Best,
    Citation,
    Discarded,
    Evidence,
    Examined,
    Impact,
    Item,
    ItemStatus,
    PunchList,
    SearchRecord,
)
from assay.iterate.search import Search, Variant
from assay.iterate.traces import TracedRun, start_of
from assay.llm.models import Model
from assay.stats.comparisons import compare
from assay.text import counted

NOTHING_TO_IMPROVE = "The baseline has a perfect score on every search row, so there is nothing to improve."

_USUAL_ROUNDS = 5
_RUNS_IN_A_ROUND = 120  # About what four proposals take, where there are rows enough.
_MOST_SEARCH_ROWS, _FEWEST_SEARCH_ROWS = 1_000, 3
_FEWEST_SEARCH_RUNS = 48
_ROWS_PRICED = 12
_FAILURES_FOR_A_MODEL, _SUCCESSES_FOR_A_MODEL = 8, 2
FAILURES_FOR_A_FUNCTION = 3
_UNSCORED_IN_AN_OUTAGE = 3
_MOST_ITEMS = _MOST_REFUTED_TOLD = 12
_LONGEST_RIVAL = 700


class EvalAssignment(BaseModel):
    name: str
    definition: definitions.Definition
    search: list[str]
    """The ids of the search rows."""
    held_out: list[str]
    """The held-out groups, in a random order."""
    rows_to_confirm: int
    search_runs: int | None
    """What `max_runs` leaves for the search."""
    state: str
    """A hash of the rows, the candidates, the scorer and the proposer. An edit to one makes a new iterate."""


class IterateEval(Iteration[EvalAssignment]):
    """`max_forks` is how many changes are proposed in each round."""

    model: Model | None = None  # type: ignore[assignment]
    """The investigator's, and by default the candidate's. The candidate and any judge keep the eval's models."""
    rounds: PositiveInt | None = None
    """By default 5 or, with `max_runs`, as many as that allows."""
    max_runs: PositiveInt | None = None
    """Of a candidate on a row, those of the confirmation included."""
    proposer: str | None = None
    """FILE.py:FUNCTION, in place of the investigator."""

    @property
    def most_rounds(self) -> int | None:
        return self.rounds or (None if self.max_runs else _USUAL_ROUNDS)

    async def execute(self, run: Run, assignment: EvalAssignment) -> PunchList:
        return await _EvalIterate(run, assignment, self).carry_out()

    def estimate(self, outlook: Outlook, assignment: EvalAssignment) -> None:
        whole = _built(outlook.batch.lab, assignment.definition, assignment.name)
        baseline, search = whole.candidates[0], assignment.search
        # The baseline, with replies that nobody has drawn yet, stands in for each variant.
        priced = replace(_rows(whole, search[:_ROWS_PRICED]), replicates=1, draw=journal.unused_draw(whole.lab))
        batch, size = outlook.price(priced), len(priced.samples)
        each_round = min(_RUNS_IN_A_ROUND * self.max_forks // 4, len(search) * self.max_forks) + size
        runs = min(each_round * (self.most_rounds or math.inf), assignment.search_runs or math.inf)
        outlook.before_the_sweep = batch.times(math.ceil(runs / size))
        if self.model:
            investigation = outlook.price([Job(EvalInvestigator(model=self.model), EvalInvestigatorInput())])
            outlook.before_the_sweep += investigation.times(math.ceil(runs / each_round))
        outlook.full_sweep = batch.times(math.ceil(2 * whole.replicates * assignment.rows_to_confirm / size))
        outlook.last_phase = "to confirm a gain"
        limits = [counted(n, noun) for n, noun in ((self.most_rounds, "round"), (self.max_runs, "run")) if n]
        outlook.scope = [
            f"{baseline.name} on {counted(len(search), 'row')} of {whole.name}",
            f"at most {' and '.join(limits)}",
            f"{counted(assignment.rows_to_confirm, 'row')} held out",
        ]


def iterate_eval_job(
    lab: Lab, settings: IterateEval, name: str, *, most_swept: int | None = None, candidate: str | None = None
) -> Job:
    """For the eval in evals/NAME.yaml. Plan and execute this like any other job, and then read its `punch_list`."""
    whole = _built(lab, definition := definitions.load(lab.project, name).led_by(candidate), name)
    source = whole.candidates[0].source
    if isinstance(source, Outputs | Command) or not Editor(source).settings:
        raise UsageError(
            f"The eval's first candidate, {whole.candidates[0].name}, has no prompt or knob that could be changed."
        )
    if settings.proposer and (settings.model or not Editor(source).prompts):
        raise UsageError("A proposer takes the place of a model, and needs a candidate that has a prompt.")
    search = [one.id for one in whole.order if not confirmation.is_held_out(one.group)][:_MOST_SEARCH_ROWS]
    groups = confirmation.by_group(one for one in whole.order if confirmation.is_held_out(one.group))
    fewest = math.floor(math.log2(2 / settings.alpha)) + 1  # To decide a sign test, if the change wins on each.
    if len(search) < _FEWEST_SEARCH_ROWS or len(list(groups)[:most_swept]) < fewest:
        raise UsageError(
            f"No change could be confirmed with {counted(len(search), 'row')} to search and "
            f"{counted(len(list(groups)[:most_swept]), 'group')} of rows held out. "
            f"It takes at least {_FEWEST_SEARCH_ROWS} and {fewest}. Half of the groups are held out."
        )
    chosen = confirmation.fitting(groups, groups, confirmation.most_rows(settings.max_runs, whole.replicates))
    rows = sum(len(groups[group]) for group in chosen[:most_swept])
    runs = settings.max_runs and settings.max_runs - 2 * whole.replicates * rows
    if runs and len(whole.columns) < len(whole.candidates) - 1:  # A pairwise scorer's rival has to run too.
        runs -= min(len(search), runs // 2)
    if len(chosen) < fewest or (runs is not None and runs < min(_FEWEST_SEARCH_RUNS, 2 * len(search))):
        raise UsageError(f"There are too few runs to search, and then to confirm on {fewest} groups. Raise --max-runs.")
    stored = _rows(whole, search)
    if all(score == _perfect(whole) for score in _scores(stored, stored.score(_all_of(stored))).values()):
        raise UsageError(NOTHING_TO_IMPROVE)
    state = _state(whole, settings)
    work = EvalAssignment(
        name=name,
        definition=definition,
        search=search,
        held_out=list(groups),
        rows_to_confirm=rows,
        search_runs=runs,
        state=state,
    )
    if not (settings.proposer or settings.model):
        settings = IterateEval.model_validate(dict(settings) | {"model": getattr(source, "model", None) or "sonnet"})
    return Job(settings, work, label=name)


class _Proposal(NamedTuple):
    """Why a variant was made."""

    problem: str
    fix: str
    cited: Result
    risk: str = ""


class _EvalIterate:
    """One iterate as it goes. It is the search's task, and writes the punch list."""

    def __init__(self, run: Run, assignment: EvalAssignment, settings: IterateEval) -> None:
        self._run, self._assignment, self._settings = run, assignment, settings
        self._subruns = SubRuns(run)
        self._lab = lab = self._subruns.lab
        self._eval = whole = _built(lab, assignment.definition, assignment.name)
        if _state(whole, settings) != assignment.state:
            raise AssayError(f"The eval has changed since this began. Run `assay iterate --eval {assignment.name}`.")
        self._scorer, source = whole.scorers[0], whole.candidates[0].source
        assert isinstance(source, Workflow)
        self._editor, self._config = Editor(source), lab.identify(source)
        self._guards = Guards(self._editor, _rows(whole, assignment.search).samples, whole.input_field)
        self._proposer = load_proposer(settings.proposer, lab.project.root) if settings.proposer else None
        self._baseline = Variant(self._editor.settings)
        runs = assignment.search_runs or math.inf
        self._search = Search(self, self._baseline, assignment.search, runs, _perfect(whole))
        self._results: dict[tuple[Variant, str], Result] = {}
        self._proposals: dict[Variant, _Proposal] = {}
        self._rewrites = 0
        self._flagged: list[Idea] = []
        self._found = PunchList(search=SearchRecord())
        self._winner: Item | None = None

    async def carry_out(self) -> PunchList:
        await self._search.run(self._settings.most_rounds)
        self._subruns.errors.clear()  # The search has left those rows out for good.
        if (leader := self._search.leader) is not self._baseline:
            await self._confirm(leader)
        await self._keep()
        if errors := self._subruns.errors:
            raise AssayError(f"{counted(len(errors), 'error')} left gaps in the confirmation. The first: {errors[0]}")
        return self._found.model_copy(update={"finished": True})

    async def score(self, step: str, rows: Mapping[Variant, Sequence[str]]) -> None:
        rivals = self._eval.candidates[1:]
        evals = [
            replace(_rows(self._eval, ids), candidates=[*rivals, self._candidate(one)], replicates=1)
            for one, ids in rows.items()
        ]
        results = await run_evals(self._subruns, evals, f"{step}/run", f"{step}/judge")
        results = [[one for one in own if one.baseline or not rivals] for own in results]

        def measured() -> list[dict[str, float | None]]:
            scores = [_scores(evaluation, own, -1) for evaluation, own in zip(evals, results, strict=True)]
            # A change of knobs may be what breaks its runs. If most others have no score, the fault is elsewhere.
            sound = [own for one, own in zip(rows, results, strict=True) if one.scores or not self._sets_knobs(one)]
            given = [result.scores[self._scorer.name] for own in sound for result in own]
            unscored = [score for score in given if score.value is None]
            if len(unscored) >= _UNSCORED_IN_AN_OUTAGE and 2 * len(unscored) > len(given):
                raise AssayError(f"{len(unscored)} of {len(given)} runs have no score: {unscored[0].reason}")
            return scores

        scores = await self._run.step(f"{step}/scores", measured)
        for variant, own_scores, own in zip(rows, scores, results, strict=True):
            variant.scores |= {row: own_scores[row] for row in rows[variant]}
            self._results |= {(variant, result.sample.id): result for result in own}
        if not self._found.examined:
            await self._examine(results[0])
        await self._keep()

    async def propose(self, step: str, parent: Variant, failures: Sequence[str]) -> list[Variant]:
        others = [row for row, score in parent.scores.items() if score is not None and row not in failures]
        successes = sorted(others, key=lambda row: -(parent.scores[row] or 0))
        if self._proposer:
            return await self._rewrite(step, parent, failures, successes[:1])
        shown = failures[:_FAILURES_FOR_A_MODEL]
        return await self._investigate(step, parent, shown, successes[:_SUCCESSES_FOR_A_MODEL])

    def allows(self, variant: Variant) -> bool:
        if variant.merged and variant.parent:
            self._proposals[variant] = self._proposals[variant.merged]
        try:
            self._guards.check(variant.settings)
        except UsageError as error:
            self._discard(self._proposals[variant].fix, str(error))
            return False
        return True

    async def _rewrite(self, step: str, parent: Variant, failures: Sequence[str], more: list[str]) -> list[Variant]:
        """The proposer is given a few failures at a time, and the prompts by turns."""
        names = [name for name in self._editor.prompts if parent.settings[name]] or list(self._editor.prompts)
        variants = []
        for start in range(0, len(failures), FAILURES_FOR_A_FUNCTION)[: self._settings.max_forks]:
            shown, name = failures[start : start + FAILURES_FOR_A_FUNCTION], names[self._rewrites % len(names)]
            self._rewrites += 1
            examples = [self._example(parent, row) for row in (*shown, *more)]
            text = await self._run.step(f"{step}/{start}", partial(self._call, parent.settings[name], examples))
            variants.append(variant := Variant({**parent.settings, name: text}, parent, shown))
            cited = self._results[parent, shown[0]]
            problem = f"It scored {examples[0].score:g} on row {shown[0]}. {start_of(examples[0].feedback)}".strip()
            self._proposals[variant] = _Proposal(problem, f"The proposer's rewrite of {name}.", cited)
        return variants

    async def _call(self, prompt: str, examples: list[Example]) -> str:
        assert self._proposer
        try:
            text = await asyncio.to_thread(self._proposer, prompt, examples)
            text = await text if inspect.isawaitable(text) else text
        except Exception as error:
            raise AssayError(f"The proposer raised {explain(error)}") from error
        if not isinstance(text, str):
            raise AssayError(f"A proposer returns the new prompt's text, not {text!r:.60}.")
        return text.strip()

    async def _investigate(self, step: str, parent: Variant, failures: Sequence[str], more: list[str]) -> list[Variant]:
        assert self._settings.model
        shown, rows = [self._results[parent, row] for row in (*failures, *more)], []
        for result in shown:
            flags = await recorded_flags(self._run.scope(step), self._traced(result))
            text = self._example(parent, result.sample.id).in_tags(task_of(result.sample)[0])
            rows.append(InvestigatorInput(run_id=str(result.run_id), flags=flags, result=text))
        kind, _, file = self._assignment.definition.scorers[0].partition(":")
        refuted = [self._proposals[one].fix for one in self._search.variants if one.dropped and not one.merged]
        better = "lower" if self._scorer.lower_is_better else "higher"
        given = EvalInvestigatorInput(
            workflow=self._config.workflow,
            scorer=f"{self._scorer.name}, and a {better} score is better",
            rubric=read_text(self._lab.project.root / file).strip() if kind in ("rubric", "pairwise") else "",
            prompts={name: parent.settings[name] for name in self._editor.prompts},
            knobs=[self._editor.describe(name, parent.settings[name]) for name in self._editor.knobs],
            rows=rows,
            refuted=list(dict.fromkeys(refuted))[-_MOST_REFUTED_TOLD:],
        )
        investigator = EvalInvestigator(model=self._settings.model)
        if not (report := await self._run.optional(self._run.child(step, investigator, given))):
            self._found.examined[0].remarks = [NO_REPORT]
        variants = []
        for finding in report.findings[: self._settings.max_forks] if report else ():
            try:
                if not 1 <= finding.row <= len(shown):
                    raise UsageError(f"it was shown no row {finding.row}")
                if not (change := Change.proposed(finding.prompt_edit, finding.knobs)):
                    raise UsageError("it came with no change that could be made")
                variants.append(variant := Variant(self._editor.changed(parent.settings, change), parent, failures))
                self._proposals[variant] = _Proposal(finding.problem, finding.fix, shown[finding.row - 1], finding.risk)
            except UsageError as error:
                self._discard(finding.problem, str(error))
        return variants

    async def _examine(self, results: Sequence[Result]) -> None:
        """The detectors look at the baseline's first runs."""
        for result in results:
            traced = self._traced(result)
            run, flags = traced.trace.run, await recorded_flags(self._run, traced)
            self._flagged = merged([*self._flagged, *(Idea.of_flag(traced, flag) for flag in flags)])
            score = result.scores[self._scorer.name].value
            about: dict[str, Any] = {"label": run.label, "variant": result.candidate, "full_cost_usd": run.full_cost}
            self._found.examined.append(Examined(id=run.id, score=score, flags=len(flags), **about))

    async def _confirm(self, winner: Variant) -> None:
        found, record, whole = self._found, self._found.search, self._eval
        assert record
        everything = confirmation.by_group(whole.samples)
        groups = {group: everything[group] for group in self._assignment.held_out}
        choose = partial(confirmation.least_used, self._lab, self._run.id, groups, self._assignment.rows_to_confirm)
        chosen, record.earlier_uses = await self._run.step("confirm/groups", choose)
        samples = [sample for group in chosen for sample in groups[group]]
        record.used_rows = [sample.digest for sample in samples]
        found.shared_among = record.earlier_uses + 1
        found.alpha = self._settings.alpha / found.shared_among
        await self._keep()  # So that the rows count as used, however this ends.

        both = replace(whole, samples=samples, candidates=[whole.candidates[0], self._candidate(winner)])
        [results] = await run_evals(self._subruns, [both], "confirm/run", "confirm/judge")
        record.confirmation_runs = len(results)
        (table := both.table()).add(results)
        gains = {row: _sign(whole) * gain for row, gain in table.differences(table.rivals[0], self._scorer).items()}
        measured = compare(table.grouped(gains), table.bounds(self._scorer), alpha=found.alpha)
        seen = counted(len(gains), "held-out row")
        status: ItemStatus = "needs_sweep"
        if measured is None:
            reason = "No held-out row could be scored."
        elif measured.verdict == "undecided":
            reason = f"It led the search, but {seen} did not show that it is better than the baseline."
            record.more_rows, record.more_rows_for = measured.more_rows, measured.more_rows_for
        elif measured.verdict == "better":
            status, reason = "confirmed", f"It beat the baseline on {seen}."
        else:
            status, reason = "refuted", f"It led the search, but did worse than the baseline on {seen}."
        self._winner = item = self._item(winner, status, reason)
        scores = paired_scores(both, results).values()
        item.evidence.runs = [run_id for score in scores for run_id in score.run_ids]
        item.evidence.swept, item.evidence.n_pairs = chosen, len(gains)
        extras = [score.extra_usd for score in scores if score.extra_usd is not None]
        item.impact = Impact(usd_per_run=round(mean(extras), 12) if extras else None)
        if measured:
            item.impact.basis, item.impact.n = "sweep", measured.n
            item.impact.gain, item.impact.ci = measured.mean, measured.ci
        if measured and status == "confirmed":
            changed = self._editor.differences(winner.settings)
            found.best = Best(
                id=item.id,
                prompts={name: winner.settings[name] for name in self._editor.prompts if winner.settings[name]},
                knobs={name: value for name, value in changed.items() if name in self._editor.knobs},
                gain=measured.mean,
                ci=measured.ci,
                n=measured.n,
                usd_per_run=item.impact.usd_per_run,
            )

    async def _keep(self) -> None:
        search, found = self._search, self._found
        assert found.search
        found.search.rounds, found.search.runs, found.search.tried = (
            search.rounds,
            search.runs,
            len(search.variants) - 1,
        )
        scores = {self._baseline.scores.get(row) for row in self._assignment.search}
        found.search.perfect = scores == {_perfect(self._eval)}
        # What led up to the leader is part of it, and no item of its own.
        leader = search.leader
        others = [one for one in search.variants if one not in leader.lineage and one.scores]
        others = sorted(others, key=lambda one: (one.dropped, -one.gain))[:_MOST_ITEMS]
        items = [self._winner or self._searched(leader)] if leader.parent else []
        items += [*(idea.item() for idea in self._flagged), *map(self._searched, others)]
        found.items = sorted(items, key=lambda item: item.priority)
        await self._run.keep(found)

    def _searched(self, variant: Variant) -> Item:
        differences = variant.differences
        if not differences:
            item = self._item(variant, "refuted", "It did no better on the rows that suggested it.")
        elif variant.dropped:
            item = self._item(variant, "refuted", "It did no better than what it was made from, on the search rows.")
        else:
            item = self._item(variant, "needs_sweep", "It did well in the search, but has not met the held-out rows.")
        if differences and variant.parent is self._baseline:
            item.impact = Impact(basis="forks", n=len(differences), gain=fmean(differences))
        item.evidence.n_pairs = len(differences) or len(variant.scores)
        item.evidence.runs = [str(self._results[variant, row].run_id) for row in variant.scores]
        return item

    def _item(self, variant: Variant, status: ItemStatus, reason: str) -> Item:
        """With all its changes from the baseline."""
        proposals = [self._proposals[one] for one in reversed(variant.lineage[:-1])]
        changed = self._editor.differences(variant.settings)
        item_id, name = self._id(variant), self._assignment.name
        return Item(
            id=item_id,
            priority=PRIORITY[status],
            classification="structural_change" if self._sets_knobs(variant) else "prompt_iteration",
            status=status,
            problem=" ".join(dict.fromkeys(one.problem for one in proposals)),
            fix=" ".join(dict.fromkeys(one.fix for one in proposals)),
            risk=" ".join(dict.fromkeys(one.risk for one in proposals if one.risk)),
            reason=reason,
            evidence=Evidence(citations=[_citation(one.cited) for one in proposals]),
            impact=Impact(),
            found_by="proposer" if self._proposer else "investigator",
            workflow=self._config.workflow,
            reference=self._config.reference,
            model=self._config.model,
            eval=name,
            diff=unified_diff(self._baseline.settings, variant.settings),
            variant=candidate_entry(self._assignment.definition, f"{name}_{item_id[:8]}", self._editor, changed),
        )

    def _id(self, variant: Variant) -> str:
        return digest(self._assignment.name, self._config.settings_hash, dict(variant.settings))[:16]

    def _candidate(self, variant: Variant) -> Candidate:
        if variant is self._baseline:
            return self._eval.candidates[0]
        return Candidate(f"change {self._id(variant)[:8]}", self._editor.build(variant.settings))

    def _sets_knobs(self, variant: Variant) -> bool:
        return not self._editor.knobs.keys().isdisjoint(self._editor.differences(variant.settings))

    def _traced(self, result: Result) -> TracedRun:
        return TracedRun(self._lab.trace(str(result.run_id)), name=result.candidate, dimension=self._eval.name)

    def _example(self, variant: Variant, row: str) -> Example:
        result = self._results[variant, row]
        sample, feedback = result.sample, result.scores[self._scorer.name].reason
        if result.baseline:
            rival = shortened(as_text(result.baseline.output), _LONGEST_RIVAL)
            feedback = f"It was compared with this rival output:\n{rival}\n\n{shortened(feedback, _LONGEST_RIVAL)}"
        score = _sign(self._eval) * (variant.scores[row] or 0) or 0.0
        return Example(
            sample.visible if sample.input is None else sample.input, result.output, sample.target, score, feedback
        )

    def _discard(self, what: str, reason: str) -> None:
        dropped = Discarded(run_id=self._run.id, problem=what, reason=reason.rstrip("."))
        self._found.discarded += [dropped] * (dropped not in self._found.discarded)


def _built(lab: Lab, definition: definitions.Definition, name: str) -> Eval:
    """With its first scorer alone. A pairwise scorer needs the second candidate too, to score the first against."""
    whole = definition.build(lab, name)
    candidates = whole.candidates[: 2 if whole.scorers[0].pairwise else 1]
    return replace(whole, candidates=candidates, scorers=whole.scorers[:1], until_settled=False)


def _rows(whole: Eval, ids: Sequence[str]) -> Eval:
    samples = {sample.id: sample for sample in whole.samples}
    return replace(whole, samples=[samples[one] for one in ids])


def _all_of(evaluation: Eval) -> Wave:
    return Wave(evaluation.samples, evaluation.candidates)


def _sign(evaluation: Eval) -> int:
    return -1 if evaluation.scorers[0].lower_is_better else 1


def _perfect(evaluation: Eval) -> float:
    return 0 if evaluation.scorers[0].lower_is_better else 1


def _scores(evaluation: Eval, results: Sequence[Result], candidate: int = 0) -> dict[str, float | None]:
    """By row, with the sign that makes higher better."""
    (table := evaluation.table()).add(results)
    values = table.values(evaluation.candidates[candidate].name, evaluation.scorers[0])
    return {one.id: _sign(evaluation) * values[one.id] if one.id in values else None for one in evaluation.samples}


def _state(whole: Eval, settings: IterateEval) -> str:
    hashes = [whole.lab.identify(one.source).hash for one in whole.candidates if isinstance(one.source, Workflow)]
    code: list[Any] = [whole.scorers[0]]
    code += [load_proposer(settings.proposer, whole.lab.project.root)] if settings.proposer else []
    rows = [(sample.id, sample.digest) for sample in whole.samples]
    return digest(rows, hashes, [fingerprint(one, lambda _: None) for one in code])


def _citation(result: Result) -> Citation:
    return Citation(run_id=str(result.run_id), exchange_id=None, step=None, quotation=start_of(as_text(result.output)))
