"""The providers' batch APIs: half the price, for a reply within a day."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Protocol

from assay.errors import UsageError
from assay.llm.failures import ProviderError, Remedy, error_in
from assay.llm.messages import Json
from assay.llm.models import Target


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
class RequestResult:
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
        error = ProviderError.of(self.status or 200, self.text, {})
        error.maybe_billed = False
        return error


@dataclass(frozen=True)
class BatchStatus:
    """A batch as its provider reports it."""

    id: str
    size: int
    finished: int
    ended: bool
    report: Json


class Http(Protocol):
    async def __call__(self, method: str, path: str, body: bytes | None = None, *, as_file: bool = False) -> str: ...


class BatchApi(ABC):
    """One provider's way to submit a batch, follow it and fetch its results."""

    PATH: ClassVar[str]
    MOST_REQUESTS: ClassVar[int]
    MOST_BYTES: ClassVar[int]

    def __init__(self, http: Http, route: str) -> None:
        """`route` is the path that the requests would be sent to one by one."""
        self._http = http
        self._url = f"/v1{route}"

    @abstractmethod
    async def prepare(self, name: str, bodies: Mapping[str, str]) -> bytes:
        """What to submit for these bodies, each under its call's id. However this ends, no batch exists yet."""

    async def submit(self, prepared: bytes) -> str:
        """Returns the provider's id for the batch."""
        return str(json.loads(await self._http("POST", self.PATH, prepared))["id"])

    @abstractmethod
    async def look(self, batch_id: str) -> BatchStatus: ...

    @abstractmethod
    async def results(self, ended: BatchStatus, call_ids: Sequence[str]) -> dict[str, RequestResult]:
        """The results of those calls that the batch accounts for. `call_ids` are in the order submitted."""

    @abstractmethod
    async def candidates(self, name: str, size: int, since: float) -> list[str]:
        """The batches that could be one whose id never came back."""

    async def _get(self, path: str) -> Any:
        return json.loads(await self._http("GET", path))

    async def _lines(self, path: str) -> list[Json]:
        # Not `splitlines`, which also breaks at characters that JSON leaves unescaped.
        return [json.loads(line) for line in (await self._http("GET", path)).split("\n") if line.strip()]

    async def _newest_first(self, cursor: str) -> AsyncIterator[Json]:
        page = await self._get(f"{self.PATH}?limit=100")
        while page["data"]:
            for batch in page["data"]:
                yield batch
            if not page.get("has_more"):
                return
            page = await self._get(f"{self.PATH}?limit=100&{cursor}={page['data'][-1]['id']}")


class AnthropicBatches(BatchApi):
    """Anthropic's Message Batches."""

    PATH = "/v1/messages/batches"
    MOST_REQUESTS = 100_000
    MOST_BYTES = 256_000_000

    async def prepare(self, name: str, bodies: Mapping[str, str]) -> bytes:
        requests = ", ".join(f'{{"custom_id": "{call_id}", "params": {body}}}' for call_id, body in bodies.items())
        return f'{{"requests": [{requests}]}}'.encode()

    async def look(self, batch_id: str) -> BatchStatus:
        batch = await self._get(f"{self.PATH}/{batch_id}")
        counts = batch.get("request_counts") or {}
        size = sum(counts.values())
        ended = batch["processing_status"] == "ended"
        return BatchStatus(batch_id, size, size - counts.get("processing", 0), ended, batch)

    async def results(self, ended: BatchStatus, call_ids: Sequence[str]) -> dict[str, RequestResult]:
        # Not from its `results_url`: the key goes only to the address that the user configured.
        lines = await self._lines(f"{self.PATH}/{ended.id}/results")
        ours = set(call_ids)
        return {line["custom_id"]: _anthropic_result(line["result"]) for line in lines if line["custom_id"] in ours}

    async def candidates(self, name: str, size: int, since: float) -> list[str]:
        """A batch here carries no name, so only its results can tell whose it is."""
        found = []
        async for batch in self._newest_first("after_id"):
            if datetime.fromisoformat(batch["created_at"]).timestamp() < since:
                break
            if sum(batch["request_counts"].values()) == size:
                found.append(batch["id"])
        return found


def _anthropic_result(result: Json) -> RequestResult:
    match result["type"]:
        case "succeeded":
            return RequestResult(Fate.ANSWERED, json.dumps(result["message"]))
        case "errored":
            error = result["error"]
            return RequestResult(Fate.FAILED, json.dumps(error if "error" in error else {"error": error}))
        case "expired":
            return RequestResult(Fate.EXPIRED)
        case "canceled":
            return RequestResult(Fate.CANCELLED)
    return RequestResult(Fate.MISSING, f"its batch gave it a result of the unknown type {result['type']!r}")


