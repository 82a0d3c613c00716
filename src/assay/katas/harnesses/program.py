"""A harness that is a program in the sandbox, and reaches its model through the gateway."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import ClassVar

from assay.files import write_text
from assay.gateway.server import Address, gateway
from assay.katas.harnesses.harness import Finish, Harness, Shift
from assay.katas.logins import Login
from assay.llm.target import Target

# An agent that has to wait for its turn, or for a rate limit to pass, should not give up on its own.
PATIENCE_MILLISECONDS = 2 * 3600 * 1000

_USUAL_CONTEXT = 200_000
_USUAL_OUTPUT = 32_000


@dataclass(frozen=True)
class Start:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    home_files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Served:
    """A model as the gateway offers it."""

    target: Target
    address: Address

    @property
    def context(self) -> int:
        return self.target.context or _USUAL_CONTEXT

    @property
    def output(self) -> int:
        return self.target.settings.max_tokens or min(_USUAL_OUTPUT, self.context // 4)


class Program(Harness):
    """As it stands, this is a `command` from assay.toml."""

    stdout_file: ClassVar[str | None] = None
    """Where its stdout goes, if that is a transcript."""

    def start(self, task: str, model: Served | Login) -> Start:
        return Start(())

    async def keep_transcript(self, shift: Shift) -> None:
        """Once the agent has ended."""

    async def work(self, shift: Shift) -> Finish:
        async with AsyncExitStack() as opened:
            model: Served | Login
            if isinstance(shift.model, Login):
                model, name = shift.model, shift.model.model
                box, access = replace(shift.box, network=True), shift.model.hand_over(shift.home, self.login_file)
            else:
                address = await opened.enter_async_context(gateway(shift.line, shift.route, watcher=shift.watch))
                model, name = Served(shift.model, address), shift.model.model_id
                box, access = replace(shift.box, gateway_port=address.port), address.variables
            start = self.start(shift.task, model)
            for path, text in start.home_files.items():
                write_text(shift.home / path, text)
            environment = {"ASSAY_TASK": shift.task, "ASSAY_MODEL": name, **access, **start.environment}
            box = replace(box, environment=environment | dict(box.environment))
            stdout = shift.log
            if self.stdout_file:
                stdout = opened.enter_context((shift.records / self.stdout_file).open("wb")).write
            command = self.settings.command or start.command
            ended = await shift.sandbox.run(
                box, command, shift.limits, sinks=(stdout, shift.log), waited=shift.line.waited
            )
        await self.keep_transcript(replace(shift, box=replace(box, gateway_port=None, network=False)))
        return Finish.of(ended)
