"""Essays in the iterate's loop.

A writer's change is swept head to head with its baseline, before a blind judge. A judge's is swept by its accuracy:
on gold pairs if there are any, and otherwise at picking the original over a single call's text.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, groupby
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from assay.engine.journal.runs import Status
from assay.engine.lab import Lab
from assay.engine.planning.plans import JobResult
from assay.engine.workflows.workflow import Workflow, restored
from assay.errors import AssayError, UsageError
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Cost, Result, Scorer
from assay.iterate.changes import Change, NamedConfig
from assay.iterate.detectors import Flag
from assay.iterate.experiments import HeldOut, PairedScore, Trial, paired_scores
from assay.iterate.ideas import Idea
from assay.iterate.investigator import InvestigatorInput
from assay.iterate.loop import NO_REPORT, TaskAdapter
from assay.iterate.punch_lists import Discarded, PunchList
from assay.iterate.traces import TracedRun
from assay.versus.essays import chosen_cuts
from assay.versus.evals import AgainstOriginal, HeadToHead, judge_eval, pair_samples, writer_eval
from assay.versus.iterate.adoption import variant_entry
from assay.versus.iterate.investigator import Investigator, ideas_in
from assay.versus.iterate.runs import JUDGES, WRITERS, at_stage, opening_of, original_in, pair_of
from assay.versus.iterate.trials import TrialJudge, add_remedy, plan_trial
from assay.versus.judges.judge import BlindPair, Judge, Rubric, choices, rubric_named
from assay.versus.judgments import rubrics_for
from assay.versus.records import remember_variants
from assay.versus.writers.drafts import SingleShot


class GoldItem(BaseModel):
    label: str
    pair: BlindPair
    right: Literal["A", "B", "tie"]


class EssayAssignment(BaseModel):
    """Ids map to the state of what they name, so that an edited essay or a resumed run makes a new iterate."""

    essays: dict[str, str] = {}
    """For fresh runs."""
    single_shots: list[NamedConfig] = []
    writers: list[NamedConfig] = []
    """The baseline comes first, as it does among the judges."""
    judges: list[NamedConfig] = []
    runs: dict[str, str] = {}
    """To be examined in place of fresh ones."""
    held_out: dict[str, str] = {}
    """The essays that a sweep may use, in its order."""
    gold: dict[str, list[GoldItem]] | None = None
    """Pairs that share an opening are one piece of evidence."""
    dimension: str
    rubric_hash: str
    workspace: str

    def on_essays(self, lab: Lab, ids: Iterable[str], writers: Sequence[Candidate], scorer: Scorer) -> Eval:
        """An eval of writers, in which each essay's id is its group."""
        cuts = chosen_cuts(lab, ids, (), include_stale=True)
        evaluation = writer_eval(lab, cuts, writers, [scorer], workspace=self.workspace)
        evaluation.samples = [replace(sample, group=sample.id) for sample in evaluation.samples]
        return evaluation

    def gold_samples(self, groups: Iterable[str], rubric: Rubric) -> list[Sample]:
        return [
            Sample(
                item.pair.model_copy(update={"rubric": rubric.text}),
                {"A": "1", "B": "2"}.get(item.right, "tie"),
                id=f"{group}-{number}",
                group=group,
                row={"label": item.label},
            )
            for group in groups
            for number, item in enumerate((self.gold or {})[group])
        ]


