"""Preparing a conversation for one model: which earlier turns go back as they came, and where text is divided."""

import hashlib
from dataclasses import replace
from itertools import groupby
from operator import is_

from assay.llm.cache_marks import SHORTEST_CACHED_CHARACTERS
from assay.llm.messages import Image, Message, Part, ProviderBlock, Request, Text
from assay.llm.target import Target


def fitted_to(target: Target, request: Request) -> tuple[Request, str | None]:
    """The request without what this model would reject of earlier replies, and the hash that its reply is signed for.

    Only its own provider can read a turn's thinking. The newest Claude models also reject their own, once the
    system prompt, the tools or an earlier message has changed, as when an agent drops its oldest turns.
    """
    so_far = hashlib.sha256(repr((request.system, request.tools)).encode()) if target.signs_conversation else None
    messages = []
    for message in request.messages:
        kept = message
        if (source := message.source) and source.endpoint not in {None, target.provider.endpoint}:
            kept = Message(message.role, tuple(part for part in message.parts if not isinstance(part, ProviderBlock)))
        elif source and so_far and source.conversation not in {None, so_far.hexdigest()}:
            kept = message.without_thinking()
        if so_far:
            parts = joined(kept).parts
            pictures = [part.data for part in parts if isinstance(part, Image)]
            so_far.update(repr((kept.role, parts, pictures)).encode())
        if kept.parts or not message.parts:
            messages.append(kept)
    return with_messages(request, messages), so_far.hexdigest() if so_far else None


def without_cache_marks(request: Request) -> Request:
    return with_messages(request, [one if _is_unchanged(one) else joined(one) for one in request.messages])


def in_blocks(request: Request) -> Request:
    """Its text divided only where a cached prefix could end.

    That follows from what comes before alone, so every turn of a conversation divides its start
    alike, as both the cache and the signatures on thinking need.
    """
    length = len(request.system) + len(repr(request.tools))
    messages = []
    for message in request.messages:
        parts: list[Part] = []
        for part in message.parts:
            before, length = length, length + len(part.text if isinstance(part, Text) else repr(part))
            if not isinstance(part, Text):
                parts.append(part)
                continue
            text, cache = part.text, part.cache and length >= SHORTEST_CACHED_CHARACTERS
            if parts and isinstance(last := parts[-1], Text):
                blank = not (last.text.strip() and text.strip())  # Anthropic rejects a block of white space.
                if blank or before < SHORTEST_CACHED_CHARACTERS or (message.role == "assistant" and not last.cache):
                    text, cache = last.text + text, cache or last.cache
                    parts.pop()
            parts.append(Text(text, cache))
        messages.append(message if _is_unchanged(message) else Message(message.role, tuple(parts)))
    return with_messages(request, messages)


def with_messages(request: Request, messages: list[Message]) -> Request:
    """The same request if these are the very messages that it has, as they usually are."""
    is_same = len(messages) == len(request.messages) and all(map(is_, messages, request.messages))
    return request if is_same else replace(request, messages=tuple(messages))


def _is_unchanged(message: Message) -> bool:
    return message.source is not None and message.source.parts == message.parts


def joined(message: Message) -> Message:
    """With neighbouring texts as one."""
    match message:
        case Message(parts=(Text(cache=False, before_role=False),), source=None):
            return message
    parts: list[Part] = []
    for is_text, neighbours in groupby(message.parts, lambda part: isinstance(part, Text)):
        run = tuple(neighbours)
        parts += [Text(Message(message.role, run).text)] if is_text else run
    return Message(message.role, tuple(parts))
