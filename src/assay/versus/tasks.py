"""The engine's hooks for a writer's run and a judge's: its name, what it may return, and storing its result."""

from dataclasses import astuple
from typing import Any

from sqlalchemy import Connection, insert

from assay.engine.failures import Malformed
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Ending, Job, Planned
from assay.engine.workflows.tags import untagged
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Json, Request, ToolResult
from assay.versus import records, tables
from assay.versus.blindness import leak
from assay.versus.judges.judge import BothOrders, EssayRubric, Verdict
from assay.versus.pairs import Pair, blind
from assay.versus.records import Side
from assay.versus.writers.drafts import SingleShot
from assay.versus.writers.stages import TAG, checked

_ADD_TEXT = insert(tables.texts)


class _Completion:
    name = "completion"

    def source_id(self, job: Job, config: Config) -> str:
        if type(job.workflow) is SingleShot and config.model:
            return config.model
        return f"orch:{config.workflow}:{config.model or 'none'}:c{config.hash[:8]}"

    def accept(self, output: Any) -> str:
        """A user's workflow may hand back a reply as it came, tags and all."""
        if not isinstance(output, str):
            raise Malformed(f"the workflow returned {type(output).__name__}, not text")
        return checked(untagged(output, TAG))

    def check_fork(self, connection: Connection, subject: Json, before: Request, after: Request) -> None:
        """A writer's request may be edited freely."""

    def record(self, connection: Connection, planned: Planned, ending: Ending) -> None:
        job = planned.job
        row = {
            "run_id": planned.run_id,
            "source_id": planned.source_id,
            "replicate": job.replicate,
            "request_hash": digest(planned.config.hash, planned.input_json, job.replicate, planned.source_id),
            "text": ending.output or ending.text,
            "outcome": ending.outcome,
            "detail": ending.detail,
        }
        connection.execute(_ADD_TEXT, job.subject | row)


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
                **{column: getattr(verdict, name) for name, column in records.VERDICT.items()},
                "run_id": planned.run_id,
                "judge": planned.source_id,
            }
            for verdict, (first, second) in zip(verdicts, [(a, b), (b, a)], strict=True)
        ]
        connection.execute(insert(tables.judgments), rows)


COMPLETION = _Completion()
JUDGMENT = _Judgment()


def judgment_job(pair: Pair, judge: Workflow[Any, Any], rubric: EssayRubric) -> Job:
    sides = [one.side for one in pair.as_judged]
    subject = {"dimension": rubric.dimension, "rubric_hash": rubric.hash, "sides": list(map(vars, sides))}
    return Job(
        judge,
        blind(pair, rubric),
        replicate=pair.replicate,
        label=f"{pair.cut.name} {pair.a.side} vs {pair.b.side} on {rubric.dimension} by",
        task=JUDGMENT,
        subject=pair.cut.subject | subject,
    )


def judge_name(config: Config) -> str:
    return f"{config.workflow}:{config.model}:c{config.hash[:8]}"


def _all_text(request: Request) -> str:
    results = (part.content for message in request.messages for part in message.parts if isinstance(part, ToolResult))
    calls = (call.raw_arguments for message in request.messages for call in message.tool_calls)
    tools = (f"{tool.name}\n{tool.description}\n{tool.input_schema}" for tool in request.tools)
    return "\n".join([request.text, *results, *calls, *tools])