_NAME = "assay_batch"
_FATE_OF_THE_REST = {"completed": Fate.MISSING, "expired": Fate.EXPIRED, "cancelled": Fate.CANCELLED}
_FATE_OF_CODE = {"batch_expired": Fate.EXPIRED, "batch_cancelled": Fate.CANCELLED}
_QUEUE_IS_FULL = {"token_limit_exceeded", "request_limit_exceeded"}


class OpenAiBatches(BatchApi):
    """OpenAI's Batch API: a file of requests goes up, and files of results come down."""

    PATH = "/batches"
    MOST_REQUESTS = 50_000
    MOST_BYTES = 200_000_000

    async def prepare(self, name: str, bodies: Mapping[str, str]) -> bytes:
        lines = "".join(
            f'{{"custom_id": "{call_id}", "method": "POST", "url": "{self._url}", "body": {body}}}\n'
            for call_id, body in bodies.items()
        )
        file_id = json.loads(await self._http("POST", "/files", lines.encode(), as_file=True))["id"]
        batch = {"input_file_id": file_id, "endpoint": self._url, "completion_window": "24h", "metadata": {_NAME: name}}
        return json.dumps(batch).encode()

    async def look(self, batch_id: str) -> BatchStatus:
        batch = await self._get(f"{self.PATH}/{batch_id}")
        counts = batch.get("request_counts") or {}
        finished = counts.get("completed", 0) + counts.get("failed", 0)
        ended = batch["status"] in {"failed", *_FATE_OF_THE_REST}
        return BatchStatus(batch_id, counts.get("total", 0), finished, ended, batch)

    async def results(self, ended: BatchStatus, call_ids: Sequence[str]) -> dict[str, RequestResult]:
        batch = ended.report
        if batch["status"] == "failed":
            results = _rejected((batch.get("errors") or {}).get("data") or [], call_ids)
        else:
            results = dict.fromkeys(call_ids, RequestResult(_FATE_OF_THE_REST[batch["status"]]))
        for file_id in filter(None, [batch.get("error_file_id"), batch.get("output_file_id")]):
            lines = await self._lines(f"/files/{file_id}/content")
            results |= {line["custom_id"]: _openai_result(line) for line in lines if line["custom_id"] in results}
        return results

    async def candidates(self, name: str, size: int, since: float) -> list[str]:
        async for batch in self._newest_first("after"):
            if (batch.get("metadata") or {}).get(_NAME) == name:
                return [batch["id"]]
            if batch["created_at"] < since:
                break
        return []


def _openai_result(line: Json) -> RequestResult:
    response, error = line.get("response") or {}, line.get("error") or {}
    if fate := _FATE_OF_CODE.get(error.get("code", "")):
        return RequestResult(fate)
    body, status = response.get("body") or {"error": error or "no response"}, response.get("status_code")
    if status == 200 and not error_in(body):
        return RequestResult(Fate.ANSWERED, json.dumps(body))
    return RequestResult(Fate.FAILED, json.dumps(body), status)


def _rejected(errors: list[Json], call_ids: Sequence[str]) -> dict[str, RequestResult]:
    """One bad line fails the whole file. The others can go again without it."""
    if full := next((error for error in errors if error.get("code") in _QUEUE_IS_FULL), None):
        return dict.fromkeys(call_ids, RequestResult(Fate.CROWDED_OUT, full.get("message") or full["code"]))

    def failure(error: Json) -> RequestResult:
        return RequestResult(Fate.FAILED, json.dumps({"error": error}), 400)

    at_fault = {error["line"]: failure(error) for error in errors if 1 <= (error.get("line") or 0) <= len(call_ids)}
    if not at_fault:
        return dict.fromkeys(call_ids, failure(errors[0] if errors else {"message": "the batch failed"}))
    bystander = RequestResult(Fate.UNSENT, "another of its requests was invalid")
    return {call_id: at_fault.get(line, bystander) for line, call_id in enumerate(call_ids, 1)}


def check_takes_batches(target: Target) -> None:
    provider = target.provider
    if target.embedded or provider.handler:
        reason = "runs on this machine, which has no batch API"
    elif provider.vendor == "openrouter":
        reason = "goes through OpenRouter, whose batch API prices only a whole batch, and not each reply"
    elif not provider.service.batches:
        reason = f"is at {provider.service.title}, where assay sends no batches"
    else:
        return
    raise UsageError(f"{target.name} {reason}. Drop --batch, or use a model at Anthropic or OpenAI.")
