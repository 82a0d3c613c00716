"""The iterate's loop on essays.

A writer's change is swept head to head with its baseline, before a blind judge. A judge's is swept by its accuracy:
on gold pairs if there are any, and otherwise at picking the original over a single call's text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, groupby, zip_longest
from statistics import fmean

from assay.engine.journal.runs import Status
from assay.engine.planning.plans import JobResult
from assay.engine.workflows.workflow import Run
from assay.errors import AssayError, UsageError
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval, Wave
from assay.evals.scoring.scores import Cost, Result
from assay.iterate.changes import NamedConfig
from assay.iterate.experiments import HeldOut, PairedScore, Sweep, Trial, paired_scores, run_trials
from assay.iterate.ideas import Idea
from assay.iterate.investigator import InvestigatorInput
from assay.iterate.loop import NO_REPORT, Loop
from assay.iterate.punch_lists import PunchList
from assay.iterate.traces import TracedRun, first_copy
from assay.text import counted
from assay.versus.evals import judge_eval, pair_samples
from assay.versus.iterate.adoption import variant_entry
from assay.versus.iterate.assignments import EssayAssignment, EssaySettings
from assay.versus.iterate.investigator import add_judgment, ideas_in, remarks_in
from assay.versus.iterate.memory import Memory
from assay.versus.iterate.runs import JUDGES, WRITERS, opening_of, original_in, pair_of, stored_judgments
from assay.versus.iterate.trials import TrialJudge, add_remedy, make_variant, plan_trial
from assay.versus.judges.judge import EssayRubric, choices, rubric_named
from assay.versus.records import remember_variants
from assay.versus.scorers import AgainstOriginal, HeadToHead
from assay.versus.workspaces import WorkspaceSnapshot
from assay.versus.writers.drafts import SingleShot


@dataclass
class EssayLoop(Loop):
    """One round, as the ideas come from one essay. Each is tried by forks, and each survivor is swept."""

    run: Run
    work: EssayAssignment
    settings: EssaySettings
    memory: Memory

    def __post_init__(self) -> None:
        super().__init__(self.run, rounds=1)
        self._blind = self.settings.judge(self.lab)
        self._rubric = rubric_named(self.lab.project, self.work.dimension)
        self._against_original = AgainstOriginal(self.lab, self._blind, self._rubric, self.work.workspace)
        self._collected: list[TracedRun] = []
        self._rival_texts: dict[str, Result] = {}

    async def look(self, step: str) -> list[TracedRun]:
        for run_id in self.work.runs:
            self._take(run_id, to_investigate=True)
        if self.work.runs:
            find = partial(stored_judgments, self.lab, self._collected, self.work.dimension)
            self._explain(await self.run.step("judgments", find))
        else:
            await self._make_fresh_runs()
        return sorted(self._collected, key=lambda traced: traced.role)

    async def propose(self, step: str, runs: Sequence[TracedRun]) -> None:
        """One investigator for each run. A run and its replay share one."""
        inputs = {}
        for traced in runs:
            traced.content_hash, first = first_copy(self.lab, traced)
            refuted = [] if self.settings.retry_refuted else self.memory.refuted_fixes(traced)
            flags = await self.flags_of(first)
            inputs[traced.content_hash] = InvestigatorInput(
                run_id=first.id, flags=flags, result=traced.feedback, judgment=traced.judgment, refuted=refuted
            )
        self.run.notify(f"Investigating {counted(len(inputs), 'run')}.")
        investigator = self.settings.investigator
        children = (self.run.child(f"investigate/{key[:12]}", investigator, given) for key, given in inputs.items())
        reports = dict(zip(inputs, await self.run.gather(map(self.run.optional, children)), strict=True))
        for traced in runs:
            report = reports[traced.content_hash]
            traced.remarks = remarks_in(report) if report else [NO_REPORT]
            for found in ideas_in(self.lab, traced, report) if report else ():
                if isinstance(found, Idea):
                    self.add(found)
                else:
                    self.found.discarded.append(found)

    def add(self, idea: Idea) -> None:
        """The change is made to the baseline if it can be, so that no other variant's merit is put down to it."""
        if idea.flag:
            add_remedy(self.lab, idea, idea.flag.kind, idea.flag.step or "")
        own = idea.found_in.trace
        baselines = (one for one in self.examined if one.is_baseline and not idea.is_failure)
        fitting = [b for b in baselines if (b.trace.config.workflow, b.trace.input) == (own.config.workflow, own.input)]
        for base in [*fitting, idea.found_in]:
            if idea.change and not idea.variant:
                idea.base, idea.obstacle = base, ""
                try:
                    make_variant(self.lab, idea, idea.change)
                except UsageError as error:
                    idea.obstacle = str(error).rstrip(".")
        if not (self.settings.retry_refuted or idea.is_failure) and (reason := self.memory.refutation(idea)):
            idea.outcome = "refuted", reason
        super().add(idea)

    async def try_out(self, step: str) -> None:
        by_turns = zip_longest(*(list(own) for _, own in groupby(self.ideas, lambda idea: idea.base.role)))
        possible = {idea: trial for turn in by_turns for idea in turn if idea and (trial := self._plan_trial(idea))}
        chosen: list[str] = []
        # A step for each, so that a trial left unused can go to an idea that an outage had hidden.
        for number in range(1, self.settings.max_forks + 1):
            if others := [
                idea.id for idea in sorted(possible, key=lambda one: not one.variant) if idea.id not in chosen
            ]:
                chosen.append(await self.run.step(f"hypothesis-{number}", partial(str, others[0])))
        for idea in (idea for idea in possible if idea.id not in chosen):
            idea.obstacle = f"it is beyond --max-forks {self.settings.max_forks}"
        for role, own in groupby(self.ideas, lambda idea: idea.base.role):
            trials = {idea: possible[idea] for idea in own if idea in possible and idea.id in chosen}
            await run_trials(self.subruns, f"fork/{role.name}", list(trials.values()))
            for idea, trial in trials.items():
                idea.trial = trial
            await self.keep()

    async def plan_sweeps(self) -> dict[Sweep, HeldOut]:
        # One whose trial met an outage keeps its share of the error rate, as the next command may sweep it.
        rivals = [i for i in self.ideas if i.variant and i.trial and not (i.is_failure or i.trial.lost)]
        survivors = {i: i.variant for i in rivals if i.variant and i.trial and i.trial.survived}
        if not survivors:
            return {}
        # A sweep that is carried on gains nothing from rivals that have dropped out, or the luckiest would.
        self.found.shared_among = max(len(rivals), *map(self.memory.shared_among, survivors))
        self.found.alpha = alpha = self.settings.alpha / self.found.shared_among
        sweeps = {}
        for idea, variant in survivors.items():
            held_out = self._held_out(idea.base, variant)
            idea.sweep = Sweep(idea.base.role, self.memory.sweep_order(idea, held_out.groups), alpha, held_out.noun)
            sweeps[idea.sweep] = held_out
        return sweeps

    def add_details(self, found: PunchList) -> None:
        ideas = {idea.id: idea for idea in self.ideas}
        for item in found.items:
            idea = ideas[item.id]
            is_no_cure = idea.is_failure and idea.trial and idea.trial.answered and not idea.trial.cured
            item.variant = variant_entry(idea.variant, item) if idea.variant and not is_no_cure else None

    def _plan_trial(self, idea: Idea) -> Trial | None:
        """A fix that no knob can make gets none, unless it is a new stage that the investigator has simulated."""
        if not idea.change or idea.outcome or not (idea.variant or idea.change.design):
            return None
        firing = {"samples": self.settings.samples, "retry_failed": self.subruns.retry_failed}
        try:
            return plan_trial(self.lab, idea, idea.change, TrialJudge(self._blind, self._rubric), **firing)
        except UsageError as error:
            idea.obstacle = str(error).rstrip(".")
            return None

    def _held_out(self, base: TracedRun, variant: NamedConfig) -> HeldOut:
        lab, work = self.lab, self.work
        rivals = [Candidate("baseline", base.trace.config.rebuild(lab.project)), variant.candidate(lab)]
        rubric = rubric_named(lab.project, base.dimension or work.dimension)

        async def head_to_head(step: str, essays: Sequence[str]) -> Eval:
            return work.on_essays(lab, essays, rivals, HeadToHead(lab, self._blind, rubric, work.workspace))

        async def on_gold(step: str, groups: Sequence[str]) -> Eval:
            return judge_eval(lab, work.gold_samples(groups, rubric), rivals)

        async def on_originals(step: str, essays: Sequence[str]) -> Eval | None:
            if unwritten := [essay for essay in essays if essay not in self._rival_texts]:
                writing = work.on_essays(
                    lab, unwritten, [Candidate("rival", SingleShot(model=self.settings.model))], Cost()
                )
                await self.subruns.run(f"{step}/write", writing.jobs(wave := Wave(writing.samples, writing.candidates)))
                self._rival_texts |= {result.sample.id: result for result in writing.score(wave)}
            return self._judges_eval([self._rival_texts[essay] for essay in essays], rivals, rubric)

        if base.role is WRITERS:
            return HeldOut("held-out essay", list(work.held_out), head_to_head, _with_position_bias)
        if work.gold is not None:
            return HeldOut("gold item", list(work.gold), on_gold)
        return HeldOut("held-out essay", list(work.held_out), on_originals)

    async def _make_fresh_runs(self) -> None:
        """Single calls and the writers' variants, each judged against the original; then the judges' variants."""
        lab, work = self.lab, self.work
        writers = [config.candidate(lab) for config in (*work.single_shots, *work.writers)]
        writing = work.on_essays(lab, work.essays, writers, self._against_original)
        written = await self.subruns.run("fresh/write", writing.jobs(wave := Wave(writing.samples, writers)))
        if not any(one.run and one.run.settled for one in written):
            raise AssayError(f"no fresh run could be made: {self.subruns.errors[0]}")
        self._take_variants(written, writers, work.writers)
        for verdict in await self.subruns.run("fresh/judge", writing.judge_jobs(wave)):
            assert verdict.run
            self._take(verdict.run.id)
        results = [result for result in writing.score(wave) if not result.failure]
        self._explain({str(result.run_id): run_id for result in results for run_id, _ in result.judge_runs})

        # Every judge gets the same pair on each essay: its first complete text, as a rule a single call's.
        firsts = [next(own) for _, own in groupby(results, lambda result: result.sample.id)]
        judges = [config.candidate(lab) for config in work.judges]
        if judges and (judging := self._judges_eval(firsts, judges, self._rubric)):
            ended = await self.subruns.run("fresh/judge-variants", judging.jobs(Wave(judging.samples, judges)))
            self._take_variants(ended, judges, work.judges)

    def _explain(self, judgments: Mapping[str, str]) -> None:
        for traced in (one for one in self._collected if one.id in judgments):
            add_judgment(traced, self.lab.trace(judgments[traced.id]))

    def _judges_eval(self, texts: Sequence[Result], judges: Sequence[Candidate], rubric: EssayRubric) -> Eval | None:
        """On each complete text beside its original. None if there is no such text."""
        pairs = [self._against_original.pair_of(text) for text in texts if not text.failure]
        snapshot = WorkspaceSnapshot(self.lab, self.work.workspace)
        return judge_eval(self.lab, pair_samples(pairs, rubric), judges, snapshot=snapshot) if pairs else None

    def _take_variants(self, results: list[JobResult], ran: list[Candidate], variants: list[NamedConfig]) -> None:
        """`results` go round the candidates that `ran` once for each input. The first variant is the baseline."""
        names, sources = [variant.name for variant in variants], {}
        for result, candidate in zip(results, cycle(ran)):
            assert result.run
            name = candidate.name if candidate.name in names else ""
            # A run that met an error is not yet what it will be, so it is not worth investigating.
            is_due = bool(name and result.run.settled)
            self._take(result.run.id, name, to_investigate=is_due, is_baseline=name in names[:1])
            sources[name] = str(result.run.source_id)
        if names:
            remember_variants(self.lab, [(sources[name], name, name == names[0]) for name in reversed(names)])

    def _take(self, run_id: str, name: str = "", *, to_investigate: bool = False, is_baseline: bool = False) -> None:
        """A run that made no request, or only another's, has nothing of its own to show."""
        trace = self.lab.trace(run_id)
        traced = TracedRun(trace, WRITERS, name, trace.subject.get("dimension"), is_baseline=is_baseline)
        traced.to_investigate = to_investigate and bool(traced.steps)
        if opening_of(traced):
            traced.dimension = self.work.dimension
        elif pair_of(traced):
            traced.role = JUDGES
            if trace.run.status is Status.DONE and (original := original_in(trace.subject)):
                traced.score = fmean(choice == original for choice in choices(trace.output))
        if trace.run.error or (traced.steps and _calls(traced) not in map(_calls, self._collected)):
            self._collected.append(traced)


def _calls(traced: TracedRun) -> set[str]:
    return {exchange.call_id for exchange in traced.steps.values()}


def _with_position_bias(evaluation: Eval, results: Sequence[Result]) -> dict[str, PairedScore]:
    scores = paired_scores(evaluation, results)
    for result in results:
        for run_id, _ in result.judge_runs if scores[result.sample.group].gain == 0 else ():
            by_position = set(choices(evaluation.lab.trace(run_id).output)) == {"1", "2"}
            scores[result.sample.group] = replace(scores[result.sample.group], by_position=by_position)
    return scores
