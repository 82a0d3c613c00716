"""Two things besides replies that a replay must get right: which steps failed, and in what order steps ended."""

import asyncio
import heapq
from collections.abc import Iterable
from itertools import count

from assay.engine.history import Failures

_TICKS_TO_SETTLE = 20


class FailureMemory:
    """A failure that the workflow went on from is repeated on replay, so that later requests stay the same.

    Any other is tried again. The sign of going on is that another step begins.
    """

    def __init__(self, handled: Failures) -> None:
        self.handled = dict(handled)
        self._latest: Failures = {}
        self._delivered: set[str] = set()

    @property
    def steps(self) -> set[str]:
        return {*self.handled, *self._latest}

    def add(self, step: str, position: int, detail: str) -> None:
        self._latest[step] = (position, detail)
        self._delivered.add(step)

    def withhold(self, steps: Iterable[str]) -> None:
        """These are waiting for their siblings to finish, so the workflow cannot have gone on from them."""
        self._delivered.difference_update(steps)

    def deliver(self, steps: Iterable[str]) -> None:
        self._delivered.update(self._latest.keys() & steps)

    def went_on(self) -> bool:
        """Call as a step begins. Says whether `handled` grew."""
        newly_handled = {step: self._latest.pop(step) for step in self._delivered}
        self._delivered.clear()
        self.handled |= newly_handled
        return bool(newly_handled)


class Turnstile:
    """Lets replayed steps end in the order that they first did, for a workflow that takes them as they come."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._turning: asyncio.Task[None] | None = None

    async def wait(self, turn: float) -> None:
        released = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (turn, next(self._arrivals), released))
        if self._turning is None or self._turning.done():
            self._turning = asyncio.create_task(self._turn())
        await released

    async def _turn(self) -> None:
        while self._waiting:
            # Time for the step just released to lead to the next, which may have ended earlier than those waiting.
            for _ in range(_TICKS_TO_SETTLE):
                await asyncio.sleep(0)
            *_, released = heapq.heappop(self._waiting)
            if not released.done():
                released.set_result(None)
