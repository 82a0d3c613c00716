"""The usual cure for each flag, and how a change is tried on the one run that suggested it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.prompts import prompts_beside
from assay.engine.workflows.workflow import restored
from assay.errors import UsageError, unknown_name
from assay.evals.candidates import Candidate, Outputs
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.evals.scoring.judges import HeadToHeadJudge
from assay.evals.scoring.scores import Cost, Question, Result, Score, Scorer
from assay.forks import Edit, Overrides, plan_firing
from assay.forks.differences import cuts
from assay.iterate.changes import Change, NamedConfig, Simulation, typed, unified_diff
from assay.iterate.editing import check_requests
from assay.iterate.experiments import Trial
from assay.iterate.ideas import Idea
from assay.iterate.traces import TracedRun, first_copy
from assay.llm.messages import Outcome
from assay.llm.models import Model
from assay.versus.iterate.runs import (
    SHARED_WITH_RESEARCH,
    at_stage,
    is_research,
    opening_of,
    original_in,
    pair_of,
    stage_of,
)
from assay.versus.judges.judge import BlindPair, EssayRubric, Judge
from assay.versus.records import text_hash
from assay.versus.scorers import Accuracy, share_of
from assay.versus.tasks import COMPLETION
from assay.versus.workflows import rubrics_for

_SPECIALITIES = ("structure", "citation", "voice", "length")
_INSTRUCTIONS = {
    "empty_output": "keep_to_the_form",
    "unparsed_output": "keep_to_the_form",
    "source_speculation": "keep_to_the_texts",
    "ignored_research": "use_the_research",
    "length_miss": "meet_the_length",
}


def add_remedy(lab: Lab, idea: Idea, kind: str, step: str) -> None:
    """Gives a detector's idea the change that usually cures it."""
    idea.stage = stage_of(step)
    if is_research(step):
        idea.stage, idea.escalated = f"research/{idea.stage}", SHARED_WITH_RESEARCH
    elif step:
        idea.change = _remedy(lab, idea.found_in, kind, step)


def _remedy(lab: Lab, traced: TracedRun, kind: str, step: str) -> Change | None:
    stage = stage_of(step)
    if kind in _INSTRUCTIONS:
        return Change(stage=stage, add=prompts_beside(__file__)(_INSTRUCTIONS[kind]))
    knobs = dict(traced.workflow(lab) or {})
    if kind == "truncation":
        own = (f"{stage}_model", f"{stage}er_model", f"{stage}or_model", "model")  # As in reader and reflector.
        model = Model(traced.steps[step].model, max_tokens=_more_tokens(traced, step))
        as_it_was = {"research_model": str(knobs["model"])} if knobs.get("research_model", "") is None else {}
        return next((Change(knobs={knob: str(model), **as_it_was}) for knob in own if knob in knobs), None)
    if kind == "undone_edit" and knobs.get("with_arbiter") is False:
        return Change(knobs={"with_arbiter": "true"})
    if kind == "duplicate_critiques" and knobs.get("critic_roles") == ():
        roles = _SPECIALITIES[: knobs["n_critics"]]
        fewer = {"n_critics": str(len(roles))} if len(roles) < knobs["n_critics"] else {}
        return Change(knobs={"critic_roles": ",".join(roles), **fewer})
    return None


def make_variant(lab: Lab, idea: Idea, change: Change) -> None:
    """Gives the idea its base's configuration with the change, and the diff. If no knob can make it, this raises."""
    config, knob = idea.base.trace.config, f"{change.stage}_prompt_path"
    if change.design:
        raise UsageError(f"no knob of {config.workflow} does this, so it needs code")
    name = f"{change.stage or min(change.knobs, default='fix').removeprefix('with_')}_{idea.id[:6]}"
    before, settings = config.rebuild(lab.project), dict(config.settings)
    old, new = {own: typed(value) for own, value in before if own in change.knobs}, dict(change.knobs)
    if change.stage:
        if knob not in type(before).model_fields or not (exchanges := at_stage(idea.base, change.stage)):
            raise UsageError(f"{config.workflow} has no knob {knob}, so the edit needs code")
        old[knob] = idea.base.request(exchanges[-1]).system
        new[knob] = change.edited(old[knob])
        settings[knob] = {"path": f"prompts/{name}.md", "text": new[knob]}
    if isinstance(after := restored(type(before), settings, change.knobs), Judge):
        rubrics_for(lab, [after], ())  # This raises if the model cannot judge in that way.
    if (made := lab.identify(after)).settings_hash == lab.identify(before).settings_hash:
        raise UsageError("it changes nothing")
    check_requests(before, after, lab.job_of(idea.base.id, before).input)
    idea.variant, idea.diff = NamedConfig.of(made, name), unified_diff(old, new)


class TrialJudge(HeadToHeadJudge):
    """Compares two continuations blind. Neither need be a contestant's, so no judgment is stored."""

    name = "head_to_head"

    def __init__(self, judge: Judge, rubric: EssayRubric) -> None:
        self.workflow, self._rubric = judge, rubric

    def score(self, result: Result) -> Score | Question:
        try:  # A branch has no task to clean its output.
            result.output = COMPLETION.accept(result.output)
        except ValueError:
            result.output = ""
        return super().score(result)

    def question(self, result: Result, baseline: Result) -> Question:
        opening, (a, b) = result.sample.input, sorted([result.output, baseline.output], key=text_hash)
        pair = BlindPair(rubric=self._rubric.text, title=opening.title, opening=opening.text, a=a, b=b)
        label = f"{result.run_id:.8} vs {result.sample.context:.8} on {self._rubric.dimension} by"
        return Question(Job(self.workflow, pair, label=label), lambda output: share_of(output, is_a=a == result.output))


