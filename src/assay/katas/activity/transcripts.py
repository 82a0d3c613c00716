"""The transcripts that coding agents write themselves. One small function for each agent fills in a `Transcript`."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from assay.katas.activity.actions import Write
from assay.katas.activity.events import End, Event, predictions
from assay.katas.activity.loose_json import LooseJson, decode, loose_lines, whole_text
from assay.katas.activity.timeline import ObservedCall, edit_between, events_in
from assay.katas.measures.sources import Language, role_of
from assay.llm.messages import Usage

_OUT_OF_CREDIT = {"billing_error", "insufficient_quota"}
_CLAUDE_ERRORS = {"rate_limit": 429, "billing_error": 402, "server_error": 500}
_OPENCODE_MESSAGES = re.compile(r'"messages"\s*:\s*\[\s*')
_COMMA = re.compile(r"\s*,?\s*")
# pi keeps no status, only the SDK's rendering of it, followed by the body.
_PI_ERROR = re.compile(r"([45]\d\d)\b:? ?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Bill:
    """The tokens that a transcript gives for one request, or for several together."""

    model: str
    """Empty where none is named."""
    usage: Usage
    cost: float | None = None
    """In dollars, by the harness's own prices. It writes 0 where it knows none."""
    by_subagent: bool = False
    one_request: bool = True


@dataclass
class Transcript:
    folder: str = ""
    """Where the agent worked, as it saw it."""
    timeline: list[ObservedCall | Event] = field(default_factory=list)
    bills: list[Bill] = field(default_factory=list)
    cut_off: str | None = None
    """The exit reason, if it ends on the provider's refusal to go on."""
    last_words: str = ""
    """The last text that the agent wrote."""

    @property
    def calls(self) -> list[ObservedCall]:
        return [entry for entry in self.timeline if isinstance(entry, ObservedCall)]

    @property
    def subagent_tokens(self) -> int | None:
        """None if it counts no tokens, or leaves out a subagent's."""
        if not self.bills or any(
            call.delegations and not (call.subagents_billed or call.failed) for call in self.calls
        ):
            return None
        return sum(bill.usage.input + bill.usage.output for bill in self.bills if bill.by_subagent)

    @property
    def peak_prompt_tokens(self) -> int | None:
        """The largest prompt of the main conversation."""
        return max((bill.usage.input for bill in self.bills if bill.one_request and not bill.by_subagent), default=None)

    @property
    def reported_cost(self) -> float | None:
        costs = [bill.cost or 0 for bill in self.bills]
        return sum(costs) if all(costs) else None

    def add_text(self, text: str, at: float | None) -> None:
        self.timeline += predictions(text, at)
        self.last_words = text.strip() or self.last_words

    def add_call(self, name: str, arguments: LooseJson, at: float | None, subagents_seen: bool = False) -> ObservedCall:
        self.timeline.append(call := ObservedCall(name, arguments, at, subagents_seen=subagents_seen))
        return call

    def events(self, language: Language) -> list[Event]:
        """Edits are replayed on a folder that starts empty, to learn which tests each one added."""
        files: dict[str, str | None] = {}
        for action in (action for call in self.calls if call.carried_out for action in call.actions):
            if isinstance(action, Write) and (role := role_of(path := self._inside(action.path), language)):
                before = files.get(path, "")
                files[path] = action.rewrite(before)
                action.edits = edit_between(path, role, before, files[path])
        return events_in([*self.timeline, End(subagent_tokens=self.subagent_tokens)])

    def _inside(self, path: str) -> str:
        path = posixpath.normpath(path)
        if self.folder:
            return path.removeprefix(self.folder.rstrip("/") + "/")
        return re.sub(r"^/(.*?/)??(?=(src|tests?)/)", "", path)


def read_transcript(run_folder: Path) -> Transcript:
    """Whichever agent's transcript the folder holds. It is empty if there is none."""
    for name, read in _READERS.items():
        read(run_folder / name, found := Transcript())
        if found.timeline or found.bills or found.cut_off:
            return replace(found, bills=[bill for bill in found.bills if bill.usage.input or bill.usage.output])
    return Transcript()


def _exit_reason(status: int, body: str = "") -> str | None:
    """The exit reason for an HTTP error. A bad request or a bad key gives none."""
    error = decode(body)["error"]
    if status == 402 or _OUT_OF_CREDIT & {error["type"].text, error["code"].text}:
        return "quota-exhausted"
    if status in {429, 529}:
        return "rate-limited"
    return "transient-api-error" if status == 408 or status >= 500 else None


