"""OpenAI's Batch API: a file of requests goes up, and files of results come down."""

import json
from collections.abc import Mapping, Sequence
from typing import ClassVar

from assay.llm.batches.api import Fate, Http, Result, Standing, json_lines, newest_first
from assay.llm.failures import error_in
from assay.llm.messages import Json

_NAME = "assay_batch"
_FATE_OF_THE_REST = {"completed": Fate.MISSING, "expired": Fate.EXPIRED, "cancelled": Fate.CANCELLED}
_FATE_OF_CODE = {"batch_expired": Fate.EXPIRED, "batch_cancelled": Fate.CANCELLED}
_QUEUE_IS_FULL = {"token_limit_exceeded", "request_limit_exceeded"}


class OpenAiBatches:
    MOST_REQUESTS: ClassVar[int] = 50_000
    MOST_BYTES: ClassVar[int] = 200_000_000

    def __init__(self, http: Http, route: str) -> None:
        self._http = http
        self._url = f"/v1{route}"

    async def prepare(self, name: str, bodies: Mapping[str, str]) -> bytes:
        lines = "".join(
            f'{{"custom_id": "{call_id}", "method": "POST", "url": "{self._url}", "body": {body}}}\n'
            for call_id, body in bodies.items()
        )
        file_id = json.loads(await self._http("POST", "/files", lines.encode(), as_file=True))["id"]
        batch = {"input_file_id": file_id, "endpoint": self._url, "completion_window": "24h", "metadata": {_NAME: name}}
        return json.dumps(batch).encode()

    async def submit(self, prepared: bytes) -> str:
        return str(json.loads(await self._http("POST", "/batches", prepared))["id"])

    async def look(self, batch_id: str) -> Standing:
        batch = json.loads(await self._http("GET", f"/batches/{batch_id}"))
        counts = batch.get("request_counts") or {}
        finished = counts.get("completed", 0) + counts.get("failed", 0)
        ended = batch["status"] in {"failed", *_FATE_OF_THE_REST}
        return Standing(batch_id, counts.get("total", 0), finished, ended, batch)

    async def results(self, ended: Standing, call_ids: Sequence[str]) -> dict[str, Result]:
        batch = ended.report
        if batch["status"] == "failed":
            results = _rejected((batch.get("errors") or {}).get("data") or [], call_ids)
        else:
            results = dict.fromkeys(call_ids, Result(_FATE_OF_THE_REST[batch["status"]]))
        for file_id in filter(None, [batch.get("error_file_id"), batch.get("output_file_id")]):
            lines = json_lines(await self._http("GET", f"/files/{file_id}/content"))
            results |= {line["custom_id"]: _result(line) for line in lines if line["custom_id"] in results}
        return results

    async def candidates(self, name: str, size: int, since: float) -> list[str]:
        async for batch in newest_first(self._http, "/batches", "after"):
            if (batch.get("metadata") or {}).get(_NAME) == name:
                return [batch["id"]]
            if batch["created_at"] < since:
                break
        return []


def _result(line: Json) -> Result:
    response, error = line.get("response") or {}, line.get("error") or {}
    if fate := _FATE_OF_CODE.get(error.get("code", "")):
        return Result(fate)
    body, status = response.get("body") or {"error": error or "no response"}, response.get("status_code")
    if status == 200 and not error_in(body):
        return Result(Fate.ANSWERED, json.dumps(body))
    return Result(Fate.FAILED, json.dumps(body), status)


def _rejected(errors: list[Json], call_ids: Sequence[str]) -> dict[str, Result]:
    """One bad line fails the whole file. The others can go again without it."""
    if full := next((error for error in errors if error.get("code") in _QUEUE_IS_FULL), None):
        return dict.fromkeys(call_ids, Result(Fate.CROWDED_OUT, full.get("message") or full["code"]))

    def failure(error: Json) -> Result:
        return Result(Fate.FAILED, json.dumps({"error": error}), 400)

    at_fault = {error["line"]: failure(error) for error in errors if 1 <= (error.get("line") or 0) <= len(call_ids)}
    if not at_fault:
        return dict.fromkeys(call_ids, failure(errors[0] if errors else {"message": "the batch failed"}))
    bystander = Result(Fate.UNSENT, "another of its requests was invalid")
    return {call_id: at_fault.get(line, bystander) for line, call_id in enumerate(call_ids, 1)}
