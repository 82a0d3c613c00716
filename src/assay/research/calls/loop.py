"""The engine's tool loop as research calls use it, and the types that their tools' arguments share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from assay.engine.workflows.tools import FunctionTool, ToolError, ToolLoop, tool
from assay.llm.messages import Message, Reply, Request, Tool, ToolCall
from assay.research.calls.call import ResearchCall
from assay.research.matching import size
from assay.text import storable

Text = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(storable)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(storable)]
ScopeOrId = Annotated[Text, Field(description="A page's id. Leave it out to mean your scope.")]
OutOfTen = Annotated[int, Field(ge=0, le=10)]

_MOST_CALLS_PER_TURN = 24
_FEW_TURNS = 2
_ONE_SENTENCE = r'^[A-Z][^\[\]"\\\n.?]{15,250}[.?]$'


def research_tool(description: str) -> Callable[[Callable[..., Any]], FunctionTool]:
    """`tool`, for a function that takes the `ResearchCall` first. A replay carries it out again on the same graph."""

    def define(function: Callable[..., Any]) -> FunctionTool:
        made = tool(description)(function)
        return replace(with_schema(made, _untitled(made.definition.input_schema)), journaled=False)

    return define


def with_schema(original: FunctionTool, schema: Any) -> FunctionTool:
    return replace(original, definition=replace(original.definition, input_schema=schema))


class ResearchLoop(ToolLoop):
    """Ends when the call has finished, the model repeats itself, or the turns or the room run out.

    When the model stops, `reminder` may give it one message to go on with. `goes_on` says whether the
    turn about to be sent should lead to another, and so whether the conversation is worth caching.
    """

    def __init__(
        self,
        call: ResearchCall,
        tools: Sequence[FunctionTool],
        turns: int,
        *,
        goes_on: Callable[[], bool] = lambda: False,
        reminder: Callable[[], str | None] = lambda: None,
        on_reply: Callable[[Reply], None] = lambda reply: None,
    ) -> None:
        if call.limits.tiny:
            tools = [replace(tools[0], definition=_simplified(tools[0].definition))]
        turns = _FEW_TURNS if call.limits.tiny or call.state.knobs.smoke_test else turns
        super().__init__(call.run, call.state.model, [one.bind(call) for one in tools], max_turns=turns)
        self._call, self._goes_on, self._reminder, self._on_reply = call, goes_on, reminder, on_reply
        self._last_words, self._taken, self._reminded = "", 0, False
        self._asked_before: list[object] = []

    async def converse(self, opening: Request) -> str | None:
        """The model's last words, or None if its last reply was unusable. What it made before that stands."""
        if self._call.limits.tiny:  # It would copy its instructions into its pages.
            opening = replace(opening, system="", must_call=True)
        return self._last_words if await self.run.optional(self.ask(opening)) else None

    async def send(self, request: Request) -> Reply:
        self._taken = self._taken or size(request.text) + size(repr(request.tools))
        return await super().send(replace(request, cache=self.turn < self.max_turns and self._goes_on()))

    async def respond(self, request: Request, reply: Reply) -> Request | None:
        self._on_reply(reply)
        self._last_words = reply.text.strip() or self._last_words
        asked = [(call.name, call.raw_arguments) for call in reply.tool_calls]
        if asked and asked in self._asked_before:
            return None
        self._asked_before.append(asked)
        following = await super().respond(request, reply)
        if following is None:
            if self._reminded or not (message := self._reminder()):
                return None
            self._reminded = True
            following = replace(request, messages=(*request.messages, reply.message, Message.user(message)))
        self._taken += size(repr(list(following.messages[len(request.messages) :])))
        is_full = self._taken > self._call.limits.room and not reply.paused
        return None if self._call.finished or is_full else following

    def out_of_turns(self, reply: Reply) -> Reply:
        return reply

    async def call(self, call: ToolCall, number: int) -> str:
        if number > _MOST_CALLS_PER_TURN:
            raise ToolError(f"a turn may have at most {_MOST_CALLS_PER_TURN} tool calls.")
        return await super().call(call, number)


def _simplified(definition: Tool) -> Tool:
    """For a tiny model, which fills an optional field with an invented id and a free one with anything."""

    def in_sentences(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if node.get("type") == "string" and "enum" not in node:
            return {"type": "string", "pattern": _ONE_SENTENCE}
        return {key: in_sentences(value) for key, value in node.items()}

    schema = in_sentences(definition.input_schema)
    properties = {name: schema["properties"][name] for name in schema.get("required", ())}
    needed = {key: value for key, value in schema.items() if key != "$defs" or "$ref" in repr(properties)}
    return replace(definition, description="", input_schema=needed | {"properties": properties})


def _untitled(schema: Any) -> Any:
    """Pydantic's titles and empty defaults only repeat the names, at a price on every turn."""
    if not isinstance(schema, dict):
        return schema
    noise = {"title", "default"} if "type" in schema or "$ref" in schema else set()
    return {key: _untitled(value) for key, value in schema.items() if key not in noise}
