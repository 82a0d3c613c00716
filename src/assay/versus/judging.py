"""Planning judgments, and storing them as their runs end."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, insert

from assay.engine.failures import Malformed
from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Ending, Job, Planned
from assay.errors import UsageError
from assay.llm.messages import Json, Request, ToolResult
from assay.versus import records, tables
from assay.versus.blindness import leak
from assay.versus.completing import chosen_cuts, label_of, subject_of
from assay.versus.dimensions import DEFAULT_DIMENSION, Rubric, rubric_named
from assay.versus.essays import HUMAN
from assay.versus.judges.blind import BlindJudge
from assay.versus.judges.judge import BlindPair, BothOrders, Judge, Verdict
from assay.versus.openings import Cut
from assay.versus.standings import Pair, Standings
from assay.versus.variant_names import Names
from assay.versus.workspaces import Grounds


def judgment_jobs(
    lab: Lab,
    judges: Sequence[Judge],
    *,
    dimensions: Iterable[str] = (),
    contestants: Iterable[str] = (),
    vs_human: bool = False,
    essay_ids: Iterable[str] = (),
    prefix_labels: Iterable[str] = (),
    include_stale: bool = False,
    workspace: str = "versus",
    persist: bool = False,
) -> list[Job]:
    """A job for each judge on each pair. With `contestants`, both sides of a pair must be among them."""
    rubrics = rubrics_for(lab, judges, dimensions)
    cuts = chosen_cuts(lab, essay_ids, prefix_labels, include_stale=include_stale)
    pairs = chosen_pairs(lab, cuts, contestants, vs_human=vs_human, include_stale=include_stale)
    return Grounds(lab, workspace, persist=persist).place(jobs_for(pairs, judges, rubrics))


def chosen_pairs(
    lab: Lab, cuts: Sequence[Cut], contestants: Iterable[str], *, vs_human: bool, include_stale: bool
) -> list[Pair]:
    standings = Standings(lab, include_stale=include_stale)
    pairs = [pair for pair in standings.pairs(cuts) if pair.b.held_out or not vs_human]
    names, originals = Names(lab, standings), {HUMAN, *(essay.baseline for essay in standings.essays)}
    named = {names.contestant(given, also=originals) for given in contestants}
    if not named:
        return pairs
    if vs_human:
        named.add(HUMAN)
    if len(named) == 1:
        raise UsageError("A pair takes two contestants. Name another, or add --vs-human.")
    listed = (pair for pair in pairs if pair.a.side.source_id in named)
    return [pair for pair in listed if pair.b.side.source_id in named or (pair.b.held_out and HUMAN in named)]


def rubrics_for(lab: Lab, judges: Sequence[Judge], dimensions: Iterable[str]) -> list[Rubric]:
    """The rubrics, once it is clear that these judges can be asked at all."""
    for judge in judges:
        target = lab.catalog.resolve(judge.deciding_model if isinstance(judge, BlindJudge) else judge.model)
        if isinstance(judge, BlindJudge) and judge.logprobs and (lack := target.lacks(Request((), top_logprobs=1))):
            raise UsageError(f"{target.name} {lack}.")
    return [rubric_named(lab.project, name) for name in dict.fromkeys(dimensions) or [DEFAULT_DIMENSION]]


def jobs_for(pairs: Iterable[Pair], judges: Sequence[Judge], rubrics: Sequence[Rubric]) -> list[Job]:
    return [judgment_job(pair, judge, rubric) for pair in pairs for rubric in rubrics for judge in judges]


def judgment_job(pair: Pair, judge: Judge, rubric: Rubric) -> Job:
    return as_judgment(Job(judge, blind(pair, rubric)), pair, rubric)


def blind(pair: Pair, rubric: Rubric) -> BlindPair:
    a, b = pair.as_judged
    opening = pair.cut.opening
    return BlindPair(rubric=rubric.text, title=opening.title, opening=opening.text, a=a.text, b=b.text)


def as_judgment(job: Job, pair: Pair, rubric: Rubric) -> Job:
    """A judge's job on `blind(pair, rubric)`, with all that is needed to store its verdicts."""
    sides = [one.side for one in pair.as_judged]
    names = " vs ".join(e.side.source_id + f" #{e.side.replicate}" * (e.side.replicate > 1) for e in (pair.a, pair.b))
    subject = {"dimension": rubric.dimension, "rubric_hash": rubric.hash, "sides": list(map(vars, sides))}
    return Job(
        job.workflow,
        job.input,
        replicate=max(side.replicate for side in sides),
        label=f"{label_of(pair.cut)} {names} on {rubric.dimension} by",
        task=JUDGMENT,
        subject=subject_of(pair.cut) | subject,
    )


def judge_name(config: Config) -> str:
    return f"{config.workflow}:{config.model}:c{config.hash[:8]}"


class _Judgment:
    name = "judgment"

    def source_id(self, job: Job, config: Config) -> str:
        return judge_name(config)

    def accept(self, output: BothOrders) -> BothOrders:
        if any(verdict.label is None for verdict in output):
            raise Malformed("the judge returned a verdict without a label")
        return output

    def check_fork(self, connection: Connection, subject: Json, before: Request, after: Request) -> None:
        sources = records.source_ids(connection)
        names = {*sources, *(side["source_id"] for side in subject["sides"]), subject["essay_id"], "orch:"}
        if problem := leak(_all_text(before), _all_text(after), names):
            raise UsageError(f"A judge must stay blind, and this edit would end that: {problem}.")

    def record(self, connection: Connection, planned: Planned, ending: Ending) -> None:
        subject = dict(planned.job.subject)
        a, b = subject.pop("sides")
        verdicts = ending.output or [Verdict(label=None, outcome=ending.outcome)] * 2
        rows = [
            {
                **subject,
                **_columns("first", first),
                **_columns("second", second),
                "run_id": planned.run_id,
                "judge": planned.source_id,
                "outcome": verdict.outcome,
                "preference_label": verdict.label,
                "margin": verdict.margin,
                "reasoning": verdict.reasoning,
            }
            for verdict, (first, second) in zip(verdicts, [(a, b), (b, a)], strict=True)
        ]
        connection.execute(insert(tables.judgments), rows)


def _all_text(request: Request) -> str:
    results = (part.content for message in request.messages for part in message.parts if isinstance(part, ToolResult))
    calls = (call.raw_arguments for message in request.messages for call in message.tool_calls)
    tools = (f"{tool.name}\n{tool.description}\n{tool.input_schema}" for tool in request.tools)
    return "\n".join([request.text, *results, *calls, *tools])


def _columns(place: str, side: dict[str, Any]) -> dict[str, Any]:
    return {
        f"{place}_source": side["source_id"],
        f"{place}_replicate": side["replicate"],
        f"{place}_text_hash": side["text_hash"],
    }


JUDGMENT = _Judgment()