@dataclass(eq=False)
class _RunTrial(Trial):
    """The baseline is the recorded output of one run, which is not run again."""

    idea: Idea = field(kw_only=True)
    base: TracedRun = field(kw_only=True)

    def record(self, evaluation: Eval, results: Sequence[Result]) -> None:
        base, changed = self.base.trace, results[1::2]
        for result in results[::2]:
            result.run_id, result.cost_usd = base.run.id, None if base.run.error else base.run.full_cost
        super().record(evaluation, results)
        if self.idea.is_failure:  # All that matters is whether it is cured.
            self.scores = [replace(score, gain=None) for score in self.scores]
            exchanges = (exchange for one in changed if (trace := one.trace) for exchange in trace.exchanges)
            self.cured = sum(bool(one.replaced) and one.outcome is Outcome.COMPLETE for one in exchanges)
        if opening_of(self.base):
            texts = [(base.output, one.output) for one in changed if base.output and one.output and not one.failure]
        else:
            texts = [(self.firing.original.text, fork.text) for fork in self.answered if self.firing]
        self.cut = list(dict.fromkeys(passage for pair in texts for passage in cuts(*pair)))


def plan_trial(lab: Lab, idea: Idea, change: Change, judge: TrialJudge, **firing: Any) -> Trial:
    """By forks if one can show the change, and otherwise by one run of the variant. `firing` is for `plan_firing`."""
    traced, plan = idea.found_in, None
    given, workflow = opening_of(traced) or pair_of(traced), traced.workflow(lab)
    if not (given and workflow):
        raise UsageError("only a writer or a judge whose code is at hand can be run on and compared")
    if pair_of(traced) and not (idea.is_failure or original_in(traced.trace.subject)):
        if not idea.variant:
            raise UsageError(f"its pair has no original to score a fork by, and {idea.obstacle}")
        idea.obstacle = "its pair has no original to score a fork by"
        return Trial(None)
    if fork := _fork(idea, change):
        # Samples belong to an exchange, so those of a replay's own would be paid for again.
        exchange = first_copy(lab, traced)[1].steps.get(fork[0].step, fork[0])
        plan = plan_firing(lab, exchange.id, fork[1], **firing)
    elif idea.variant:
        traced, workflow = idea.base, idea.variant.build(lab)
    else:
        raise UsageError(idea.obstacle)

    def rerun(job: Job, _: Sample) -> Job:
        return replace(lab.job_of(traced.id, job.workflow), staged=True, branch=None, origin={})

    row = {"recorded": (traced.trace.output or "") if traced.trace.run.settled else None}
    sample = Sample(given, original_in(traced.trace.subject), id=traced.id, group=traced.id, row=row, context=traced.id)
    candidates = [Candidate("baseline", Outputs("recorded")), Candidate("changed", workflow)]
    scorer: Scorer = Cost() if idea.is_failure else Accuracy() if pair_of(traced) else judge
    evaluation = Eval(lab, "trial", [sample], candidates, [scorer], prepare=rerun)
    return _RunTrial(evaluation, plan, idea=idea, base=traced)


def _fork(idea: Idea, change: Change) -> tuple[Exchange, Overrides] | None:
    traced, cited = idea.found_in, idea.citations[0].step or ""
    if idea.flag and idea.flag.kind == "truncation":
        return traced.steps[cited], Overrides(max_tokens=_more_tokens(traced, cited))
    if change.stage:
        if not (of_the_stage := at_stage(traced, change.stage)):
            raise UsageError(f"the run has no stage '{change.stage}'")
        exchange = next((one for one in of_the_stage if one.step == cited), of_the_stage[-1])
        return exchange, Overrides(system_prompt=change.edited(traced.request(exchange).system))
    if idea.simulation:
        if idea.simulation.step not in traced.steps:
            raise unknown_name("step", idea.simulation.step, traced.steps)
        exchange = traced.steps[idea.simulation.step]
        return exchange, Overrides(edits=_simulated(traced.request(exchange).messages[0].text, idea.simulation))
    return None


def _simulated(given: str, simulation: Simulation) -> list[Edit]:
    """The proposed stage's output goes where the blocks that it replaces were, or else before the last paragraph."""
    if not (tag := re.escape(simulation.instead_of.strip("<>/ "))):
        question = given.rpartition("\n\n")[2]
        if not (question and simulation.text.strip()):
            raise UsageError("its simulation changes nothing")
        return [Edit(find=question, replace=f"{simulation.text}\n\n{question}", where="messages")]
    blocks = dict.fromkeys(re.findall(rf"^<{tag}\b[^>\n]*>\n.*?</{tag}>", given, re.DOTALL | re.MULTILINE))
    if not blocks:
        raise UsageError(f"the input of {simulation.step} has no <{simulation.instead_of}> block")
    return [Edit(find=block, replace="" if n else simulation.text, where="messages") for n, block in enumerate(blocks)]


def _more_tokens(traced: TracedRun, step: str) -> int:
    return 2 * (traced.recorded(traced.steps[step]).settings.max_tokens or 1000)
