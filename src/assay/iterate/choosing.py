"""Choosing the essays, variants and runs of an iterate, and what it holds back for the sweep."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError, unknown_name
from assay.hashing import digest
from assay.iterate.assignment import Assignment, GoldItem
from assay.iterate.changes import Setup
from assay.iterate.recorded import Scope, check_flags, newest_runs, runs_named
from assay.iterate.scoring import Choice
from assay.iterate.workflow import Iterate
from assay.research.matching import words
from assay.research.workspace import VERSUS_WORKSPACE, Workspace
from assay.versus import GoldPairs, essays, read_variants, workflows
from assay.versus.completing import cuts_of
from assay.versus.dimensions import DEFAULT_DIMENSION, rubric_named
from assay.versus.openings import Cut
from assay.versus.variants import starter_file

WRITER, JUDGE = "draft_and_edit", "reflective_judge"
TOO_LONG, OVER_THE_LIMIT = "essays_too_long", "over_the_limit"

_DEFAULT_BUDGET = 4
_PREFERRED_SOURCE = "forethought"
_CHOICES: dict[str, Choice] = {"1": "A", "2": "B", "tie": "tie"}
_WORDS_BESIDE_TWO_TEXTS = 2000  # Instructions, a rubric, notes and an answer.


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
    work = Assignment(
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
        check_flags(found, settings, dimension, gold)
        work.runs = {one.id: one.trace.run.status for one in found}
        work.workspace = workspace or next(filter(None, (one.trace.workspace for one in found)), work.workspace)
        seen_ids = {one.trace.subject.get("essay_id") for one in found}
        openings = [one.opening.text for one in found if one.opening] + [one.pair.opening for one in found if one.pair]
    else:
        if not (chosen := cuts_of(lab, essays.choose(lab, essay_ids), ())):
            raise UsageError("Every essay is excluded or dropped, so there is none to make fresh runs on.")
        work.essays = {cut.essay_id: cut.hash for cut in (chosen if essay_ids else [_first_essay(pool or chosen)])}
        _add_variants(lab, work, str(settings.model), scope, budget, variants, other_models)
        seen_ids, openings = set(work.essays), []
    seen = {*map(_mark, openings), *(_mark(cut.opening.text) for cut in cuts if cut.essay_id in seen_ids)}
    unseen = _shuffled(pool, seen)
    labelled = sorted(_gold(lab, settings, gold, seen).items()) if gold else []
    work.held_out = {cut.essay_id: cut.hash for cut in unseen[:most_swept]}
    work.gold = dict(labelled[:most_swept]) if gold else None
    label = " ".join(work.essays or (run_id[:8] for run_id in work.runs))
    too_long = sorted({cut.essay_id for cut in cuts} - {cut.essay_id for cut in pool} - seen_ids)
    over = max(len(unseen) - len(work.held_out), len(labelled) - len(work.gold or ()))
    left_out = {TOO_LONG: too_long, OVER_THE_LIMIT: over}
    return Job(settings, work, label=label, origin={why: which for why, which in left_out.items() if which})


def variants_file(lab: Lab, workflow: str) -> Path:
    """Where the project keeps its variants of a workflow, and adopted fixes go."""
    return lab.project.root / "variants" / f"{workflow}.yaml"


def _add_variants(
    lab: Lab, work: Assignment, model: str, scope: Scope, budget: int | None, only: Sequence[str], others: Sequence[str]
) -> None:
    def of(workflow: str, **defaults: int) -> list[Setup]:
        file = own if (own := variants_file(lab, workflow)).is_file() else starter_file(workflow)
        listed = read_variants(lab, file, workflow, model, defaults=defaults).variants
        return [Setup.of(one.config, one.name) for one in sorted(listed, key=lambda one: not one.is_baseline)]

    if budget and scope == "judge":
        raise UsageError("--budget is the writers', so it does not apply with --scope judge.")
    writers = of(WRITER, budget=budget or _DEFAULT_BUDGET) if scope != "judge" else []
    judges = of(JUDGE) if scope != "completion" else []
    for name in only:
        if name not in (known := {setup.name for setup in writers + judges}):
            raise unknown_name("variant", name, known)
    work.writers, work.judges = (
        setups[:1] + [setup for setup in setups[1:] if setup.name in only or not only]  # The baseline always runs.
        for setups in (writers, judges)
    )
    single_shots = map(lab.identify, workflows.writers(lab, [model, *others]))
    work.single_shots = list({config.hash: Setup.of(config) for config in single_shots}.values())


def _all_cuts(lab: Lab) -> list[Cut]:
    active = [essay for essay in essays.all_essays(lab) if essay.state == "active"]
    try:
        return cuts_of(lab, active, ())
    except UsageError:
        return []


def _fitting(lab: Lab, settings: Iterate, cuts: Iterable[Cut]) -> list[Cut]:
    """An essay that a judge has no room to read twice over could only fail."""
    targets = [lab.catalog.resolve(model) for model in (settings.model, settings.judge_model or settings.model)]

    def fits(cut: Cut) -> bool:
        words = len(cut.opening.text.split()) + 2 * cut.opening.target_words + _WORDS_BESIDE_TWO_TEXTS
        return all(target.tokens_in(words) <= target.context for target in targets if target.context)

    return list(filter(fits, cuts))


def _first_essay(cuts: Sequence[Cut]) -> Cut:
    return max(cuts, key=lambda cut: (cut.essay_id.startswith(f"{_PREFERRED_SOURCE}__"), cut.opening.target_words))


def _mark(opening: str) -> str:
    """The same for every copy or revision of an essay. Writers cannot tell those apart, so they are one input."""
    return digest(words(opening) or opening)[:16]


def _shuffled(cuts: Sequence[Cut], seen: set[str]) -> list[Cut]:
    """Each unseen essay once, in an order that owes nothing to names, dates or sources, and is the same every time."""
    firsts = {_mark(cut.opening.text): cut for cut in reversed(cuts)}
    return sorted((cut for mark, cut in firsts.items() if mark not in seen), key=lambda cut: digest(cut.work))


def _gold(lab: Lab, settings: Iterate, file: str | Path, seen: set[str]) -> dict[str, list[GoldItem]]:
    items: dict[str, dict[frozenset[str], GoldItem]] = {}
    for job, _, gold in GoldPairs(lab, file, [settings.judge(lab)]).items:
        pair = job.input
        if (mark := _mark(pair.opening)) not in seen:
            item = GoldItem(label=job.label, pair=pair, right=_CHOICES[gold])
            items.setdefault(mark, {}).setdefault(frozenset([pair.a, pair.b]), item)
    return {unit: list(own.values()) for unit, own in items.items()}
