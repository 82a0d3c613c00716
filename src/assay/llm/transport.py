"""One HTTP request, with no retries of its own.

No SDK stands between: the journal needs the bytes as sent, and parsed objects would hide a stream that
ends early and an error under status 200. That left an SDK only headers to add, for a third of a run's CPU.
"""

import asyncio
import ipaddress
import json
import ssl
import urllib.request
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from assay.errors import UsageError
from assay.llm.failures import ProviderError, Remedy, reported_error
from assay.llm.messages import given
from assay.llm.models import Catalog
from assay.llm.providers.settings import Provider
from assay.llm.wire import FORMATS, PATHS, Stream, WireRequest

_NETWORK_ERRORS = (aiohttp.ClientError, OSError)

NO_KEY = "none"  # Some servers that check no key still want the header.

_JSON = {"content-type": "application/json"}
_BEFORE_SENDING = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)
_CONNECT_SECONDS = 20
_IDLE_SECONDS = 4  # Many servers hang up after 5, and a request that meets that counts as maybe billed.


class Transport:
    """Reaches a provider in the usual way, with the key as a bearer token. `clouds` has the other ways."""

    def __init__(self, provider: Provider, base_url: str, key: str | None, catalog: Catalog) -> None:
        self._base_url = base_url.removesuffix("/v1") if provider.wire == "anthropic" else base_url
        self._settings = provider.settings
        self._key = key
        self._headers = catalog.headers(provider)
        self._variable = catalog.variable
        self.keys = set(catalog.secrets(provider))
        """All that its server may be sent and could echo, with any tokens that a cloud's library fetches later."""

    async def open(self) -> None:
        """Raises `UsageError` if the credentials or the proxy cannot be used."""
        await asyncio.to_thread(self._sign_in)
        self._client = _open_client(URL(self._base_url), self._settings.timeout_seconds)

    async def send(self, request: WireRequest, on_first_byte: Callable[[], None]) -> str:
        """The response's body; for a stream, the body that its events add up to."""
        path, text, headers = self._route(request)
        try:
            response = await self._request("POST", path, text.encode(), headers | _JSON)
        except ProviderError as error:
            if request.wire == "responses" and error.status in {404, 405} and "model" not in str(error).lower():
                section = f"[providers.{request.target.provider.name}]"
                advice = f"If it has no Responses API, put responses = false under {section}."
                error.args = (f"{str(error).rstrip('.')}. {advice}",)
            raise
        stream = None
        async with response:
            try:
                on_first_byte()
                events = self._events(response.headers.get("content-type", ""), response.content.iter_any())
                if events and request.wire in FORMATS:
                    stream = FORMATS[request.wire].new_stream()
                    return await _fold(response, events, stream)
                body = (await response.read()).decode(errors="replace")
            except _NETWORK_ERRORS as error:
                message = f"the connection broke mid-reply: {_reason(error)}"
                so_far = json.dumps(stream.response) if stream else None
                raise ProviderError(message, response=so_far, maybe_billed=True) from error
        if reported_error(body):
            raise ProviderError.of(response.status, body, response.headers)
        return body

    async def fetch(self, method: str, path: str, body: bytes | None, api_version: str | None, *, as_file: bool) -> str:
        """A request to the batch API."""
        headers = given(**{"anthropic-version": api_version})
        data: bytes | aiohttp.FormData | None = body
        if as_file:
            data = aiohttp.FormData({"purpose": "batch"})
            data.add_field("file", body, filename="requests.jsonl", content_type="application/jsonl")
        elif body:
            headers |= _JSON
        try:
            async with await self._request(method, path, data, headers) as response:
                return (await response.read()).decode(errors="replace")
        except _NETWORK_ERRORS as error:
            raise ProviderError(f"the connection broke mid-reply: {type(error).__name__}", maybe_billed=True) from error

    async def _request(
        self, method: str, path: str, data: bytes | aiohttp.FormData | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        """A successful response whose body is still to be read, or else a `ProviderError`."""
        url = self._base_url + path
        try:
            credentials = await self._credentials(method, url, data)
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
        except _NETWORK_ERRORS as error:
            message = f"no reply from {self._base_url}: {_reason(error)}"
            raise ProviderError(message, maybe_billed=not isinstance(error, _BEFORE_SENDING)) from error
        raise ProviderError.of(response.status, body, response.headers, url)

    async def close(self) -> None:
        await self._client.close()

    def _sign_in(self) -> None:
        """A cloud may read its credentials from files here, or fetch them."""

    def _route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        """The path, the body and the headers."""
        version = {"anthropic-version": request.api_version} if request.api_version else {}
        return PATHS[request.wire], request.text, {**request.headers, **version}

    async def _credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        return {"authorization": f"Bearer {self._key or NO_KEY}"}

    def _events(self, content_type: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[str] | None:
        """The data of each event, or None if the response is no stream."""
        return event_data(chunks) if "text/event-stream" in content_type else None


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
    if reported_error(body):
        raise ProviderError.of(response.status, body, response.headers)
    if not (stream.finished or (done and "choices" in stream.response)):
        raise ProviderError("the stream ended before the reply did", response=body, maybe_billed=True)
    return body


def _reason(error: Exception) -> str:
    # These two would spell out a proxy's address, password and all.
    if isinstance(error, aiohttp.InvalidURL):
        return "its address, or its proxy's, is not valid"
    if isinstance(error, aiohttp.ClientResponseError):
        return error.message or type(error).__name__
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


async def event_data(chunks: AsyncIterable[bytes]) -> AsyncIterator[str]:
    """The data of each whole server-sent event. Comments and other fields are passed over."""
    data: list[bytes] = []
    unfinished, after_return = b"", False
    async for chunk in chunks:
        lines = (unfinished + (chunk.removeprefix(b"\n") if after_return else chunk)).splitlines(keepends=True)
        after_return = chunk.endswith(b"\r")
        unfinished = b"" if not lines or lines[-1].endswith((b"\n", b"\r")) else lines.pop()
        for ended in lines:
            line = ended.rstrip(b"\r\n")
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif data and not line:
                yield b"\n".join(data).decode(errors="replace")
                data = []


def _open_client(address: URL, silence_seconds: float) -> aiohttp.ClientSession:
    """It holds no key, as it shows its own headers to a proxy too. Limiting connections is the throttle's job."""
    tls: ssl.SSLContext | bool = True
    if address.scheme == "https":
        from httpx2 import create_ssl_context  # Python's own default finds no certificates on some systems.

        tls = create_ssl_context()
    proxy = _proxy_for(address)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls),
        headers={"accept": "application/json", "user-agent": "assay"},
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=proxy,
    )


def _proxy_for(address: URL) -> str | None:
    """Looked up once. aiohttp's `trust_env` would do it for each request, in a thread, and read `.netrc` too."""
    if _is_loopback(address.host or "") or urllib.request.proxy_bypass(f"{address.host}:{address.port}"):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if proxy and proxy.lower().startswith("socks"):
        raise UsageError(
            f"The proxy for {address.host} is a SOCKS proxy, and assay speaks only to HTTP ones. "
            f"Set {address.scheme.upper()}_PROXY to an HTTP proxy, or add {address.host} to NO_PROXY."
        )
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
