"""What the detectors found, an iterate's scope and punch list, and the adoption of a fix."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Trace, cost_with_subruns
from assay.engine.workflows.jobs import Job
from assay.evals.batches import Batch
from assay.evals.reporting.wording import Scale
from assay.iterate.adoption import Adoption
from assay.iterate.changes import unified_diff
from assay.iterate.confirmation import MOST_ROWS
from assay.iterate.detectors import Diagnosis
from assay.iterate.evals import NOTHING_TO_IMPROVE
from assay.iterate.loop import NO_REPORT
from assay.iterate.planning import OVER_THE_LIMIT, Outlook
from assay.iterate.proposers import FROM_PYTHON
from assay.iterate.punch_lists import Impact, Item, PunchList, SearchEnd, SearchRecord
from assay.iterate.traces import start_of
from assay.money import dollars
from assay.text import counted
from assay.versus.iterate.workflow import TOO_LONG
from assay.views.formats import number, percent, share_range, show_page
from assay.views.output import Output
from assay.views.page import Badge, Inline, PageLink, PageSection, Paragraph, ResultPage
from assay.views.traces import run_document

_Linker = Callable[[str], PageLink]

_MOST_CITATIONS = 3
_MOST_CUTS = 3
_ESSAY_SCORES = (
    "A writer's score is against the original, and a judge's is how often it chose the original, on one pair."
)
_EVAL_SCORES = "These are the baseline's first runs on the search rows, which the detectors looked at."
_TO_SEARCH_FURTHER: dict[SearchEnd, str] = {
    "rounds": "More --rounds may find a better change.",
    "runs": "A higher --max-runs may find a better change.",
    "ideas": "The last round brought no new change, so try another --investigator-model or --proposer.",
    "failures": "The search found no more failures, so a better change would take more rows.",
}


def show_diagnosis(output: Output, diagnosis: Diagnosis) -> None:
    run = diagnosis.run
    lines = [Paragraph([f"Run {run.id}: {run.label}"], "bold")]
    for flag in diagnosis.flags:
        place = f" at {flag.step} ({flag.exchange_id[:8]})" if flag.exchange_id else ""
        text = f"{'P0 ' if flag.is_failure else ''}{flag.kind}{place}: {flag.problem}"
        lines.append(Paragraph([text], "red" if flag.is_failure else "yellow"))
        if flag.quotation:
            lines.append(Paragraph([f"“{flag.quotation}”"], "dim", depth=1))
    last = f"To test fixes: assay iterate --run {run.id[:8]}" if diagnosis.flags else "The detectors found nothing."
    show_page(output, ResultPage("Diagnosis", [PageSection("", notes=[last], paragraphs=lines)]))
    output.document(diagnosis_document(diagnosis))


def show_diagnoses(output: Output, diagnoses: Sequence[Diagnosis]) -> None:
    rows = [
        (one.run.id[:8], one.score, ", ".join(dict.fromkeys(flag.kind for flag in one.flags)) or "–", one.run.label)
        for one in diagnoses
    ]
    hint = [f"To see why: assay trace {one.run.id[:8]} --diagnose" for one in diagnoses[:1] if one.flags]
    flagged = f"The detectors flag {sum(bool(one.flags) for one in diagnoses):,} of {counted(len(rows), 'run')}."
    table = PageSection("", ["run", ">score", "flags", "what"], rows, [] if output.is_terminal else hint)
    show_page(
        output, ResultPage("Diagnoses", [table], answer=PageSection("", notes=[flagged]), next_step="".join(hint))
    )
    output.document([diagnosis_document(one) for one in diagnoses])


def diagnosis_document(diagnosis: Diagnosis) -> dict[str, Any]:
    flags = [vars(flag) | {"severity": flag.severity, "is_failure": flag.is_failure} for flag in diagnosis.flags]
    return run_document(diagnosis.run) | {"score": diagnosis.score, "flags": flags}


def show_scope(output: Output, job: Job, outlook: Outlook, batch: Batch) -> None:
    before, sweep = outlook.before_the_sweep.usd, outlook.full_sweep.usd
    unpriced = sorted({target.name for target in batch.targets if target.price is None})
    if not batch.planned():
        cost = "already done"
    elif before is None or sweep is None:
        cost = f"no estimate, as the price of {', '.join(unpriced)} is unknown" if unpriced else "no estimate"
    else:
        cost = f"estimate {dollars(before)}" + (f", and {dollars(sweep)} more {outlook.last_phase}" if sweep else "")
    settings = dict(job.workflow)
    output.say(
        f"[plan] iterate with {settings['model'] or settings['proposer']}: {', '.join(outlook.scope)}; {cost}", "bold"
    )
    if too_long := job.origin.get(TOO_LONG):
        output.say(f"[note] Left out as too long for the model's context: {counted(len(too_long), 'essay')}.", "yellow")


def iterates_page(traces: Sequence[Trace], first_command: str) -> ResultPage:
    rows = [
        (
            Badge(trace.run.status),
            PageLink(_title(trace), f"/iterate/{trace.run.id}"),
            _verdict(found := PunchList.model_validate(trace.output or {})),
            len(found.items),
            dollars(cost_with_subruns(trace)),
            f"{trace.run.created_at.astimezone():%d %b %H:%M}" if trace.run.created_at else "",
        )
        for trace in traces
    ]
    header = ["status", "what", "result", ">items", ">cost in all", "started"]
    return ResultPage(
        "Iterate", [PageSection("", header, rows, texts=[] if rows else [("No punch list yet", first_command)])]
    )


def punch_list_page(trace: Trace, *, answer_first: bool = True, names: Mapping[str, str] | None = None) -> ResultPage:
    """With `names` for its runs and forks, links go by those. A terminal needs the ids, which commands take."""
    found, run = PunchList.model_validate(trace.output or {}), trace.run

    def link(some_id: str) -> PageLink:
        return PageLink((names or {}).get(some_id, some_id[:8]), f"/runs/{some_id}")

    answer = PageSection("Verdict", notes=[_verdict(found)], warnings=_caveats(found, trace))
    usd = cost_with_subruns(trace)
    unknown = "an unknown cost, as it used replies whose cost was not recorded."
    cost = unknown if usd is None else f"{dollars(usd)} with the runs and forks that it used."
    state = PageSection(
        "", paragraphs=[Paragraph(["Iterate ", link(run.id), " is ", Badge(run.status), f", at {cost}"])]
    )
    items = [_item(item, link) for item in found.items]
    if found.finished and not (found.items or found.search):
        nothing = "No detector raised a flag, and no investigator's finding was kept."
        items.append(PageSection("Nothing to fix", notes=[nothing]))
    if dropped := [f"Dropped “{start_of(one.problem, 80)}”, because {one.reason}." for one in found.discarded]:
        items.append(PageSection(f"{counted(len(dropped), 'finding')} dropped", notes=dropped))
    examined, advice = _examined(found, trace, link, with_labels=not names), _to_finish_the_sweep(found, trace)
    if answer_first or found.search:
        sections = [answer, state, *advice, *_search(found), *items, *examined]
    else:
        unfinished = [] if found.finished else [PageSection("This list is not finished", warnings=answer.warnings)]
        sections, answer = [state, *examined, *items, *unfinished, *advice], replace(answer, warnings=())
    adoptable = (item for item in found.items if item.status == "confirmed" and item.variant)
    adopt = next((f"To adopt it: assay adopt {item.id[:8]}" for item in adoptable), "")
    return ResultPage(_title(trace), sections, answer=answer, next_step=adopt if found.finished else _carry_on(trace))


def _title(trace: Trace) -> str:
    work = trace.input
    return f"Iterate on {work.get('name') or ', '.join(work['essays']) or counted(len(work['runs']), 'recorded run')}"


def _verdict(found: PunchList) -> str:
    if not found.finished:
        return f"It has not finished, and has {counted(len(found.items), 'item')} so far."
    if best := found.best:
        [impact] = (item.impact for item in found.items if item.id == best.id)
        scale = Scale(impact.is_share, impact.unit)
        interval = f"interval {scale.span(best.ci, of_change=True)}, on {counted(best.n, 'held-out row')}"
        return f"The change is confirmed: it gains {scale.gap(best.gain)} ({interval})."
    if found.search:
        return f"No improvement was confirmed. {_what_would_settle_it(found, found.search)}".strip()
    if not (confirmed := [item for item in found.items if item.status == "confirmed"]):
        return "No improvement was confirmed."
    first = f"The first is {confirmed[0].id[:8]}: {confirmed[0].fix}"
    return f"Of {counted(len(found.items), 'item')}, {counted(len(confirmed), 'is', 'are')} confirmed. {first}"


def _what_would_settle_it(found: PunchList, search: SearchRecord) -> str:
    if search.perfect:
        return NOTHING_TO_IMPROVE
    if not search.tried and any(NO_REPORT in run.remarks for run in found.examined):
        return (
            "No change was tried, as the investigator's replies could not be read. "
            "Name a more capable model with --investigator-model."
        )
    if not search.tried:
        why = "each that was proposed was dropped, as is told below" if found.discarded else "none was proposed"
        return f"No change was tried, as {why}. Try another --investigator-model or --proposer."
    further = _TO_SEARCH_FURTHER[search.ended_by or "rounds"]
    if not search.used_rows:
        return f"No change did better than the baseline, so no held-out row was used. {further}"
    [leader] = (item for item in found.items if item.evidence.swept)
    impact = leader.impact
    if not impact.basis:
        return leader.reason
    seen = f"The best change {next(_impact(impact))}."
    if search.abandoned:
        seen += " The other held-out rows were not run, as they were unlikely to confirm it."
    if not search.more_rows:
        return f"{seen} {further}"
    # A later confirmation starts afresh, so these rows do not count towards it.
    rows, gain = impact.n + search.more_rows, Scale(impact.is_share, impact.unit).gap(search.more_rows_for)
    advice = "The eval has them: raise --max-runs or --limit."
    if rows > MOST_ROWS:
        advice = f"That is more than the {MOST_ROWS} that one takes. {further}"
    elif search.abandoned or (impact.gain or 0) <= 0:
        advice = further
    elif (lacking := rows - search.spare_rows) > 0:
        advice = f"Add about {2 * lacking:,} rows, as half are held out, and raise any --max-runs or --limit to suit."
    return f"{seen} A new confirmation on about {rows:,} unused rows would settle a gain of {gain}. {advice}"


def _caveats(found: PunchList, trace: Trace) -> list[str]:
    caveats = []
    if not found.finished:
        caveats.append(f"This list is not finished, so statuses may change. {_carry_on(trace)}".strip())
    if found.search and (unscored := found.search.unscored_rows):
        caveats.append(f"The gain leaves out {counted(unscored, 'held-out row')} that could not be scored.")
    if found.search and (uses := found.search.earlier_uses):
        caveats.append(
            f"These held-out rows were used by {counted(uses, 'earlier iterate')}, so the error rate was divided by "
            f"{found.shared_among}. If you acted on what they showed, only new rows give a clean test."
        )
    return caveats


def _carry_on(trace: Trace) -> str:
    if trace.run.status is Status.RUNNING:
        return ""
    if trace.config.settings.get("proposer", "").startswith(FROM_PYTHON):
        return "To carry on, run the program that started it again."
    return f"To carry on: assay resume {trace.run.id[:8]}"


def _search(found: PunchList) -> Iterator[PageSection]:
    if found.best and found.best.prompts:
        yield PageSection("The best confirmed prompts", texts=list(found.best.prompts.items()))
    if search := found.search:
        rows = [(n, one.proposed, one.raced, one.leading, one.runs) for n, one in enumerate(search.history, 1)]
        note = (
            f"The search tried {counted(search.tried, 'change')} in {counted(search.rounds, 'round')}, with "
            f"{counted(search.runs, 'run')} in all"
        )
        if search.history and (later := search.runs - sum(one.runs for one in search.history)):
            note += f", {later:,} of them after the last round"
        note += f". The confirmation took {search.confirmation_runs:,} more." if search.confirmation_runs else "."
        yield PageSection(
            "Rounds", [">round", ">proposed", ">new in the race", ">changes in the leader", ">runs"], rows, [note]
        )


def show_adoption(output: Output, adoption: Adoption, *, dry_run: bool) -> None:
    item, file = adoption.item, os.path.relpath(adoption.file)
    written = {os.path.relpath(path): text for path, text in adoption.writes.items()}
    if item.status != "confirmed":
        output.warn(f"[note] This fix is not confirmed. {item.reason}")
    for path, text in written.items():
        output.say(f"Would write {path}:\n{text}" if dry_run else f"Wrote {path}", verbatim=True)
    if not written:
        output.say(f"{file} has the variant {adoption.name} already.")
    if item.eval and not dry_run:
        output.suggest(f"It is the first candidate of {item.eval}. To run it: assay eval run {shlex.quote(item.eval)}")
    elif not dry_run:
        arguments = [file, "--workflow", item.reference, "--model", item.model or "MODEL", "--variant", adoption.name]
        if item.variant and (budget := item.variant.entry.get("budget")):  # So that the baseline has the same.
            arguments += ["--budget", str(budget)]
        output.suggest(f"To run it: assay versus fan-out {shlex.join(arguments)}")
    output.document({"name": adoption.name, "file": file, "files": list(written), "status": item.status})


def _examined(found: PunchList, trace: Trace, link: _Linker, *, with_labels: bool) -> Iterator[PageSection]:
    score, legend = (percent, _ESSAY_SCORES) if trace.config.workflow == "iterate" else (number, _EVAL_SCORES)
    rows = [
        (link(run.id), run.variant or "–", dollars(run.full_cost_usd), score(run.score), run.flags, run.label)
        for run in found.examined
    ]
    notes = [legend, *(f"Remark on {run.id[:8]}: {remark}" for run in found.examined for remark in run.remarks)]
    if rows:
        header = ["run", "variant", ">cost", ">score", ">flags", *(["what"] if with_labels else [])]
        yield PageSection("Runs examined", header, [row[: len(header)] for row in rows], notes)


def _item(item: Item, link: _Linker) -> PageSection:
    heading = [item.priority, item.id[:8], item.eval or item.workflow, item.classification, item.status]
    heading[3:] = (word.replace("_", " ") for word in heading[3:])
    diff, change = item.diff, item.change
    if change and change.stage and not diff:  # No knob makes it, or the list is from release 0.1.0.
        diff = unified_diff({change.stage: change.remove}, {change.stage: change.add})
    paragraphs, texts = list(map(Paragraph, _about(item, link))), [("Change", diff)] if diff else []
    return PageSection(" · ".join(heading), paragraphs=paragraphs, texts=texts, anchor=f"item-{item.id[:8]}")


def _about(item: Item, link: _Linker) -> Iterator[list[Inline]]:
    evidence, change = item.evidence, item.change
    yield [f"Problem: {item.problem}"]
    citations = list({(one.run_id, one.exchange_id, one.quotation): one for one in evidence.citations}.values())
    for one in citations[:_MOST_CITATIONS]:
        seen = "Seen in exchange " if one.exchange_id else "Seen in run "
        step = f", {one.step}" if one.step else ""
        quotation = f": “{start_of(one.quotation)}”" if one.quotation else ""
        yield [seen, link(one.exchange_id or one.run_id), step + quotation]
    if (more := len(citations) - _MOST_CITATIONS) > 0:
        yield [f"Seen in {more} more, which --json lists."]
    yield [f"Fix: {item.fix}"]
    if change and change.knobs:
        yield ["Knobs: " + ", ".join(f"{knob}={value}" for knob, value in change.knobs.items())]
    forks = [part for n, fork in enumerate(evidence.forks) for part in (", " if n else " Forks: ", link(fork))]
    pairs = counted(evidence.n_pairs, "pair")
    counts = pairs if item.eval else f"{counted(evidence.n_forks, 'fork')}, {pairs}"
    yield [f"Evidence (n={counts}): {item.reason}", *forks, "." if forks else ""]
    if evidence.cut is not None:
        passages = "; ".join(f"“{start_of(passage)}”" for passage in evidence.cut[:_MOST_CUTS])
        if (more := len(evidence.cut) - _MOST_CUTS) > 0:
            passages += f"; and {more} more"
        yield [f"Cut to make room: {passages or 'nothing'}"]
    if impact := "; ".join(_impact(item.impact)):
        yield [f"Impact: {impact}"]
    if item.risk:
        yield [f"Risk: {item.risk}"]
    if item.variant and item.status != "refuted":
        yield [f"Adopt it with: assay adopt {item.id[:8]}"]


def _impact(impact: Impact) -> Iterator[str]:
    if impact.basis:
        if impact.gain is not None:
            scale = Scale(impact.is_share, impact.unit)
            figure, interval = f"gains {scale.gap(impact.gain, signed=True)}", scale.span(impact.ci, of_change=True)
        elif impact.accuracy_gain is not None:
            figure, interval = (
                f"accuracy {percent(impact.accuracy_gain, signed=True)}",
                share_range(impact.ci, signed=True),
            )
        else:
            figure, interval = f"wins {percent(impact.win_rate)}", share_range(impact.ci)
        held_out = "in the sweep" if impact.gain is None else "on held-out rows"
        where = held_out if impact.basis == "sweep" else "where it was found"
        details = f"n={impact.n}, {where}"
        yield f"{figure} ({interval}, {details})" if impact.ci else f"{figure} ({details})"
    if (usd := impact.usd_per_run) is not None:
        yield f"{dollars(abs(usd))} {'more' if usd > 0 else 'less'} a run" if usd else "the same cost"
    if impact.wasted_usd:
        yield f"{dollars(impact.wasted_usd)} bought nothing"
    if impact.expected and impact.basis != "sweep":
        yield f"the investigator expects: {impact.expected}"


def _to_finish_the_sweep(found: PunchList, trace: Trace) -> Iterator[PageSection]:
    work, needed = trace.input, min((item.essays_needed for item in found.items if item.essays_needed), default=0)
    if found.finished and needed:
        # Without these flags, new essays or runs could change what is examined, and so what is found.
        same = [f"--essay {essay}" for essay in work["essays"]] + [f"--run {run[:8]}" for run in work["runs"]]
        where = "with `assay versus add`" + ("" if work["gold"] is None else ", or to the gold file")
        advice = f"Add at least {needed} more {where}"
        if left_out := trace.origin.get(OVER_THE_LIMIT):
            advice = f"It takes at least {needed} more, and --limit left out {left_out}. Raise that"
        again = f"and run this again with {' '.join(same)}. What is done is not paid for again."
        yield PageSection("To finish the sweep", notes=[f"{advice}, {again}"])
