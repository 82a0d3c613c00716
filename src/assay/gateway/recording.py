"""Any program as a run: it is started with the gateway's address in the usual variables."""

import asyncio
import os
import shlex
import shutil
import sys
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, ClassVar, NoReturn

from pydantic import model_validator

from assay.config import CONFIG_FILE
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.gateway.relay import Relay
from assay.gateway.server import Address, gateway
from assay.llm.messages import Wire
from assay.llm.models import Model, Target
from assay.llm.providers.settings import without_keys
from assay.services import OPENAI
from assay.validation import explained

_SECONDS_TO_QUIT = 5


class Record(Workflow[str, None]):
    """Runs a program and records its model calls. Its input only tells one recording from the next."""

    command: str
    """The command as it is shown, with no key in it."""
    model: Model | None = None
    """Answers every request but those for embeddings, whichever model that names."""

    replayable: ClassVar[bool] = False
    _arguments: Sequence[str] = ()
    _stdout_is_taken: bool = False
    _exit_code: int | None = None

    @property
    def exit_code(self) -> int | None:
        return self._exit_code

    @classmethod
    def job(cls, lab: Lab, arguments: Sequence[str], model: Model | None, *, stdout_is_taken: bool) -> Job:
        if shutil.which(arguments[0]) is None:
            raise UsageError(f"There is no program {arguments[0]} to run.")
        shown = without_keys(shlex.join(arguments), lab.catalog.secrets())
        record = cls.model_construct(command=shown, model=model)
        record._arguments, record._stdout_is_taken = arguments, stdout_is_taken
        return Job(record, uuid.uuid4().hex, label=" ".join(shown.split())[:60])

    @model_validator(mode="before")
    @classmethod
    def _refuse_stored_settings(cls, knobs: Mapping[str, Any]) -> NoReturn:
        """Only `job` can make one, since the settings do not hold the program's arguments."""
        raise UsageError(
            "A recorded program cannot be resumed or continued from a fork. "
            f"To run it again: assay record -- {knobs.get('command')}"
        )

    async def execute(self, run: Run, _: str) -> None:
        relay, stdout = Relay(run), sys.__stderr__ if self._stdout_is_taken else None
        async with recorded_program(relay, self._arguments, self.model, stdout=stdout) as process:
            self._exit_code = await process.wait()
        if not (relay.misdirected or relay.charges or relay.rejection or relay.cut_off.done()):
            run.notify("No call was recorded. Does it honour OPENAI_BASE_URL or ANTHROPIC_BASE_URL?")
        if self._exit_code:
            raise AssayError(f"the program exited with {self._exit_code}")


@asynccontextmanager
async def recorded_program(
    relay: Relay, arguments: Sequence[str], model: Model | None = None, **options: Any
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Starts a program whose model calls become steps of the run, and ends it on leaving. `options` are Popen's."""
    run = relay.run
    # A program that loads .env over its variables will offer a real key.
    async with gateway(relay, partial(_route, run, model), also_accept=Lab.of(run).catalog.secrets()) as address:
        process = await asyncio.create_subprocess_exec(*arguments, env=_environment(address), **options)
        try:
            yield process
        finally:
            await _end(process)
    await relay.settle()
    if relay.misdirected:
        run.notify(relay.misdirected)


def _route(run: Run, model: Model | None, name: str, wire: Wire) -> Target:
    lab = Lab.of(run)
    chosen = None if wire == "embeddings" else model
    try:
        with explained(f"The model '{name}'"):
            target = lab.catalog.resolve(chosen or Model(_full_name(lab, name, wire)))
        lab.catalog.api_key(target.provider)
    except UsageError as error:
        run.notify(str(error))
        raise
    return target


def _full_name(lab: Lab, name: str, wire: Wire) -> str:
    """Programs give a provider's own name for a model, such as gpt-5, and leave the provider to their base URL."""
    if lab.catalog.names_its_provider(name):
        return name
    settings = lab.project.settings
    kind = "anthropic" if wire == "anthropic" else "openai"
    speaking = [provider for provider, its in settings.providers.items() if its.kind == kind]
    listing = [provider for provider in settings.providers if f"{provider}/{name}" in settings.models]
    hosted = []
    if kind == "openai" and lab.project.variable("OPENAI_API_KEY"):
        hosted = ["openai" if "openai" in speaking else OPENAI]
    for providers in (listing, hosted, speaking):
        if len(providers) == 1:
            return f"{providers[0]}/{name}"
    with suppress(UsageError):
        lab.catalog.api_key(lab.catalog.resolve(Model(name)).provider)
        return name
    last_resort = "" if wire == "embeddings" else " Or give --model."
    raise UsageError(
        f"The program asked for '{name}', and it is not clear which provider has that. Set OPENAI_API_KEY if it is "
        f'OpenAI\'s, or add "{name}" = "<provider>/{name}" under [aliases] in {CONFIG_FILE}.{last_resort}'
    )


def _environment(address: Address) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name != "ANTHROPIC_AUTH_TOKEN"}
    # Programs read one spelling or the other, so each must keep the hosts that the user gave in either.
    hosts = kept.get("no_proxy") or kept.get("NO_PROXY")
    direct = {name: _with_loopback(kept.get(name) or hosts) for name in ("NO_PROXY", "no_proxy")}
    return kept | direct | address.variables


def _with_loopback(hosts: str | None) -> str:
    if hosts == "*":  # It stands for every host only when it is alone.
        return hosts
    return f"{hosts},127.0.0.1" if hosts else "127.0.0.1"


async def _end(process: asyncio.subprocess.Process) -> None:
    for stop in (process.terminate, process.kill):
        with suppress(ProcessLookupError, TimeoutError):
            stop()
            await asyncio.wait_for(process.wait(), _SECONDS_TO_QUIT)
