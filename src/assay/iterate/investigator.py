"""A model that reads one run's trace, as much of it as it needs, and reports what could be better."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.iterate.changes import rebuilt, reserved_knobs
from assay.iterate.detectors.flags import Flag
from assay.iterate.findings import Report
from assay.iterate.reading import Reader
from assay.iterate.specimens import Specimen, is_research, reply_text, stage_of
from assay.iterate.wording import start_of
from assay.llm.messages import Message, Reply, Request, Text, ToolResult
from assay.llm.models import Model
from assay.money import dollars

_prompt = prompts_beside(__file__)

REPORT = Prompt(_prompt("dossier"), system=_prompt("investigator"), words=1200).returning(Report)

_MOST_TURNS = 8
_TYPICAL_TURNS = 4
_MOST_FLAGS = 12
# In characters. The room is for the list of steps and all that is read.
_MOST_ROOM = 60_000
_ROOM_PER_TOKEN_OF_CONTEXT = 1
_PAGES_IN_THE_ROOM = 8
_LONGEST_PREVIEW = 400


class Dossier(BaseModel):
    """Nothing here says who wrote a text, so an investigator has no source to leak to a judge."""

    run_id: str
    flags: list[Flag] = []
    result: str = ""
    refuted: list[str] = []


class Investigator(Workflow[Dossier, Report]):
    model: Model

    async def execute(self, run: Run, dossier: Dossier) -> Report:
        lab = Lab.of(run)
        specimen = Specimen.load(lab, dossier.run_id)
        # Only a stated context: a published one can change, and the requests must not change with it.
        context = lab.catalog.resolve(self.model).settings.context
        room = min(_MOST_ROOM, (context or _MOST_ROOM) * _ROOM_PER_TOKEN_OF_CONTEXT)
        page = room // _PAGES_IN_THE_ROOM
        overview = _overview(lab, specimen, dossier, 2 * page)
        reader, readings = Reader(specimen, page), list[str]()
        request = replace(REPORT.request(overview | {"readings": [], "may_read": True}), tools=reader.tools)

        for turn in range(1, _MOST_TURNS + 1):
            reply = await run.optional(run.send(f"turn-{turn}", self.model, request, parse=_calls_or_report))
            if isinstance(reply, Report):
                return reply
            if reply is None:
                break
            results = [reader.answer(call) for call in reply.tool_calls]
            new = [text for text in dict.fromkeys(result.content for result in results) if text not in readings]
            for text in new:
                if len("".join([*readings, text])) <= room - 2 * page:
                    readings.append(text)
            if not new or new[-1] not in readings:  # It is going round in a circle, or has no room left.
                break
            request = _continued(request, reply, results, _MOST_TURNS - turn)
        # A new conversation, since taking the tools out of the old one would void its signed thinking.
        return await run.ask("report", self.model, REPORT, **overview, readings=readings, may_read=False)

    def forecast(self, dossier: Dossier) -> list[Forecast]:
        read = [REPORT.own_words + 1200 * turn for turn in range(1, _TYPICAL_TURNS + 1)]
        return [*(Forecast(self.model, words, 50) for words in read[:-1]), Forecast(self.model, read[-1], 700)]


def _calls_or_report(reply: Reply) -> Reply | Report:
    return reply if reply.tool_calls else REPORT.parse(reply.text)


def _continued(request: Request, reply: Reply, results: list[ToolResult], turns_left: int) -> Request:
    """The cache mark moves to the end each time, as a provider allows only a few."""
    earlier = (
        replace(message, parts=tuple(replace(p, cache=False) if isinstance(p, Text) else p for p in message.parts))
        for message in request.messages
    )
    answer = Message.user(*results, Text(f"Turns left: {turns_left}.", cache=True))
    return replace(request, messages=(*earlier, reply.message, answer))


def _overview(lab: Lab, specimen: Specimen, dossier: Dossier, room: int) -> dict[str, Any]:
    run, exchanges = specimen.trace.run, list(specimen.steps.values())
    preview = min(_LONGEST_PREVIEW, room // len(exchanges))
    lines = [_line(exchange, preview) for exchange in exchanges]
    while len(lines) > 2 and len("".join(lines)) > 2 * room:  # The middle of a long run can still be searched.
        del lines[len(lines) // 2]
    reserved = reserved_knobs(workflow := rebuilt(lab, specimen))
    knobs = {name: value for name, value in workflow or () if not (name in reserved or name.endswith("_path"))}
    return {
        "dossier": dossier,
        "workflow": specimen.trace.config.workflow,
        "task": "continues an essay" if specimen.opening else "judges two texts" if specimen.pair else "",
        "ending": f"{run.status} ({run.error})" if run.error else run.status,
        "stages": sorted({stage_of(step) for step in specimen.steps if not is_research(step)}),
        "knobs": [f"{name}={_typed(value)}" for name, value in knobs.items()],
        "steps": lines + [f"({len(exchanges) - len(lines)} more in the middle)"] * (len(lines) < len(exchanges)),
        "flags": dossier.flags[:_MOST_FLAGS],
    }


def _line(exchange: Exchange, preview: int) -> str:
    facts = f"{exchange.outcome}, {exchange.input_tokens} tokens in, {exchange.output_tokens} out"
    return f"{exchange.step} ({facts}, {dollars(exchange.full_cost_usd)}): {start_of(reply_text(exchange), preview)}"


def _typed(value: Any) -> str:
    return (",".join(map(str, value)) if isinstance(value, tuple | list) else str(value).lower()) or "none"
