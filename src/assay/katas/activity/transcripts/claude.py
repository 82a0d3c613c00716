"""Claude Code's session file, and those of its subagents."""

from collections.abc import Iterable
from pathlib import Path

from assay.katas.activity.calls import Call
from assay.katas.activity.records import Record, json_lines
from assay.katas.activity.transcripts.transcript import Bill, Transcript, refusal
from assay.katas.activity.verdicts import predictions
from assay.llm.messages import Usage

_REASONS = {"rate_limit": "rate-limited", "billing_error": "quota-exhausted", "server_error": "transient-api-error"}


def read(path: Path) -> Transcript:
    main = list(json_lines(path))
    folder = path.with_name("transcript-subagents")
    files = [] if folder.is_symlink() else sorted(folder.glob("agent-*.jsonl"))
    lines = [(line, bool(line["isSidechain"])) for line in main]
    lines += [(line, True) for file in files for line in json_lines(file)]
    if files:
        lines.sort(key=lambda pair: pair[0]["timestamp"].moment or 0)
    transcript = Transcript(next((line["cwd"].text for line in main if line["cwd"]), ""), cut_off=_cut_off(main))
    _read_calls(transcript, [line for line, _ in lines], subagents_seen=any(aside for _, aside in lines))
    # A message takes a line for each of its blocks, and every line repeats the usage so far.
    bills: dict[str | int, Bill] = {}
    for number, (line, aside) in enumerate(lines):
        message = line["message"]
        if line["type"].text == "assistant":
            key, bill = message["id"].text or number, Bill(message["model"].text, _usage(message["usage"]), None, aside)
            if key not in bills or bill.usage.output > bills[key].usage.output:
                bills[key] = bill
    transcript.bills = list(bills.values())
    return transcript


def _read_calls(transcript: Transcript, lines: Iterable[Record], subagents_seen: bool) -> None:
    calls: dict[str, Call] = {}
    for line in lines:
        at = line["timestamp"].moment
        for block in line["message"]["content"]:
            match line["type"].text, block["type"].text:
                case "assistant", "text":
                    transcript.entries += predictions(block["text"].text, at)
                case "assistant", "tool_use":
                    call = calls[block["id"].text] = Call(block["name"].text, block["input"], at)
                    call.subagents_seen = call.subagents_billed = subagents_seen
                    transcript.entries.append(call)
                case "user", "tool_result" if answered := calls.pop(block["tool_use_id"].text, None):
                    answered.answer(block["content"].prose, bool(block["is_error"]), at)


def _usage(usage: Record) -> Usage:
    written = usage["cache_creation_input_tokens"].count
    for_an_hour = min(written, usage["cache_creation"]["ephemeral_1h_input_tokens"].count)
    return Usage(
        uncached=usage["input_tokens"].count,
        cache_read=usage["cache_read_input_tokens"].count,
        cache_write=written - for_an_hour,
        cache_write_1h=for_an_hour,
        output=usage["output_tokens"].count,
        searches=usage["server_tool_use"]["web_search_requests"].count,
    )


def _cut_off(lines: list[Record]) -> str | None:
    reason = None
    for line in lines:
        if line["subtype"].text == "api_error":
            # It is about to retry. With no status, the connection failed.
            reason = refusal(line["error"]["status"].count or 503)
        elif line["type"].text == "assistant" and not line["isSidechain"]:
            if not line["isApiErrorMessage"]:
                reason = None
            elif line["error"].text != "billing_error" and (status := line["apiErrorStatus"].count):
                reason = refusal(status)
            else:
                reason = _REASONS.get(line["error"].text, reason)
    return reason
