"""Tools, and the loop in which a model calls them until it has an answer."""

import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import to_jsonable_python

from assay.engine.failures import BadReply
from assay.engine.workflows.workflow import Run
from assay.errors import UsageError, unknown_name
from assay.llm.messages import Message, Outcome, Reply, Request, Tool, ToolCall, ToolResult
from assay.llm.models import Model
from assay.validation import Strict, describe


class ToolError(Exception):
    """Raise this from a tool. The model is given the message, and may try again."""


@dataclass(frozen=True)
class FunctionTool:
    """A tool's definition for the model, with the function that carries it out."""

    definition: Tool
    arguments: type[BaseModel]
    function: Callable[..., Any]
    """It is given an instance of `arguments`, and may be async."""
    journaled: bool = True
    """Whether each result is a recorded step. Only a tool that gives the same result on every replay may skip that."""

    def bind(self, *values: Any) -> "FunctionTool":
        """A copy that gives the function these values first, such as the state that it works on."""
        return replace(self, function=partial(self.function, *values))


def tool(description: str) -> Callable[[Callable[..., Any]], FunctionTool]:
    """Make a tool of a function. Its name is the tool's, and its typed parameters are the tool's schema.

    If its only parameter is a pydantic model, that is the schema. Parameters before a `/` are not the model's to
    give: `FunctionTool.bind` fills them in.
    """
    if not isinstance(description, str):
        raise UsageError('A tool needs a description for the model, as in @tool("Look up an order by its id.").')

    def define(function: Callable[..., Any]) -> FunctionTool:
        types = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {
            name: (types.get(name, str), ... if one.default is one.empty else one.default)
            for name, one in inspect.signature(function).parameters.items()
            if one.kind is not one.POSITIONAL_ONLY
        }
        only = next(iter(fields.values()))[0] if len(fields) == 1 else None
        is_model = inspect.isclass(only) and issubclass(only, BaseModel)
        arguments: Any = only if is_model else create_model(function.__name__, __base__=Strict, **fields)
        definition = Tool(function.__name__, description, arguments.model_json_schema())
        return FunctionTool(
            definition, arguments, function if is_model else lambda *given: function(*given[:-1], **dict(given[-1]))
        )

    return define


class ToolLoop:
    """Sends a request, carries out the tool calls in the reply and sends their results, until the model stops calling.

    The requests are the steps `turn-1`, `turn-2` and so on. A subclass can change how one is sent (`send`), what
    follows a reply (`respond`), how one call is carried out (`call`), and what the limit means (`out_of_turns`).
    """

    def __init__(self, run: Run, model: Model, tools: Iterable[FunctionTool], *, max_turns: int = 20) -> None:
        if max_turns < 1:
            raise UsageError(f"A tool loop needs at least one turn, and max_turns is {max_turns}.")
        self.run = run
        self.model = model
        self.max_turns = max_turns
        self.turn = 0
        self.tools: dict[str, FunctionTool] = {}
        for one in tools:
            if not isinstance(one, FunctionTool):
                raise UsageError(f"{getattr(one, '__name__', one)} is not a tool. Put @tool(description) above it.")
            if self.tools.setdefault(one.definition.name, one) is not one:
                raise UsageError(f"Two tools are named '{one.definition.name}'.")

    async def ask(self, task: str | Request) -> Reply:
        """The model's last reply. The loop adds its tools to any that the request has."""
        request = Request((Message.user(task),), cache=True) if isinstance(task, str) else task
        request = replace(request, tools=(*request.tools, *(one.definition for one in self.tools.values())))
        while True:
            self.turn += 1
            reply = await self.send(request)
            if (following := await self.respond(request, reply)) is None:
                return reply
            if self.turn >= self.max_turns:
                return self.out_of_turns(reply)
            request = following

    async def send(self, request: Request) -> Reply:
        return await self.run.send(f"turn-{self.turn}", self.model, request)

    async def respond(self, request: Request, reply: Reply) -> Request | None:
        """The next request, or None to end the loop."""
        if not (reply.tool_calls or reply.paused):
            return None
        answer = [Message.user(*await self.results(reply))] if reply.tool_calls else []
        return replace(request, messages=(*request.messages, reply.message, *answer))

    def out_of_turns(self, reply: Reply) -> Reply:
        detail = f"the model was still calling tools after {self.max_turns} turns"
        raise BadReply(f"turn-{self.turn}", Outcome.TRUNCATED, detail, reply.text)

    async def results(self, reply: Reply) -> list[ToolResult]:
        """Carry out a reply's calls one at a time, since a later one may count on an earlier one's effect."""
        results = []
        for number, call in enumerate(reply.tool_calls, 1):
            try:
                results.append(ToolResult(call.id, await self.call(call, number)))
            except ToolError as error:
                results.append(ToolResult(call.id, str(error), is_error=True))
        return results

    async def call(self, call: ToolCall, number: int) -> str:
        """The result of the turn's call with that number, counted from 1. May raise `ToolError`."""
        if (chosen := self.tools.get(call.name)) is None:
            raise ToolError(str(unknown_name("tool", call.name, self.tools)))
        if call.arguments is None:
            raise ToolError("the arguments are not a JSON object.")
        try:
            given = chosen.arguments.model_validate(call.arguments)
        except ValidationError as error:
            raise ToolError(describe(error)) from error
        if not chosen.journaled:
            return await _as_text(chosen.function(given))

        async def outcome() -> dict[str, str]:
            try:
                return {"result": await _as_text(chosen.function(given))}
            except ToolError as error:
                return {"error": str(error)}

        recorded: dict[str, str] = await self.run.step(f"turn-{self.turn}/{number}-{call.name}", outcome)
        if "error" in recorded:
            raise ToolError(recorded["error"])
        return recorded["result"]


async def _as_text(result: Any) -> str:
    result = await result if inspect.isawaitable(result) else result
    return result if isinstance(result, str) else json.dumps(to_jsonable_python(result), ensure_ascii=False)