def _usage(uncached: LooseJson, cache_read: LooseJson, cache_write: LooseJson, *output: LooseJson) -> Usage:
    written = sum(part.count for part in output)
    return Usage(uncached=uncached.count, cache_read=cache_read.count, cache_write=cache_write.count, output=written)


def _read_claude(path: Path, transcript: Transcript) -> None:
    """Claude Code's session file, and those of its subagents."""
    main = list(loose_lines(path))
    folder = path.with_name("transcript-subagents")
    files = [] if folder.is_symlink() else sorted(folder.glob("agent-*.jsonl"))
    lines = [(line, bool(line["isSidechain"])) for line in main]
    lines += [(line, True) for file in files for line in loose_lines(file)]
    if files:
        lines.sort(key=lambda pair: pair[0]["timestamp"].moment or 0)
    has_subagents = any(by_subagent for _, by_subagent in lines)
    calls: dict[str, ObservedCall] = {}
    bills: dict[str | int, Bill] = {}
    for number, (line, by_subagent) in enumerate(lines):
        message, at = line["message"], line["timestamp"].moment
        for block in message["content"]:
            match line["type"].text, block["type"].text:
                case "assistant", "text":
                    transcript.add_text(block["text"].text, at)
                case "assistant", "tool_use":
                    calls[block["id"].text] = transcript.add_call(block["name"].text, block["input"], at, has_subagents)
                case "user", "tool_result" if call := calls.pop(block["tool_use_id"].text, None):
                    call.answer(block["content"].prose, bool(block["is_error"]), at)
        if line["type"].text == "assistant":
            # A message takes a line for each of its blocks, and every line repeats the usage so far.
            key, usage = message["id"].text or number, _claude_usage(message["usage"])
            if key not in bills or usage.output > bills[key].usage.output:
                bills[key] = Bill(message["model"].text, usage, by_subagent=by_subagent)
    transcript.folder = next((line["cwd"].text for line in main if line["cwd"]), "")
    transcript.bills, transcript.cut_off = list(bills.values()), _claude_cut_off(main)


def _claude_usage(usage: LooseJson) -> Usage:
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


def _claude_cut_off(lines: list[LooseJson]) -> str | None:
    status = 0
    for line in lines:
        if line["subtype"].text == "api_error":
            # It is about to retry. With no status, the connection failed.
            status = line["error"]["status"].count or 503
        elif line["type"].text == "assistant" and not line["isSidechain"]:
            by_kind = _CLAUDE_ERRORS.get(line["error"].text, status)
            given = 0 if line["error"].text == "billing_error" else line["apiErrorStatus"].count
            status = (given or by_kind) if line["isApiErrorMessage"] else 0
    return _exit_reason(status)


def _read_cursor(path: Path, transcript: Transcript) -> None:
    """The output of `cursor-agent --output-format stream-json`. It shows neither a subagent's calls nor its tokens."""
    model = ""
    started: dict[str, float | None] = {}
    for line in loose_lines(path):
        at, tools, used = line["timestamp_ms"].moment, line["tool_call"], line["usage"]
        match line["type"].text, line["subtype"].text:
            case "system", "init":
                transcript.folder, model = line["cwd"].text, line["model"].text
            case "assistant", _:
                transcript.add_text(line["message"]["content"].prose, at)
            case "tool_call", "started":
                started[line["call_id"].text] = at
            case "tool_call", "completed":
                began = started.pop(line["call_id"].text, at)
                for name in (name for name in tools.names if name.endswith("ToolCall")):
                    result = tools[name]["result"]
                    outcome = result["success", "failure"]
                    arguments = _cursor_arguments(tools[name]["args"], outcome)
                    call = transcript.add_call(name.removesuffix("ToolCall"), arguments, began)
                    call.answer(f"{outcome['stdout'].text}\n{outcome['stderr'].text}", not result["success"], at)
            case "result", _:
                usage = _usage(
                    used["inputTokens"], used["cacheReadTokens"], used["cacheWriteTokens"], used["outputTokens"]
                )
                transcript.bills.append(Bill(model, usage, one_request=False))


def _cursor_arguments(arguments: LooseJson, outcome: LooseJson) -> LooseJson:
    """A call's arguments, in the form that other agents' tools take."""
    if content := outcome["afterFullFileContent"] or arguments["fileText"]:
        return LooseJson({"path": arguments["path"].text, "content": content.text})
    if kind := arguments["subagentType"]:
        return LooseJson({"agent": kind["custom"]["name"].text or "".join(kind.names) or kind.text})
    return arguments


