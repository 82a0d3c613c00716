"""The built-in agent: one tool, a shell. It thinks in this process, and only its commands enter the sandbox."""

import asyncio
import json
import re
import time
from dataclasses import replace

from assay.engine.prompts import Prompt, prompts_beside
from assay.errors import UsageError
from assay.gateway.line import Unanswered
from assay.katas.harnesses.harness import TIMED_OUT, Finish, Harness, Shift
from assay.katas.sandbox import bytes_in
from assay.llm.messages import Message, Outcome, Reply, Request, Text, Tool, ToolCall, ToolResult
from assay.llm.target import Target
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
_READ_FIRST = ("prompt.md", "AGENTS.md")

_COMMAND_SECONDS = 300
_LONGEST_OUTPUT = 16_000
_CHARACTERS_PER_TOKEN = 3
_WORDS_A_TURN = 3_000
_SAME_COMMAND_IN_A_ROW = 3

Turn = tuple[Message, Message]


class ShellAgent(Harness):
    async def work(self, shift: Shift) -> Finish:
        if not isinstance(shift.model, Target):
            raise UsageError("The built-in agent takes no subscription login.")
        agent = _Agent(shift, shift.model)
        code, reason = await agent.work(self.project.settings.katas.max_turns)
        return Finish(code, reason, agent.seconds, "prose" if agent.in_prose else "tools")


class _Agent:
    def __init__(self, shift: Shift, target: Target) -> None:
        self._shift, self._target = shift, target
        self._began = time.monotonic()
        self._turns: list[Turn] = []
        self.in_prose = False
        """For a model that has no tools: its commands come in fenced blocks."""
        self._has_called = False
        given = ((name, shift.box.folder / name) for name in _READ_FIRST)
        files = [f"{name}:\n\n{path.read_text('utf-8', 'replace')}" for name, path in given if path.is_file()]
        self._opening = Message.user("\n\n".join([shift.task, *files]))
        self._room = target.context and target.context * _CHARACTERS_PER_TOKEN * 2 // 3

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began - self._shift.line.waited()

    async def work(self, max_turns: int) -> tuple[int, str]:
        for _ in range(max_turns):
            try:
                reply = await self._think()
            except Unanswered as refusal:
                self._log(str(refusal))
                return 1, "error-1"
            self._log(reply.text)
            if self.seconds >= self._shift.limits.seconds:
                return TIMED_OUT, "timeout"
            if reply.outcome is Outcome.TRUNCATED:
                cut = Message("assistant", (Text(reply.text or "…"),))
                self._turns.append((cut, Message.user("That was cut off, and nothing was run. Take a smaller step.")))
                continue
            if not reply.tool_calls:
                return 0, "ok"
            results = [ToolResult(call.id, *await self._carry_out(call)) for call in reply.tool_calls]
            self._turns.append((reply.message, Message.user(*results)))
            if self.seconds >= self._shift.limits.seconds:
                return TIMED_OUT, "timeout"
            if await asyncio.to_thread(bytes_in, [self._shift.box.folder]) >= self._shift.limits.disk_mb * 10**6:
                return 1, "output-limit"
            if self._is_stuck():
                break
        return 1, "turn-limit"

    async def _think(self) -> Reply:
        request = self._request()
        try:
            reply, _ = await self._shift.line.send(WireRequest.of(self._target, self._as_sent(request)))
        except Unanswered as refusal:
            if self._turns or self.in_prose or refusal.status not in {400, 404} or not _NO_TOOLS.search(str(refusal)):
                raise
            self._go_on_in_prose("takes no tools")
            return await self._think()
        self._has_called |= bool(reply.tool_calls)
        if not self._has_called and (block := _FENCED.search(reply.text)):
            self._go_on_in_prose("wrote a command in place of calling its tool")
            call = ToolCall(f"block-{len(self._turns)}", _SHELL.name, json.dumps({"command": block[1]}))
            reply = replace(reply, message=Message("assistant", (*reply.message.parts, call)))
        await asyncio.to_thread(self._shift.watch, request, reply)
        return reply

    def _go_on_in_prose(self, why: str) -> None:
        if not self.in_prose:
            self.in_prose = True
            said = f"{self._target.name} {why}, so the built-in agent reads its commands from fenced blocks."
            self._shift.line.notify(said)
            self._log(said)

    def _request(self) -> Request:
        """The task, and the newest turns that fit. Half go at once, so that a cached prompt stays good for long."""
        while self._room and len(self._turns) > 1 and len(repr((self._opening, self._turns))) > self._room:
            self._turns = self._turns[len(self._turns) // 2 :]
        return Request(
            (self._opening, *(message for turn in self._turns for message in turn)),
            system=_SYSTEM.request({"in_prose": self.in_prose}).text,
            tools=(_SHELL,),
            cache=True,
            must_call=self._target.embedded and not self._turns,  # Left to choose, a tiny model only talks.
            words=min(_WORDS_A_TURN, (self._target.context or 10**6) // 16),
        )

    def _as_sent(self, request: Request) -> Request:
        if not self.in_prose:
            return request
        said = (
            (one.role, one.text + "".join(part.content for part in one.parts if isinstance(part, ToolResult)))
            for one in request.messages
        )
        return replace(request, tools=(), messages=tuple(Message(role, (Text(text),)) for role, text in said))

    async def _carry_out(self, call: ToolCall) -> tuple[str, bool]:
        """What the model is told, and whether that is an error."""
        command = (call.arguments or {}).get("command")
        if call.name != _SHELL.name or not isinstance(command, str):
            return f"The only tool is {_SHELL.name}, and it takes one string, `command`.", True
        shift = self._shift
        limits = replace(shift.limits, seconds=min(_COMMAND_SECONDS, shift.limits.seconds - self.seconds), output_mb=10)
        # On stdin, as a command that writes a file can be longer than an argument may be.
        script = ["sh", "-c", 'cat > /tmp/.command; exec "$(command -v bash || echo sh)" /tmp/.command 2>&1']
        ended = await shift.sandbox.run(shift.box, script, limits, command.encode(errors="replace"))
        ending = f"Stopped at the limit on {ended.exceeded}." if ended.exceeded else f"Exit code {ended.exit_code}"
        said = f"{self._shortened(ended.stdout.decode(errors='replace')).rstrip()}\n{ending}".lstrip()
        self._log(f"$ {command}\n{said}")
        return said, bool(ended.exit_code)

    def _shortened(self, output: str) -> str:
        half = min(_LONGEST_OUTPUT, (self._room or 10**6) // 8) // 2
        left_out = len(output) - 2 * half
        return f"{output[:half]}\n[{left_out:,} characters left out]\n{output[-half:]}" if left_out > 0 else output

    def _is_stuck(self) -> bool:
        last = [[call.raw_arguments for call in said.tool_calls] for said, _ in self._turns[-_SAME_COMMAND_IN_A_ROW:]]
        return last.count(last[-1]) == _SAME_COMMAND_IN_A_ROW

    def _log(self, text: str) -> None:
        if text:
            self._shift.log(f"{text}\n\n".encode(errors="replace"))
