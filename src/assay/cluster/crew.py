"""A command's workers: one on each node for runs that only wait for models, and one for each that needs cores."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from assay.cluster.briefing import Briefing
from assay.cluster.cargo import Cargo
from assay.cluster.desk import Desk
from assay.cluster.hand import Hand
from assay.cluster.machines import Lost, Machines, Node
from assay.cluster.parcels import Piece
from assay.engine.lab import Session
from assay.errors import AssayError, UsageError

_ROLL_CALL_SECONDS = 2
_QUIET_WAIT_SECONDS = 30


class Crew:
    def __init__(self, session: Session, machines: Machines) -> None:
        self._session = session
        self._machines = machines
        self._cargo = Cargo(session.lab.project)
        self._briefing = Briefing.of(session)
        self._files: list[Piece] = []
        self._nodes: list[Node] = []
        self._hands: list[Hand] = []
        self._shared: dict[Node, Hand] = {}
        self._announced: set[str] = set()
        self._chores: set[asyncio.Task[None]] = set()
        self._joined = asyncio.Event()

    @property
    def ready(self) -> list[Hand]:
        return [hand for hand in self._hands if hand.ready]

    @property
    def paid_requests_in_flight(self) -> int:
        return sum(hand.desk.paid_requests_in_flight for hand in self._hands)

    async def open(self) -> None:
        """Every node is tried before anything is spent."""
        self._files = self._cargo.basics()
        await self._machines.connect()
        await asyncio.gather(*await self._fill_vacancies())
        if self._session.fault:
            raise self._session.fault
        if not self.ready:
            raise AssayError("No worker could start on any node. Ray's logs there say why.")
        self._chores.add(asyncio.create_task(self._keep_staffed()))

    async def close(self) -> None:
        try:
            for chore in self._chores:
                chore.cancel()
            await asyncio.gather(*self._chores, return_exceptions=True)
            await asyncio.gather(*(hand.stop() for hand in self._hands))
        finally:
            self._machines.disconnect()

    def check(self, cpus: float, folders: set[str]) -> None:
        """Refuse what no worker could be given. A cluster with no cores yet may be one that grows on demand."""
        if 0 < (most := max((node.cpus for node in self._nodes), default=0)) < cpus:
            raise UsageError(f"A run needs {cpus:g} cores, and the cluster's largest node has {most:g}.")
        for folder in folders:
            self._cargo.check(folder)

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[Hand]:
        """The least busy of the nodes' workers."""
        while not (hands := [hand for hand in self._shared.values() if hand.ready]):
            self._joined.clear()
            await self._wait(self._joined.wait(), "Waiting for a node that can start a worker.")
        hand = min(hands, key=lambda hand: hand.busy)
        hand.busy += 1
        try:
            yield hand
        finally:
            hand.busy -= 1

    @asynccontextmanager
    async def private(self, cpus: float) -> AsyncIterator[Hand]:
        """A new worker, which has these cores to itself."""
        hand = self._hire(None, cpus)
        try:
            await self._wait(self._start(hand), "Some runs are waiting for free cores.")
            yield hand
        finally:
            await hand.stop()

    async def _wait(self, event: Coroutine[Any, Any, object], notice: str) -> None:
        """Raises `Stopped` if the session stops first."""
        reminder = asyncio.get_running_loop().call_later(_QUIET_WAIT_SECONDS, self._session.notify, notice)
        try:
            await self._session.stoppable(event)
        finally:
            reminder.cancel()

    def _hire(self, node: Node | None, cpus: float) -> Hand:
        desk = Desk(self._session, self._cargo, self._announced)
        hand = Hand(self._session, self._machines.start(node, cpus), self._cargo, desk)
        self._session.dispatcher.own_ids.add(hand.owner_id)
        for colleague in self.ready:
            colleague.link.tell("meet", {hand.owner_id})
        self._hands = [*(one for one in self._hands if not one.ended), hand]
        return hand

    async def _start(self, hand: Hand) -> None:
        await hand.start(self._briefing, self._files)
        hand.link.tell("meet", self._session.dispatcher.own_ids)

    async def _keep_staffed(self) -> None:
        try:
            while not self._session.stopping:
                await asyncio.sleep(_ROLL_CALL_SECONDS)
                await self._fill_vacancies()
        except AssayError as fault:
            self._session.halt(fault)

    async def _fill_vacancies(self) -> list[asyncio.Task[None]]:
        """A node without cores, as a head node often is, gets a worker only if there is no other."""
        self._nodes = await self._machines.nodes()
        starts = []
        for node in [node for node in self._nodes if node.cpus] or self._nodes:
            if node not in self._shared or self._shared[node].ended:
                self._shared[node] = self._hire(node, 0)
                starts.append(start := asyncio.create_task(self._start_shared(self._shared[node])))
                self._chores.add(start)
                start.add_done_callback(self._chores.discard)
        return starts

    async def _start_shared(self, hand: Hand) -> None:
        try:
            await self._start(hand)
            self._joined.set()
        except Lost:
            await hand.stop()
        except AssayError as fault:
            self._session.halt(fault)