def _read_opencode(path: Path, transcript: Transcript) -> None:
    """The output of `opencode export`. It holds one session, without those of its subagents."""
    for message in _opencode_messages(whole_text(path)):
        if (info := message["info"])["role"].text != "assistant":
            continue
        used, error = info["tokens"], info["error"]["data"]
        usage = _usage(used["input"], used["cache"]["read"], used["cache"]["write"], used["output"], used["reasoning"])
        transcript.bills.append(Bill(info["modelID"].text, usage, info["cost"].number))
        transcript.folder, transcript.cut_off = transcript.folder or info["path"]["cwd"].text, None
        if info["error"]["name"].text == "APIError" and (status := error["statusCode"].count):
            transcript.cut_off = _exit_reason(status, error["responseBody"].text)
        elif info["error"]["name"].text == "APIError" and error["isRetryable"]:
            transcript.cut_off = _exit_reason(503)
        for part in message["parts"]:
            if part["type"].text == "text":
                transcript.add_text(part["text"].text, info["time"]["created"].moment)
            elif part["type"].text == "tool":
                state = part["state"]
                call = transcript.add_call(part["tool"].text, state["input"], state["time"]["start"].moment)
                if (ending := state["status"].text) in {"completed", "error"}:
                    call.answer(state["output", "error"].text, ending == "error", state["time"]["end"].moment)


def _opencode_messages(text: str) -> Iterator[LooseJson]:
    """Decodes the messages one by one, so that an export that was cut off gives those that are whole."""
    gap = _OPENCODE_MESSAGES.search(text)
    with suppress(ValueError, RecursionError):
        while gap:
            message, end = json.JSONDecoder().raw_decode(text, gap.end())
            yield LooseJson(message)
            gap = _COMMA.match(text, end)


def _read_pi(path: Path, transcript: Transcript) -> None:
    """The output of `pi --mode json`. A subagent's conversation is in the result of the call that started it."""
    calls: dict[str, ObservedCall] = {}
    for line in loose_lines(path):
        match line["type"].text:
            case "session":
                transcript.folder = line["cwd"].text
            case "message_end":
                _read_pi_message(message := line["message"], transcript, calls)
                if message["role"].text == "assistant":
                    transcript.bills.append(_pi_bill(message))
                    error = message["stopReason"].text == "error" and _PI_ERROR.match(message["errorMessage"].text)
                    transcript.cut_off = _exit_reason(int(error[1]), error[2]) if error else None
            case "tool_execution_end":
                call = calls.get(line["toolCallId"].text)
                for result in line["result"]["details"]["results"]:
                    _read_pi_subagent(result, transcript, call)
                if call and not call.answered:
                    call.answer(line["result"]["content"].prose, bool(line["isError"]), None)
            case "auto_retry_end" if line["success"].value is False:
                transcript.cut_off = "pi-retries-exhausted"


def _read_pi_message(message: LooseJson, transcript: Transcript, calls: dict[str, ObservedCall]) -> None:
    at = message["timestamp"].moment
    if message["role"].text == "assistant":
        transcript.add_text(message["content"].prose, at)
        for block in (block for block in message["content"] if block["type"].text == "toolCall"):
            calls[block["id"].text] = transcript.add_call(block["name"].text, block["arguments"], at)
    elif message["role"].text == "toolResult" and (call := calls.pop(message["toolCallId"].text, None)):
        if not call.answered:
            call.answer(message["content"].prose, bool(message["isError"]), None)
        if at and not call.delegations:
            call.at = at  # A reply is stamped when it is asked for, so its result's stamp is nearer to the call.


def _read_pi_subagent(result: LooseJson, transcript: Transcript, started_by: ObservedCall | None) -> None:
    replies = [message for message in result["messages"] if message["usage"]]
    for billed in replies or [result]:
        transcript.bills.append(replace(_pi_bill(billed), by_subagent=True, one_request=bool(replies)))
    calls: dict[str, ObservedCall] = {}
    for message in result["messages"]:
        _read_pi_message(message, transcript, calls)
    if started_by:
        started_by.subagents_billed |= bool(replies or result["usage"])
        started_by.subagents_seen |= bool(list(result["messages"]))


def _pi_bill(message: LooseJson) -> Bill:
    used = message["usage"]
    usage = _usage(used["input"], used["cacheRead"], used["cacheWrite"], used["output"])
    return Bill(message["model"].text, usage, used["cost"]["total"].number or used["cost"].number)


_READERS = {
    "transcript-pi.jsonl": _read_pi,
    "transcript-opencode.json": _read_opencode,
    "transcript-cursor.jsonl": _read_cursor,
    "transcript.jsonl": _read_claude,
}
