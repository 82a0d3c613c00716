"""One command's batches: those that it submits, and those of earlier commands that hold calls it needs."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from assay.engine.dispatch.batch_poller import BatchPoller
from assay.engine.journal import batches, calls
from assay.engine.journal.batches import Batch
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.spending.spend import Spend
from assay.errors import AssayError
from assay.llm.batches import BatchApi, Fate, Result
from assay.llm.failures import ProviderError, Remedy
from assay.llm.wire import WireRequest
from assay.store.database import Database
from assay.text import counted

_STEPS_NAMED = 4


QUIET_SECONDS = 0.25

_BYTES_AROUND_A_BODY = 200

Line = tuple[str, str, str, str | None]
"""What the requests of one batch must have in common: provider, model, format and API version."""


@dataclass(frozen=True)
class Entry:
    order: CallSpec
    call: Call
    entered: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    @property
    def line(self) -> Line:
        request = self.order.request
        return request.target.provider.name, request.target.model_id, request.wire, request.api_version


class BatchQueue:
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

    async def enter(self, order: CallSpec, call: Call) -> bool:
        """Put a call in the next wave. False if another took its key, or the command stopped first."""
        if self._stopped:
            return False
        if not self._gathering:
            self._start(self._send_wave(self._gathering))
        self._gathering.append(entry := Entry(order, call))
        return await entry.entered

    async def result(self, request: WireRequest, call_id: str, *, give_up_if_gone: bool) -> Result | None:
        """None if the command stops first, which leaves the call in its batch."""
        find = partial(batches.place_of, call_id=call_id)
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
        await quiet(entries, self._database)
        for line, alike in by_line(entries).items():
            api = self._api_for(alike[0].order.request)
            for part in within(alike, self._room.get(line, api.MOST_REQUESTS), api.MOST_BYTES):
                self._start(self._send(line, part)).add_done_callback(partial(_turn_away, part))
        self._gathering = []

    async def _send(self, line: Line, entries: list[Entry]) -> None:
        async with self._turns[line] if line in self._room else nullcontext():
            self._submitting[task := asyncio.current_task()] = len(entries)
            try:
                poller = await self._submit(entries)
            finally:
                del self._submitting[task]
            if poller and not (self._stopped or poller.has_ended):
                await poller.collect(give_up_if_gone=False)
            if poller and poller.crowded_out:
                self._room[line] = max(1, min(self._room.get(line, len(entries)), len(entries) // 2))

    async def _submit(self, entries: list[Entry]) -> BatchPoller | None:
        request, task = entries[0].order.request, asyncio.current_task()
        batch = await self._database.write(partial(batches.open_batch, entries=[(e.order, e.call) for e in entries]))
        if batch is None:
            return None
        assert task
        self._following[batch.id] = task
        members = set(batch.call_ids)
        for entry in entries:
            entry.entered.set_result(entry.call.id in members)
        orders = {entry.call.id: entry.order for entry in entries if entry.call.id in members}
        poller = self._poller(batch, request)
        await poller.submit({call_id: order.request.text for call_id, order in orders.items()})
        if poller.batch.provider_id:
            self._notify(
                f"Waiting for batch {poller.batch.provider_id} at {request.target.provider.name}: "
                f"{counted(batch.size, 'request')} to {request.target.name} ({_steps(list(orders.values()))})."
            )
            self._notify("A batch can take up to a day. Ctrl-C leaves it running, and the same command collects it.")
        return poller

    async def _resume(self, batch_id: str, request: WireRequest, give_up_if_gone: bool) -> None:
        batch = await self._database.fetch(partial(batches.load, batch_id=batch_id))
        if batch.provider_id:
            self._notify(
                f"Collecting batch {batch.provider_id} at {request.target.provider.name}: "
                f"{counted(batch.size, 'request')} that an earlier command submitted. To have them sent "
                "afresh instead, cancel it there."
            )
        await self._poller(batch, request).collect(give_up_if_gone=give_up_if_gone)

    def _poller(self, batch: Batch, request: WireRequest) -> BatchPoller:
        return BatchPoller(batch, request.target.provider, self._api_for(request), self._database, self._notify)


def _turn_away(entries: list[Entry], _task: object = None) -> None:
    for entry in entries:
        if not entry.entered.done():
            entry.entered.set_result(False)


def _steps(orders: list[CallSpec]) -> str:
    names = [name for name, _ in Counter(order.step for order in orders).most_common()]
    return ", ".join(names[:_STEPS_NAMED]) + ", …" * (len(names) > _STEPS_NAMED)


async def quiet(entries: Sequence[Entry], database: Database) -> None:
    """Returns once nothing more has joined for a moment, and no run is held up by a write."""
    seen = None
    while seen != len(entries):
        seen = len(entries)
        await asyncio.sleep(QUIET_SECONDS / 2)
        await database.write(lambda _: None)
        await asyncio.sleep(QUIET_SECONDS / 2)


def by_line(entries: Sequence[Entry]) -> dict[Line, list[Entry]]:
    lines: dict[Line, list[Entry]] = defaultdict(list)
    for entry in entries:
        lines[entry.line].append(entry)
    return lines


def within(entries: Sequence[Entry], most_requests: int, most_bytes: int) -> Iterator[list[Entry]]:
    part: list[Entry] = []
    used = 0
    for entry in entries:
        size = len(entry.order.request.text.encode()) + _BYTES_AROUND_A_BODY
        if part and (len(part) == most_requests or used + size > most_bytes):
            yield part
            part, used = [], 0
        part.append(entry)
        used += size
    yield part


@dataclass(frozen=True)
class Collected:
    call: Call | None = None
    """None if it is another command's, or was left in its batch."""
    failure: ProviderError | None = None
    spend: Spend = field(default_factory=Spend)


async def collect(
    queue: BatchQueue, database: Database, order: CallSpec, call: Call, orphan: Call | None, *, retrying: bool
) -> Collected:
    """Send `call` in the next wave or, in its place, take over an `orphan` that an earlier command submitted."""
    request, spend = order.request, Spend()
    if orphan:
        ours = await database.write(partial(batches.adopt, call=orphan, owner_id=call.owner_id))
        call = replace(orphan, owner_id=call.owner_id)
    else:
        ours = await queue.enter(order, call)
    if not ours:
        return Collected()
    if (result := await queue.result(request, call.id, give_up_if_gone=retrying)) is None:
        spend.add_uncollected(request.worst_case)
        return Collected(spend=spend)

    usage = failure = None
    try:
        if result.fate is not Fate.ANSWERED:
            raise result.error()
        reply = request.read(result.text, call.wire)
        call, usage = calls.answered(call, request, result.text, reply, spend), reply.usage
    except ProviderError as error:
        if orphan and error.remedy is not Remedy.SLOW_DOWN:
            error.remedy = Remedy.RETRY  # It ended in an earlier command's time, and this one is asking again.
        call, failure = calls.failed(call, request, error), error
    spend.add(call.cost, request.worst_case)
    settled = await database.write(partial(batches.settle, call=call, usage=usage))
    return Collected(call, failure, spend) if settled else Collected()
