"""How fast requests go to a provider: how many at once, how many in any minute, and when a failed one goes again.

The number at once is halved by a rate limit, and grows back slowly. Tokens are counted as dollars are:
a generous figure before a request is sent, and the provider's own once it is answered.
"""

import asyncio
import math
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from assay.llm.failures import ProviderError, Remedy
from assay.llm.messages import Usage
from assay.llm.providers.settings import Provider
from assay.llm.wire import WireRequest, stated_output

DEFAULT_CONCURRENCY = 16
MINUTE = 61.0  # A request reaches the provider a moment after it is let go, and not always the same moment.

_BYTES_PER_TOKEN = 3  # Prose takes about four.
_LONGEST_BACKOFF_SECONDS = 60
_RATE_LIMITS_PER_ATTEMPT = 3  # A rate limit costs nothing and usually passes, so it gets more tries.


@dataclass(eq=False)
class Permit:
    """One request's permission to be sent. Its `tokens` and `sent` count once it is released."""

    tokens: int = 0
    sent: bool = True
    generation: int = 0

    @classmethod
    def of(cls, request: WireRequest | None) -> "Permit":
        if request is None or request.target.provider.settings.tokens_per_minute is None:
            return cls()
        return cls(math.ceil(request.text_bytes / _BYTES_PER_TOKEN) + stated_output(request.body))

    def used(self, usage: Usage | None) -> None:
        if usage:
            self.tokens = usage.input + usage.output


class _LastMinute:
    def __init__(self, most_requests: int | None, most_tokens: int | None) -> None:
        self._most_requests = most_requests or math.inf
        self._most_tokens = most_tokens or math.inf
        self._is_limited = bool(most_requests or most_tokens)
        self._expiries: deque[tuple[float, Permit]] = deque()
        self._counted: dict[Permit, int] = {}
        self._tokens = 0

    def full_until(self, permit: Permit, now: float) -> float | None:
        """When to look again, or None if there is room. One that is too large for any minute gets its own."""
        while self._expiries and self._expiries[0][0] <= now:
            self._tokens -= self._counted.pop(self._expiries.popleft()[1], 0)
        fits = len(self._counted) < self._most_requests and self._tokens + permit.tokens <= self._most_tokens
        return None if fits or not self._counted else self._expiries[0][0]

    def add(self, permit: Permit, now: float) -> None:
        if self._is_limited:
            self._expiries.append((now + MINUTE, permit))
            self._count(permit)

    def correct(self, permit: Permit) -> None:
        if permit in self._counted:
            self._tokens -= self._counted.pop(permit)
            if permit.sent:
                self._count(permit)

    def _count(self, permit: Permit) -> None:
        self._counted[permit] = permit.tokens
        self._tokens += permit.tokens


class Throttle:
    def __init__(
        self, ceiling: int, requests_per_minute: int | None = None, tokens_per_minute: int | None = None
    ) -> None:
        self._ceiling = ceiling
        self._limit = float(ceiling)
        self._active = 0
        self._generation = 0
        self._paused_until = -math.inf
        self._last_minute = _LastMinute(requests_per_minute, tokens_per_minute)
        self._alarm: asyncio.TimerHandle | None = None
        self._waiting: deque[tuple[Permit, asyncio.Future[None]]] = deque()

    @property
    def limit(self) -> int:
        return int(self._limit)

    async def acquire(self, request: WireRequest | None = None) -> Permit:
        """Wait for a slot. The permit that comes back is for `slow_down` and `release`."""
        return await self.admit(Permit.of(request))

    async def admit(self, permit: Permit) -> Permit:
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((permit, admitted))
        self._let_in()
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():
                permit.sent = False
                self.release(permit)
            self._let_in()
            raise
        return permit

    def release(self, permit: Permit) -> None:
        self._active -= 1
        self._last_minute.correct(permit)
        self._let_in()

    def speed_up(self) -> None:
        """One more slot for each full round of successes."""
        self._limit = min(self._ceiling, self._limit + 1 / self._limit)

    def slow_down(self, permit: Permit, pause_seconds: float) -> None:
        # A burst of refusals is one signal: only a request sent since the last cut can cut again.
        if permit.generation == self._generation:
            self._generation += 1
            self._limit = max(1, min(self._limit, self._active) / 2)
        self._paused_until = max(self._paused_until, asyncio.get_running_loop().time() + pause_seconds)

    def _let_in(self) -> None:
        loop = asyncio.get_running_loop()
        if self._alarm:
            self._alarm.cancel()
        while self._waiting and self._active < self.limit:
            (permit, admitted), now = self._waiting[0], loop.time()
            if not admitted.cancelled():
                later = self._paused_until if now < self._paused_until else self._last_minute.full_until(permit, now)
                if later is not None:
                    self._alarm = loop.call_at(later, self._let_in)
                    return
                self._active += 1
                self._last_minute.add(permit, now)
                permit.generation = self._generation
                admitted.set_result(None)
            self._waiting.popleft()


class Throttles:
    def __init__(self, concurrency: int | None) -> None:
        self.concurrency = concurrency
        self._by_provider: dict[str, Throttle] = {}

    def of(self, provider: Provider) -> Throttle:
        if provider.name not in self._by_provider:
            self._by_provider[provider.name] = self._new(provider)
        return self._by_provider[provider.name]

    def _new(self, provider: Provider) -> Throttle:
        settings = provider.settings
        ceiling = min(filter(None, [settings.max_concurrency, self.concurrency]), default=DEFAULT_CONCURRENCY)
        return Throttle(ceiling, settings.requests_per_minute, settings.tokens_per_minute)


class RetryPolicy:
    """Counts one request's failures, and says whether to try it again and after how long."""

    def __init__(self, provider: Provider) -> None:
        self.failures = 0
        self._settings = provider.settings
        self._attempts_left = float(provider.settings.max_attempts)

    def seconds_to_wait(self, error: ProviderError) -> float | None:
        """Counts the failure. None if it is to be the last."""
        self.failures += 1
        self._attempts_left -= 1 / _RATE_LIMITS_PER_ATTEMPT if error.remedy is Remedy.SLOW_DOWN else 1
        if error.remedy in {Remedy.GIVE_UP, Remedy.HALT} or self._attempts_left < 0.01:
            return None
        if error.retry_after is not None:
            return error.retry_after
        ceiling = min(self._settings.backoff_seconds * 2.0 ** (self.failures - 1), _LONGEST_BACKOFF_SECONDS)
        return random.uniform(ceiling / 2, ceiling)


def pauses(first: float = 0.01, longest: float = 1) -> Iterator[float]:
    """Growing pauses, in seconds, for polling what another command, or a provider, is doing."""
    pause = first
    while True:
        yield pause
        pause = min(pause * 1.5, longest)
