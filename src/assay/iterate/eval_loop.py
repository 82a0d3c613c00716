"""The iterate's loop on a user's own eval. It improves the first candidate, by the first scorer.

A search on half of the rows picks one set of changes, which then meets the baseline on rows of the other half.
Every score and proposal is recorded as a step, so a resumed search takes the same path and picks the same changes.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from statistics import fmean
from typing import NamedTuple

from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.evals.candidates import Candidate
from assay.evals.data.fields import as_text
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.evals.scoring.judges import task_of
from assay.evals.scoring.scores import Result
from assay.files import read_text
from assay.hashing import digest
from assay.iterate import confirmation
from assay.iterate.adoption import candidate_entry
from assay.iterate.assignments import EvalAssignment, Objective
from assay.iterate.changes import unified_diff
from assay.iterate.editing import Editor, Guards
from assay.iterate.experiments import HeldOut, Sweep, run_evals
from assay.iterate.ideas import Idea
from assay.iterate.investigator import InvestigatorInput, shortened
from assay.iterate.loop import NO_REPORT, Loop
from assay.iterate.planning import Iteration
from assay.iterate.proposers import (
    EvalInvestigator,
    EvalInvestigatorInput,
    Example,
    Proposer,
    batches_of,
    call_proposer,
)
from assay.iterate.punch_lists import Best, Citation, Classification, ItemStatus, PunchList, Round, SearchRecord
from assay.iterate.search import Combination, Proposal, RunLimit, Search, Settings
from assay.iterate.traces import CANDIDATES, TracedRun, start_of
from assay.text import counted

FAILURES_FOR_A_FUNCTION = 4
_FAILURES_FOR_A_MODEL, _SUCCESSES = 8, 2
_UNSCORED_IN_AN_OUTAGE = 3
_SHARE_OF_BAD_ROWS = 0.1
_MOST_ITEMS = _MOST_REFUTED_TOLD = 12
_MOST_REASONS, _MOST_RUNS_CITED = 4, 24
_LONGEST_RIVAL = 700
_MOST_LABELS = 80


class _Reason(NamedTuple):
    """Why a change was proposed."""

    problem: str
    fix: str
    risk: str
    cited: Citation


class EvalLoop(Loop):
    def __init__(
        self,
        run: Run,
        rounds: int | None,
        work: EvalAssignment,
        settings: Iteration[EvalAssignment],
        proposer: Proposer | None,
    ) -> None:
        super().__init__(run, rounds)
        self._work, self._settings, self._proposer = work, settings, proposer
        self._objective = objective = Objective(self.lab, work.definition, work.name)
        if objective.state(proposer) != work.state:
            raise AssayError(f"The eval has changed since this began. Run `assay iterate --eval {work.name}`.")
        assert isinstance(objective.baseline.source, Workflow)
        self._editor = editor = Editor(objective.baseline.source)
        self._guards = Guards(editor, objective.on(work.search).samples, objective.eval.input_field)
        limit = RunLimit(work.runs or math.inf, *work.runs_to_confirm)
        self._search = Search(self, editor.settings, work.search, limit, objective.perfect)
        self._record = self.found.search = SearchRecord()
        self._prompts_by_turns = cycle([name for name, text in editor.prompts.items() if text] or editor.prompts)
        self._uses: dict[str, list[str]] = {}
        self._results: dict[tuple[Combination, str], Result] = {}
        self._runs_since_a_score = 0  # A step may be too small to tell an outage from a bad row.
        self._failures: list[str] = []
        self._investigated: dict[Combination, set[str]] = defaultdict(set)
        self._shown: dict[str, TracedRun] = {}
        self._proposed: list[Proposal] = []
        self._reasons: dict[Proposal, _Reason] = {}
        self._listed: dict[str, tuple[Collection[Proposal], Settings]] = {}
        self._sweep: confirmation.Confirmation | None = None
        self._groups = confirmation.by_group(objective.eval.samples)

    async def look(self, step: str) -> list[TracedRun]:
        """The leader's failures and then, for contrast, its best rows."""
        wanted = FAILURES_FOR_A_FUNCTION if self._proposer else _FAILURES_FOR_A_MODEL
        leader = self._search.leader
        # A model that is shown the same rows and prompts again would be paid to say the same.
        stale = self._investigated[leader]
        failures = sorted(await self._search.failures(step, wanted + len(stale)), key=stale.__contains__)
        self._failures, self._proposed = failures[: None if self._proposer else wanted], []
        scores = {row: score for row, score in leader.scores.items() if score is not None and row not in failures}
        successes = sorted(scores, key=lambda row: -scores[row])[:_SUCCESSES]
        self._shown = {row: self._traced(leader, row) for row in (*self._failures[:wanted], *successes)}
        if self._shown and not all(map(self._uses.get, self._editor.prompts)):
            await self._find_stages(f"{step}/stages")
        return list(self._shown.values())

    async def propose(self, step: str, runs: Sequence[TracedRun]) -> None:
        if self._proposer:
            await self._rewrite(f"{step}/propose", self._proposer)
        else:
            await self._investigate(f"{step}/propose")

    async def try_out(self, step: str) -> None:
        search, record, history = self._search, self._record, self._record.history
        if not self._failures:
            if search.leader_is_perfect:
                record.ended_by = "failures"
            elif record.ended_by != "ideas":
                record.ended_by = "runs" if self._work.runs else "failures"
        else:
            known = len(search.proposals)
            await search.try_out(step, self._proposed)
            record.ended_by = "rounds" if len(search.proposals) > known else "ideas"
            raced = sum(one.cured > 0 for one in self._proposed if one in search.proposals)
            runs, leading = search.runs - sum(one.runs for one in history), len(search.leader.changes)
            history.append(Round(proposed=len(self._proposed), raced=raced, runs=runs, leading=leading))

    async def plan_sweeps(self) -> dict[Sweep, HeldOut]:
        search, record, whole = self._search, self._record, self._objective.eval
        await search.finish("last")
        self.subruns.errors.clear()  # The search has left those rows out for good.
        if search.leader is search.baseline:
            return {}
        groups = {group: self._groups[group] for group in self._work.held_out}
        rows = search.runs_kept // (2 * whole.replicates)
        choose = partial(confirmation.least_used, self.lab, self.run.id, groups, rows, self._settings.alpha)
        chosen, record.earlier_uses, record.spare_rows = await self.run.step("confirm/groups", choose)
        self.found.shared_among = record.earlier_uses + 1
        self.found.alpha = self._settings.alpha / self.found.shared_among
        self._sweep = confirmation.Confirmation(CANDIDATES, chosen, self.found.alpha / 2, "held-out row")

        async def both(step: str, groups: Sequence[str]) -> Eval:
            if self.subruns.errors and self._share_unscored() > 0.5:  # An outage. The later waves would only fail too.
                raise AssayError(f"Most held-out rows so far have no score. The first error: {self.subruns.errors[0]}")
            candidates = [self._objective.baseline, self._candidate(search.leader)]
            return replace(whole, samples=self._samples_of(groups), candidates=candidates)

        return {self._sweep: HeldOut(self._sweep.noun, chosen, both)}

    def gaps(self) -> list[str]:
        """A few held-out rows may never get an answer. They are left out, as such rows are in the search."""
        return self.subruns.errors if self._share_unscored() > _SHARE_OF_BAD_ROWS else []

    async def score(self, step: str, rows: Mapping[Combination, Sequence[str]]) -> None:
        objective, rivals = self._objective, self._objective.rivals
        evals = [
            replace(objective.on(ids), candidates=[*rivals, self._candidate(one)], replicates=1)
            for one, ids in rows.items()
        ]
        results = await run_evals(self.subruns, evals, f"{step}/run", f"{step}/judge")
        results = [[one for one in own if one.baseline or not rivals] for own in results]

        def measured() -> list[dict[str, float | None]]:
            # A change of knobs may be what breaks its runs. If most others have no score, the fault is elsewhere.
            sound = [own for one, own in zip(rows, results, strict=True) if not self._sets_knobs(one.settings)]
            given = [result.scores[objective.scorer.name] for own in sound for result in own]
            unscored = [score for score in given if score.value is None]
            if self._runs_since_a_score + len(unscored) >= _UNSCORED_IN_AN_OUTAGE and 2 * len(unscored) > len(given):
                raise AssayError(f"{len(unscored)} of {len(given)} runs have no score: {unscored[0].reason}")
            return [objective.scores(evaluation, own, -1) for evaluation, own in zip(evals, results, strict=True)]

        for variant, scores, own in zip(rows, await self.run.step(f"{step}/scores", measured), results, strict=True):
            variant.scores |= {row: scores[row] for row in rows[variant]}
            self._results |= {(variant, result.sample.id): result for result in own}
        made = [one.scores[row] for one in rows if not self._sets_knobs(one.settings) for row in rows[one]]
        self._runs_since_a_score = self._runs_since_a_score + len(made) if set(made) <= {None} else 0

    def allows(self, settings: Settings) -> bool:
        try:
            self._guards.check(settings)
        except UsageError:
            return False
        return True

    def all_ideas(self) -> list[Idea]:
        """The leader's changes are one idea. The most promising of the others are listed each on its own."""
        search, leader = self._search, self._search.leader
        others = sorted((one for one in search.proposals if one not in leader.changes), key=lambda one: -one.worth.gain)
        ideas = [self._idea(leader.changes, leader.settings, self._sweep)] if leader.changes else []
        for one in others[:_MOST_ITEMS]:
            ideas.append(self._idea([one], search.settings_with(one.needs | {one}) or one.settings))
        return ideas + self.ideas

    def add_details(self, found: PunchList) -> None:
        search, record, editor = self._search, self._record, self._editor
        record.rounds, record.runs, record.tried = len(record.history), search.runs, len(search.proposals)
        record.perfect = {search.baseline.scores.get(row) for row in self._work.search} == {self._objective.perfect}
        if sweep := self._sweep:
            tested, record.abandoned = self._samples_of(sweep.scores), sweep.abandoned
            record.confirmation_runs = 2 * self._objective.eval.replicates * len(tested)
            record.unscored_rows = len(tested) - len(sweep.gains)
            record.used_rows = [one.digest for one in (tested if sweep.abandoned else self._samples_of(sweep.groups))]
        for item in (one for one in found.items if one.id in self._listed):
            changes, settings = self._listed[item.id]
            item.eval, item.found_by = self._work.name, "proposer" if self._proposer else "investigator"
            item.impact.is_share = self._objective.is_share(self._results.values())
            item.impact.unit = self._objective.scorer.unit
            name = f"{item.eval}_{item.id[:8]}"
            item.variant = candidate_entry(self._work.definition, name, editor, editor.differences(settings))
            if not item.evidence.swept:
                having = [one for one in search.variants.values() if one.changes.issuperset(changes)]
                runs = (str(self._results[one, row].run_id) for one in having for row in one.scores)
                item.evidence.runs = list(islice(runs, _MOST_RUNS_CITED))
                item.evidence.n_pairs = min(search.rows_raced(one) or one.screened for one in changes)
            elif self._sweep and (measured := self._sweep.comparison):
                record.more_rows, record.more_rows_for = measured.more_rows, measured.more_rows_for
                if item.status == "confirmed":
                    found.best = Best(
                        id=item.id,
                        prompts={name: settings[name] for name in editor.prompts if settings[name]},
                        knobs={name: settings[name] for name in editor.differences(settings) if name in editor.knobs},
                        gain=measured.mean,
                        ci=measured.ci,
                        n=measured.n,
                        usd_per_run=item.impact.usd_per_run,
                    )

    async def _find_stages(self, step: str) -> None:
        """A run that fails early does not show the later stages, so this goes by the fullest run so far."""
        fullest, settings = max(self._shown.values(), key=lambda one: len(one.steps)), self._search.leader.settings
        uses, steps = await self.run.step(step, lambda: (self._editor.steps_using(fullest, settings), [*fullest.steps]))
        if sum(map(bool, uses.values())) > sum(map(bool, self._uses.values())):
            self._uses = uses
            if len(steps) > 1:
                self._search.last_stage = [name for name, own in uses.items() if own == steps[-1:]]

    async def _rewrite(self, step: str, proposer: Proposer) -> None:
        """The proposer is given a few failures at a time and a success, and the prompts by turns."""
        leader, success = self._search.leader, [row for row in self._shown if row not in self._failures][:1]
        most = self._settings.max_forks
        batches = batches_of(self._failures, most if self.rounds else self._search.proposals_wanted(most))
        for number, batch in enumerate(batches, 1):
            name, examples = next(self._prompts_by_turns), list(map(self._example, batch + success))
            text = await self.run.step(
                f"{step}/{number}", partial(call_proposer, proposer, leader.settings[name], examples)
            )
            worst, given = examples[0], start_of(task_of(self._results[leader, batch[0]].sample)[0], 60)
            problem = f"It scored {worst.score:g} on “{given}”. {start_of(worst.feedback)}".strip()
            self._offer({**leader.settings, name: text}, batch, batch[0], problem, f"The proposer's rewrite of {name}.")

    async def _investigate(self, step: str) -> None:
        leader, editor, scorer, rows = self._search.leader, self._editor, self._objective.scorer, []
        for row, traced in self._shown.items():
            text = self._example(row).in_tags(task_of(self._results[leader, row].sample)[0])
            rows.append(InvestigatorInput(run_id=traced.id, flags=await self.flags_of(traced), result=text))
        kind, _, file = self._work.definition.scorers[0].partition(":")
        refuted = dict.fromkeys(self._reasons[one].fix for one in self._search.proposals if not one.helps)
        scores = [score for score in leader.scores.values() if score is not None]
        given = EvalInvestigatorInput(
            workflow=self.examined[0].trace.config.workflow,
            scorer=f"{scorer.name}, and a {'lower' if scorer.lower_is_better else 'higher'} score is better",
            about=(type(editor.workflow).__doc__ or "").partition("\n\n")[0].strip(),
            mean=f"{self._objective.sign * fmean(scores) or 0:.2g} on {counted(len(scores), 'row')}",
            rubric=read_text(self.lab.project.root / file).strip() if kind in ("rubric", "pairwise") else "",
            prompts={name: leader.settings[name] for name in editor.prompts},
            uses=self._uses,
            knobs=[editor.describe(name, leader.settings[name]) for name in editor.knobs],
            labels=self._guards.labels[:_MOST_LABELS],
            rows=rows,
            refuted=list(refuted)[-_MOST_REFUTED_TOLD:],
            rejected=[f"{one.problem} ({one.reason})" for one in self.found.discarded[-_MOST_REFUTED_TOLD:]],
        )
        report = await self.run.optional(self.run.child(step, EvalInvestigator(model=self._settings.model), given))
        if not report:
            self.examined[0].remarks = [NO_REPORT]
            return
        self._investigated[leader].update(self._failures)
        for finding in report.findings[: self._settings.max_forks]:
            try:
                if not 1 <= finding.row <= len(rows):
                    raise UsageError(f"it was shown no row {finding.row}")
                if not (changes := finding.changes()):
                    raise UsageError("it came with no change that could be made")
                settings, row = leader.settings, list(self._shown)[finding.row - 1]
                for change in changes:
                    settings = editor.changed(settings, change, self._uses)
                self._offer(settings, self._failures, row, finding.problem, finding.fix, finding.risk)
            except UsageError as error:
                self.discard(self.run.id, finding.fix, str(error))

    def _offer(
        self, settings: Settings, failures: Sequence[str], row: str, problem: str, fix: str, risk: str = ""
    ) -> None:
        """Puts a change to the leader forward for this round, unless a guard stops it. `row` best shows its problem."""
        try:
            self._guards.check(settings)
        except UsageError as error:
            self.discard(self.run.id, fix, str(error))
            return
        result = self._results[self._search.leader, row]
        cited = Citation(
            run_id=str(result.run_id), exchange_id=None, step=None, quotation=start_of(as_text(result.output))
        )
        self._proposed.append(proposal := Proposal(self._search.leader, settings, failures))
        self._reasons[proposal] = _Reason(problem, fix, risk, cited)

    def _idea(self, changes: Collection[Proposal], settings: Settings, sweep: Sweep | None = None) -> Idea:
        ranked = sorted((one for one in self._search.proposals if one in changes), key=lambda one: -one.effect.gain)
        reasons = [self._reasons[one] for one in ranked]
        problem, fix, risk = (_joined(texts) for texts in zip(*(one[:3] for one in reasons), strict=True))
        kind: Classification = "structural_change" if self._sets_knobs(settings) else "prompt_iteration"
        idea = Idea(
            self.examined[0], problem, fix, kind, [one.cited for one in reasons], severity=0, risk=risk, sweep=sweep
        )
        idea.diff, idea.outcome = unified_diff(self._editor.settings, settings), _outcome(ranked[0])
        self._listed[idea.id] = changes, settings
        return idea

    def _candidate(self, variant: Combination) -> Candidate:
        if variant is self._search.baseline:
            return self._objective.baseline
        return Candidate(f"change {digest(dict(variant.settings))[:8]}", self._editor.build(variant.settings))

    def _samples_of(self, groups: Iterable[str]) -> list[Sample]:
        return [sample for group in groups for sample in self._groups[group]]

    def _share_unscored(self) -> float:
        """Of the held-out rows that have been run."""
        sweep = self._sweep
        return 1 - len(sweep.gains) / len(self._samples_of(sweep.scores)) if sweep and sweep.scores else 0

    def _sets_knobs(self, settings: Settings) -> bool:
        return not self._editor.knobs.keys().isdisjoint(self._editor.differences(settings))

    def _traced(self, variant: Combination, row: str) -> TracedRun:
        result = self._results[variant, row]
        traced = TracedRun(self.lab.trace(str(result.run_id)), name=result.candidate, dimension=self._work.name)
        traced.score, traced.to_investigate = result.scores[self._objective.scorer.name].value, bool(self._failures)
        return traced

    def _example(self, row: str) -> Example:
        """How the leader did on it."""
        result = self._results[self._search.leader, row]
        sample, feedback = result.sample, result.scores[self._objective.scorer.name].reason
        if result.baseline:
            rival = shortened(as_text(result.baseline.output), _LONGEST_RIVAL)
            feedback = f"It was compared with this rival output:\n{rival}\n\n{shortened(feedback, _LONGEST_RIVAL)}"
        score = self._objective.sign * (self._search.leader.scores[row] or 0) or 0.0
        given = sample.visible if sample.input is None else sample.input
        return Example(given, result.output, sample.target, score, feedback)


def _outcome(change: Proposal) -> tuple[ItemStatus, str]:
    if not change.screened:
        return "observation", "None of its runs was scored."
    if change.cured <= 0:
        return "refuted", "It did no better on the rows that suggested it."
    if change.helps:
        return "needs_sweep", "It did well in the search, but has not met the held-out rows."
    return "refuted", "The search rows scored no better with it than without it."


def _joined(texts: Sequence[str]) -> str:
    distinct = [text for text in dict.fromkeys(texts) if text]
    if (more := len(distinct) - _MOST_REASONS) > 0:
        distinct[_MOST_REASONS:] = [f"(And {more} more.)"]
    return " ".join(distinct)
