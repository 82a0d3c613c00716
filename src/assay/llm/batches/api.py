"""What the two batch APIs have in common."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Protocol

from assay.llm.failures import ProviderError, Remedy, error_in
from assay.llm.messages import Json


class Fate(StrEnum):
    ANSWERED = "answered"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNSENT = "unsent"
    CROWDED_OUT = "crowded out"
    """Its batch was too large, or the provider's queue too full."""
    MISSING = "missing"


@dataclass(frozen=True)
class Result:
    """How one request of a batch ended."""

    fate: Fate
    text: str = ""
    """The response, or else the reason that there is none."""
    status: int | None = None
    """Of a failure. Without one, the error's own type stands for it."""

    def error(self) -> ProviderError:
        """Only a request that is unaccounted for may have been billed."""
        match self.fate:
            case Fate.EXPIRED:
                return ProviderError("its batch expired before the provider got to it")
            case Fate.CANCELLED:
                return ProviderError("its batch was cancelled at the provider", Remedy.GIVE_UP)
            case Fate.UNSENT:
                return ProviderError(f"its batch was not taken: {self.text}")
            case Fate.CROWDED_OUT:
                return ProviderError(f"its batch was not taken: {self.text}", Remedy.SLOW_DOWN)
            case Fate.MISSING:
                return ProviderError(self.text or "its batch ended with no word of it", maybe_billed=True)
        try:
            reported = error_in(json.loads(self.text))
        except ValueError:
            reported = None
        error = ProviderError.of(self.status or 200, reported, self.text, {})
        error.maybe_billed = False
        return error


@dataclass(frozen=True)
class Standing:
    """A batch as its provider reports it."""

    id: str
    size: int
    finished: int
    ended: bool
    report: Json


class Http(Protocol):
    async def __call__(self, method: str, path: str, body: bytes | None = None, *, as_file: bool = False) -> str: ...


class BatchApi(Protocol):
    MOST_REQUESTS: ClassVar[int]
    MOST_BYTES: ClassVar[int]

    def __init__(self, http: Http, route: str) -> None:
        """`route` is the path that the requests would be sent to one by one."""

    async def prepare(self, name: str, bodies: Mapping[str, str]) -> bytes:
        """What to submit for these bodies, each under its call's id. However this ends, no batch exists yet."""

    async def submit(self, prepared: bytes) -> str:
        """The provider's id for the batch."""

    async def look(self, batch_id: str) -> Standing: ...

    async def results(self, ended: Standing, call_ids: Sequence[str]) -> dict[str, Result]:
        """Of those calls that it accounts for. They are given in the order submitted."""

    async def candidates(self, name: str, size: int, since: float) -> list[str]:
        """The batches that could be one whose id never came back."""


def json_lines(text: str) -> list[Json]:
    # Not `splitlines`, which also breaks at characters that JSON leaves unescaped.
    return [json.loads(line) for line in text.split("\n") if line.strip()]


async def newest_first(http: Http, path: str, cursor: str) -> AsyncIterator[Json]:
    page = json.loads(await http("GET", f"{path}?limit=100"))
    while page["data"]:
        for batch in page["data"]:
            yield batch
        if not page.get("has_more"):
            return
        page = json.loads(await http("GET", f"{path}?limit=100&{cursor}={page['data'][-1]['id']}"))
