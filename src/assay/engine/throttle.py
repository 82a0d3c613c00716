"""How many requests one provider gets at once: halved by a rate limit, and won back slowly."""

import asyncio
from collections import deque

from assay.llm.target import Provider
from assay.llm.wire import WireRequest

DEFAULT_CONCURRENCY = 16


class Throttle:
    def __init__(self, ceiling: int) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._active = 0
        self._generation = 0
        self._pause: asyncio.TimerHandle | None = None
        self._waiting: deque[asyncio.Future[int]] = deque()

    @property
    def limit(self) -> int:
        return int(self._limit)

    async def acquire(self, request: WireRequest | None = None) -> int:
        """Wait for a slot. The ticket that comes back is for `slow_down`."""
        ticket: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append(ticket)
        self._admit()
        try:
            return await ticket
        except asyncio.CancelledError:
            if not ticket.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._active -= 1
        self._admit()

    def speed_up(self) -> None:
        """One more slot for each full round of successes."""
        self._limit = min(self._ceiling, self._limit + 1 / self._limit)

    def slow_down(self, ticket: int, pause_seconds: float) -> None:
        # A burst of refusals is one signal: only a request sent since the last cut can cut again.
        if ticket == self._generation:
            self._generation += 1
            self._limit = max(1, min(self._limit, self._active) / 2)
        loop = asyncio.get_running_loop()
        until = loop.time() + pause_seconds
        if self._pause is None or self._pause.when() < until:
            if self._pause:
                self._pause.cancel()
            self._pause = loop.call_at(until, self._resume)

    def _resume(self) -> None:
        self._pause = None
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._active < self.limit and self._pause is None:
            if not (ticket := self._waiting.popleft()).cancelled():
                self._active += 1
                ticket.set_result(self._generation)


class Throttles:
    def __init__(self, concurrency: int | None) -> None:
        self._concurrency = concurrency
        self._by_provider: dict[str, Throttle] = {}

    def of(self, provider: Provider) -> Throttle:
        if provider.name not in self._by_provider:
            limits = filter(None, [provider.settings.max_concurrency, self._concurrency])
            self._by_provider[provider.name] = Throttle(min(limits, default=DEFAULT_CONCURRENCY))
        return self._by_provider[provider.name]
