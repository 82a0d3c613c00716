"""Anthropic's Message Batches."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import ClassVar

from assay.llm.batches.api import Fate, Http, Result, Standing, json_lines, newest_first
from assay.llm.messages import Json

_PATH = "/v1/messages/batches"


class AnthropicBatches:
    MOST_REQUESTS: ClassVar[int] = 100_000
    MOST_BYTES: ClassVar[int] = 256_000_000

    def __init__(self, http: Http, route: str) -> None:
        self._http = http

    async def prepare(self, name: str, bodies: Mapping[str, str]) -> bytes:
        requests = ", ".join(f'{{"custom_id": "{call_id}", "params": {body}}}' for call_id, body in bodies.items())
        return f'{{"requests": [{requests}]}}'.encode()

    async def submit(self, prepared: bytes) -> str:
        return str(json.loads(await self._http("POST", _PATH, prepared))["id"])

    async def look(self, batch_id: str) -> Standing:
        batch = json.loads(await self._http("GET", f"{_PATH}/{batch_id}"))
        counts = batch.get("request_counts") or {}
        size = sum(counts.values())
        return Standing(
            batch_id, size, size - counts.get("processing", 0), batch["processing_status"] == "ended", batch
        )

    async def results(self, ended: Standing, call_ids: Sequence[str]) -> dict[str, Result]:
        # Not from its `results_url`: the key goes only to the address that the user configured.
        lines = json_lines(await self._http("GET", f"{_PATH}/{ended.id}/results"))
        ours = set(call_ids)
        return {line["custom_id"]: _result(line["result"]) for line in lines if line["custom_id"] in ours}

    async def candidates(self, name: str, size: int, since: float) -> list[str]:
        """A batch here carries no name, so only its results can tell whose it is."""
        found = []
        async for batch in newest_first(self._http, _PATH, "after_id"):
            if datetime.fromisoformat(batch["created_at"]).timestamp() < since:
                break
            if sum(batch["request_counts"].values()) == size:
                found.append(batch["id"])
        return found


def _result(result: Json) -> Result:
    match result["type"]:
        case "succeeded":
            return Result(Fate.ANSWERED, json.dumps(result["message"]))
        case "errored":
            error = result["error"]
            return Result(Fate.FAILED, json.dumps(error if "error" in error else {"error": error}))
        case "expired":
            return Result(Fate.EXPIRED)
        case "canceled":
            return Result(Fate.CANCELLED)
    return Result(Fate.MISSING, f"its batch gave it a result of the unknown type {result['type']!r}")
