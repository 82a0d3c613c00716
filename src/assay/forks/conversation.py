"""Applies a fork's overrides to a conversation, and takes out what its model could not accept."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, zip_longest
from typing import Any

from assay.errors import UsageError
from assay.forks.differences import unchanged_ranges
from assay.forks.overrides import Edit, Overrides, equal_text
from assay.forks.records import Original
from assay.llm.formats.anthropic import decode_tool, encode_message, message_from
from assay.llm.layout import without_cache_marks
from assay.llm.messages import (
    Message,
    Part,
    ProviderBlock,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Wire,
    given,
    map_strings,
    parts_in,
)
from assay.llm.models import Target
from assay.text import counted

_FOREIGN = "only its own provider can read it"


def with_overrides(request: Request, overrides: Overrides) -> Request:
    if overrides.system_prompt is not None:
        request = replace(request, system=overrides.system_prompt)
    if overrides.tools is not None:
        tools = tuple(map(decode_tool, overrides.tools))
        request = replace(request, tools=tools, must_call=request.must_call and bool(tools))
    if overrides.user_messages is not None:
        # A message keeps what its written form leaves out, such as cache marks.
        written = list(map(encode_message, without_cache_marks(request).messages))
        messages = [message_from(entry) for entry in overrides.user_messages]
        for index, (entry, old) in enumerate(zip(overrides.user_messages, request.messages, strict=False)):
            messages[index] = old if equal_text(entry, written[index]) else _with_marks_of(old, messages[index])
        request = replace(request, messages=tuple(messages))
    for edit in overrides.edits or ():
        request = _replaced(request, edit)
    return request


def spelled_out(original: Original, overrides: Overrides) -> Overrides:
    """The original's whole request with these overrides in it, and their edits made."""
    recorded = replace(original.recorded, request=with_overrides(original.request, overrides))
    settings = overrides.model_copy(update=dict.fromkeys(("system_prompt", "user_messages", "tools", "edits")))
    return settings.over(Overrides.restating(replace(original, recorded=recorded)))


def _with_marks_of(old: Message, new: Message) -> Message:
    """The edited message, divided where the old one was. One of those places may be where the role is sent."""
    texts = [part for part in old.parts if isinstance(part, Text)]
    kept = unchanged_ranges(old.text, new.text) if any(one.cache or one.before_role for one in texts) else []
    marks: dict[int, Text] = {}
    for end, mark in zip(accumulate(len(one.text) for one in texts), texts, strict=True):
        if kept and (mark.cache or mark.before_role):
            # If the text around a mark was rewritten, the mark goes where the old text resumes.
            marks[next(max(end, span.start) + shift for span, shift in kept if end <= span.stop)] = mark
    parts: list[Part] = []
    start = 0
    for part in new.parts:
        if not isinstance(part, Text):
            parts.append(part)
            continue
        text, stop = part.text, start + len(part.text)
        for end in (end for end in sorted(marks) if start < end <= stop):
            parts.append(replace(marks[end], text=text[: end - start]))
            text, start = text[end - start :], end
        parts += [replace(part, text=text)] if text or not part.text else []
        start = stop
    return Message(new.role, tuple(parts))


def without_unsendable(
    request: Request, before: Request, wire: Wire, *, same_model: bool, thinking_stopped: bool
) -> tuple[Request, list[str]]:
    """The request as it can be sent in this format, and what had to go."""
    first_void, reason = _first_void_thinking(request, before, wire, same_model, thinking_stopped)
    rewritten = _unwritable(before) - _unwritable(request)
    dropped = Counter({(f"{kind} block", "its message was written anew"): n for kind, n in rewritten.items()})
    messages = []
    for index, message in enumerate(request.messages):
        if parts := tuple(_sendable_parts(message, wire, reason if index >= first_void else None, dropped)):
            messages.append(Message(message.role, parts, source=message.source if same_model else None))
    request = replace(request, messages=tuple(messages))
    notes = [f"{counted(n, what)}: {why}" for (what, why), n in dropped.items()]
    if wire != "anthropic":
        for tool in (tool for tool in request.tools if tool.definition):
            what = "the extra fields of the tool" if tool.input_schema else "the tool"
            notes.append(f"{what} {tool.name}: only Anthropic knows it")
        request = replace(request, tools=tuple(t for t in request.tools if t.input_schema or not t.definition))
    return request, notes


def _first_void_thinking(
    request: Request, before: Request, wire: Wire, same_model: bool, thinking_stopped: bool
) -> tuple[int, str]:
    """The first message whose thinking cannot be sent again, and why.

    A thinking block's signature covers the model, the system prompt, the tools and all earlier messages.
    """
    edited = "an edit comes before it, which voids its signature"
    if not same_model:
        return 0, "another model cannot read it"
    if thinking_stopped:
        return 0, "thinking is off"
    if (request.system, request.tools) != (before.system, before.tools):
        return 0, edited
    if wire == "responses" and request != before:
        return 0, "it is tied to the ids of items that an edit writes anew"
    pairs = enumerate(zip_longest(request.messages, before.messages))
    return next((index for index, (new, old) in pairs if new != old), len(request.messages)), edited


