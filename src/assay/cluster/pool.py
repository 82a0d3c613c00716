"""Starts, watches, replaces and stops a command's workers."""

import asyncio
import linecache
import uuid
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from assay.cluster import fence
from assay.cluster.files import Bundle, Chunk, packets, unpack
from assay.cluster.messages import (
    Channel,
    Cluster,
    ClusterNode,
    Codec,
    Envelope,
    WorkerLost,
    WorkerProcess,
    source_version,
)
from assay.cluster.services import WorkerServices
from assay.cluster.worker import WorkerConfig
from assay.engine.execution import EndedRun
from assay.engine.failures import explain, gravest
from assay.engine.fingerprint import fingerprint
from assay.engine.journal import owners
from assay.engine.lab import Session
from assay.engine.workflows.jobs import Planned
from assay.errors import AssayError, StoreError, UsageError

_NODE_CHECK_SECONDS = 2
_QUIET_WAIT_SECONDS = 30


class WorkerHandle:
    """Starts one worker process, sends it runs and stops it."""

    def __init__(self, session: Session, process: WorkerProcess, bundle: Bundle, announced: set[str]) -> None:
        self.owner_id = uuid.uuid4().hex
        self.host = ""
        self.services = WorkerServices(session, bundle, announced)
        self.busy = 0
        self.ready = False
        self._session = session
        self._process = process
        self._bundle = bundle
        self._has_files: set[str] = set()
        self._has_sources: set[str] = set()
        self._has_workflows: set[str] = set()
        self._outgoing: asyncio.Queue[Envelope] = asyncio.Queue()
        self._exchanging: asyncio.Task[None] | None = None
        self._ending: asyncio.Task[None] | None = None
        codec = Codec(session.lab.project.root, self._ship_file, self._ship_source)
        self.channel = Channel(
            self._outgoing.put_nowait, codec, self.services, lambda error: session.halt(AssayError(explain(error)))
        )

    @property
    def ended(self) -> bool:
        return self._ending is not None and self._ending.done()

    async def start(self, config: WorkerConfig, files: list[Chunk]) -> None:
        self.host, version = await self._process.started()
        if version != source_version():
            has = f"assay {version}" if version else "no assay that can work in a cluster"
            raise UsageError(
                f"The node {self.host} has {has}, and this is assay {source_version()}. "
                "Install the same one where its Ray runs."
            )
        self._exchanging = asyncio.create_task(self._exchange_messages())
        # The keys go in a small message of their own, since Ray may write a large one to disk.
        await self.channel.call("open", config, self.owner_id)
        self._ship(files)
        self.ready = self._ending is None

    async def carry_out(self, planned: Planned, retry_failed: bool) -> EndedRun | None:
        planned = planned.opened()
        job, config = planned.job, replace(planned.config, targets=())
        # A run that is tried again also needs the folders that it delivered before its worker was lost.
        for folder in [*job.folders, *self._bundle.delivered_by(planned.run_id)]:
            self._ship(self._bundle.folder(folder))
        if config.hash not in self._has_workflows:
            self.channel.tell("add_workflow", job.workflow, config, fingerprint(type(job.workflow), lambda _: None))
            self._has_workflows.add(config.hash)
        bare = replace(planned, job=replace(job, workflow=None), config=config)  # type: ignore[arg-type]
        ended: EndedRun | None = await self.channel.call("carry_out", bare, retry_failed)
        return ended

    async def stop(self) -> None:
        """Waits for its requests in flight, and ends the process."""
        closed = False
        try:
            if self.ready:
                with suppress(WorkerLost):
                    unpack(await self.channel.call("close"), self._session.lab.project.root)
                    closed = True
        finally:
            await asyncio.shield(self._end(WorkerLost("it was stopped"), in_order=closed or self._exchanging is None))

    async def _exchange_messages(self) -> None:
        try:
            async with asyncio.TaskGroup() as both:
                both.create_task(self._send_messages())
                both.create_task(self._receive_messages())
        except ExceptionGroup as errors:
            cause = gravest([errors])
            lost = cause if isinstance(cause, WorkerLost) else WorkerLost(explain(cause))
            self._session.notify(f"A worker on {self.host} was lost, as {lost}. Its runs go to others.")
            self._end(lost, in_order=False)

    async def _send_messages(self) -> NoReturn:
        while True:
            messages = [await self._outgoing.get()]
            messages += [self._outgoing.get_nowait() for _ in range(self._outgoing.qsize())]
            await self._process.put(messages)

    async def _receive_messages(self) -> NoReturn:
        while True:
            taking = asyncio.ensure_future(self._process.take())
            try:
                # Counted in short waits and not by the clock, which also runs while this process is suspended.
                for _ in range(owners.PRESUMED_DEAD_SECONDS):
                    if (await asyncio.wait([taking], timeout=1))[0]:
                        break
                else:
                    raise WorkerLost(f"it was silent for {owners.PRESUMED_DEAD_SECONDS} seconds")
            finally:
                taking.cancel()
            for message in taking.result():
                self.channel.receive(message)

    def _end(self, lost: WorkerLost, *, in_order: bool) -> asyncio.Task[None]:
        self.ready = False
        self._ending = self._ending or asyncio.create_task(self._clean_up(lost, in_order=in_order))
        return self._ending

    async def _clean_up(self, lost: WorkerLost, *, in_order: bool) -> None:
        """Calls to the worker are failed last, once its runs can be taken over and its spend is counted."""
        journaled = None
        try:
            if self._exchanging:
                self._exchanging.cancel()
            self._process.kill()
            await self.channel.stop_serving()
            if not in_order:
                journaled = await asyncio.to_thread(fence.dismiss, self._session.lab.database, self.owner_id)
        except StoreError as error:
            self._session.halt(error)
        finally:
            self.services.clear(journaled)
            self.channel.close(lost)

    def _ship(self, chunks: Iterable[Chunk]) -> None:
        new = [chunk for chunk in chunks if chunk.name not in self._has_files]
        self._has_files.update(chunk.name for chunk in new)
        for packet in packets(new):
            self.channel.tell("unpack", packet)

    def _ship_file(self, path: Path) -> None:
        if path.is_file() and ".." not in path.parts:
            self._ship(self._bundle.under(path))

    def _ship_source(self, file: str) -> None:
        if file not in self._has_sources:
            self._has_sources.add(file)
            self.channel.tell("add_source", file, linecache.getlines(file))


