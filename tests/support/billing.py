"""A loopback provider that keeps a prompt cache, takes batches, and writes its own bill.

It bills as Anthropic documents: the cache matches exact prefixes of tools, system and messages, for
one model; a request has at most four marks, each looking back twenty blocks; a short prefix is not
cached; an entry can be read once its reply has begun, for five minutes from its last use; a write
costs 1.25 times the input price, or twice for an hour; a batch costs half. It shares no code with assay.
"""

import asyncio
import hashlib
import json
import math
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal

from aiohttp import web

from support.server import Raw, Received, Say, ScriptedServer, _anthropic, _openai, _responses

# Sonnet's, in USD per million tokens.
RATES = {"uncached": 2, "read": Decimal("0.1"), "written": Decimal("2.5"), "written_1h": 4, "output": 10}
MOST_MARKS, LOOK_BACK, SHORTEST_PREFIX = 4, 20, 1024
LIFETIMES = {"5m": 300, "1h": 3600}


@dataclass
class Charge:
    request: Received
    uncached: int = 0
    read: int = 0
    written: int = 0
    written_1h: int = 0
    output: int = 0
    batched: bool = False
    writes: list = field(default_factory=list)  # Of (prefix, tokens that this request paid to write).

    @property
    def input_usd(self):
        return self.usd - self._priced("output")

    @property
    def input_usd_uncached(self):
        return Decimal(self.uncached + self.read + self.written + self.written_1h) * RATES["uncached"] / 10**6

    @property
    def usd(self):
        return sum(map(self._priced, RATES))

    def _priced(self, kind):
        return Decimal(getattr(self, kind)) * RATES[kind] / 10**6 / (2 if self.batched else 1)


@dataclass
class Batch:
    id: str
    wire: str
    requests: dict
    metadata: dict | None = None
    created: float = field(default_factory=time.time)
    results: list | None = None
    status: str = "completed"
    errors: list | None = None


def tokens(text):
    return math.ceil(len(text) / 4)


def prefixes(body):
    """For each block: a name for all up to its end, the tokens up to there, and its mark."""

    def blocks(content):
        return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []

    head = [("tools", tool) for tool in body.get("tools", ())] + [("system", b) for b in blocks(body.get("system"))]
    turns = [
        ((n, m["role"]), b)
        for n, m in enumerate(body.get("input") or body["messages"])
        for b in blocks(m.get("content"))
    ]
    name, count = hashlib.sha256(json.dumps([body["model"], body.get("output_config")]).encode()), 0
    for number, (place, block) in enumerate(head + turns):
        if number == len(head):
            name.update(json.dumps([body.get("thinking"), body.get("tool_choice")]).encode())
        bare = {key: value for key, value in block.items() if key != "cache_control"}
        name.update(json.dumps([place, bare]).encode())
        count += tokens(bare["text"] if "text" in bare else json.dumps(bare))
        yield name.hexdigest(), count, block.get("cache_control")


