"""The iterate on essays: its estimate, and the choice of what it examines and what it holds out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from assay.engine.lab import Lab
from assay.engine.planning.estimates import Estimate
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import UsageError, unknown_name
from assay.evals.scoring.scores import Cost
from assay.hashing import digest
from assay.iterate.changes import NamedConfig
from assay.iterate.experiments import fewest_groups
from assay.iterate.investigator import InvestigatorInput
from assay.iterate.planning import OVER_THE_LIMIT, Outlook
from assay.iterate.punch_lists import PunchList
from assay.iterate.traces import TracedRun
from assay.money import ZERO
from assay.research.workspace import VERSUS_WORKSPACE, Workspace
from assay.text import counted, folded, split_words
from assay.versus import essays, workflows
from assay.versus.essays import Cut, chosen_cuts, cuts_of
from assay.versus.iterate.adoption import variants_file
from assay.versus.iterate.assignments import EssayAssignment, EssaySettings, GoldItem
from assay.versus.iterate.loop import EssayLoop
from assay.versus.iterate.memory import Memory
from assay.versus.iterate.runs import Scope, newest_runs, opening_of, pair_of, runs_named
from assay.versus.judges.judge import DEFAULT_DIMENSION, BlindPair, EssayRubric, Judge, rubric_named
from assay.versus.pairs import Pair, PairedText, blind
from assay.versus.reporting.calibration import gold_samples
from assay.versus.workflows import read_variants, starter_file
from assay.versus.writers.drafts import SingleShot

TOO_LONG = "essays_too_long"

_DEFAULT_BUDGET = 4
_WORDS_BESIDE_TWO_TEXTS = 2000  # Instructions, a rubric, notes and an answer.


class Iterate(EssaySettings):
    async def execute(self, run: Run, assignment: EssayAssignment) -> PunchList:
        memory = Memory.model_validate(await run.step("memory", lambda: Memory.recall(Lab.of(run), run.id)))
        return await EssayLoop(run, assignment, self, memory).carry_out()

    def estimate(self, outlook: Outlook, assignment: EssayAssignment) -> None:
        lab, work, judge = outlook.batch.lab, assignment, self.judge(outlook.batch.lab)
        stand_ins = partial(_price_stand_ins, outlook, rubric_named(lab.project, work.dimension))
        if work.runs:
            reused = [TracedRun(lab.trace(run_id)) for run_id in work.runs]
            baselines = list(filter(None, (one.workflow(lab) for one in reused if opening_of(one) or pair_of(one))))
            found_on = _cuts(lab, filter(None, (one.trace.subject.get("essay_id") for one in reused)))
            what, n_investigated = counted(len(reused), "recorded run"), len(reused)
        else:
            writers, judges = ([config.build(lab) for config in own] for own in (work.writers, work.judges))
            baselines, found_on = writers[:1] + judges[:1], _cuts(lab, work.essays)
            writing = [config.candidate(lab) for config in work.single_shots + work.writers]
            outlook.before_the_sweep += outlook.price(work.on_essays(lab, work.essays, writing, Cost()))
            outlook.before_the_sweep += stand_ins([judge], found_on).times(len(writing)) + stand_ins(judges, found_on)
            budgets = {config.settings.get("budget", _DEFAULT_BUDGET) for config in work.writers}
            n_fresh = (2 * len(writing) + len(judges)) * len(found_on)
            what = f"{counted(n_fresh, 'fresh run')} on {', '.join(work.essays)}"
            what += f" at budget {budgets.pop()}" if len(budgets) == 1 else ""
            n_investigated = len(writers + judges) * len(found_on)

        def sweep(baseline: Workflow[Any, Any]) -> Estimate:
            gold = work.gold if isinstance(baseline, Judge) else None
            if not self.max_forks or len(work.held_out if gold is None else gold) < fewest_groups(self.alpha):
                return Estimate(ZERO)
            if gold:
                pairs = (item.pair for items in gold.values() for item in items)
                return stand_ins([baseline], pairs).times(self.max_forks + 1)
            rivals = stand_ins([baseline], held_out := _cuts(lab, work.held_out)).times(self.max_forks + 1)
            if isinstance(baseline, Judge):
                return rivals + stand_ins([SingleShot(model=self.model)], held_out)
            return rivals + stand_ins([judge], held_out).times(self.max_forks)

        investigation = outlook.price([Job(self.investigator, InvestigatorInput(run_id=""))])
        fork = _costliest(stand_ins([one], found_on[:1]) for one in baselines) + stand_ins([judge], found_on[:1])
        outlook.before_the_sweep += investigation.times(n_investigated) + fork.times(self.max_forks * self.samples)
        outlook.full_sweep = _costliest(map(sweep, baselines))
        outlook.scope = [
            what,
            counted(n_investigated, "investigator"),
            f"at most {counted(self.max_forks, 'fork')} of {counted(self.samples, 'sample')}",
            f"{counted(len(work.held_out), 'essay')} held out"
            + ("" if work.gold is None else f" and {counted(len(work.gold), 'gold item')}"),
        ]


def _price_stand_ins(
    outlook: Outlook, rubric: EssayRubric, flows: Sequence[Workflow[Any, Any]], inputs: Iterable[Cut | BlindPair]
) -> Estimate:
    """Jobs that are never run. On an essay, the original takes the place of each text that is not yet written."""
    jobs = []
    for given, flow in product(inputs, flows):
        if isinstance(given, Cut) and isinstance(flow, Judge):
            original = PairedText.original(given)
            jobs.append(Job(flow, blind(Pair(given, original, original), rubric)))
        else:
            jobs.append(Job(flow, given.opening if isinstance(given, Cut) else given))
    return outlook.price(replace(job, subject={"stand_in": True}) for job in jobs)


def _cuts(lab: Lab, essay_ids: Iterable[str]) -> list[Cut]:
    return chosen_cuts(lab, named, (), include_stale=True) if (named := list(essay_ids)) else []


def iterate_job(
    lab: Lab,
    settings: Iterate,
    *,
    reuse: bool = False,
    run_ids: Sequence[str] = (),
    essay_ids: Sequence[str] = (),
    scope: Scope = "both",
    budget: int | None = None,
    variants: Sequence[str] = (),
    other_models: Sequence[str] = (),
    dimension: str | None = None,
    gold: str | Path | None = None,
    most_swept: int | None = None,
    workspace: str | None = None,
) -> Job:
    """Plan and execute this like any other job, and then read its `punch_list`."""
    if gold and scope == "completion":
        raise UsageError("--gold is a yardstick for judges, so it does not apply with --scope completion.")
    work = EssayAssignment(
        dimension=dimension or DEFAULT_DIMENSION,
        rubric_hash=rubric_named(lab.project, dimension or DEFAULT_DIMENSION).hash,
        workspace=Workspace(lab, workspace or VERSUS_WORKSPACE).name,
    )
    cuts = _all_cuts(lab)
    pool = _fitting(lab, settings, cuts)
    if reuse or run_ids:
        fresh_only = {"--budget": budget, "--variant": variants, "--also-model": other_models}
        fresh_only["--essay"] = essay_ids if run_ids else ()  # With --reuse, it says whose runs to take.
        if flag := next((flag for flag, given in fresh_only.items() if given), None):
            raise UsageError(f"{flag} shapes fresh runs, so it does not apply with --{'run' if run_ids else 'reuse'}.")
        found = runs_named(lab, run_ids, scope) if run_ids else newest_runs(lab, scope, essay_ids, workspace, dimension)
        _check_flags(found, settings, dimension, gold)
        work.runs = {one.id: one.trace.run.status for one in found}
        work.workspace = workspace or next(filter(None, (one.trace.workspace for one in found)), work.workspace)
        seen_ids = {one.trace.subject.get("essay_id") for one in found}
        openings = [opening.text for opening in map(opening_of, found) if opening]
        openings += [pair.opening for pair in map(pair_of, found) if pair]
    else:
        if not (chosen := list(cuts_of(lab, essays.choose(lab, essay_ids), ()))):
            raise UsageError("Every essay is excluded or dropped, so there is none to make fresh runs on.")
        best = max(pool or chosen, key=lambda cut: (cut.essay_id.startswith("forethought__"), cut.opening.target_words))
        work.essays = {cut.essay_id: cut.hash for cut in (chosen if essay_ids else [best])}
        _add_variants(lab, work, str(settings.model), scope, budget, variants, other_models)
        seen_ids, openings = set(work.essays), []
    seen = set(map(_opening_hash, openings + [cut.opening.text for cut in cuts if cut.essay_id in seen_ids]))
    unseen = _shuffled(pool, seen)
    labelled = sorted(_gold(lab, gold, seen).items()) if gold else []
    work.held_out = {cut.essay_id: cut.hash for cut in unseen[:most_swept]}
    work.gold = dict(labelled[:most_swept]) if gold else None
    label = " ".join(work.essays or (run_id[:8] for run_id in work.runs))
    too_long = sorted({cut.essay_id for cut in cuts} - {cut.essay_id for cut in pool} - seen_ids)
    over = max(len(unseen) - len(work.held_out), len(labelled) - len(work.gold or ()))
    left_out = {TOO_LONG: too_long, OVER_THE_LIMIT: over}
    return Job(settings, work, label=label, origin={why: which for why, which in left_out.items() if which})


def _check_flags(found: Sequence[TracedRun], settings: Iterate, dimension: str | None, gold: str | Path | None) -> None:
    if gold and not any(pair_of(one) for one in found):
        raise UsageError("--gold is a yardstick for judges, and none of these runs is a judge's.")
    if any(opening_of(one) for one in found):
        return
    if settings.judge_model:
        raise UsageError("--judge-model judges the writers, and none of these runs is a writer's.")
    if dimension and not any(pair_of(one) and one.trace.subject.get("dimension") in {None, dimension} for one in found):
        raise UsageError(f"--dimension does not apply: none of these runs is a writer's, or judges {dimension}.")


def _add_variants(
    lab: Lab,
    work: EssayAssignment,
    model: str,
    scope: Scope,
    budget: int | None,
    only: Sequence[str],
    others: Sequence[str],
) -> None:
    def of(workflow: str, **defaults: int) -> list[NamedConfig]:
        file = own if (own := variants_file(lab, workflow)).is_file() else starter_file(workflow)
        listed = read_variants(lab, file, workflow, model, defaults=defaults).variants
        return [NamedConfig.of(one.config, one.name) for one in sorted(listed, key=lambda one: not one.is_baseline)]

    if budget and scope == "judge":
        raise UsageError("--budget is the writers', so it does not apply with --scope judge.")
    writers = of("draft_and_edit", budget=budget or _DEFAULT_BUDGET) if scope != "judge" else []
    judges = of("reflective_judge") if scope != "completion" else []
    for name in only:
        if name not in (known := {config.name for config in writers + judges}):
            raise unknown_name("variant", name, known)
    work.writers, work.judges = (
        configs[:1] + [config for config in configs[1:] if config.name in only or not only]  # The baseline always runs.
        for configs in (writers, judges)
    )
    single_shots = map(lab.identify, workflows.writers(lab, [model, *others]))
    work.single_shots = list({config.hash: NamedConfig.of(config) for config in single_shots}.values())


def _all_cuts(lab: Lab) -> list[Cut]:
    active = [essay for essay in essays.all_essays(lab) if essay.state == "active"]
    try:
        return list(cuts_of(lab, active, ()))
    except UsageError:
        return []


def _fitting(lab: Lab, settings: Iterate, cuts: Iterable[Cut]) -> list[Cut]:
    """An essay that a judge has no room to read twice over could only fail."""
    targets = [lab.catalog.resolve(model) for model in (settings.model, settings.judge_model or settings.model)]

    def fits(cut: Cut) -> bool:
        words = len(split_words(cut.opening.text)) + 2 * cut.opening.target_words + _WORDS_BESIDE_TWO_TEXTS
        return all(target.tokens_in(words) <= target.context for target in targets if target.context)

    return list(filter(fits, cuts))


def _opening_hash(opening: str) -> str:
    """The same for every copy or revision of an essay. Writers cannot tell those apart, so they are one input."""
    # Stored iterates hold this hash, so it keeps its own way of splitting a text, whatever `words` comes to do.
    pieces = re.findall(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+", folded(opening))
    return digest(pieces or opening)[:16]


def _shuffled(cuts: Sequence[Cut], seen: set[str]) -> list[Cut]:
    """Each unseen essay once, in an order that owes nothing to names, dates or sources, and is the same every time."""
    firsts = {_opening_hash(cut.opening.text): cut for cut in reversed(cuts)}
    return sorted((cut for opening, cut in firsts.items() if opening not in seen), key=lambda cut: digest(cut.work))


def _gold(lab: Lab, file: str | Path, seen: set[str]) -> dict[str, list[GoldItem]]:
    """By opening, each distinct pair. An opening on which ideas are looked for is left out."""
    items: dict[str, dict[frozenset[str], GoldItem]] = {}
    for sample in gold_samples(file, rubric_named(lab.project, DEFAULT_DIMENSION)):
        pair, right = sample.input, {"1": "A", "2": "B"}.get(sample.target, "tie")
        if (opening := _opening_hash(pair.opening)) not in seen:
            item = GoldItem.model_validate({"label": sample.row["label"], "pair": pair, "right": right})
            items.setdefault(opening, {}).setdefault(frozenset([pair.a, pair.b]), item)
    return {opening: list(own.values()) for opening, own in items.items()}


def _costliest(estimates: Iterable[Estimate]) -> Estimate:
    return max(estimates, key=lambda one: (one.usd is None, one.at_least), default=Estimate(ZERO))
