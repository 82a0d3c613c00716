"""Moves, which are the tools of a call, and the bounded loop in which a model makes them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ValidationError

from assay.engine.failures import BadReply
from assay.errors import unknown_name
from assay.llm.messages import Json, Message, Reply, Request, Tool, ToolCall, ToolResult
from assay.research.calls.desk import BadMove, Desk
from assay.research.passages import size
from assay.validation import describe

D = TypeVar("D", bound=Desk, contravariant=True)

_MOST_CALLS_PER_TURN = 24
_FEW_TURNS = 2
_ONE_SENTENCE = r'^[A-Z][^\[\]"\\\n.?]{15,250}[.?]$'


@dataclass(frozen=True)
class Move(Generic[D]):
    tool: Tool
    arguments: type[BaseModel]
    make: Callable[[D, Any], Awaitable[str]]


def move(description: str) -> Callable[[Callable[[D, Any], Awaitable[str]]], Move[D]]:
    """The function's name is the tool's, and the type of its `given` is the tool's schema."""

    def define(make: Callable[[D, Any], Awaitable[str]]) -> Move[D]:
        arguments = get_type_hints(make)["given"]
        return Move(Tool(make.__name__, description, _untitled(arguments.model_json_schema())), arguments, make)

    return define


async def converse(
    desk: D,
    opening: Request,
    moves: Sequence[Move[D]],
    turns: int,
    *,
    goes_on: Callable[[], bool] = lambda: False,
    reminder: Callable[[], str | None] = lambda: None,
    on_reply: Callable[[D, Reply], None] = lambda desk, reply: None,
) -> str | None:
    """The model's last words, or None if its last reply was unusable. What it made before that stands.

    When the model stops, `reminder` may give it one message to go on with. `goes_on` says whether the
    turn about to be sent should lead to another, and so whether the conversation is worth caching.
    """
    tiny = desk.reader.tiny
    offered = {one.tool.name: one for one in (moves[:1] if tiny else moves)}
    tools = [_simplified(one.tool) if tiny else one.tool for one in offered.values()]
    request = replace(opening, tools=(*opening.tools, *tools))
    if tiny:  # It would copy its instructions into its pages.
        request = replace(request, system="", must_call=True)
    taken = size(request.text) + size(repr(request.tools))
    last_words, reminded, earlier = "", False, []
    last_turn = _FEW_TURNS if tiny or desk.inquiry.setting.knobs.smoke_test else turns
    for turn in range(1, last_turn + 1):
        request = replace(request, cache=turn < last_turn and goes_on())
        try:
            reply = await desk.run.send(f"turn-{turn}", desk.reader.model, request)
        except BadReply:
            return None
        on_reply(desk, reply)
        last_words = reply.text.strip() or last_words
        asked = [(call.name, call.raw_arguments) for call in reply.tool_calls]
        if asked and asked in earlier:  # It is going round in circles.
            break
        earlier.append(asked)
        if reply.tool_calls:
            answer = [Message.user(*[await _result(desk, offered, *one) for one in enumerate(reply.tool_calls)])]
        elif reply.paused:
            answer = []
        elif not reminded and (message := reminder()):
            answer, reminded = [Message.user(message)], True
        else:
            break
        taken += size(repr([reply.message, *answer]))
        if desk.finished or (taken > desk.reader.room and not reply.paused):
            break
        request = replace(request, messages=(*request.messages, reply.message, *answer))
    return last_words


async def _result(desk: D, offered: dict[str, Move[D]], position: int, call: ToolCall) -> ToolResult:
    try:
        if position >= _MOST_CALLS_PER_TURN:
            raise BadMove(f"a turn may have at most {_MOST_CALLS_PER_TURN} tool calls.")
        if call.name not in offered:
            raise BadMove(str(unknown_name("tool", call.name, offered)))
        if call.arguments is None:
            raise BadMove("the arguments are not a JSON object.")
        try:
            given = offered[call.name].arguments.model_validate(call.arguments)
        except ValidationError as error:
            raise BadMove(describe(error)) from error
        return ToolResult(call.id, await offered[call.name].make(desk, given))
    except BadMove as problem:
        return ToolResult(call.id, str(problem), is_error=True)


def _simplified(tool: Tool) -> Tool:
    """For a tiny model, which fills an optional field with an invented id and a free one with anything."""

    def in_sentences(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if node.get("type") == "string" and "enum" not in node:
            return {"type": "string", "pattern": _ONE_SENTENCE}
        return {key: in_sentences(value) for key, value in node.items()}

    schema = in_sentences(tool.input_schema)
    properties = {name: schema["properties"][name] for name in schema.get("required", ())}
    needed = {key: value for key, value in schema.items() if key != "$defs" or "$ref" in repr(properties)}
    return replace(tool, description="", input_schema=needed | {"properties": properties})


def _untitled(schema: Any) -> Json:
    """Pydantic's titles and empty defaults only repeat the names, at a price on every turn."""
    if not isinstance(schema, dict):
        return schema  # type: ignore[no-any-return]
    noise = {"title", "default"} if "type" in schema or "$ref" in schema else set()
    return {key: _untitled(value) for key, value in schema.items() if key not in noise}
