"""Which prefixes one command marks for the providers' prompt caches, and who writes each.

A write costs a quarter more than plain input, so a prefix is marked only on evidence of a reader:
the workflow says that it will send it again, another request that is waiting or planned starts the
same way, or it is cached already. Requests that go together would all miss and all pay to write,
so one goes first, and the rest follow once its reply has begun.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from assay.engine.workflows.jobs import Planned, input_of
from assay.llm.layout import MOST_MARKS, Breakpoint, Place
from assay.llm.models import Catalog
from assay.llm.wire import FORMATS, WireRequest

LIFETIME_SECONDS = 270  # Five minutes from the last use, less a margin for the request to get there.

_SECONDS_FOR_SIBLINGS_TO_ARRIVE = 0.02


def expected_prefixes(todo: Iterable[Planned], catalog: Catalog) -> list[str]:
    """Each prefix, once for every request that is known to start with it.

    A workflow makes that known through a method `first_requests(input)`, which gives pairs of a model and a request.
    """
    requests: set[tuple[int, tuple[str, ...]]] = set()
    for job in (planned.job for planned in todo):
        first_requests = getattr(job.workflow, "first_requests", None)
        for model, request in first_requests(input_of(job)) if first_requests else ():
            target = catalog.resolve(model)
            if FORMATS[target.provider.wire].takes_cache_marks(target):
                requests.add((job.replicate, tuple(one.prefix for one in WireRequest.of(target, request).breakpoints)))
    return [prefix for _, prefixes in requests for prefix in prefixes]


@dataclass
class _Sender:
    key: str
    points: list[Breakpoint]
    chosen: list[Breakpoint] | None = None
    finished_writing: asyncio.Event = field(default_factory=asyncio.Event)


class PromptCache:
    """A call joins, asks for its marks and leaves. Only plain data passes, so that workers can share one of these."""

    def __init__(self) -> None:
        self._planned: Counter[str] = Counter()
        self._senders: dict[str, _Sender] = {}
        self._waiting: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By prefix, the keys of the calls that have no marks yet. Two with one key will be sent once."""
        self._writers: dict[str, _Sender] = {}
        self._last_used: dict[str, float] = {}

    def expect(self, prefixes: list[str]) -> None:
        self._planned.update(prefixes)

    def arrived(self, prefixes: list[str]) -> None:
        """A request that was expected has come, and so no longer counts as a later reader."""
        for prefix in self._planned.keys() & prefixes:
            self._planned[prefix] -= 1
            if not self._planned[prefix]:
                del self._planned[prefix]

    def join(self, call_id: str, key: str, points: list[Breakpoint]) -> None:
        self._senders[call_id] = _Sender(key, points)
        for point in points:
            self._waiting[point.prefix][key] += 1

    async def marks(self, call_id: str) -> set[Place]:
        """Where to mark a call's request. This waits while another call is writing one of its prefixes to the cache."""
        sender = self._senders[call_id]
        await asyncio.sleep(_SECONDS_FOR_SIBLINGS_TO_ARRIVE)
        while writer := next(filter(None, (self._writers.get(point.prefix) for point in sender.points)), None):
            await writer.finished_writing.wait()
        if call_id not in self._senders:
            return set()
        self._forget_the_expired()

        cached = max((n for n, point in enumerate(sender.points, 1) if point.prefix in self._last_used), default=0)
        warm, cold = sender.points[:cached], sender.points[cached:]
        wanted = [point for point in cold if point.marked or self._has_another_reader(point.prefix)]
        # An entry for part of what is written anyway costs nothing more.
        free = [point for point in cold if wanted and point.place < wanted[-1].place and point not in wanted]
        self._stop_waiting(sender)
        sender.chosen = [*warm[-1:], *reversed(wanted), *free][:MOST_MARKS]
        self._writers |= {point.prefix: sender for point in sender.chosen if point in cold}
        return {point.place for point in sender.chosen}

    def reply_began(self, call_id: str) -> None:
        sender = self._senders.get(call_id)
        for point in (sender and sender.chosen) or ():
            self._last_used.pop(point.prefix, None)  # So that the oldest stay first.
            self._last_used[point.prefix] = time.monotonic()
        self.leave(call_id)

    def leave(self, call_id: str) -> None:
        """If its reply never began, nothing was cached, and the next in line writes instead."""
        if (sender := self._senders.pop(call_id, None)) is None:
            return
        if sender.chosen is None:
            self._stop_waiting(sender)
        for point in sender.chosen or ():
            if self._writers.get(point.prefix) is sender:
                del self._writers[point.prefix]
        sender.finished_writing.set()

    def _has_another_reader(self, prefix: str) -> bool:
        return prefix in self._planned or len(self._waiting[prefix]) > 1

    def _stop_waiting(self, sender: _Sender) -> None:
        for point in sender.points:
            keys = self._waiting[point.prefix]
            keys[sender.key] -= 1
            if not keys[sender.key]:
                del keys[sender.key]
            if not keys:
                del self._waiting[point.prefix]

    def _forget_the_expired(self) -> None:
        since = time.monotonic() - LIFETIME_SECONDS
        while self._last_used and self._last_used[oldest := next(iter(self._last_used))] < since:
            del self._last_used[oldest]
