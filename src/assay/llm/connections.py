"""One command's connections to providers. They are opened on first use, and are the only holders of keys."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from itertools import chain
from typing import TYPE_CHECKING

from assay.errors import AssayError
from assay.llm.batches import AnthropicBatches, BatchApi, OpenAiBatches
from assay.llm.failures import ProviderError, Remedy
from assay.llm.local.server import EmbeddedServer
from assay.llm.local.weights import DEFAULT_CONTEXT
from assay.llm.messages import Reply
from assay.llm.models import Catalog, Target
from assay.llm.providers.settings import Provider
from assay.llm.wire import PATHS, WireRequest

if TYPE_CHECKING:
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
        self._issued_tokens: dict[str, set[str]] = {}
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

    def batch_api(self, request: WireRequest) -> BatchApi:
        """For batches of requests like this one."""

        async def http(method: str, path: str, body: bytes | None = None, *, as_file: bool = False) -> str:
            try:
                transport = await self.connect(request.target)
                assert transport
                response = await transport.fetch(method, path, body, request.api_version, as_file=as_file)
            except ProviderError as error:
                self._redact_error(error)
                raise
            return self._redact_reply(response, request.target.provider)

        api = AnthropicBatches if request.target.provider.wire == "anthropic" else OpenAiBatches
        return api(http, PATHS[request.wire])

    def redact(self, text: str) -> str:
        return _without(self._secrets, text)

    async def close(self) -> None:
        for opening in self._transports.values():
            opening.cancel()
        await asyncio.gather(*self._transports.values(), return_exceptions=True)
        await self._cleanup.aclose()

    def _redact_reply(self, response: str, provider: Provider) -> str:
        """A model's words are changed only for a real key, and only one that its own server was sent."""
        name = provider.name
        return _without([*self._secrets_sent.get(name, ()), *self._issued_tokens.get(name, ())], response)

    def _redact_error(self, error: ProviderError) -> None:
        keys = [*self._keys, *chain.from_iterable(self._issued_tokens.values())]
        error.args = (_without(keys, str(error)),)
        error.response = error.response and _without(keys, error.response)

    async def _open(self, target: Target) -> "Transport":
        from assay.llm.clouds import CLOUDS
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
        transport = CLOUDS.get(provider.service.cloud, Transport)(provider, url, key, self._catalog)
        self._issued_tokens[provider.name] = transport.issued_tokens
        await transport.open()
        self._cleanup.push_async_callback(transport.close)
        return transport


def is_secret(key: str) -> bool:
    """False for a placeholder such as "anything" or "not-needed", which occurs in ordinary text."""
    is_mixed = any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    return len(key) > _LONGEST_PLACEHOLDER or (len(key) >= _SHORTEST_SECRET and is_mixed)


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[key]")
    return text
