"""An iterate's scope, its punch list, and the adoption of a fix."""

import os
import shlex
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from assay.engine.workflows.jobs import Job
from assay.iterate.adopting import Adoption
from assay.iterate.choosing import OVER_THE_LIMIT, TOO_LONG
from assay.iterate.estimating import Outlook
from assay.iterate.results import Impact, Item, PunchList
from assay.iterate.wording import start_of
from assay.money import dollars
from assay.text import counted
from assay.views.formats import share_range, show_page
from assay.views.output import Output, percent
from assay.views.page import Page, Section

_MOST_CITATIONS = 3
_MOST_CUTS = 3


def show_scope(output: Output, job: Job, expected: Outlook, *, done: bool) -> None:
    settings, work = dict(job.workflow), job.input
    budgets = {setup.settings.get("budget", 4) for setup in work.writers}
    fresh = f"{counted(expected.n_fresh, 'fresh run')} on {', '.join(work.essays)}"
    scope = [
        f"iterate with {settings['model']}: "
        + (counted(len(work.runs), "recorded run") if work.runs else fresh)
        + "".join(f" at budget {budget}" for budget in budgets if len(budgets) == 1),
        counted(expected.n_investigated, "investigator"),
        f"at most {counted(settings['max_forks'], 'fork')} of {counted(settings['samples'], 'sample')}",
        f"{counted(len(work.held_out), 'essay')} held out"
        + ("" if work.gold is None else f" and {counted(len(work.gold), 'gold item')}"),
    ]
    before, sweep = expected.before_the_sweep.usd, expected.full_sweep.usd
    unpriced = sorted({target.name for target in expected.targets if target.price is None})
    if done:
        cost = "already done"
    elif before is None or sweep is None:
        cost = f"no estimate, as the price of {', '.join(unpriced)} is unknown" if unpriced else "no estimate"
    else:
        cost = f"estimate {dollars(before)}" + (f", and {dollars(sweep)} more for a full sweep" if sweep else "")
    output.say(f"[plan] {', '.join(scope)}; {cost}", "bold")
    if too_long := job.origin.get(TOO_LONG):
        output.say(f"[note] Left out as too long for the model's context: {counted(len(too_long), 'essay')}.", "yellow")


def show_punch_list(output: Output, found: PunchList, job: Job, run_id: str, file: Path | None) -> None:
    items = [Section(_heading(item), notes=list(_about(item))) for item in found.items]
    if found.finished and not items:
        items = [
            Section("Nothing to fix", notes=["No detector raised a flag, and no investigator's finding was kept."])
        ]
    sections = [_examined(found), *items, *_discarded(found), *_next(found, job, run_id)]
    page = Page(f"Punch list of iterate {run_id[:8]}", sections)
    show_page(output, page)
    output.say()
    if file:
        show_page(output, page, file)


def show_adoption(output: Output, adoption: Adoption, *, dry_run: bool) -> None:
    item, file = adoption.item, os.path.relpath(adoption.file)
    if item.status != "confirmed":
        output.warn(f"[note] This fix is not confirmed. {item.reason}")
    for path, text in adoption.writes.items():
        output.say(f"{'Would write' if dry_run else 'Wrote'} {os.path.relpath(path)}" + f":\n{text}" * dry_run)
    if not adoption.writes:
        output.say(f"{file} has the variant {adoption.name} already.")
    command = shlex.join(
        ["assay", "versus", "fan-out", file, "--workflow", item.reference, "--model", item.model or "MODEL"]
    )
    if not dry_run:
        output.say(f"To run it: {command} --variant {adoption.name}", "dim")
    written = [os.path.relpath(path) for path in adoption.writes]
    output.document({"name": adoption.name, "file": file, "files": written, "status": item.status})


def _heading(item: Item) -> str:
    kind = item.classification.replace("_", " ")
    return f"{item.priority} · {item.id[:8]} · {item.workflow} · {kind} · {item.status.replace('_', ' ')}"


