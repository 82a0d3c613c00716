"""Sends an outside program's model calls as steps of its run, and keeps what they cost and why any failed."""

import asyncio
import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from assay.engine.failures import CapReached, StepFailed, Stopped
from assay.engine.workflows.workflow import Relayed, Run
from assay.llm.failures import ProviderError, Remedy
from assay.llm.messages import Json, Reply, Usage
from assay.llm.wire import WireRequest, parse_response
from assay.money import ZERO

COST_CAP = "cost-cap"
INTERRUPTED = "interrupted"
RATE_LIMITED = "rate-limited"
OUTAGE = "transient-api-error"

_REASONS = {Remedy.SLOW_DOWN: RATE_LIMITED, Remedy.RETRY: OUTAGE, Remedy.HALT: "quota-exhausted"}
_BAD_GATEWAY = 502

_Span = tuple[float, float]


class GatewayError(Exception):
    """The HTTP error that the program gets in place of a reply."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class CutOff:
    """The program could no longer reach its model, because of an outage, a quota or the run's cap."""

    reason: str
    error: BaseException


@dataclass(frozen=True)
class Charge:
    """What one call used and cost. Either is None if it is unknown."""

    usage: Usage | None
    cost: Decimal | None


class Relay:
    """One is made for each program that a run starts. `scope` goes before the names of its steps."""

    def __init__(self, run: Run, *, scope: str = "") -> None:
        self.charges: list[Charge] = []
        self.rejection: GatewayError | None = None
        """Why its latest request was not taken, if it was not."""
        self.misdirected: str | None = None
        """What it was told when it posted to a route that the gateway lacks."""
        self.cap_needed = ZERO
        """The smallest cap that would have let it make all its requests, one after another."""
        self.cut_off: asyncio.Future[CutOff] = asyncio.get_running_loop().create_future()
        self.run = run
        self._names = (f"{scope}call-{number}" for number in itertools.count(1))
        self._unsettled: list[str] = []
        self._open_since: list[float] = []
        self._asking: list[_Span] = []
        self._answering: list[_Span] = []

    async def send(self, sent: WireRequest) -> tuple[Reply, Json]:
        """The reply, however it ended, and the provider's own form of it."""
        spent = sum((charge.cost or ZERO for charge in self.charges), ZERO)
        self.cap_needed = max(self.cap_needed, spent + (sent.worst_case or ZERO))
        self._open_since.append(began := time.monotonic())
        try:
            answer = await self._answer(sent)
        finally:
            self._open_since.remove(began)
            self._asking.append((began, ended := time.monotonic()))
        self.rejection = None
        self._answering.append((ended - sent.attempts.seconds_answering, ended))
        self.charges.append(Charge(answer.reply.usage, answer.cost_usd))
        return answer.reply, parse_response(answer.response)

    def waited(self) -> float:
        """Seconds in which the program wanted a model and none was at work. A call in progress counts so far."""
        now = time.monotonic()
        return _length([*self._asking, *((began, now) for began in self._open_since)]) - _length(self._answering)

    async def settle(self) -> None:
        """Charge the calls that the program did not wait for, once they have landed."""
        for step in self._unsettled:
            if answer := await self.run.late_reply(step):
                self.charges.append(Charge(answer.reply.usage, answer.cost_usd))
        self._unsettled.clear()

    async def _answer(self, sent: WireRequest) -> Relayed:
        self._unsettled.append(step := next(self._names))
        try:
            answer = await self.run.relay(step, sent)
        except Stopped as stop:
            self._cut(COST_CAP if isinstance(stop, CapReached) else INTERRUPTED, stop)
            raise GatewayError(402, f"assay stopped this run. {stop}".strip()) from None
        except StepFailed as failure:
            error = sent.attempts.last_error or ProviderError(failure.detail)
            refusal = GatewayError(error.status or _BAD_GATEWAY, failure.detail)
            if error.remedy is Remedy.GIVE_UP:
                self.rejection = refusal
            else:
                self._cut(_REASONS[error.remedy], failure)
            raise refusal from None
        self._unsettled.remove(step)
        return answer

    def _cut(self, reason: str, error: BaseException) -> None:
        if not self.cut_off.done():
            self.cut_off.set_result(CutOff(reason, error))


def _length(spans: Iterable[_Span]) -> float:
    """The length of their union."""
    length, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        length += max(0, end - max(start, reached))
        reached = max(reached, end)
    return length
