"""One command's batches: those that it submits, and those of earlier commands that hold calls it needs."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from functools import partial
from typing import Any

from assay.engine.batches import records, waves
from assay.engine.batches.following import Follower
from assay.engine.batches.records import Batch
from assay.engine.batches.waves import Entry, Line
from assay.engine.calls import Call, Order
from assay.errors import AssayError
from assay.llm.batches import BatchApi, Result
from assay.llm.wire import WireRequest
from assay.store.database import Database
from assay.text import counted

_STEPS_NAMED = 4


class Depot:
    def __init__(
        self,
        database: Database,
        api_for: Callable[[WireRequest], BatchApi],
        notify: Callable[[str], None],
        halt: Callable[[AssayError], None],
    ) -> None:
        self._database = database
        self._api_for = api_for
        self._notify = notify
        self._halt = halt
        self._gathering: list[Entry] = []
        self._following: dict[str, asyncio.Task[Any]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._submitting: dict[asyncio.Task[Any] | None, int] = {}
        self._room: dict[Line, int] = {}
        """Where a provider has refused a batch for its size: how many requests to send, one batch at a time."""
        self._turns: defaultdict[Line, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._stopped = False

    @property
    def requests_being_submitted(self) -> int:
        return sum(self._submitting.values())

    async def enter(self, order: Order, call: Call) -> bool:
        """Put a call in the next wave. False if another took its key, or the command stopped first."""
        if self._stopped:
            return False
        if not self._gathering:
            self._start(self._send_wave(self._gathering))
        self._gathering.append(entry := Entry(order, call))
        return await entry.entered

    async def result(self, request: WireRequest, call_id: str, *, give_up_if_gone: bool) -> Result | None:
        """None if the command stops first, which leaves the call in its batch."""
        find = partial(records.place_of, call_id=call_id)
        place = await self._database.fetch(find)
        if place and not place.result:
            if place.batch_id not in self._following and not self._stopped:
                self._following[place.batch_id] = self._start(self._resume(place.batch_id, request, give_up_if_gone))
            if following := self._following.get(place.batch_id):
                await asyncio.wait([following])
            place = await self._database.fetch(find)
        return place.result if place else None

    def stop(self, *, even_mid_submission: bool = False) -> None:
        """Stop waiting. A submission is left to finish, so that its id is stored."""
        self._stopped = True
        for task in self._tasks:
            if even_mid_submission or task not in self._submitting:
                task.cancel()
        _turn_away(self._gathering)

    async def close(self) -> None:
        self.stop()
        while self._tasks:
            await asyncio.wait(list(self._tasks))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._note_ending)
        return task

    def _note_ending(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._halt(error if isinstance(error, AssayError) else AssayError(f"A batch failed: {error!r}"))

    async def _send_wave(self, entries: list[Entry]) -> None:
        await waves.quiet(entries, self._database)
        for line, alike in waves.by_line(entries).items():
            api = self._api_for(alike[0].order.request)
            for part in waves.within(alike, self._room.get(line, api.MOST_REQUESTS), api.MOST_BYTES):
                self._start(self._send(line, part)).add_done_callback(partial(_turn_away, part))
        self._gathering = []

    async def _send(self, line: Line, entries: list[Entry]) -> None:
        async with self._turns[line] if line in self._room else nullcontext():
            self._submitting[task := asyncio.current_task()] = len(entries)
            try:
                follower = await self._submit(entries)
            finally:
                del self._submitting[task]
            if follower and not (self._stopped or follower.has_ended):
                await follower.collect(give_up_if_gone=False)
            if follower and follower.crowded_out:
                self._room[line] = max(1, min(self._room.get(line, len(entries)), len(entries) // 2))

    async def _submit(self, entries: list[Entry]) -> Follower | None:
        request, task = entries[0].order.request, asyncio.current_task()
        batch = await self._database.write(partial(records.open_batch, entries=[(e.order, e.call) for e in entries]))
        if batch is None:
            return None
        assert task
        self._following[batch.id] = task
        members = set(batch.call_ids)
        for entry in entries:
            entry.entered.set_result(entry.call.id in members)
        orders = {entry.call.id: entry.order for entry in entries if entry.call.id in members}
        follower = self._follower(batch, request)
        await follower.submit({call_id: order.request.text for call_id, order in orders.items()})
        if follower.batch.provider_id:
            self._notify(
                f"Waiting for batch {follower.batch.provider_id} at {request.target.provider.name}: "
                f"{counted(batch.size, 'request')} to {request.target.name} ({_steps(list(orders.values()))})."
            )
            self._notify("A batch can take up to a day. Ctrl-C leaves it running, and the same command collects it.")
        return follower

    async def _resume(self, batch_id: str, request: WireRequest, give_up_if_gone: bool) -> None:
        batch = await self._database.fetch(partial(records.load, batch_id=batch_id))
        if batch.provider_id:
            self._notify(
                f"Collecting batch {batch.provider_id} at {request.target.provider.name}: "
                f"{counted(batch.size, 'request')} that an earlier command submitted. To have them sent "
                "afresh instead, cancel it there."
            )
        await self._follower(batch, request).collect(give_up_if_gone=give_up_if_gone)

    def _follower(self, batch: Batch, request: WireRequest) -> Follower:
        return Follower(batch, request.target.provider, self._api_for(request), self._database, self._notify)


def _turn_away(entries: list[Entry], _task: object = None) -> None:
    for entry in entries:
        if not entry.entered.done():
            entry.entered.set_result(False)


def _steps(orders: list[Order]) -> str:
    names = [name for name, _ in Counter(order.step for order in orders).most_common()]
    return ", ".join(names[:_STEPS_NAMED]) + ", …" * (len(names) > _STEPS_NAMED)