def _about(item: Item) -> Iterator[str]:
    evidence, change = item.evidence, item.change
    yield f"Problem: {item.problem}"
    for one in evidence.citations[:_MOST_CITATIONS]:
        place = f"exchange {one.exchange_id[:8]}, {one.step}" if one.exchange_id else f"run {one.run_id[:8]}"
        yield f"Seen in {place}" + (f": “{start_of(one.quotation)}”" if one.quotation else "")
    if (more := len(evidence.citations) - _MOST_CITATIONS) > 0:
        yield f"Seen in {more} more, which --json lists."
    yield f"Fix: {item.fix}"
    if change and change.stage:
        edits = [f"{verb} “{text}”" for verb, text in (("remove", change.remove), ("add", change.add)) if text]
        yield f"In the instructions of {change.stage}: {', and '.join(edits)}"
    elif change and change.knobs:
        yield "Knobs: " + ", ".join(f"{knob}={value}" for knob, value in change.knobs.items())
    forks = f" Forks: {', '.join(fork[:8] for fork in evidence.forks)}." if evidence.forks else ""
    yield f"Evidence (n={counted(evidence.n_forks, 'fork')}, {counted(evidence.n_pairs, 'pair')}): {item.reason}{forks}"
    if evidence.cut is not None:
        passages = [f"“{start_of(passage)}”" for passage in evidence.cut[:_MOST_CUTS]]
        more = len(evidence.cut) - _MOST_CUTS
        yield "Cut to make room: " + ("; ".join(passages) or "nothing") + f"; and {more} more" * (more > 0)
    if impact := "; ".join(impact_of(item.impact)):
        yield f"Impact: {impact}"
    if item.risk:
        yield f"Risk: {item.risk}"
    if item.variant and item.status != "refuted":
        yield f"Adopt it with: assay adopt {item.id[:8]}"


def impact_of(impact: Impact) -> Iterator[str]:
    if impact.basis:
        judging = impact.accuracy_gain is not None
        figure = (
            f"accuracy {percent(impact.accuracy_gain, signed=True)}" if judging else f"wins {percent(impact.win_rate)}"
        )
        interval = f"{share_range(impact.ci, signed=judging)}, " if impact.ci else ""
        where = "in the sweep" if impact.basis == "sweep" else "where it was found"
        yield f"{figure} ({interval}n={impact.n}, {where})"
    if impact.usd_per_run is not None:
        yield _difference(impact.usd_per_run)
    if impact.wasted_usd:
        yield f"{dollars(impact.wasted_usd)} bought nothing"
    if impact.expected and impact.basis != "sweep":
        yield f"the investigator expects: {impact.expected}"


def _difference(usd: Decimal) -> str:
    return f"{dollars(abs(usd))} {'more' if usd > 0 else 'less'} a run" if usd else "the same cost"


def _examined(found: PunchList) -> Section:
    rows = [
        (run.id[:8], run.variant or "–", dollars(run.full_cost_usd), percent(run.score), run.flags, run.label)
        for run in found.examined
    ]
    remarks = [f"{run.id[:8]}: {remark}" for run in found.examined for remark in run.remarks]
    legend = "A writer's score is against the original, and a judge's is how often it chose the original, on one pair."
    return Section("Runs examined", ["run", "variant", ">cost", ">score", ">flags", "what"], rows, [legend, *remarks])


def _discarded(found: PunchList) -> Iterator[Section]:
    if found.discarded:
        notes = [f"{one.run_id[:8]}: “{start_of(one.problem, 80)}”, because {one.reason}." for one in found.discarded]
        yield Section(f"{counted(len(notes), 'finding')} dropped", notes=notes)


def _next(found: PunchList, job: Job, run_id: str) -> Iterator[Section]:
    if not found.finished:
        yield Section("This list is not finished", notes=[f"To carry on: assay resume {run_id[:8]}"])
    elif needed := [item.essays_needed for item in found.items if item.essays_needed]:
        # Without these flags, new essays or runs could change what is examined, and so what is found.
        same = [f"--essay {essay}" for essay in job.input.essays] + [f"--run {run[:8]}" for run in job.input.runs]
        where = "with `assay versus add`" + ", or to the gold file" * (job.input.gold is not None)
        advice = f"Add at least {min(needed)} more {where}"
        if left_out := job.origin.get(OVER_THE_LIMIT):
            advice = f"It takes at least {min(needed)} more, and --limit left out {left_out}. Raise that"
        again = f"and run this again with {' '.join(same)}. What is done is not paid for again."
        yield Section("To finish the sweep", notes=[f"{advice}, {again}"])
