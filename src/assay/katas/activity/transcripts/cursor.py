"""The output of `cursor-agent --output-format stream-json`. It shows neither a subagent's calls nor its tokens."""

from pathlib import Path

from assay.katas.activity.calls import Call
from assay.katas.activity.records import Record, json_lines
from assay.katas.activity.transcripts.transcript import Bill, Transcript
from assay.katas.activity.verdicts import predictions
from assay.llm.messages import Usage


def read(path: Path) -> Transcript:
    transcript = Transcript()
    model = ""
    started: dict[str, float | None] = {}
    for line in json_lines(path):
        at = line["timestamp_ms"].moment
        match line["type"].text, line["subtype"].text:
            case "system", "init":
                transcript.folder, model = line["cwd"].text, line["model"].text
            case "assistant", _:
                transcript.entries += predictions(line["message"]["content"].prose, at)
            case "tool_call", "started":
                started[line["call_id"].text] = at
            case "tool_call", "completed":
                began = started.pop(line["call_id"].text, at)
                tools = (name for name in line["tool_call"].names if name.endswith("ToolCall"))
                transcript.entries += [_call(name, line["tool_call"][name], began, at) for name in tools]
            case "result", _:
                transcript.bills.append(Bill(model, _usage(line["usage"]), one_request=False))
    return transcript


def _call(name: str, tool: Record, began: float | None, ended: float | None) -> Call:
    arguments, outcome = tool["args"], tool["result"]["success", "failure"]
    if content := outcome["afterFullFileContent"] or arguments["fileText"]:
        arguments = Record({"path": arguments["path"].text, "content": content.text})
    elif kind := arguments["subagentType"]:
        arguments = Record({"agent": kind["custom"]["name"].text or "".join(kind.names) or kind.text})
    call = Call(name.removesuffix("ToolCall"), arguments, began)
    call.subagents_seen = False
    call.answer(f"{outcome['stdout'].text}\n{outcome['stderr'].text}", not tool["result"]["success"], ended)
    return call


def _usage(usage: Record) -> Usage:
    return Usage(
        uncached=usage["inputTokens"].count,
        cache_read=usage["cacheReadTokens"].count,
        cache_write=usage["cacheWriteTokens"].count,
        output=usage["outputTokens"].count,
    )
