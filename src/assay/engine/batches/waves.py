"""Gathering requests into batches.

No workflow says where its waves are. A wave is whatever has been asked for by the time that every
run has gone quiet, each waiting for a reply.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from assay.engine.calls import Call, Order
from assay.store.database import Database

QUIET_SECONDS = 0.25

_BYTES_AROUND_A_BODY = 200

Line = tuple[str, str, str, str | None]
"""What the requests of one batch must have in common: provider, model, format and API version."""


@dataclass(frozen=True)
class Entry:
    order: Order
    call: Call
    entered: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    @property
    def line(self) -> Line:
        request = self.order.request
        return request.target.provider.name, request.target.model_id, request.wire, request.api_version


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
