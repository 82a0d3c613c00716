"""The jobs that judge pairs, and the task that stores their verdicts and keeps a forked judge blind."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple
from typing import Any

from sqlalchemy import Connection, insert

from assay.engine.failures import Malformed
from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Ending, Job, Planned
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError
from assay.llm.messages import Json, Request, ToolResult
from assay.versus import records, tables
from assay.versus.current import CurrentResults, Pair
from assay.versus.essays import HUMAN, Cut, chosen_cuts
from assay.versus.judges.blind import BlindJudge
from assay.versus.judges.judge import DEFAULT_DIMENSION, BlindPair, BothOrders, Judge, Rubric, Verdict, rubric_named
from assay.versus.records import Side
from assay.versus.workspaces import WorkspaceSnapshot

_MAKER = (
    r"(?:human(?![- ](?:reader|judge|evaluator|rater|value)s?\b)|person|AI|A\.I|LLM|machine|(?:language )?model"
    r"|computer|bot|claude|chatgpt|gpt[-\d.o]*|gemini|llama|opus|sonnet|haiku|(?:real|original|actual) author)"
)
_TEXT = r"(?:continuation|text|side|option|response|essay|candidate|version|passage|one|output)"
_PLACE = r"(?:first|second|former|latter|last|longer|shorter|following|next)"
_SIDE = rf"(?:{_TEXT} [ab12]|(?-i:[AB])|{_PLACE}(?: {_TEXT})?)"
_ORIGINAL = r"(?:the (?:original|real|genuine)(?= one| text| continuation| ending|\W*$)|held[- ]out|ground truth)"
_GLUE = (
    r"(?:\W+(?:an?|the|by|from|of|real|actual|actually|really|probably|likely|written|generated|made|work|shown))*\W+"
)
_HEDGES = r"(?:whether|if|either|neither|regardless|not|never|don['’]t|sounds?|seems?|looks?|reads?)"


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
    return WorkspaceSnapshot(lab, workspace, persist=persist).place(jobs_for(pairs, judges, rubrics))


def chosen_pairs(
    lab: Lab, cuts: Sequence[Cut], contestants: Iterable[str], *, vs_human: bool, include_stale: bool
) -> list[Pair]:
    current = CurrentResults(lab, include_stale=include_stale)
    pairs = [pair for pair in current.pairs(cuts) if pair.b.held_out or not vs_human]
    originals = {HUMAN, *(essay.baseline for essay in current.essays)}
    named = {current.contestant(given, also=originals) for given in contestants}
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


def blind(pair: Pair, rubric: Rubric) -> BlindPair:
    a, b = pair.as_judged
    opening = pair.cut.opening
    return BlindPair(rubric=rubric.text, title=opening.title, opening=opening.text, a=a.text, b=b.text)


def judgment_job(pair: Pair, judge: Workflow[Any, Any], rubric: Rubric) -> Job:
    sides = [one.side for one in pair.as_judged]
    names = " vs ".join(e.side.source_id + f" #{e.side.replicate}" * (e.side.replicate > 1) for e in (pair.a, pair.b))
    subject = {"dimension": rubric.dimension, "rubric_hash": rubric.hash, "sides": list(map(vars, sides))}
    return Job(
        judge,
        blind(pair, rubric),
        replicate=pair.replicate,
        label=f"{pair.cut.name} {names} on {rubric.dimension} by",
        task=JUDGMENT,
        subject=pair.cut.subject | subject,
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
        a, b = (Side(**side) for side in subject.pop("sides"))
        verdicts = ending.output or [Verdict(label=None, outcome=ending.outcome)] * 2
        rows = [
            {
                **subject,
                **dict(zip(records.FIRST_SIDE + records.SECOND_SIDE, astuple(first) + astuple(second), strict=True)),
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


JUDGMENT = _Judgment()


def leak(before: str, after: str, names: Collection[str]) -> str | None:
    """What `after` gives away that `before` did not. `names` are the source ids and the essay's id.

    Only what an edit adds is looked at, since an essay may well be about humans and AI. This catches slips.
    It cannot stop someone who sets out to hint.
    """
    for name in sorted(names, key=len, reverse=True):
        # One that is an ordinary word, like `human` or `local`, counts only when it is said of a side.
        if not name.isalpha() and after.lower().count(name.lower()) > before.lower().count(name.lower()):
            return f"it adds the id {name}"
    plain_names = [name for name in names if name.isalpha() and name != "human"]
    origin = "|".join([_MAKER, _ORIGINAL, "synthetic", "generated", "author['’]s own", *plain_names])
    added = _claims_of_origin(after, f"(?:{origin})") - _claims_of_origin(before, f"(?:{origin})")
    return next((f"it says who wrote a side: '{claim}'" for claim in added), None)


def _claims_of_origin(text: str, origin: str) -> Counter[str]:
    # As in "B is from a model", "a person wrote A", and labels that need no side.
    claims = (
        rf"{_SIDE}(?:\W+(?:is|was|came|comes)\b|\s*(?=[:=(–—-])){_GLUE}{origin}",
        rf"{origin}(?:[- ]\w+)?(?: {_TEXT})?\W+(?:is|was|wrote|generated|comes|appears|goes)\b{_GLUE}{_SIDE}",
        rf"(?:written|authored|generated|produced) by{_GLUE}{_MAKER}",
        rf"{_MAKER}[- ](?:written|authored|generated)",
        rf"(?:source|author|writer): *{_MAKER}",
    )
    claim = re.compile(rf"\b(?:{'|'.join(claims)})\b|^\W*{_MAKER}\W*$", re.IGNORECASE)
    clauses = re.split(r"(?<=[a-z)\"”][.!?])\s+|[;\n]", text)
    return Counter(
        found[0].strip()
        for clause in clauses
        for found in claim.finditer(clause)
        if not re.search(rf"\b{_HEDGES}\b", clause[: found.start()], re.IGNORECASE)
    )
