"""The built-in agent: a tool loop with one tool, a shell. It runs in this process, and its commands in the sandbox.

Each command starts afresh and gets 300 seconds. When the context is two thirds full, the older half of the turns goes.
"""

import asyncio
import json
import re
import time
from dataclasses import replace

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tools import ToolError, ToolLoop
from assay.engine.workflows.workflow import Run
from assay.gateway.relay import GatewayError
from assay.katas.agents.harnesses import TIMED_OUT, AgentExit, AttemptContext
from assay.katas.sandbox.folders import bytes_in
from assay.llm.messages import Message, Outcome, Reply, Request, Text, Tool, ToolCall, ToolResult
from assay.llm.models import Model, Target
from assay.llm.wire import WireRequest

_SYSTEM = Prompt(prompts_beside(__file__)("agent"))
_SHELL = Tool(
    "shell",
    "Run a command with sh, and get its output.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)
_FENCED = re.compile(r"^```(?:sh|bash|shell)\n(.*)\n```\s*\Z", re.DOTALL | re.MULTILINE)
# As Ollama, OpenRouter, vLLM, llama.cpp and assay itself say it. Any other error about tools is a fault to mend.
_NO_TOOLS = re.compile(
    r"not support (tools|function)|support tool use|tool calling.{0,12} not supported|enable-auto-tool-choice"
    r"|--jinja|takes no tools",
    re.IGNORECASE,
)

# A command that writes a file can be longer than an argument may be. Several may run at once in a task's container.
_RUN_STDIN = 'cat > /dev/shm/.command$$; exec "$(command -v bash || echo sh)" /dev/shm/.command$$ 2>&1'

_COMMAND_SECONDS = 300
_LONGEST_OUTPUT = 16_000
_CHARACTERS_PER_TOKEN = 3
_WORDS_A_TURN = 3_000
_SAME_COMMAND_IN_A_ROW = 3


class ShellAgent(ToolLoop):
    """Its requests go through the relay as any other agent's do, so they are timed, counted and never reused."""

    def __init__(self, run: Run, context: AttemptContext, target: Target, max_turns: int) -> None:
        super().__init__(run, Model(target.name), (), max_turns=max_turns)
        self._context, self._target = context, target
        self._began = time.monotonic()
        self._room = target.context and target.context * _CHARACTERS_PER_TOKEN * 2 // 3
        self._exit = 1, "turn-limit"
        self._last_words = ""
        self._has_called = False
        self._in_prose = False
        """For a model that has no tools: its commands come in fenced blocks."""

    async def work(self) -> AgentExit:
        folder = self._context.spec.folder.resolve()
        named = (folder / name for name in ("prompt.md", "AGENTS.md"))
        # In a task's code, either may be a link to a file of the user's.
        given = (path for path in named if path.is_file() and path.resolve().is_relative_to(folder))
        files = [f"{path.name}:\n\n{path.read_text('utf-8', 'replace')}" for path in given]
        opening = Message.user("\n\n".join([self._context.task, *files]))
        words = min(_WORDS_A_TURN, (self._target.context or 10**6) // 16)
        try:
            await self.ask(Request((opening,), tools=(_SHELL,), cache=True, words=words))
        except GatewayError as refusal:
            self._log(str(refusal))
            self._exit = 1, "error-1"
        return AgentExit(*self._exit, self._seconds(), "prose" if self._in_prose else "tools", self._last_words)

    async def send(self, request: Request) -> Reply:
        # Left to choose, a tiny model only talks.
        must_call = self._target.embedded and self.turn == 1
        request = replace(request, system=_SYSTEM.request({"in_prose": self._in_prose}).text, must_call=must_call)
        sent = _without_tools(request) if self._in_prose else request
        try:
            reply, _ = await self._context.relay.send(WireRequest.of(self._target, sent))
        except GatewayError as refusal:
            if (
                self.turn > 1
                or self._in_prose
                or refusal.status not in {400, 404}
                or not _NO_TOOLS.search(str(refusal))
            ):
                raise
            self._switch_to_prose("takes no tools")
            return await self.send(request)
        self._has_called |= bool(reply.tool_calls)
        if not self._has_called and (block := _FENCED.search(reply.text)):
            self._switch_to_prose("wrote a command in place of calling its tool")
            call = ToolCall(f"block-{len(request.messages) // 2}", _SHELL.name, json.dumps({"command": block[1]}))
            reply = replace(reply, message=Message("assistant", (*reply.message.parts, call)))
        await asyncio.to_thread(self._context.record, request, reply)
        self._log(reply.text)
        self._last_words = reply.text
        return reply

    async def respond(self, request: Request, reply: Reply) -> Request | None:
        opening, *history = request.messages
        turns = list(zip(history[::2], history[1::2], strict=True))
        if self._seconds() >= self._context.limits.seconds:
            return self._end(TIMED_OUT, "timeout")
        if reply.outcome is Outcome.TRUNCATED:
            cut = Message("assistant", (Text(reply.text or "…"),))
            turns.append((cut, Message.user("That was cut off, and nothing was run. Take a smaller step.")))
        elif not reply.tool_calls:
            return self._end(0, "ok")
        else:
            turns.append((reply.message, Message.user(*await self.results(reply))))
            if self._seconds() >= self._context.limits.seconds:
                return self._end(TIMED_OUT, "timeout")
            if await asyncio.to_thread(bytes_in, [self._context.spec.folder]) >= self._context.limits.disk_mb * 10**6:
                return self._end(1, "output-limit")
            last = [[call.raw_arguments for call in said.tool_calls] for said, _ in turns[-_SAME_COMMAND_IN_A_ROW:]]
            if last.count(last[-1]) == _SAME_COMMAND_IN_A_ROW:
                return self._end(1, "turn-limit")
        # Half of the turns go at once, so that a cached prompt stays good for long.
        while self._room and len(turns) > 1 and len(repr((opening, turns))) > self._room:
            turns = turns[len(turns) // 2 :]
        return replace(request, messages=(opening, *(message for turn in turns for message in turn)))

    def out_of_turns(self, reply: Reply) -> Reply:
        return reply

    async def call(self, call: ToolCall, number: int) -> str:
        context, command = self._context, (call.arguments or {}).get("command")
        if call.name != _SHELL.name or not isinstance(command, str):
            raise ToolError(f"The only tool is {_SHELL.name}, and it takes one string, `command`.")
        seconds = min(_COMMAND_SECONDS, context.limits.seconds - self._seconds())
        limits = replace(context.limits, seconds=seconds, output_mb=10)
        done = await context.sandbox.run(
            context.spec, ["sh", "-c", _RUN_STDIN], limits, command.encode(errors="replace")
        )
        ending = f"Stopped at the limit on {done.exceeded}." if done.exceeded else f"Exit code {done.exit_code}"
        said = f"{self._shortened(done.stdout.decode(errors='replace')).rstrip()}\n{ending}".lstrip()
        self._log(f"$ {command}\n{said}")
        if done.exit_code:
            raise ToolError(said)
        return said

    def _end(self, code: int, reason: str) -> Request | None:
        self._exit = code, reason
        return None

    def _seconds(self) -> float:
        return time.monotonic() - self._began - self._context.relay.waited()

    def _switch_to_prose(self, why: str) -> None:
        if not self._in_prose:
            self._in_prose = True
            said = f"{self._target.name} {why}, so the built-in agent reads its commands from fenced blocks."
            self.run.notify(said)
            self._log(said)

    def _shortened(self, output: str) -> str:
        half = min(_LONGEST_OUTPUT, (self._room or 10**6) // 8) // 2
        left_out = len(output) - 2 * half
        return f"{output[:half]}\n[{left_out:,} characters left out]\n{output[-half:]}" if left_out > 0 else output

    def _log(self, text: str) -> None:
        if text:
            self._context.log(f"{text}\n\n".encode(errors="replace"))


def _without_tools(request: Request) -> Request:
    def as_text(message: Message) -> Message:
        results = "".join(part.content for part in message.parts if isinstance(part, ToolResult))
        return Message(message.role, (Text(message.text + results),))

    return replace(request, tools=(), messages=tuple(map(as_text, request.messages)))