@dataclass
class EssayAdapter(TaskAdapter):
    work: EssayAssignment
    blind: Judge
    investigator: Investigator
    rival: SingleShot
    """Writes the texts that a judge is to tell from the originals."""
    samples_of_a_fork: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rubric = rubric_named(self.lab.project, self.work.dimension)
        self._against_original = AgainstOriginal(self.lab, self.blind, self._rubric, self.work.workspace)
        self._collected: list[TracedRun] = []
        self._rival_texts: dict[str, Result] = {}

    async def collect(self) -> list[TracedRun]:
        for run_id in self.work.runs:
            self._take(run_id, to_investigate=True)
        if not self.work.runs:
            await self._make_fresh_runs()
        return sorted(self._collected, key=lambda traced: traced.role)

    def add_remedy(self, idea: Idea, flag: Flag) -> None:
        add_remedy(self.lab, idea, flag.kind, flag.step or "")

    async def investigate(self, inputs: Mapping[TracedRun, InvestigatorInput]) -> list[Idea | Discarded]:
        """One investigator for each run. A run and its replay share one."""
        distinct = {traced.content_hash: given for traced, given in inputs.items()}
        children = (self.run.child(f"investigate/{key[:12]}", self.investigator, one) for key, one in distinct.items())
        reports = dict(zip(distinct, await self.run.gather(map(self.run.optional, children)), strict=True))
        proposals: list[Idea | Discarded] = []
        for traced in inputs:
            report = reports[traced.content_hash]
            traced.remarks = list(filter(None, (report.downstream_use, report.cost))) if report else [NO_REPORT]
            proposals += ideas_in(self.lab, traced, report) if report else ()
        return proposals

    def apply(self, change: Change, base: TracedRun, name: str) -> Workflow[Any, Any]:
        config, knob = base.trace.config, f"{change.stage}_prompt_path"
        kind, settings = type(config.rebuild(self.lab.project)), dict(config.settings)
        if change.stage:
            if knob not in kind.model_fields or not (exchanges := at_stage(base, change.stage)):
                raise UsageError(f"{config.workflow} has no knob {knob}, so the edit needs code")
            settings[knob] = {"path": f"prompts/{name}.md", "text": change.edited(base.request(exchanges[-1]).system)}
        if isinstance(changed := restored(kind, settings, change.knobs), Judge):
            rubrics_for(self.lab, [changed], ())  # This raises if the model cannot judge in that way.
        return changed

    def trial(self, idea: Idea, change: Change) -> Trial:
        firing = {"samples": self.samples_of_a_fork, "retry_failed": self.subruns.retry_failed}
        return plan_trial(self.lab, idea, change, TrialJudge(self.blind, self._rubric), **firing)

    def held_out(self, base: TracedRun, variant: NamedConfig) -> HeldOut:
        lab, work = self.lab, self.work
        rivals = [Candidate("baseline", base.trace.config.rebuild(lab.project)), variant.candidate(lab)]
        rubric = rubric_named(lab.project, base.dimension or work.dimension)

        async def head_to_head(step: str, essays: Sequence[str]) -> Eval:
            return work.on_essays(lab, essays, rivals, HeadToHead(lab, self.blind, rubric, work.workspace))

        async def on_gold(step: str, groups: Sequence[str]) -> Eval:
            return judge_eval(lab, work.gold_samples(groups, rubric), rivals, workspace=work.workspace)

        async def on_originals(step: str, essays: Sequence[str]) -> Eval | None:
            if unwritten := [essay for essay in essays if essay not in self._rival_texts]:
                writing = work.on_essays(lab, unwritten, [Candidate("rival", self.rival)], Cost())
                await self.subruns.run(f"{step}/write", writing.jobs(wave := Wave(writing.samples, writing.candidates)))
                self._rival_texts |= {result.sample.id: result for result in writing.score(wave)}
            return self._judges_eval([self._rival_texts[essay] for essay in essays], rivals, rubric)

        if base.role is WRITERS:
            return HeldOut("held-out essay", list(work.held_out), head_to_head, _with_position_bias)
        if work.gold is not None:
            return HeldOut("gold item", list(work.gold), on_gold)
        return HeldOut("held-out essay", list(work.held_out), on_originals)

    def add_adoption(self, found: PunchList, ideas: Mapping[str, Idea]) -> None:
        for item in found.items:
            idea = ideas[item.id]
            is_no_cure = idea.is_failure and idea.trial and idea.trial.answered and not idea.trial.cured
            item.variant = variant_entry(idea.variant, item) if idea.variant and not is_no_cure else None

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
        scores = {result.run_id: result.scores[self._against_original.name].value for result in results}
        for traced in (one for one in self._collected if scores.get(one.id) is not None):
            traced.score = scores[traced.id]
            traced.feedback = f"Against the essay's real ending, a blind judge scored it {traced.score:g} of 1."

        # Every judge gets the same pair on each essay: its first complete text, as a rule a single call's.
        firsts = [next(own) for _, own in groupby(results, lambda result: result.sample.id)]
        judges = [config.candidate(lab) for config in work.judges]
        if judges and (judging := self._judges_eval(firsts, judges, self._rubric)):
            judged = await self.subruns.run("fresh/judge-variants", judging.jobs(Wave(judging.samples, judges)))
            self._take_variants(judged, judges, work.judges)

    def _judges_eval(self, texts: Sequence[Result], judges: Sequence[Candidate], rubric: Rubric) -> Eval | None:
        """On each complete text beside its original. None if there is no such text."""
        pairs = [self._against_original.pair_of(text) for text in texts if not text.failure]
        samples = [replace(one, group=one.context[0].cut.essay_id) for one in pair_samples(pairs, rubric)]
        return judge_eval(self.lab, samples, judges, workspace=self.work.workspace) if samples else None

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
