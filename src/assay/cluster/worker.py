"""A worker process: a session in a copy of the project, which does the runs that its command sends.

One that is killed leaves its copy, `assay-worker-*`, in its node's temporary folder, and a kata that is stopped
while its agent works sends no folder back. Each worker downloads and loads its own embedded model.
"""

import asyncio
import linecache
import os
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

from assay.cluster.fence import FencedDatabase
from assay.cluster.files import Chunk, chunks_of, contents, packets, unpack
from assay.cluster.messages import Channel, Codec, Envelope
from assay.cluster.services import RemoteBudget, RemotePromptCache, RemoteThrottles
from assay.config import CONFIG_FILE, Project, Settings
from assay.engine.execution import EndedRun
from assay.engine.failures import explain
from assay.engine.journal import owners
from assay.engine.journal.spool import UNSAVED
from assay.engine.lab import Lab, Observer, Session
from assay.engine.spending.spend import Spend
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Planned
from assay.engine.workflows.workflow import Workflow
from assay.errors import AssayError, StoreError, UsageError
from assay.llm.models import Catalog
from assay.llm.providers.settings import variables_for_workers

_HOW_TO_SHIP = f"If it reads other files than code and prompts, name them as `ship` under [cluster] in {CONFIG_FILE}."
_current_run: ContextVar[str] = ContextVar("current_run")
_LONGEST_SILENCE_SECONDS = 1


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker is sent first. It holds keys, so it is never written to disk."""

    cap: Decimal | None
    concurrency: int | None
    current_folder: str
    import_folders: list[str]
    settings: Settings = field(repr=False)
    database_url: str = field(repr=False)
    variables: dict[str, str | None] = field(repr=False)
    """The command's value counts even where it has none, or a worker could use another key."""

    @classmethod
    def of(cls, session: Session) -> Self:
        project = session.lab.project
        return cls(
            session.budget.cap,
            session.throttles.concurrency,
            next(iter(_within(project.root, ["."])), "."),
            _within(project.root, sys.path),
            project.settings,
            session.lab.database_url,
            variables_for_workers(project),
        )

    def move_into(self, root: Path) -> None:
        """Makes relative paths and imports mean in the copy what they did for the command."""
        (root / self.current_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(root / self.current_folder)
        sys.path[:0] = [str(root / folder) for folder in self.import_folders]


class _WorkerLab(Lab):
    def __init__(self, config: WorkerConfig, root: Path, owner_id: str) -> None:
        variables = {name: value for name, value in {**os.environ, **config.variables}.items() if value}
        self.project = Project(root, config.settings, variables)
        self.catalog = Catalog(self.project)
        self.database_url = config.database_url
        self.database = FencedDatabase(self.database_url, root, owner_id)


def _within(root: Path, folders: list[str]) -> list[str]:
    paths = (Path(folder).resolve() for folder in folders)
    return [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]


class MessageQueue:
    """The messages to and from a worker, which runs on a thread of its own.

    They are put and taken on other threads, so that a workflow which blocks the event loop is not taken for dead.
    """

    def __init__(self) -> None:
        self._outgoing: SimpleQueue[Envelope] = SimpleQueue()
        self._channel = Worker(self._outgoing.put).channel
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="assay-worker", daemon=True)
        self._thread.start()

    def put(self, messages: list[Envelope]) -> None:
        for message in messages:
            self._loop.call_soon_threadsafe(self._channel.receive, message)

    def take(self) -> list[Envelope]:
        """Even an empty answer is a sign of life."""
        if not self._thread.is_alive():
            raise RuntimeError("the event loop has ended, as it does when a workflow calls sys.exit")
        messages = []
        with suppress(Empty):
            messages.append(self._outgoing.get(timeout=_LONGEST_SILENCE_SECONDS))
            while True:
                messages.append(self._outgoing.get_nowait())
        return messages


