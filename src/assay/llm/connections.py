"""The open connections of one command: made on first use, and the only holders of keys."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from assay.errors import AssayError
from assay.llm.access import access_to
from assay.llm.catalog import Catalog
from assay.llm.failures import ProviderError, Remedy
from assay.llm.local.server import EmbeddedServer
from assay.llm.local.weights import DEFAULT_CONTEXT
from assay.llm.messages import Reply
from assay.llm.target import Provider, Target
from assay.llm.wire import ROUTES, WireRequest

if TYPE_CHECKING:
    from assay.llm.batches.api import BatchApi
    from assay.llm.transport import Transport

_SHORTEST_SECRET = 8
_LONGEST_PLACEHOLDER = 20


class Connections:
    def __init__(self, catalog: Catalog, notify: Callable[[str], None]) -> None:
        self._catalog = catalog
        self._notify = notify
        self._keys = [key for key in catalog.secrets() if len(key) >= _SHORTEST_SECRET]
        self._secrets = list(filter(is_secret, self._keys))
        self._secrets_sent: dict[str, list[str]] = {}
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
            if request.wire == "responses" and error.status in {404, 405} and "model" not in str(error).lower():
                advice = f"If it has no Responses API, put responses = false under [providers.{provider.name}]."
                error.args = (f"{str(error).rstrip('.')}. {advice}",)
            self._redact_error(error)
            raise
        response = self._redact_reply(response, provider)
        return response, request.read(response)

    def batch_api(self, request: WireRequest) -> "BatchApi":
        """For batches of requests like this one."""
        from assay.llm.batches.anthropic_batches import AnthropicBatches
        from assay.llm.batches.openai_batches import OpenAiBatches

        api = AnthropicBatches if request.target.provider.wire == "anthropic" else OpenAiBatches
        return api(partial(self._fetch, request.target, request.api_version), ROUTES[request.wire].PATH)

    def redact(self, text: str) -> str:
        return _without(self._secrets, text)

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
                return self._redact_reply((await response.read()).decode(errors="replace"), target.provider)
        except NETWORK_ERRORS as error:
            raise ProviderError(f"the connection broke mid-reply: {type(error).__name__}", maybe_billed=True) from error
        except ProviderError as error:
            self._redact_error(error)
            raise

    def _redact_reply(self, response: str, provider: Provider) -> str:
        """A model's words are changed only for a real key, and only one that its own server was sent."""
        return _without(self._secrets_sent.get(provider.name, ()), response)

    def _redact_error(self, error: ProviderError) -> None:
        error.args = (_without(self._keys, str(error)),)
        error.response = error.response and _without(self._keys, error.response)

    async def _open(self, target: Target) -> "Transport":
        from assay.llm.transport import Transport

        provider = target.provider
        url, key = provider.settings.base_url or "", self._catalog.api_key(provider)
        if provider.weights:
            if not provider.weights.path.exists():
                self._notify(f"Downloading {provider.weights.repository}, this once, to {provider.weights.path.parent}")
            server = await EmbeddedServer.start(provider.weights, target.context or DEFAULT_CONTEXT)
            self._cleanup.callback(server.stop)
            url, key = f"{server.address}/v1", server.key
        self._secrets_sent[provider.name] = list(filter(is_secret, self._catalog.secrets(provider)))
        access = await asyncio.to_thread(access_to, provider, url, key, self._catalog.variable)
        transport = Transport(access, self._catalog.headers(provider), provider.settings.timeout_seconds)
        self._cleanup.push_async_callback(transport.close)
        return transport


def is_secret(key: str) -> bool:
    """As against a placeholder such as "anything" or "not-needed", which occurs in ordinary text."""
    is_mixed = any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    return len(key) > _LONGEST_PLACEHOLDER or (len(key) >= _SHORTEST_SECRET and is_mixed)


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[key]")
    return text
