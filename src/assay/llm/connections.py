"""One command's connections to providers. They are opened on first use, and are the only holders of keys."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import AsyncExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING

from assay.errors import AssayError
from assay.llm.batches import AnthropicBatches, BatchApi, OpenAiBatches
from assay.llm.failures import ProviderError, Remedy
from assay.llm.local.server import EmbeddedServer
from assay.llm.local.weights import DEFAULT_CONTEXT
from assay.llm.messages import Reply
from assay.llm.models import Catalog, Target
from assay.llm.providers.settings import is_secret, without_keys
from assay.llm.wire import PATHS, WireRequest

if TYPE_CHECKING:
    from assay.llm.transport import Transport


class Connections:
    """Sends requests. A server can echo a key, so keys are blanked out of all that comes back."""

    def __init__(self, catalog: Catalog, notify: Callable[[str], None]) -> None:
        self._catalog = catalog
        self._notify = notify
        self._keys = catalog.secrets()
        self._transports: dict[tuple[str, int | None], asyncio.Task[Transport]] = {}
        self._cleanup = AsyncExitStack()

    async def connect(self, target: Target) -> None:
        """Raises `ProviderError` if its provider cannot be used."""
        if not target.provider.handler:
            await self._transport(target)

    async def send(self, request: WireRequest, on_first_byte: Callable[[], None]) -> tuple[str, Reply]:
        """The raw response and its reading, or a `ProviderError`."""
        if handler := request.target.provider.handler:
            with _errors_without(self._keys):
                response = json.dumps(await handler(request.request))
        else:
            response = await self._redacted(request.target, lambda transport: transport.send(request, on_first_byte))
        return response, request.read(response)

    def batch_api(self, request: WireRequest) -> BatchApi:
        """For batches of requests like this one."""

        async def http(method: str, path: str, body: bytes | None = None, *, as_file: bool = False) -> str:
            return await self._redacted(
                request.target,
                lambda transport: transport.fetch(method, path, body, request.api_version, as_file=as_file),
            )

        api = AnthropicBatches if request.target.provider.wire == "anthropic" else OpenAiBatches
        return api(http, PATHS[request.wire])

    def redact(self, text: str) -> str:
        return without_keys(text, filter(is_secret, self._keys))

    async def close(self) -> None:
        for opening in self._transports.values():
            opening.cancel()
        await asyncio.gather(*self._transports.values(), return_exceptions=True)
        await self._cleanup.aclose()

    async def _redacted(self, target: Target, ask: Callable[["Transport"], Awaitable[str]]) -> str:
        """An error loses every key. A model's words change only for a real key that its own server was sent."""
        transport = await self._transport(target)
        with _errors_without(self._keys, transport.keys):
            response = await ask(transport)
        return without_keys(response, filter(is_secret, transport.keys))

    async def _transport(self, target: Target) -> "Transport":
        name = (target.provider.name, target.context if target.embedded else None)
        if name not in self._transports:
            self._transports[name] = asyncio.create_task(self._open(target))
        try:
            return await asyncio.shield(self._transports[name])
        except AssayError as error:
            raise ProviderError(without_keys(str(error), self._keys), Remedy.HALT) from error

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
        transport = CLOUDS.get(provider.service.cloud, Transport)(provider, url, key, self._catalog)
        await transport.open()
        self._cleanup.push_async_callback(transport.close)
        return transport


@contextmanager
def _errors_without(*keys: Collection[str]) -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        error.args = (without_keys(str(error), chain(*keys)),)
        error.response = error.response and without_keys(error.response, chain(*keys))
        raise
