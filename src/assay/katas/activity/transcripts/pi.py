"""The output of `pi --mode json`."""

import re
from dataclasses import replace
from pathlib import Path

from assay.katas.activity.calls import Call
from assay.katas.activity.records import Record, decode, json_lines
from assay.katas.activity.transcripts.transcript import Bill, Transcript, refusal
from assay.katas.activity.verdicts import predictions
from assay.llm.messages import Usage

# pi keeps no status, only the SDK's rendering of it, followed by the body.
_STATUS_AND_BODY = re.compile(r"([45]\d\d)\b:? ?(.*)", re.DOTALL)


def read(path: Path) -> Transcript:
    transcript = Transcript()
    main = _Conversation(transcript)
    for line in json_lines(path):
        match line["type"].text:
            case "session":
                transcript.folder = line["cwd"].text
            case "message_end":
                main.add(message := line["message"])
                if message["role"].text == "assistant":
                    transcript.bills.append(_bill(message))
                    transcript.cut_off = _cut_off(message)
            case "tool_execution_end":
                _add_subagents(
                    transcript, main.calls.get(line["toolCallId"].text), line["result"]["details"]["results"]
                )
                main.answer(line["toolCallId"].text, line["result"]["content"], bool(line["isError"]))
            case "auto_retry_end" if line["success"].value is False:
                transcript.cut_off = "pi-retries-exhausted"
    return transcript


class _Conversation:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self.calls: dict[str, Call] = {}

    def add(self, message: Record) -> None:
        at = message["timestamp"].moment
        if message["role"].text == "toolResult":
            self.answer(message["toolCallId"].text, message["content"], bool(message["isError"]))
            # A reply is stamped when it is asked for, so its result's stamp is nearer to the call.
            if (call := self.calls.pop(message["toolCallId"].text, None)) and at and not call.delegations:
                call.at = at
        elif message["role"].text == "assistant":
            self._transcript.entries += predictions(message["content"].prose, at)
            for block in message["content"]:
                if block["type"].text == "toolCall":
                    call = self.calls[block["id"].text] = Call(block["name"].text, block["arguments"], at)
                    call.subagents_seen = False
                    self._transcript.entries.append(call)

    def answer(self, call_id: str, content: Record, failed: bool) -> None:
        if (call := self.calls.get(call_id)) and not call.answered:
            call.answer(content.prose, failed, None)


def _add_subagents(transcript: Transcript, call: Call | None, results: Record) -> None:
    for result in results:
        replies = [message for message in result["messages"] if message["usage"]]
        bills = [_bill(reply) for reply in replies] or [replace(_bill(result), one_request=False)]
        transcript.bills += [replace(bill, by_subagent=True) for bill in bills]
        conversation = _Conversation(transcript)
        for message in result["messages"]:
            conversation.add(message)
        if call:
            call.subagents_billed |= bool(replies or result["usage"])
            call.subagents_seen |= bool(list(result["messages"]))


def _bill(message: Record) -> Bill:
    usage = message["usage"]
    tokens = Usage(
        uncached=usage["input"].count,
        cache_read=usage["cacheRead"].count,
        cache_write=usage["cacheWrite"].count,
        output=usage["output"].count,
    )
    return Bill(message["model"].text, tokens, usage["cost"]["total"].number or usage["cost"].number)


def _cut_off(message: Record) -> str | None:
    found = _STATUS_AND_BODY.match(message["errorMessage"].text) if message["stopReason"].text == "error" else None
    return refusal(int(found[1]), decode(found[2])["error"]) if found else None