class WorkerPool:
    """A command's workers: one on each node for runs that only wait for models, and one for each that needs cores."""

    def __init__(self, session: Session, cluster: Cluster) -> None:
        self._session = session
        self._cluster = cluster
        self._bundle = Bundle(session.lab.project)
        self._config = WorkerConfig.of(session)
        self._files: list[Chunk] = []
        self._nodes: list[ClusterNode] = []
        self._workers: list[WorkerHandle] = []
        self._shared: dict[ClusterNode, WorkerHandle] = {}
        self._announced: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._joined = asyncio.Event()

    @property
    def ready(self) -> list[WorkerHandle]:
        return [worker for worker in self._workers if worker.ready]

    @property
    def paid_requests_in_flight(self) -> int:
        return sum(worker.services.paid_requests_in_flight for worker in self._workers)

    async def open(self) -> None:
        """Every node is tried before anything is spent."""
        self._files = self._bundle.basics()
        await self._cluster.connect()
        await asyncio.gather(*await self._start_missing())
        if self._session.fault:
            raise self._session.fault
        if not self.ready:
            raise AssayError("No worker could start on any node. Ray's logs there say why.")
        self._tasks.add(asyncio.create_task(self._keep_replacing()))

    async def close(self) -> None:
        try:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await asyncio.gather(*(worker.stop() for worker in self._workers))
        finally:
            self._cluster.disconnect()

    def check(self, cpus: float, folders: set[str]) -> None:
        """Refuse what no worker could be given. A cluster with no cores yet may be one that grows on demand."""
        if 0 < (most := max((node.cpus for node in self._nodes), default=0)) < cpus:
            raise UsageError(f"A run needs {cpus:g} cores, and the cluster's largest node has {most:g}.")
        for folder in folders:
            self._bundle.check(folder)

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[WorkerHandle]:
        """The least busy of the nodes' workers."""
        while not (workers := [worker for worker in self._shared.values() if worker.ready]):
            self._joined.clear()
            await self._wait(self._joined.wait(), "Waiting for a node that can start a worker.")
        worker = min(workers, key=lambda worker: worker.busy)
        worker.busy += 1
        try:
            yield worker
        finally:
            worker.busy -= 1

    @asynccontextmanager
    async def private(self, cpus: float) -> AsyncIterator[WorkerHandle]:
        """A new worker, which has these cores to itself."""
        worker = self._add_worker(None, cpus)
        try:
            await self._wait(self._start(worker), "Some runs are waiting for free cores.")
            yield worker
        finally:
            await worker.stop()

    async def _wait(self, event: Coroutine[Any, Any, object], notice: str) -> None:
        """Raises `Stopped` if the session stops first."""
        reminder = asyncio.get_running_loop().call_later(_QUIET_WAIT_SECONDS, self._session.notify, notice)
        try:
            await self._session.stoppable(event)
        finally:
            reminder.cancel()

    def _add_worker(self, node: ClusterNode | None, cpus: float) -> WorkerHandle:
        worker = WorkerHandle(self._session, self._cluster.start(node, cpus), self._bundle, self._announced)
        self._session.dispatcher.own_ids.add(worker.owner_id)
        for other in self.ready:
            other.channel.tell("add_owners", {worker.owner_id})
        self._workers = [*(one for one in self._workers if not one.ended), worker]
        return worker

    async def _start(self, worker: WorkerHandle) -> None:
        await worker.start(self._config, self._files)
        worker.channel.tell("add_owners", self._session.dispatcher.own_ids)

    async def _keep_replacing(self) -> None:
        try:
            while not self._session.stopping:
                await asyncio.sleep(_NODE_CHECK_SECONDS)
                await self._start_missing()
        except AssayError as fault:
            self._session.halt(fault)

    async def _start_missing(self) -> list[asyncio.Task[None]]:
        """A node without cores, as a head node often is, gets a worker only if there is no other."""
        self._nodes = await self._cluster.nodes()
        starts = []
        for node in [node for node in self._nodes if node.cpus] or self._nodes:
            if node not in self._shared or self._shared[node].ended:
                self._shared[node] = self._add_worker(node, 0)
                starts.append(start := asyncio.create_task(self._start_shared(self._shared[node])))
                self._tasks.add(start)
                start.add_done_callback(self._tasks.discard)
        return starts

    async def _start_shared(self, worker: WorkerHandle) -> None:
        try:
            await self._start(worker)
            self._joined.set()
        except WorkerLost:
            await worker.stop()
        except AssayError as fault:
            self._session.halt(fault)
