"""One HTTP request through an official SDK, with no retries of its own.

The SDKs send the bytes that we give them and hand back the raw response. Their parsed objects
would hide a stream that ends early and an error under status 200, and the journal needs both.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
import httpx2

from assay.llm.failures import ProviderError, error_in
from assay.llm.target import Provider
from assay.llm.wire import FORMATS, Stream, WireRequest

_CONNECT_SECONDS = 20
_NO_KEY = "none"  # Given nothing, an SDK would send the vendor's key from the environment.


class Transport:
    def __init__(self, provider: Provider, base_url: str, api_key: str | None) -> None:
        self._format = FORMATS[provider.wire]
        self._sdk: Any
        if provider.wire == "anthropic":
            import anthropic

            self._sdk, client = anthropic, anthropic.AsyncAnthropic
            base_url = base_url.removesuffix("/v1")
        else:
            import openai

            self._sdk, client = openai, openai.AsyncOpenAI  # type: ignore[assignment]
        self._client: Any = client(
            api_key=api_key or _NO_KEY,
            base_url=base_url,
            max_retries=0,
            timeout=httpx2.Timeout(provider.settings.timeout_seconds, connect=_CONNECT_SECONDS),
            http_client=self._sdk.DefaultAioHttpClient(),
        )
        self._base_url = base_url
        self._network_errors = (self._sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError)

    async def send(self, request: WireRequest, on_first_byte: Callable[[], None]) -> str:
        """The response's body; for a stream, the body that its events add up to."""
        response = await self._open(request)
        stream = self._format.Stream()
        try:
            on_first_byte()
            if "text/event-stream" in response.headers.get("content-type", ""):
                return await _fold(response, stream)
            body = (await response.aread()).decode(errors="replace")
            _check(response.status_code, body, response.headers)
            return body
        except self._network_errors as error:
            message = f"the connection broke mid-reply: {error or type(error).__name__}"
            raise ProviderError(message, response=json.dumps(stream.response), maybe_billed=True) from error
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._client.close()

    async def _open(self, request: WireRequest) -> httpx2.Response:
        headers = {**request.headers, **({"anthropic-version": request.api_version} if request.api_version else {})}
        try:
            response: httpx2.Response = await self._client.post(
                self._format.PATH,
                cast_to=httpx2.Response,
                content=request.text.encode(),
                options={"headers": headers},
                stream=True,
            )
        except self._sdk.APIStatusError as error:
            raise _failure(error.status_code, error.response.text, error.response.headers) from None
        except self._network_errors as error:
            causes = _causes(error)
            unsent = any(isinstance(c, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError) for c in causes)
            reason = next((str(cause) for cause in reversed(causes) if str(cause)), "timed out")
            raise ProviderError(f"no reply from {self._base_url}: {reason}", maybe_billed=not unsent) from error
        return response


async def _fold(response: httpx2.Response, stream: Stream) -> str:
    try:
        async for event in httpx2.EventSource(response):
            if event.data and event.data != "[DONE]":
                stream.add(json.loads(event.data))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        message = f"the stream is garbled: {error!r}"
        raise ProviderError(message, response=json.dumps(stream.response), maybe_billed=True) from error
    body = json.dumps(stream.response)
    _check(response.status_code, body, response.headers)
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


def _causes(error: BaseException) -> list[BaseException]:
    return [error, *(_causes(error.__cause__) if error.__cause__ else ())]
