"""Streams in the Chat Completions format: joins the chunks that servers send, and divides a reply into chunks."""

import json
from collections.abc import Iterator
from typing import Any

from assay.llm.messages import Json, blocks_of, given, without

_LABELS = {"role", "id", "type", "name", "format"}


class ChatStream:
    """Folds a stream's chunks into the completion that would have come whole."""

    def __init__(self) -> None:
        self._choice: Json = {"index": 0, "message": {}, "finish_reason": None}
        self.response: Json = {"choices": [self._choice]}

    @property
    def finished(self) -> bool:
        return bool(self._choice["finish_reason"])

    def add(self, event: Json) -> None:
        self.response |= given(**without(event, "choices", "object"))
        message = self._choice["message"]
        for choice in event.get("choices") or ():
            delta = choice.pop("delta", None) or {}
            for piece in delta.pop("tool_calls", None) or ():
                _add_to_calls(message.setdefault("tool_calls", []), piece)
            if isinstance(delta.get("content"), list) or isinstance(message.get("content"), list):
                message["content"] = _joined(message.get("content"), delta.pop("content", None))
            _merge(message, delta)
            _merge(self._choice, {"logprobs": choice.pop("logprobs", None)})
            self._choice |= {key: value for key, value in choice.items() if value not in (None, "")}


def _add_to_calls(calls: list[Json], piece: Json) -> None:
    """Servers leave out the index, give every call the same one, or leave out the id. A new name starts a new call."""
    call_id, function = piece.get("id"), piece.get("function") or {}
    at_its_index = [call for call in calls if piece.get("index") in (None, call.get("index"))]
    same = [call for call in at_its_index if call_id and call.get("id") == call_id] or at_its_index[-1:]
    if same and function.get("name") and (so_far := same[-1].get("function", {})).get("name"):
        has_another_id = call_id and call_id != same[-1].get("id")
        starts_again = not call_id and _is_whole(so_far.get("arguments")) and function.get("arguments")
        same = [] if has_another_id or starts_again or function["name"] != so_far["name"] else same
    if same:
        _merge(same[-1], piece | {"id": same[-1].get("id") or call_id})
    else:
        calls.append(piece)


def _is_whole(arguments: Any) -> bool:
    try:
        return isinstance(arguments, dict) or isinstance(json.loads(arguments or ""), dict)
    except ValueError:
        return False


def _joined(content: Any, more: Any) -> list[Json]:
    """Mistral sends thinking as a list of chunks, and the answer after it as plain text."""
    chunks = blocks_of(content)
    for chunk in blocks_of(more):
        kind = chunk.get("type")
        if not (chunks and chunks[-1].get("type") == kind and kind in {"text", "thinking"}):
            chunks.append(chunk)
        elif kind == "text":
            chunks[-1]["text"] += chunk["text"]
        else:
            chunks[-1] |= given(**chunk) | {"thinking": _joined(chunks[-1]["thinking"], chunk["thinking"])}
    return chunks


def _merge(whole: Json, delta: Json) -> None:
    """Text grows, labels are replaced, and list entries with the same index are pieces of one."""
    for key, value in given(**delta).items():
        if isinstance(value, dict):
            whole[key] = whole.get(key) or {}
            _merge(whole[key], value)
        elif isinstance(value, list):
            entries = whole[key] = whole.get(key) or []
            for piece in value:
                if same := [entry for entry in entries if _continues(entry, piece)]:
                    _merge(same[-1], piece)
                else:
                    entries.append(piece)
        elif isinstance(value, str) and key not in _LABELS:
            whole[key] = (whole.get(key) or "") + value
        elif value != "":
            whole[key] = value


def _continues(entry: Any, piece: Any) -> bool:
    if not isinstance(piece, dict) or "index" not in piece:
        return False
    has_another_id = piece.get("id") and entry.get("id") not in (None, "", piece["id"])
    return not has_another_id and all(piece.get(key) in (None, "", entry.get(key)) for key in ("index", "type"))


def stream_events(response: Json, asked: Json) -> Iterator[Json]:
    chunk = response | {"object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(response["choices"]):
        delta = dict(choice.get("message") or {})
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": number} for number, call in enumerate(delta["tool_calls"])]
        said = {"index": index, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
        ended = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        yield from (chunk | {"choices": [one]} for one in (said, ended))
    if (asked.get("stream_options") or {}).get("include_usage"):  # Others may not expect a chunk with no choice.
        yield chunk | {"choices": [], "usage": response.get("usage")}
