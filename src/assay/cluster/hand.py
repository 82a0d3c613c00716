"""One worker as its command knows it, from its start to its dismissal."""

import asyncio
import linecache
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from assay.cluster import fence
from assay.cluster.briefing import Briefing
from assay.cluster.cargo import Cargo
from assay.cluster.desk import Desk
from assay.cluster.link import Link
from assay.cluster.machines import Lost, Message, Process
from assay.cluster.parcels import Piece, parcels, unpack
from assay.cluster.pickling import Codec
from assay.cluster.release import release
from assay.engine.failures import explain, gravest
from assay.engine.fingerprint import fingerprint
from assay.engine.journal import owners
from assay.engine.lab import Ended, Session
from assay.engine.workflows.jobs import Planned
from assay.errors import AssayError, StoreError, UsageError


class Hand:
    def __init__(self, session: Session, process: Process, cargo: Cargo, desk: Desk) -> None:
        self.owner_id = uuid.uuid4().hex
        self.host = ""
        self.desk = desk
        self.busy = 0
        self.ready = False
        self._session = session
        self._process = process
        self._cargo = cargo
        self._has_files: set[str] = set()
        self._has_sources: set[str] = set()
        self._has_workflows: set[str] = set()
        self._outgoing: asyncio.Queue[Message] = asyncio.Queue()
        self._attending: asyncio.Task[None] | None = None
        self._ending: asyncio.Task[None] | None = None
        codec = Codec(session.lab.project.root, self._ship_file, self._ship_source)
        self.link = Link(self._outgoing.put_nowait, codec, desk, lambda error: session.halt(AssayError(explain(error))))

    @property
    def ended(self) -> bool:
        return self._ending is not None and self._ending.done()

    async def start(self, briefing: Briefing, files: list[Piece]) -> None:
        greeting = await self._process.started()
        self.host = greeting.host
        if greeting.release != release():
            has = f"assay {greeting.release}" if greeting.release else "no assay that can work in a cluster"
            raise UsageError(
                f"The node {self.host} has {has}, and this is assay {release()}. "
                "Install the same one where its Ray runs."
            )
        self._attending = asyncio.create_task(self._attend())
        # Alone, this is small enough for Ray to pass directly, and not through a store that it may spill to disk.
        await self.link.call("open", briefing, self.owner_id)
        self._ship(files)
        self.ready = self._ending is None

    async def carry_out(self, planned: Planned, retry_failed: bool) -> Ended | None:
        planned = planned.opened()
        job, config = planned.job, replace(planned.config, targets=())
        # With what it delivered from a worker that was then lost.
        for folder in [*job.folders, *self._cargo.delivered_by(planned.run_id)]:
            self._ship(self._cargo.folder(folder))
        if config.hash not in self._has_workflows:
            self.link.tell("learn", job.workflow, config, fingerprint(type(job.workflow), lambda _: None))
            self._has_workflows.add(config.hash)
        bare = replace(planned, job=replace(job, workflow=None), config=config)  # type: ignore[arg-type]
        ended: Ended | None = await self.link.call("carry_out", bare, retry_failed)
        return ended

    async def stop(self) -> None:
        """Let its requests land, and end it."""
        closed = False
        try:
            if self.ready:
                with suppress(Lost):
                    unpack(await self.link.call("close"), self._session.lab.project.root)
                    closed = True
        finally:
            await asyncio.shield(self._end(Lost("it was stopped"), in_order=closed or self._attending is None))

    async def _attend(self) -> None:
        try:
            async with asyncio.TaskGroup() as both:
                both.create_task(self._talk())
                both.create_task(self._listen())
        except ExceptionGroup as errors:
            cause = gravest([errors])
            lost = cause if isinstance(cause, Lost) else Lost(explain(cause))
            self._session.notify(f"A worker on {self.host} was lost, as {lost}. Its runs go to others.")
            self._end(lost, in_order=False)

    async def _talk(self) -> NoReturn:
        while True:
            messages = [await self._outgoing.get()]
            messages += [self._outgoing.get_nowait() for _ in range(self._outgoing.qsize())]
            await self._process.put(messages)

    async def _listen(self) -> NoReturn:
        while True:
            taking = asyncio.ensure_future(self._process.take())
            try:
                # Counted in short waits and not by the clock, which also runs while this process is suspended.
                for _ in range(owners.PRESUMED_DEAD_SECONDS):
                    if (await asyncio.wait([taking], timeout=1))[0]:
                        break
                else:
                    raise Lost(f"it was silent for {owners.PRESUMED_DEAD_SECONDS} seconds")
            finally:
                taking.cancel()
            for message in taking.result():
                self.link.receive(message)

    def _end(self, lost: Lost, *, in_order: bool) -> asyncio.Task[None]:
        self.ready = False
        self._ending = self._ending or asyncio.create_task(self._dismiss(lost, in_order=in_order))
        return self._ending

    async def _dismiss(self, lost: Lost, *, in_order: bool) -> None:
        """Those who wait on it hear last, once its runs can be taken and its money is counted."""
        journaled = None
        try:
            if self._attending:
                self._attending.cancel()
            self._process.kill()
            await self.link.stop_serving()
            if not in_order:
                journaled = await asyncio.to_thread(fence.dismiss, self._session.lab.database, self.owner_id)
        except StoreError as error:
            self._session.halt(error)
        finally:
            self.desk.clear(journaled)
            self.link.break_off(lost)

    def _ship(self, pieces: Iterable[Piece]) -> None:
        new = [piece for piece in pieces if piece.name not in self._has_files]
        self._has_files.update(piece.name for piece in new)
        for parcel in parcels(new):
            self.link.tell("unpack", parcel)

    def _ship_file(self, path: Path) -> None:
        if path.is_file() and ".." not in path.parts:
            self._ship(self._cargo.under(path))

    def _ship_source(self, file: str) -> None:
        if file not in self._has_sources:
            self._has_sources.add(file)
            self.link.tell("remember", file, linecache.getlines(file))