def _sendable_parts(
    message: Message, wire: Wire, no_thinking: str | None, dropped: Counter[tuple[str, str]]
) -> Iterator[Part]:
    """Counts the others in `dropped`, by what they are and why. `no_thinking` is why thinking must go, if it must."""
    for part in message.parts:
        if isinstance(part, ProviderBlock) and part.is_thinking and no_thinking:
            dropped["thinking block", no_thinking] += 1
        elif isinstance(part, ProviderBlock) and part.wire != wire:
            dropped[f"{part.data.get('type')} block", _FOREIGN] += 1
        elif isinstance(part, ProviderBlock) and _was_hosted(part) and no_thinking:
            dropped[f"{part.data['type']} block", "it cannot go without the thinking before it"] += 1
        elif isinstance(part, ToolResult):
            foreign = [one for one in part.attachments if isinstance(one, ProviderBlock) and one.wire != wire]
            dropped.update((f"{one.data['type']} block", _FOREIGN) for one in foreign)
            yield replace(part, attachments=tuple(one for one in part.attachments if one not in foreign))
        else:
            if isinstance(part, ToolCall) and part.arguments is None and wire == "anthropic":
                dropped["tool call's input", "it is not valid JSON"] += 1
            yield part


def conversation_objection(request: Request, target: Target, *, continues: bool) -> str | None:
    """Why the provider would reject this conversation. One that `continues` follows turns that the provider keeps."""
    if not all(any(not isinstance(p, Text) or p.text.strip() for p in message.parts) for message in request.messages):
        return "cannot be sent an empty message"
    if not (request.messages or continues):
        return "needs at least one message"
    if request.top_logprobs and not target.gives_logprobs:
        return "gives no log-probabilities, and this exchange reads its answer from them"
    if lack := target.lacks(request):
        return lack
    if target.claude and target.claude.adaptive and request.messages[-1].role == "assistant":
        return "takes no prefill: the last message must be the user's"
    names = [tool.name for tool in request.tools]
    if bad := [name for name in names if names.count(name) > 1 or not re.fullmatch(r"[\w-]{1,128}", name, re.ASCII)]:
        return f"needs each tool to have its own name, of letters, digits, _ and -, which '{bad[0]}' is not"
    awaited: set[str] = set()
    for index, message in enumerate(request.messages):
        answered = {part.call_id for part in message.parts if isinstance(part, ToolResult)}
        if (unmatched := awaited ^ answered) and not (continues and index == 0):
            return f"needs each tool call to have its result in the next message, and {min(unmatched)} is unmatched"
        awaited = {call.id for call in message.tool_calls}
    return None


def _was_hosted(block: ProviderBlock) -> bool:
    """Whether it is a call to a tool that OpenAI ran itself, such as web search."""
    return block.wire == "responses" and block.data["type"].endswith("_call") and "call_id" not in block.data


def _unwritable(request: Request) -> Counter[str]:
    """Blocks, such as OpenAI's files, that the written form of a message leaves out."""
    return Counter(
        block.data["type"]
        for block in parts_in(request, ProviderBlock)
        if block.wire != "anthropic" and not block.is_thinking
    )


def _replaced(request: Request, edit: Edit) -> Request:
    def edited(value: Any) -> Any:
        return map_strings(lambda text: text.replace(edit.find, edit.replace), value)

    def in_part(part: Part) -> Part:
        if isinstance(part, Text):
            return replace(part, text=edited(part.text))
        if isinstance(part, ToolResult):
            return replace(part, content=edited(part.content))
        if isinstance(part, ToolCall) and (arguments := edited(part.arguments)) != part.arguments:
            return replace(part, raw_arguments=json.dumps(arguments))
        if isinstance(part, ProviderBlock) and "call_id" in part.data:  # Of an OpenAI tool that is not a function.
            texts = {name: edited(text) for name in ("input", "output") if isinstance(text := part.data.get(name), str)}
            return replace(part, data=part.data | texts)
        return part

    def in_tool(tool: Tool) -> Tool:
        description = edited(tool.description)
        definition = tool.definition and tool.definition | given(description=description if tool.description else None)
        return replace(tool, description=description, definition=definition)

    def in_message(message: Message) -> Message:
        changed = replace(message, parts=tuple(map(in_part, message.parts)))
        if changed.text == edited(message.text):
            return changed
        # The text to find runs across a cache mark.
        return _with_marks_of(message, Message(message.role, tuple(map(in_part, message.joined().parts))))

    result = request
    if edit.where == "everywhere":
        result = replace(result, tools=tuple(map(in_tool, request.tools)))
    if edit.where != "messages":
        result = replace(result, system=edited(request.system))
    if edit.where != "system":
        result = replace(result, messages=tuple(map(in_message, request.messages)))
    if result == request:
        place = {"everywhere": "system prompt or messages", "system": "system prompt"}.get(edit.where, edit.where)
        problem = "is the same as its replacement" if edit.find == edit.replace else f"is not in the {place}"
        raise UsageError(f"The text to find, '{edit.find[:80]}', {problem}. Letter case and spaces count.")
    return result
