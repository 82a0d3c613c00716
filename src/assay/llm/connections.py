"""The open connections of one command: made on first use, and the only holders of keys."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from assay.errors import AssayError
from assay.llm.catalog import Catalog
from assay.llm.failures import ProviderError, Remedy
from assay.llm.local.server import EmbeddedServer
from assay.llm.local.weights import DEFAULT_CONTEXT
from assay.llm.messages import Reply
from assay.llm.target import Target
from assay.llm.wire import WireRequest

if TYPE_CHECKING:
    from assay.llm.batches.api import BatchApi
    from assay.llm.transport import Transport

_SHORTEST_SECRET = 8  # Shorter ones are placeholders such as "EMPTY", and occur in ordinary text.


class Connections:
    def __init__(self, catalog: Catalog, notify: Callable[[str], None]) -> None:
        self._catalog = catalog
        self._notify = notify
        self._secrets = [secret for secret in catalog.secrets() if len(secret) >= _SHORTEST_SECRET]
        self._transports: dict[tuple[str, int | None], asyncio.Task[Transport]] = {}
        self._cleanup = AsyncExitStack()

    async def connect(self, target: Target) -> "Transport | None":
        if target.provider.handler:
            return None
        name = (target.provider.name, target.context if target.embedded else None)
        if name not in self._transports:
            self._transports[name] = asyncio.create_task(self._open(target))
        try:
            return await asyncio.shield(self._transports[name])
        except AssayError as error:
            raise ProviderError(str(error), Remedy.HALT) from error

    async def send(self, request: WireRequest, on_first_byte: Callable[[], None]) -> tuple[str, Reply]:
        """The raw response and its reading, or a `ProviderError`. Servers can echo a key; neither has it."""
        provider = request.target.provider
        try:
            if transport := await self.connect(request.target):
                response = await transport.send(request, on_first_byte)
            else:
                assert provider.handler
                response = json.dumps(await provider.handler(request.request))
        except ProviderError as error:
            self._redact_error(error)
            raise
        response = self.redact(response)
        return response, request.read(response)

    def batch_api(self, request: WireRequest) -> "BatchApi":
        """For batches of requests like this one."""
        from assay.llm.batches.anthropic_batches import AnthropicBatches
        from assay.llm.batches.openai_batches import OpenAiBatches

        api = AnthropicBatches if request.target.provider.wire == "anthropic" else OpenAiBatches
        return api(partial(self._fetch, request.target, request.api_version))

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    async def close(self) -> None:
        for opening in self._transports.values():
            opening.cancel()
        await asyncio.gather(*self._transports.values(), return_exceptions=True)
        await self._cleanup.aclose()

    async def _fetch(
        self,
        target: Target,
        api_version: str | None,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        as_file: bool = False,
    ) -> str:
        from aiohttp import FormData

        from assay.llm.transport import NETWORK_ERRORS

        headers = {"anthropic-version": api_version} if api_version else {}
        data: bytes | FormData | None = body
        if as_file:
            data = FormData({"purpose": "batch"})
            data.add_field("file", body, filename="requests.jsonl", content_type="application/jsonl")
        elif body:
            headers["content-type"] = "application/json"
        try:
            transport = await self.connect(target)
            assert transport
            async with await transport.open(method, path, data, headers) as response:
                return self.redact((await response.read()).decode(errors="replace"))
        except NETWORK_ERRORS as error:
            raise ProviderError(f"the connection broke mid-reply: {type(error).__name__}", maybe_billed=True) from error
        except ProviderError as error:
            self._redact_error(error)
            raise

    def _redact_error(self, error: ProviderError) -> None:
        error.args = (self.redact(str(error)),)
        error.response = error.response and self.redact(error.response)

    async def _open(self, target: Target) -> "Transport":
        from assay.llm.transport import Transport

        provider = target.provider
        url, key = provider.endpoint, self._catalog.api_key(provider)
        if provider.weights:
            if not provider.weights.path.exists():
                self._notify(f"Downloading {provider.weights.repository}, this once, to {provider.weights.path.parent}")
            server = await EmbeddedServer.start(provider.weights, target.context or DEFAULT_CONTEXT)
            self._cleanup.callback(server.stop)
            url, key = f"{server.address}/v1", server.key
        transport = Transport(provider, url, key)
        self._cleanup.push_async_callback(transport.close)
        return transport