class BillingServer(ScriptedServer):
    def __init__(self):
        self.charges = []
        self.batches = {}
        self.speed = 1  # Of its clock.
        self.seconds_to_begin = 0.03
        self.tokens_per_second = math.inf
        self.shortest_prefix = SHORTEST_PREFIX
        self.holding = False
        """While true, no batch ends."""
        self.intercept = lambda http: None
        """May answer a request to the batch API in the server's place."""
        self.after_creating = None
        """Awaited between making a batch and saying so."""
        self._expiry, self._ever_read, self._files = {}, set(), {}
        super().__init__()

    @property
    def bill(self):
        return sum(charge.usd for charge in self.charges)

    @property
    def input_share(self):
        """What input cost, as a share of what it would have with no cache."""
        return sum(one.input_usd for one in self.charges) / sum(one.input_usd_uncached for one in self.charges)

    @property
    def tokens_never_read(self):
        return sum(n for charge in self.charges for prefix, n in charge.writes if prefix not in self._ever_read)

    def forget_cache(self):
        self._expiry.clear()

    def _charge(self, request):
        """The charge for its input, and what to call when its reply begins."""
        blocks = list(prefixes(request.body))
        marks = [n for n, (_, count, mark) in enumerate(blocks) if mark and count >= self.shortest_prefix]
        now = time.monotonic()
        seen = (n for mark in marks for n in range(max(0, mark - LOOK_BACK), mark + 1))
        hit = max((n for n in seen if self._expiry.get(blocks[n][0], (0,))[0] > now), default=-1)
        charge = Charge(request, read=blocks[hit][1] if hit >= 0 else 0)
        self._ever_read.update(name for name, *_ in blocks[: hit + 1])
        entries = {blocks[hit][0]: self._expiry[blocks[hit][0]][1]} if hit >= 0 else {}
        reached = charge.read
        for name, count, mark in (blocks[n] for n in marks if n > hit):
            kind = "written_1h" if mark.get("ttl") == "1h" else "written"
            setattr(charge, kind, getattr(charge, kind) + count - reached)
            charge.writes.append((name, count - reached))
            entries[name], reached = LIFETIMES[mark.get("ttl", "5m")] / self.speed, count
        charge.uncached = blocks[-1][1] - reached
        return charge, lambda: self._expiry.update({n: (time.monotonic() + s, s) for n, s in entries.items()})

    def _receive(self, wire, body, headers):
        request = Received(len(self.requests) + 1, wire, json.dumps(body).encode(), headers)
        self.requests.append(request)
        contents = [m.get("content") for m in body.get("messages", ())]
        if any(b.get("text", "x").isspace() for c in contents if isinstance(c, list) for b in c):
            return request, Raw(400, {"error": {"message": "text blocks must contain non-whitespace text"}})
        if sum(bool(mark) for *_, mark in prefixes(body)) > MOST_MARKS:
            return request, Raw(400, {"error": {"message": "A maximum of 4 blocks with cache_control"}})
        return request, self.script(request)

    def _reply(self, charge, reply):
        say = Say(reply) if isinstance(reply, str) else reply
        charge.output = tokens((say.text or "") + (say.thinking or "") + "".join(text for _, text in say.calls))
        self.charges.append(charge)
        written, anthropic = charge.written + charge.written_1h, charge.request.wire == "anthropic"
        extra = {"prompt_tokens_details": {"cached_tokens": charge.read, "cache_write_tokens": written}}
        if anthropic:
            extra = {"cache_creation_input_tokens": written}
            extra["cache_creation"] = {"ephemeral_1h_input_tokens": charge.written_1h}
        counted = charge.uncached + charge.read + written * (not anthropic)
        say = replace(say, tokens=(counted, charge.output), cached=charge.read, usage_extra=extra)
        return {"anthropic": _anthropic, "openai": _openai, "responses": _responses}[charge.request.wire](say)

    async def _model(self, http):
        wire = "anthropic" if http.path.endswith("messages") else "openai"
        request, reply = self._receive(wire, await http.json(), dict(http.headers))
        if isinstance(reply, Raw):
            return _raw(reply)
        charge, begin = self._charge(request)
        whole, events = self._reply(charge, reply)
        await asyncio.sleep(self.seconds_to_begin / self.speed)
        begin()
        streamed = request.body.get("stream")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        if streamed:
            await response.prepare(http)
            await response.write(b": PROCESSING\n\n")
        await asyncio.sleep(charge.output / self.tokens_per_second / self.speed)
        if not streamed:
            return web.json_response(whole)
        await response.write("".join(f"data: {e if e == '[DONE]' else json.dumps(e)}\n\n" for e in events).encode())
        return response

    async def _start(self):
        @web.middleware
        async def intercepting(http, handler):
            raw = None if handler == self._model else self.intercept(http)
            return _raw(raw) if raw else await handler(http)

        app = web.Application(client_max_size=2**28, middlewares=[intercepting])
        batches = "/v1/{anthropic:(messages/)?}batches"
        app.add_routes(
            [
                web.post("/v1/{path:messages|chat/completions}", self._model),
                web.post(batches, self._create),
                web.get(batches, self._list),
                web.get(batches + "/{id}", self._look),
                web.get("/v1/messages/batches/{id}/results", self._results),
                web.post("/v1/files", self._upload),
                web.get("/v1/files/{id}/content", self._download),
            ]
        )
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=512).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def add_batch(self, wire, requests, metadata=None):
        batch = Batch(f"batch_{len(self.batches) + 1}", wire, requests, metadata)
        self.batches[batch.id] = batch
        return batch

    async def _upload(self, http):
        form = await http.post()
        assert (form["purpose"], form["file"].filename.endswith(".jsonl")) == ("batch", True)
        self._files[name := f"file_{len(self._files)}"] = form["file"].file.read().decode()
        return web.json_response({"id": name})

    async def _download(self, http):
        return web.Response(text=self._files[http.match_info["id"]])

    async def _create(self, http):
        given = await http.json()
        if http.match_info["anthropic"]:
            assert http.headers["anthropic-version"]
            batch = self.add_batch("anthropic", {one["custom_id"]: one["params"] for one in given["requests"]})
        else:
            lines = [json.loads(line) for line in self._files[given["input_file_id"]].split("\n") if line]
            assert {(one["method"], one["url"]) for one in lines} == {("POST", given["endpoint"])}
            assert {"input" in one["body"] for one in lines} == {given["endpoint"] == "/v1/responses"}
            assert len({one["body"]["model"] for one in lines}) == 1
            batch = self.add_batch("openai", {one["custom_id"]: one["body"] for one in lines}, given.get("metadata"))
        assert not any("stream" in body or "stream_options" in body for body in batch.requests.values())
        if self.after_creating and (raw := await self.after_creating(batch)):
            return _raw(raw)
        return web.json_response(self._report(batch))

    async def _list(self, http):
        wire = "anthropic" if http.match_info["anthropic"] else "openai"
        ids = [one.id for one in reversed(self.batches.values()) if one.wire == wire]
        after = http.query.get("after_id" if wire == "anthropic" else "after")
        ids = ids[ids.index(after) + 1 :] if after else ids
        return web.json_response(
            {"data": [self._report(self.batches[one]) for one in ids[:2]], "has_more": len(ids) > 2}
        )

    async def _look(self, http):
        if (batch := self.batches.get(http.match_info["id"])) is None:
            return _raw(Raw(404, {"error": {"type": "not_found_error", "message": "No such batch."}}))
        if batch.results is None and not self.holding:
            results = [self._result(batch, *one) for one in batch.requests.items()] if not batch.errors else []
            batch.results = list(filter(None, reversed(results)))
            for name, good in (("out", True), ("err", False)):
                lines = [
                    one for one in batch.results if ((one.get("response") or {}).get("status_code") == 200) == good
                ]
                self._files[f"{batch.id}_{name}"] = _lines(lines)
        return web.json_response(self._report(batch))

    async def _results(self, http):
        return web.Response(text=_lines(self.batches[http.match_info["id"]].results))

    def _result(self, batch, custom_id, body):
        """A script may also answer `EXPIRED`, `CANCELLED` or `OMITTED`."""
        request, reply = self._receive("responses" if "input" in body else batch.wire, body, {"batch": batch.id})
        if reply is OMITTED:
            return None
        if reply in (EXPIRED, CANCELLED):
            batch.status = reply.openai
            result, line = {"type": reply.anthropic}, {"response": None, "error": {"code": f"batch_{reply.openai}"}}
        elif isinstance(reply, Raw):
            result = {"type": "errored", "error": reply.body}
            line = {"response": {"status_code": reply.status, "body": reply.body}, "error": None}
        else:
            whole, _ = self._reply(replace(self._charge(request)[0], batched=True), reply)
            result, line = {"type": "succeeded", "message": whole}, {"response": {"status_code": 200, "body": whole}}
        return {"custom_id": custom_id} | ({"result": result} if batch.wire == "anthropic" else line)

    def _report(self, batch):
        ended, size = batch.results is not None, len(batch.requests)
        if batch.wire == "anthropic":
            return {
                "id": batch.id,
                "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat().replace("+00:00", "Z"),
                "processing_status": "ended" if ended else "in_progress",
                "request_counts": {"processing": size * (not ended), "succeeded": size * ended},
            }
        files = {
            name: f"{batch.id}_{name}" if self._files.get(f"{batch.id}_{name}") else None for name in ("out", "err")
        }
        return {
            "id": batch.id,
            "created_at": int(batch.created),
            "metadata": batch.metadata,
            "status": "in_progress" if not ended else "failed" if batch.errors else batch.status,
            "errors": batch.errors and {"data": batch.errors},
            "request_counts": {"total": size, "completed": size * ended, "failed": 0},
            "output_file_id": files["out"],
            "error_file_id": files["err"],
        }


@dataclass(frozen=True)
class _Unanswered:
    anthropic: str
    openai: str


EXPIRED, CANCELLED, OMITTED = _Unanswered("expired", "expired"), _Unanswered("canceled", "cancelled"), object()


def _raw(raw):
    text = raw.body if isinstance(raw.body, str) else json.dumps(raw.body)
    return web.Response(status=raw.status, text=text, content_type="application/json", headers=raw.headers)


def _lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)
