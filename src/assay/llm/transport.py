"""One HTTP request, with no retries of its own.

No SDK stands between: the journal needs the bytes as sent, and parsed objects would hide a stream that
ends early and an error under status 200. That left an SDK only headers to add, for a third of a run's CPU.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
from yarl import URL

from assay.llm.client import open_client
from assay.llm.events import event_data
from assay.llm.failures import ProviderError, error_in
from assay.llm.target import Provider
from assay.llm.wire import FORMATS, ROUTES, Stream, WireRequest

NETWORK_ERRORS = (aiohttp.ClientError, OSError)

_NO_KEY = "none"  # Some servers that check no key still want the header.
_BEFORE_SENDING = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


class Transport:
    def __init__(self, provider: Provider, base_url: str, api_key: str | None) -> None:
        self._base_url = base_url.removesuffix("/v1") if provider.wire == "anthropic" else base_url
        self._client = open_client(URL(base_url), provider.settings.timeout_seconds)
        self._key = {"authorization": f"Bearer {api_key or _NO_KEY}"}

    async def send(self, request: WireRequest, on_first_byte: Callable[[], None]) -> str:
        """The response's body; for a stream, the body that its events add up to."""
        headers = {name.lower(): value for name, value in request.headers.items()}
        headers["content-type"] = "application/json"
        if request.api_version:
            headers["anthropic-version"] = request.api_version
        stream = FORMATS[request.wire].Stream() if request.wire in FORMATS else None
        async with await self.open("POST", ROUTES[request.wire].PATH, request.text.encode(), headers) as response:
            try:
                on_first_byte()
                if stream and "text/event-stream" in response.headers.get("content-type", ""):
                    return await _fold(response, stream)
                body = (await response.read()).decode(errors="replace")
            except NETWORK_ERRORS as error:
                message = f"the connection broke mid-reply: {_reason(error)}"
                so_far = json.dumps(stream.response) if stream else None
                raise ProviderError(message, response=so_far, maybe_billed=True) from error
        _check(response.status, body, response.headers)
        return body

    async def open(
        self, method: str, path: str, data: bytes | aiohttp.FormData | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        """A successful response whose body is still to be read, or else a `ProviderError`."""
        try:
            response = await self._client.request(
                method, self._base_url + path, data=data, headers={**headers, **self._key}
            )
            if response.status < 300:
                return response
            async with response:
                body = (await response.read()).decode(errors="replace")
        except NETWORK_ERRORS as error:
            message = f"no reply from {self._base_url}: {_reason(error)}"
            raise ProviderError(message, maybe_billed=not isinstance(error, _BEFORE_SENDING)) from error
        raise _failure(response.status, body, response.headers)

    async def close(self) -> None:
        await self._client.close()


async def _fold(response: aiohttp.ClientResponse, stream: Stream) -> str:
    try:
        async for data in event_data(response.content.iter_any()):
            if data and data != "[DONE]":
                stream.add(json.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"the stream is garbled: {error!r}"
        raise ProviderError(message, response=json.dumps(stream.response), maybe_billed=True) from error
    body = json.dumps(stream.response)
    _check(response.status, body, response.headers)
    if not stream.finished:
        raise ProviderError("the stream ended before the reply did", response=body, maybe_billed=True)
    return body


def _check(status: int, body: str, headers: Mapping[str, str]) -> None:
    if _reported_error(body):
        raise _failure(status, body, headers)


def _failure(status: int, body: str, headers: Mapping[str, str]) -> ProviderError:
    return ProviderError.of(status, _reported_error(body), body, headers)


def _reported_error(body: str) -> Any:
    try:
        return error_in(json.loads(body)) if '"error"' in body else None
    except ValueError:
        return None


def _reason(error: Exception) -> str:
    # These two would spell out a proxy's address, password and all.
    if isinstance(error, aiohttp.InvalidURL):
        return "its address, or its proxy's, is not valid"
    if isinstance(error, aiohttp.ClientResponseError):
        return error.message or type(error).__name__
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
