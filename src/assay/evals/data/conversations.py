"""Turns a sample's input into the request that a model is sent."""

from typing import Any, Literal

from assay.errors import UsageError, unknown_name
from assay.evals.data.fields import as_text, lookup
from assay.evals.data.images import with_images
from assay.llm.messages import Image, Message, Request, Text
from assay.text import folded

_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
}


def as_request(input: Any) -> Request:
    """A list of `role` and `content` messages is a conversation. Any other input is one message from the user."""
    if input is None or (isinstance(input, str) and not input.strip()):
        raise UsageError("The input is empty.")
    if isinstance(input, str):
        return Request((Message.user(input),))
    value = with_images(input)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict) and lookup(item, "role") for item in items) and isinstance(value, list):
        return _conversation(items)
    if any(isinstance(item, Image) for item in items):
        return Request((Message("user", _parts(items)),))
    try:
        return Request((Message.user(as_text(value)),))
    except TypeError:
        raise UsageError("The input has a picture among its fields. Use a prompt that says where each goes.") from None


def _conversation(turns: list[Any]) -> Request:
    system: list[str] = []
    messages: list[Message] = []
    for number, turn in enumerate(turns, 1):
        try:
            role = _role(turn)
            if role == "assistant" and number == len(turns) and not lookup(turn, "content"):
                break  # Its content was the target.
            parts = _parts(lookup(turn, "content"))
            if role != "user" and any(isinstance(part, Image) for part in parts):
                raise UsageError("Only the user's messages can hold pictures.")
            if role != "system":
                messages.append(Message(role, parts))
            elif messages:
                raise UsageError("A system message must come before the others.")
            else:
                system.append(Message("user", parts).text)
        except UsageError as error:
            raise UsageError(f"Message {number} of the conversation: {error}") from error
    if not messages or messages[-1].role != "user":
        raise UsageError(
            "A conversation must end with a message from the user. If its last message is the answer, "
            "make that the target, as in --target messages.-1.content."
        )
    return Request(tuple(messages), system="\n\n".join(system))


def _role(turn: Any) -> Literal["system", "user", "assistant"]:
    if not isinstance(turn, dict) or not (name := as_text(lookup(turn, "role"))):
        raise UsageError("It needs a role and a content.")
    if turn.get("tool_calls") or folded(name) == "tool":
        raise UsageError("Tool calls cannot be sent as they are. Use a workflow that has the tools.")
    if folded(name) not in _ROLES:
        raise unknown_name("role", name, _ROLES)
    return _ROLES[folded(name)]


def _parts(content: Any) -> tuple[Text | Image, ...]:
    parts = [_part(part) for part in (content if isinstance(content, list) else [content])]
    if not (filled := tuple(part for part in parts if part != Text(""))):
        raise UsageError("It has no content.")
    return filled


def _part(part: Any) -> Text | Image:
    """Text, a picture, or a block of either as OpenAI or Anthropic writes it."""
    if not isinstance(part, dict):
        return part if isinstance(part, Image) else Text(as_text(part))
    if isinstance(text := part.get("text"), str):
        return Text(text)
    url = lookup(part, "image_url.url") or part.get("image_url")
    if isinstance(url, str) and (image := Image.from_url(url)):
        return image
    if part.get("type") == "image" and lookup(part, "source.type") == "base64":
        return Image(as_text(lookup(part, "source.data")), as_text(lookup(part, "source.media_type")))
    raise UsageError("A part of its content is neither text nor a picture that the row holds.")
