"""One HTTP request, with no retries of its own.

No SDK stands between: the journal needs the bytes as sent, and parsed objects would hide a stream that
ends early and an error under status 200. That left an SDK only headers to add, for a third of a run's CPU.
"""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import aiohttp
from yarl import URL

from assay.errors import UsageError
from assay.llm.access import Access
from assay.llm.client import open_client
from assay.llm.failures import ProviderError, Remedy, error_in
from assay.llm.wire import FORMATS, Stream, WireRequest

NETWORK_ERRORS = (aiohttp.ClientError, OSError)

_JSON = {"content-type": "application/json"}
_BEFORE_SENDING = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


class Transport:
    def __init__(self, access: Access, headers: Mapping[str, str], silence_seconds: float) -> None:
        self._access = access
        self._headers = headers
        self._client = open_client(URL(access.base_url), silence_seconds)

    async def send(self, request: WireRequest, on_first_byte: Callable[[], None]) -> str:
        """The response's body; for a stream, the body that its events add up to."""
        path, text, headers = self._access.route(request)
        stream = FORMATS[request.wire].Stream() if request.wire in FORMATS else None
        async with await self.open("POST", path, text.encode(), headers | _JSON) as response:
            try:
                on_first_byte()
                events = self._access.events(response.headers.get("content-type", ""), response.content.iter_any())
                if stream and events:
                    return await _fold(response, events, stream)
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
        url = self._access.base_url + path
        try:
            credentials = await self._access.credentials(method, url, data)
        except UsageError as error:
            raise ProviderError(str(error), Remedy.HALT) from error
        try:
            # A signature covers the path exactly as it is written.
            address = URL(url, encoded="Authorization" in credentials)
            private = {**credentials, **self._headers}
            # On a redirect to another host, only this header is dropped. A key in any other would follow it.
            follows = private.keys() <= {"authorization"}
            response = await self._client.request(
                method, address, data=data, headers={**headers, **private}, allow_redirects=follows
            )
            if response.status < 300:
                return response
            async with response:
                body = (await response.read()).decode(errors="replace")
        except NETWORK_ERRORS as error:
            message = f"no reply from {self._access.base_url}: {_reason(error)}"
            raise ProviderError(message, maybe_billed=not isinstance(error, _BEFORE_SENDING)) from error
        raise _failure(response.status, body, response.headers)

    async def close(self) -> None:
        await self._client.close()


async def _fold(response: aiohttp.ClientResponse, events: AsyncIterator[str], stream: Stream) -> str:
    done = False  # Some servers give no finish reason, and end on this alone.
    try:
        async for data in events:
            done |= data == "[DONE]"
            if data and data != "[DONE]":
                stream.add(json.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"the stream is garbled: {error!r}"
        raise ProviderError(message, response=json.dumps(stream.response), maybe_billed=True) from error
    body = json.dumps(stream.response)
    _check(response.status, body, response.headers)
    if not (stream.finished or (done and "choices" in stream.response)):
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
