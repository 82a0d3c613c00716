"""What a reader of the report must know before believing its figures."""

from collections.abc import Iterator

from assay.text import counted
from assay.versus.essays import HUMAN
from assay.versus.reporting import Report

_FEW_ESSAYS = 10


def notes_on(report: Report) -> list[str]:
    return [*_about_contestants(report), *_about_judging(report)]


def _about_contestants(report: Report) -> Iterator[str]:
    if any(one.name for one in report.contestants):
        yield "A fan-out or an iterate named contestants after its variants. Their table gives each one's source id."
    for one in report.contestants:
        name = report.name_of(one.source_id)
        if one.also_known_as:
            yield f"{name} includes {', '.join(one.also_known_as)}: other code, same settings and exchanges."
        if one.branch_of_exchange:
            yield f"{name} is a branch: exchange {one.branch_of_exchange[:8]}, forked for {one.branch_model}."
        if one.n_flawed:
            yield f"{name} went on after a bad reply in {counted(one.n_flawed, 'run')}."
        if one.mixed_settings:
            yield f"{name} mixes texts from different model settings. Run `complete` on every essay."


def _about_judging(report: Report) -> Iterator[str]:
    if not report.judges:
        yield "Nothing is judged yet. Run `assay versus judge --model M`."
        return
    if originals := sorted({one.opponent for one in report.vs_human} - {HUMAN}):
        yield f"Originals shown as {' or '.join(originals)} are not human: their front matter names them so."
    if kin := sorted({report.name_of(one.judge) for one in report.vs_human + report.head_to_head if one.same_family}):
        yield f"{', '.join(kin)} judged its own family of models, which judges tend to favour."
    if any(one.reads_logprobs for one in report.judges):
        yield "Log-probability verdicts cancel position bias across the two orders; 'orders agree' is before that."
    if any(one.model == "local" for one in report.judges):
        yield "So small a model as `local` shows the method, not a finding."
    if any(one.winner for one in report.vs_human + report.head_to_head):
        yield "Winners of single matchups are not corrected for how many matchups there are."
    if any(0 < one.n_judged < one.n_pairs for one in report.vs_human + report.head_to_head):
        yield "Some pairs are not judged. If judging stopped once a result appeared, its intervals flatter it."
    if report.n_essays < _FEW_ESSAYS:
        yield "A winner is named when the whole interval is on one side of 50%, which takes at least 4 essays."
