"""Requests sent through a provider's batch API, wave by wave.

No workflow says where its waves are. A wave is whatever has been asked for by the time that every run is
waiting for a reply. The queue also collects the batches of earlier commands that hold calls it needs.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from assay.engine.dispatch.batch_poller import BatchPoller
from assay.engine.journal import batches
from assay.engine.journal.batches import ProviderBatch
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.spending.spend import Spend
from assay.errors import AssayError
from assay.llm.batches import BatchApi, Fate, RequestResult
from assay.llm.failures import ProviderError, Remedy
from assay.llm.wire import WireRequest
from assay.store.database import Database
from assay.text import counted

QUIET_SECONDS = 0.25

_STEPS_NAMED = 4
_BYTES_AROUND_A_BODY = 200

_Kind = tuple[str, str, str, str | None]
"""What the requests of one batch must have in common: provider, model, format and API version."""


class Sent(NamedTuple):
    """How one try at a request ended."""

    call: Call
    error: ProviderError | None


@dataclass(frozen=True)
class _Entry:
    """A call that waits for the next wave. `entered` says whether it got into a batch."""

    spec: CallSpec
    call: Call
    entered: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    @property
    def kind(self) -> _Kind:
        request = self.spec.request
        return request.target.provider.name, request.target.model_id, request.wire, request.api_version


class BatchQueue:
    """Gathers one command's calls into batches, submits them, and hands each call its result."""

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
        self._gathering: list[_Entry] = []
        self._polling: dict[str, asyncio.Task[Any]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._submitting: dict[asyncio.Task[Any], int] = {}
        self._size_limits: dict[_Kind, int] = {}
        """Where a provider has refused a batch for its size: how many requests to send, one batch at a time."""
        self._locks: defaultdict[_Kind, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._stopped = False

    @property
    def requests_being_submitted(self) -> int:
        return sum(self._submitting.values())

    async def collect(
        self, spec: CallSpec, call: Call, orphan: Call | None, *, retrying: bool
    ) -> tuple[Sent | None, Spend]:
        """Send `call` in the next wave or, in its place, take over an `orphan` that an earlier command submitted.

        Returns how it ended, and its bill. It has not ended if it is another command's, or was left in its batch.
        """
        request, spend = spec.request, Spend()
        if orphan:
            ours = await self._database.write(partial(batches.adopt, call=orphan, owner_id=call.owner_id))
            call = replace(orphan, owner_id=call.owner_id)
        else:
            ours = await self._enter(spec, call)
        if not ours:
            return None, spend
        if (result := await self._result(request, call.id, give_up_if_gone=retrying)) is None:
            spend.add_uncollected(request.worst_case)
            return None, spend

        failure = None
        try:
            if result.fate is not Fate.ANSWERED:
                raise result.error()
            call = call.answered(request, result.text, request.read(result.text, call.wire), spend)
        except ProviderError as error:
            if orphan and error.remedy is not Remedy.SLOW_DOWN:
                error.remedy = Remedy.RETRY  # It ended in an earlier command's time, and this one is asking again.
            call, failure = call.failed(request, error), error
        spend.add(call.cost, request.worst_case)
        settled = await self._database.write(partial(batches.settle, call=call))
        return (Sent(call, failure), spend) if settled else (None, Spend())

    async def _enter(self, spec: CallSpec, call: Call) -> bool:
        """Put a call in the next wave. False if another took its key, or the command stopped first."""
        if self._stopped:
            return False
        if not self._gathering:
            self._start(self._send_wave(self._gathering))
        self._gathering.append(entry := _Entry(spec, call))
        return await entry.entered

    async def _result(self, request: WireRequest, call_id: str, *, give_up_if_gone: bool) -> RequestResult | None:
        """None if the command stops first, which leaves the call in its batch."""
        find = partial(batches.member_of, call_id=call_id)
        member = await self._database.fetch(find)
        if member and not member.result:
            if member.batch_id not in self._polling and not self._stopped:
                self._polling[member.batch_id] = self._start(self._resume(member.batch_id, request, give_up_if_gone))
            if polling := self._polling.get(member.batch_id):
                await asyncio.wait([polling])
            member = await self._database.fetch(find)
        return member.result if member else None

    def stop(self, *, even_mid_submission: bool = False) -> None:
        """Stop waiting. A submission is left to finish, so that its id is stored."""
        self._stopped = True
        for task in self._tasks:
            if even_mid_submission or task not in self._submitting:
                task.cancel()
        _reject(self._gathering)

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

    async def _send_wave(self, entries: list[_Entry]) -> None:
        seen = None
        while seen != len(entries):  # Until nothing has joined for a moment, and no run is held up by a write.
            seen = len(entries)
            await asyncio.sleep(QUIET_SECONDS / 2)
            await self._database.write(lambda _: None)
            await asyncio.sleep(QUIET_SECONDS / 2)
        for kind in dict.fromkeys(entry.kind for entry in entries):
            alike = [entry for entry in entries if entry.kind == kind]
            api = self._api_for(alike[0].spec.request)
            for part in _split(alike, self._size_limits.get(kind, api.MOST_REQUESTS), api.MOST_BYTES):
                self._start(self._send(kind, part)).add_done_callback(partial(_reject, part))
        self._gathering = []

    async def _send(self, kind: _Kind, entries: list[_Entry]) -> None:
        """Submit one batch and wait for its end. If it was too large, later batches of its kind are half its size."""
        task = asyncio.current_task()
        assert task
        async with self._locks[kind] if kind in self._size_limits else nullcontext():
            self._submitting[task] = len(entries)
            try:
                poller = await self._submit(entries, task)
            finally:
                del self._submitting[task]
            if poller and not (self._stopped or poller.has_ended):
                await poller.collect(give_up_if_gone=False)
            if poller and poller.crowded_out:
                self._size_limits[kind] = max(1, min(self._size_limits.get(kind, len(entries)), len(entries) // 2))

    async def _submit(self, entries: list[_Entry], task: asyncio.Task[Any]) -> BatchPoller | None:
        """None if other calls have taken all the entries' keys. `task` is the one that will poll the batch."""
        request = entries[0].spec.request
        batch = await self._database.write(partial(batches.open_batch, entries=[(e.spec, e.call) for e in entries]))
        if batch is None:
            return None
        self._polling[batch.id] = task
        members = set(batch.call_ids)
        for entry in entries:
            entry.entered.set_result(entry.call.id in members)
        specs = {entry.call.id: entry.spec for entry in entries if entry.call.id in members}
        poller = self._poller(batch, request)
        await poller.submit({call_id: spec.request.text for call_id, spec in specs.items()})
        if poller.batch.provider_id:
            self._notify(
                f"Waiting for batch {poller.batch.provider_id} at {request.target.provider.name}: "
                f"{counted(batch.size, 'request')} to {request.target.name} ({_steps(list(specs.values()))})."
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

    def _poller(self, batch: ProviderBatch, request: WireRequest) -> BatchPoller:
        return BatchPoller(batch, request.target.provider, self._api_for(request), self._database, self._notify)


def _reject(entries: list[_Entry], _task: object = None) -> None:
    for entry in entries:
        if not entry.entered.done():
            entry.entered.set_result(False)


def _steps(specs: list[CallSpec]) -> str:
    names = [name for name, _ in Counter(spec.step for spec in specs).most_common()]
    return ", ".join(names if len(names) <= _STEPS_NAMED else [*names[:_STEPS_NAMED], "…"])


def _split(entries: Sequence[_Entry], most_requests: int, most_bytes: int) -> Iterator[list[_Entry]]:
    part: list[_Entry] = []
    used = 0
    for entry in entries:
        size = len(entry.spec.request.text.encode()) + _BYTES_AROUND_A_BODY
        if part and (len(part) == most_requests or used + size > most_bytes):
            yield part
            part, used = [], 0
        part.append(entry)
        used += size
    yield part