class Worker:
    """The handlers of the command's messages: its public methods, and those of its `session`."""

    session: "_WorkerSession"

    def __init__(self, send: Callable[[Envelope], None]) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="assay-worker-")).resolve()
        self._codec = Codec(self._root)
        self._workflows: dict[str, Workflow[Any, Any]] = {}
        self._checked: set[tuple[type, str]] = set()
        self._held = ExitStack()
        self._held.callback(shutil.rmtree, self._root, ignore_errors=True)
        self.channel = Channel(send, self._codec, self, self._cannot_go_on)

    async def open(self, config: WorkerConfig, owner_id: str) -> None:
        try:
            lab = self._held.enter_context(_WorkerLab(config, self._root, owner_id))
            self._held.enter_context(owners.ownership(lab.database, owner_id))
            self.session = _WorkerSession(lab, owner_id, config, self.channel)
        except AssayError as error:
            self._held.close()
            raise StoreError(f"The worker on {socket.gethostname()} cannot start. {error}") from error
        config.move_into(self._root)

    def unpack(self, packet: list[Chunk]) -> None:
        unpack(packet, self._root)

    def add_source(self, file: str, lines: list[str]) -> None:
        """Keeps the source of code that has no file here, as a workflow's identity is computed from it."""
        linecache.cache[file] = (len(lines), None, lines, file)

    def add_workflow(self, workflow: Workflow[Any, Any], config: Config, code: str) -> None:
        """A class that came from files is checked once, before a run can have changed anything in its module.

        `code` tells apart two of the command's classes that arrive as one, as those from before and after an edit can.
        """
        kind = type(workflow)
        came_whole = kind.__module__ == "__main__" or "<locals>" in kind.__qualname__
        is_known = came_whole or (kind, code) in self._checked
        if not is_known and self.session.lab.identify(workflow, config.snapshot).hash != config.hash:
            raise UsageError(
                f"{config.workflow} has another identity than on the command's machine. {_HOW_TO_SHIP} "
                "Its constants must not depend on the machine, the clock or the order of a set."
            )
        self._checked.add((kind, code))
        self._workflows[config.hash] = workflow

    def add_owners(self, owner_ids: set[str]) -> None:
        self.session.dispatcher.own_ids |= owner_ids

    async def carry_out(self, planned: Planned, retry_failed: bool) -> EndedRun | None:
        if self.session.stopping:
            return None
        job = replace(planned.job, workflow=self._workflows[planned.config.hash])
        self.session.retry_failed = retry_failed
        ended = await self.session.carry_out(replace(planned, job=job), retry_failed)
        if ended and isinstance(ended.failure, FileNotFoundError) and isinstance(ended.failure.filename, str):
            self._note_missing(Path(ended.failure.filename).absolute())
        return ended and EndedRun(ended.run, ended.failure and self._codec.portable(ended.failure))

    async def close(self) -> list[Chunk]:
        """Returns any paid replies that the database would not take."""
        with self._held:
            await self.session.close()
            unsaved = (self._root / UNSAVED).glob("*.jsonl")
            return [chunk for path in unsaved for chunk in chunks_of(path, path.relative_to(self._root).as_posix())]

    def _note_missing(self, file: Path) -> None:
        if file.is_relative_to(self._root):
            self.session.notify(
                f"{file.relative_to(self._root)} is not on the workers. "
                f"If the project has it, name it as `ship` under [cluster] in {CONFIG_FILE}."
            )

    def _cannot_go_on(self, error: Exception) -> None:
        hint = "" if isinstance(error, AssayError) else f". {_HOW_TO_SHIP}"
        message = f"On the worker on {socket.gethostname()}: {explain(error)}{hint}"
        self.session.halt(UsageError(self.session.dispatcher.redact(message)))


class _WorkerSession(Session):
    def __init__(self, lab: Lab, owner_id: str, config: WorkerConfig, channel: Channel) -> None:
        budget = RemoteBudget(config.cap, channel, self._report_spend)
        super().__init__(lab, owner_id, budget, RemoteThrottles(config.concurrency, channel), _RemoteObserver(channel))
        self._channel = channel
        self._reported = Spend()
        self.dispatcher.prompt_cache = RemotePromptCache(channel)

    async def carry_out(self, planned: Planned, retry_failed: bool) -> EndedRun | None:
        _current_run.set(planned.run_id)
        try:
            return await super().carry_out(planned, retry_failed)
        finally:
            self._report_spend()  # What reuse saved comes with no settlement.

    async def drain(self) -> None:
        await super().drain()
        self._report_spend()

    def halt(self, fault: AssayError) -> None:
        if self.fault is None:
            self._channel.tell("session.halt", fault)
        super().halt(fault)

    async def deliver(self, folder: Path) -> None:
        root = self.lab.project.root
        place = (root / folder).parent.resolve() / folder.name
        if root not in place.parents or folder.name == ".." or place.is_symlink() or not place.is_dir():
            raise UsageError(f"Only a folder inside the project can be delivered, and {folder} is not one.")
        name = place.relative_to(root).as_posix()
        packed = packets(contents(place))
        try:
            while packet := await asyncio.to_thread(next, packed, None):
                await self._channel.call("receive", name, packet)
            await self._channel.call("received", name, _current_run.get())
        except OSError as error:
            raise AssayError(f"Cannot bring {name} back from its worker: {error}.") from error
        finally:
            self._channel.tell("downloads.discard", name)

    def _report_spend(self) -> None:
        if (now := replace(self.dispatcher.spend)) != self._reported:
            self._channel.tell("bill", now - self._reported)
            self._reported = now


class _RemoteObserver(Observer):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def run_started(self, run_id: str, label: str) -> None:
        self._channel.tell("run_started", run_id, label)

    def notice(self, message: str) -> None:
        self._channel.tell("session.notify", message)
