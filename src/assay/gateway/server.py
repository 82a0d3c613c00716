"""The HTTP server of one run's gateway. It checks the token, and answers in the format that it was asked in."""

import asyncio
import json
import secrets
import uuid
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from aiohttp import web

from assay.errors import UsageError
from assay.gateway.relay import GatewayError, Relay
from assay.gateway.translation import ResponseHistory, needs_translating, request_to_send
from assay.llm.failures import STATUS_OF_ERROR_TYPE
from assay.llm.messages import Json, Message, Reply, Request, ToolCall, Wire
from assay.llm.models import Target
from assay.llm.wire import FORMATS, PATHS

Route = Callable[[str, Wire], Target]
"""From the model that a program names, and the format that it asks in."""
Watcher = Callable[[Request, Reply], None]
"""Sees each exchange before the program does."""

KEEP_ALIVE_SECONDS = 10.0
LARGEST_REQUEST_MB = 64

_BYTES_PER_TOKEN = 4
_PATHS = {f"/v1{path.removeprefix('/v1')}": wire for wire, path in PATHS.items()}
_COUNTING = "/v1/messages/count_tokens"


@dataclass(frozen=True)
class Address:
    """Where a program finds its gateway, and the token that it must show."""

    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that the official SDKs, and most other clients, look for."""
        openai = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{self.url}/v1")
        keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), self.token)
        return {"ANTHROPIC_BASE_URL": self.url, **openai, **keys}


@asynccontextmanager
async def gateway(
    relay: Relay, route: Route, *, watcher: Watcher | None = None, also_accept: Collection[str] = ()
) -> AsyncIterator[Address]:
    token = f"assay-{secrets.token_hex(24)}"
    handler = _Handler(relay, route, watcher, [token, *also_accept])
    app = web.Application(client_max_size=LARGEST_REQUEST_MB * 10**6)
    app.router.add_route("*", "/{path:.*}", handler.handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield Address(runner.addresses[0][1], token)
    finally:
        await runner.cleanup()
        for task in handler.answering:
            task.cancel()
        await asyncio.gather(*handler.answering, return_exceptions=True)


class _Handler:
    def __init__(self, relay: Relay, route: Route, watcher: Watcher | None, keys: Collection[str]) -> None:
        self.answering: set[asyncio.Task[Json]] = set()
        self._relay = relay
        self._route = route
        self._watcher = watcher
        self._keys = keys
        self._history = ResponseHistory()

    async def handle(self, http: web.Request) -> web.StreamResponse:
        try:
            body = await self._checked_body(http)
            if http.path == _COUNTING:
                return web.json_response({"input_tokens": len(await http.read()) // _BYTES_PER_TOKEN})
            # A task of its own, so that a client that hangs up does not keep its call off the record.
            self.answering.add(answer := asyncio.create_task(self._answer(http, body)))
            answer.add_done_callback(self.answering.discard)
            if not body.get("stream"):
                return web.json_response(await asyncio.shield(answer))
            # Headers are held back for a while, so that a quick failure still has its own status.
            if (await asyncio.wait([answer], timeout=KEEP_ALIVE_SECONDS))[0]:
                answer.result()
            return await _stream(http, body, answer)
        except GatewayError as refusal:
            failure = _error_body(refusal.status, str(refusal))
            return web.json_response(failure, status=refusal.status, headers={"x-should-retry": "false"})

    async def _checked_body(self, http: web.Request) -> Json:
        offered = [http.headers.get("x-api-key", ""), http.headers.get("authorization", "").removeprefix("Bearer ")]
        if not any(
            one.isascii() and secrets.compare_digest(one.encode(), key.encode())
            for one in offered
            for key in self._keys
        ):
            raise GatewayError(401, "assay's gateway takes only the key in ANTHROPIC_API_KEY and OPENAI_API_KEY.")
        if http.method != "POST" or http.path not in {*_PATHS, _COUNTING}:
            message = f"assay's gateway serves POST to {', '.join(_PATHS)}, and not {http.path}."
            if http.method == "POST" and http.path.startswith("/v1/"):
                self._relay.misdirected = message
            raise GatewayError(404, message)
        try:
            body = json.loads(await http.read())
        except web.HTTPRequestEntityTooLarge as error:
            raise GatewayError(413, f"The request is larger than the limit of {LARGEST_REQUEST_MB} MB.") from error
        except (ValueError, RecursionError) as error:
            raise GatewayError(400, f"The request is not valid JSON: {error}.") from error
        if not (isinstance(body, dict) and isinstance(body.get("model"), str)):
            raise GatewayError(400, "The request names no model.")
        return body

    async def _answer(self, http: web.Request, body: Json) -> Json:
        wire = _PATHS[http.path]
        try:
            target = self._route(body["model"], wire)
            sent = request_to_send(
                target, wire, body, http.headers, self._history, capped=self._relay.run.budget.cap is not None
            )
        except (UsageError, GatewayError) as error:
            self._relay.rejection = error if isinstance(error, GatewayError) else GatewayError(404, str(error))
            raise self._relay.rejection from None
        reply, response = await self._relay.send(sent)
        if needs_translating(target, wire, body):
            reply = _with_fresh_ids(reply, sent.request)
            response = FORMATS[wire].encode_reply(reply, body)
            if wire == "responses":
                self._history.remember(body, response)
        if self._watcher:
            await asyncio.to_thread(self._watcher, sent.request, reply)
        return response


async def _stream(http: web.Request, body: Json, answer: "asyncio.Task[Json]") -> web.StreamResponse:
    wire = _PATHS[http.path]

    def frame(event: Json) -> str:
        name = "" if wire == "openai" else f"event: {event['type']}\n"
        return f"{name}data: {json.dumps(event)}\n\n"

    keep_alive = frame({"type": "ping"}) if wire == "anthropic" else ": waiting\n\n"
    stream = web.StreamResponse(headers={"content-type": "text/event-stream", "cache-control": "no-cache"})
    with suppress(ConnectionError):
        await stream.prepare(http)
        while not answer.done():
            await stream.write(keep_alive.encode())
            await asyncio.wait([answer], timeout=KEEP_ALIVE_SECONDS)
        try:
            text = "".join(map(frame, FORMATS[wire].stream_events(answer.result(), body)))
            text += "data: [DONE]\n\n" if wire == "openai" else ""
        except GatewayError as refusal:
            text = frame(_error_body(refusal.status, str(refusal)))
        await stream.write(text.encode())
    return stream


def _error_body(status: int, message: str) -> Json:
    """An error in a shape that both Anthropic's SDK and OpenAI's can read."""
    kind = next((kind for kind, its_status in STATUS_OF_ERROR_TYPE.items() if its_status == status), "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _with_fresh_ids(reply: Reply, request: Request) -> Reply:
    """Some servers number their tool calls from 0 in every turn, and Claude Code drops a call whose id it has seen."""
    used = {call.id for message in request.messages for call in message.tool_calls}
    parts = (
        replace(part, id=f"call_{uuid.uuid4().hex[:16]}") if isinstance(part, ToolCall) and part.id in used else part
        for part in reply.message.parts
    )
    return replace(reply, message=Message("assistant", tuple(parts)))
