"""A worker: a session in a copy of the project, which does what its command asks."""

import asyncio
import linecache
import shutil
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from assay.cluster.briefing import Briefing, WorkersLab
from assay.cluster.link import Link
from assay.cluster.machines import Message
from assay.cluster.parcels import Piece, contents, parcels, pieces_of, unpack
from assay.cluster.pickling import Codec
from assay.cluster.stand_ins import RemoteBudget, RemotePromptCache, RemoteThrottles
from assay.config import CONFIG_FILE
from assay.engine.failures import explain
from assay.engine.journal import owners
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.journal.spool import UNSAVED
from assay.engine.lab import Ended, Lab, Session
from assay.engine.planning.plans import Observer
from assay.engine.spending.spend import Spend
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Planned
from assay.engine.workflows.workflow import Workflow
from assay.errors import AssayError, StoreError, UsageError

_HOW_TO_SHIP = f"If it reads other files than code and prompts, name them as `ship` under [cluster] in {CONFIG_FILE}."

_current_run: ContextVar[str] = ContextVar("current_run")


class Worker:
    """Its public methods are those that the command can name in a message."""

    _session: "_WorkerSession"

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="assay-worker-")).resolve()
        self._codec = Codec(self._root)
        self._workflows: dict[str, Workflow[Any, Any]] = {}
        self._checked: set[tuple[type, str]] = set()
        self._held = ExitStack()
        self._held.callback(shutil.rmtree, self._root, ignore_errors=True)
        self.link = Link(send, self._codec, self, self._cannot_go_on)

    async def open(self, briefing: Briefing, owner_id: str) -> None:
        try:
            lab = self._held.enter_context(WorkersLab(briefing, self._root, owner_id))
            self._held.enter_context(owners.ownership(lab.database, owner_id))
            self._session = _WorkerSession(lab, owner_id, briefing, self.link)
        except AssayError as error:
            self._held.close()
            raise StoreError(f"The worker on {socket.gethostname()} cannot start. {error}") from error
        briefing.move_into(self._root)

    def unpack(self, parcel: list[Piece]) -> None:
        unpack(parcel, self._root)

    def remember(self, file: str, lines: list[str]) -> None:
        """The source of code that has no file here, as a workflow's identity is computed from it."""
        linecache.cache[file] = (len(lines), None, lines, file)

    def learn(self, workflow: Workflow[Any, Any], config: Config, code: str) -> None:
        """A class that came from files is checked once, before a run can have changed anything in its module.

        `code` tells apart two of the command's classes that arrive as one, as those from before and after an edit can.
        """
        kind = type(workflow)
        came_whole = kind.__module__ == "__main__" or "<locals>" in kind.__qualname__
        is_known = came_whole or (kind, code) in self._checked
        if not is_known and self._session.lab.identify(workflow, config.snapshot).hash != config.hash:
            raise UsageError(
                f"{config.workflow} has another identity than on the command's machine. {_HOW_TO_SHIP} "
                "Its constants must not depend on the machine, the clock or the order of a set."
            )
        self._checked.add((kind, code))
        self._workflows[config.hash] = workflow

    def meet(self, owner_ids: set[str]) -> None:
        self._session.dispatcher.own_ids |= owner_ids

    async def carry_out(self, planned: Planned, retry_failed: bool) -> Ended | None:
        if self._session.stopping:
            return None
        job = replace(planned.job, workflow=self._workflows[planned.config.hash])
        self._session.retry_failed = retry_failed
        ended = await self._session.carry_out(replace(planned, job=job), retry_failed)
        if ended and isinstance(ended.failure, FileNotFoundError) and isinstance(ended.failure.filename, str):
            self._note_missing(Path(ended.failure.filename).absolute())
        return ended and Ended(ended.run, ended.failure and self._codec.portable(ended.failure))

    async def answer(self, order: CallSpec, ask_again: Callable[[Call], bool] | None) -> Call:
        return await self._session.answer(order, ask_again)

    def interrupt(self) -> None:
        self._session.interrupt()

    def abandon(self) -> None:
        self._session.abandon()

    def halt(self, fault: AssayError) -> None:
        self._session.halt(fault)

    async def drain(self) -> None:
        await self._session.drain()

    async def close(self) -> list[Piece]:
        """Returns any paid replies that the database would not take."""
        with self._held:
            await self._session.close()
            unsaved = (self._root / UNSAVED).glob("*.jsonl")
            return [piece for path in unsaved for piece in pieces_of(path, path.relative_to(self._root).as_posix())]

    def _note_missing(self, file: Path) -> None:
        if file.is_relative_to(self._root):
            self._session.notify(
                f"{file.relative_to(self._root)} is not on the workers. "
                f"If the project has it, name it as `ship` under [cluster] in {CONFIG_FILE}."
            )

    def _cannot_go_on(self, error: Exception) -> None:
        hint = "" if isinstance(error, AssayError) else f". {_HOW_TO_SHIP}"
        message = f"On the worker on {socket.gethostname()}: {explain(error)}{hint}"
        self._session.halt(UsageError(self._session.dispatcher.redact(message)))


class _WorkerSession(Session):
    def __init__(self, lab: Lab, owner_id: str, briefing: Briefing, link: Link) -> None:
        budget = RemoteBudget(briefing.cap, link, self._pass_on_the_bill)
        super().__init__(lab, owner_id, budget, RemoteThrottles(briefing.concurrency, link), _Relay(link))
        self._link = link
        self._passed_on = Spend()
        self.dispatcher.prompt_cache = RemotePromptCache(link)

    async def carry_out(self, planned: Planned, retry_failed: bool) -> Ended | None:
        _current_run.set(planned.run_id)
        try:
            return await super().carry_out(planned, retry_failed)
        finally:
            self._pass_on_the_bill()  # What reuse saved comes with no settlement.

    async def drain(self) -> None:
        await super().drain()
        self._pass_on_the_bill()

    def halt(self, fault: AssayError) -> None:
        if self.fault is None:
            self._link.tell("halt", fault)
        super().halt(fault)

    async def deliver(self, folder: Path) -> None:
        root = self.lab.project.root
        place = (root / folder).parent.resolve() / folder.name
        if root not in place.parents or folder.name == ".." or place.is_symlink() or not place.is_dir():
            raise UsageError(f"Only a folder inside the project can be delivered, and {folder} is not one.")
        name = place.relative_to(root).as_posix()
        packed = parcels(contents(place))
        try:
            while parcel := await asyncio.to_thread(next, packed, None):
                await self._link.call("receive", name, parcel)
            await self._link.call("received", name, _current_run.get())
        except OSError as error:
            raise AssayError(f"Cannot bring {name} back from its worker: {error}.") from error
        finally:
            self._link.tell("discard", name)

    def _pass_on_the_bill(self) -> None:
        if (now := replace(self.dispatcher.spend)) != self._passed_on:
            self._link.tell("bill", now - self._passed_on)
            self._passed_on = now


class _Relay(Observer):
    def __init__(self, link: Link) -> None:
        self._link = link

    def run_started(self, run_id: str, label: str) -> None:
        self._link.tell("run_started", run_id, label)

    def notice(self, message: str) -> None:
        self._link.tell("notice", message)
