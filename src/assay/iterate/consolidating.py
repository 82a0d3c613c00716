"""From ideas, however far each has been tested, to the items of a punch list."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath
from statistics import fmean, mean

from assay.iterate.changes import Setup
from assay.iterate.ideas import Idea
from assay.iterate.memory import setting_of
from assay.iterate.results import Evidence, Impact, Item, Priority, Standing, Variant
from assay.iterate.scoring import EVEN, Measure
from assay.iterate.sweeping import Sweep
from assay.stats.sequential import confidence_sequence
from assay.text import counted

_PRIORITIES: dict[Standing, Priority] = {"confirmed": "P0", "needs_sweep": "P1", "refuted": "P2", "observation": "P3"}


def items_of(ideas: Iterable[Idea], dimension: str) -> list[Item]:
    """By priority. Within one they stay as they come, which is completions first."""
    return sorted((_item(idea, dimension) for idea in ideas), key=lambda item: item.priority)


def _item(idea: Idea, judged_on: str) -> Item:
    status, reason = _standing(idea)
    workflow, model, dimension = setting_of(idea.base, judged_on)
    sweep = idea.sweep if status == "needs_sweep" else None
    no_cure = idea.is_failure and idea.trial and idea.trial.answered and not idea.trial.mended
    return Item(
        id=idea.id,
        priority=_PRIORITIES[status],
        classification=idea.classification,
        status=status,
        problem=idea.problem,
        fix=idea.fix,
        reason=reason,
        evidence=_evidence(idea),
        impact=_impact(idea),
        risk=idea.risk,
        found_by=idea.kind or "investigator",
        workflow=workflow,
        reference=idea.base.trace.config.reference,
        model=model,
        dimension=dimension,
        change=idea.change,
        variant=_variant(idea, idea.variant) if idea.variant and not no_cure else None,
        essays_needed=sweep.shortfall if sweep and not sweep.stalled else None,
        escalated=idea.escalated,
    )


def _standing(idea: Idea) -> tuple[Standing, str]:
    escalation = " Escalated: it is inside an orchestrator that research questions share, so nothing was tried."
    trial, sweep = idea.trial, idea.sweep
    if idea.is_failure:
        return "confirmed", f"One case proves a failure of this kind.{_cured(idea)}{escalation * idea.escalated}"
    if idea.escalated:
        return "observation", escalation.strip()
    if idea.refuted_before:
        return "refuted", idea.refuted_before
    if idea.change is None:
        return "observation", "There is no change to test."
    if trial is None:
        return "observation", f"It was not tried: {idea.obstacle or 'the iterate has not come that far'}."
    if trial.lost:
        return "refuted", "It did worse on the run that suggested it."
    if not trial.survived:
        return "observation", "None of its trials could be scored, so it was not swept."
    if idea.variant is None:
        return "needs_sweep", f"Its forks did not refute it, but {idea.obstacle} before it can be swept."
    status, reason = _swept(idea, sweep) if sweep else ("needs_sweep", "The sweep has not begun.")
    return status, reason + " It was not forked, as its pair has no original to score a fork by." * trial.waived


def _cured(idea: Idea) -> str:
    if idea.trial and idea.trial.answered:
        return f" The fix cured it in {idea.trial.mended} of {counted(idea.trial.answered, 'fork')}."
    return f" The fix was not tried{f': {idea.obstacle}' if idea.obstacle else ''}." if idea.change else ""


def _swept(idea: Idea, sweep: Sweep) -> tuple[Standing, str]:
    seen = counted(len(sweep.scores), sweep.unit)
    rival = idea.base.name or f"the settings of run {idea.base.id[:8]}"
    match sweep.decision:
        case "better":
            return "confirmed", f"It beat {rival} on {seen}."
        case "worse":
            return "refuted", f"It did worse than {rival} on {seen}."
        case "not worth having":
            return "refuted", f"A gain of 10 points over {rival} is ruled out, on {seen}."
    if sweep.stalled:
        why = "the judge went by position. Try another --judge-model" if sweep.scores else "none could be scored"
        return "needs_sweep", f"The sweep was stopped after {counted(len(sweep.measures), sweep.unit)}, as {why}."
    if sweep.shortfall:
        return "needs_sweep", f"To confirm it takes at least {counted(sweep.shortfall, f'more {sweep.unit}')}."
    return "needs_sweep", f"The sweep stopped after {seen}, with {len(sweep.waiting)} left."


def _evidence(idea: Idea) -> Evidence:
    trial, swept = idea.trial, idea.sweep.measures if idea.sweep else {}
    measures = [*(trial.measures if trial else ()), *swept.values()]
    return Evidence(
        citations=idea.citations,
        forks=[fork.id for fork in trial.forks] if trial else [],
        runs=list(dict.fromkeys(run_id for measure in measures for run_id in measure.run_ids)),
        n_forks=trial.answered if trial else 0,
        n_pairs=sum(measure.score is not None for measure in measures),
        cut=trial.cut if trial and trial.measures else None,
        swept=list(swept),
    )


def _impact(idea: Idea) -> Impact:
    """From the sweep alone if there is one: the run that suggested a change flatters it."""
    impact = Impact(wasted_usd=idea.wasted_usd, expected=idea.expected)
    sweep = idea.sweep if idea.sweep and idea.sweep.scores else None
    measures: Sequence[Measure] = list(sweep.measures.values()) if sweep else idea.trial.measures if idea.trial else ()
    # A simulated stage was written for nothing, so its fork says nothing of what the real one would cost.
    if (sweep or not idea.simulation) and (extras := [m.extra_usd for m in measures if m.extra_usd is not None]):
        impact.usd_per_run = round(mean(extras), 12)
    if not (scores := [measure.score for measure in measures if measure.score is not None]):
        return impact
    impact.basis, impact.n = "sweep" if sweep else "forks", len(scores)
    low, high = confidence_sequence(scores, 1 - 2 * sweep.alpha) if sweep else (0, 1)
    if idea.is_about_a_judge:
        impact.accuracy_gain, low, high = (2 * (score - EVEN) for score in (fmean(scores), low, high))
    else:
        impact.win_rate = fmean(scores)
    impact.ci = (low, high) if sweep else None
    return impact


def _variant(idea: Idea, setup: Setup) -> Variant:
    """Whole, so that it is what was tested wherever it is put. Only the model is left to `--model`."""
    entry, files = {"name": setup.name, "description": " ".join(idea.fix.split())}, {}
    for knob, value in setup.settings.items():
        if isinstance(value, dict) and value.keys() == {"path", "text"}:
            own = PurePath(value["path"]).stem == setup.name
            entry[knob] = f"prompts/{setup.name}{'' if own else '_' + knob.removesuffix('_prompt_path')}.md"
            files[entry[knob]] = value["text"] + "\n"
        elif knob != "model" or value != idea.base.trace.config.model:
            entry[knob] = value
    return Variant(entry=entry, files=files)
