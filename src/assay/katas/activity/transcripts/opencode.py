"""The output of `opencode export`. It holds one session, without those of its subagents."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from assay.katas.activity.calls import Call
from assay.katas.activity.records import Record, decode, whole_text
from assay.katas.activity.transcripts.transcript import Bill, Transcript, refusal
from assay.katas.activity.verdicts import predictions
from assay.llm.messages import Usage

_MESSAGES = re.compile(r'"messages"\s*:\s*\[\s*')
_COMMA = re.compile(r"\s*,?\s*")


def read(path: Path) -> Transcript:
    transcript = Transcript()
    for message in _messages(whole_text(path)):
        info = message["info"]
        if info["role"].text != "assistant":
            continue
        transcript.folder = transcript.folder or info["path"]["cwd"].text
        transcript.bills.append(Bill(info["modelID"].text, _usage(info["tokens"]), info["cost"].number))
        transcript.cut_off = _cut_off(info["error"])
        for part in message["parts"]:
            if part["type"].text == "text":
                transcript.entries += predictions(part["text"].text, info["time"]["created"].moment)
            elif part["type"].text == "tool":
                transcript.entries.append(_call(part["tool"].text, part["state"]))
    return transcript


def _messages(text: str) -> Iterator[Record]:
    """One by one, so that an export that was cut off gives those that are whole."""
    decoder = json.JSONDecoder()
    gap = _MESSAGES.search(text)
    while gap:
        try:
            message, end = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield Record(message)
        gap = _COMMA.match(text, end)


def _call(tool: str, state: Record) -> Call:
    call = Call(tool, state["input"], state["time"]["start"].moment)
    call.subagents_seen = False
    if (status := state["status"].text) in {"completed", "error"}:
        call.answer(state["output", "error"].text, status == "error", state["time"]["end"].moment)
    return call


def _usage(tokens: Record) -> Usage:
    return Usage(
        uncached=tokens["input"].count,
        cache_read=tokens["cache"]["read"].count,
        cache_write=tokens["cache"]["write"].count,
        output=tokens["output"].count + tokens["reasoning"].count,
    )


def _cut_off(error: Record) -> str | None:
    if error["name"].text != "APIError":
        return None
    data = error["data"]
    if status := data["statusCode"].count:
        return refusal(status, decode(data["responseBody"].text)["error"])
    return "transient-api-error" if data["isRetryable"] else None
