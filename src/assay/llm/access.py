"""How a request reaches a provider: its path, its credentials, and the changes that a cloud wants in its body."""

import asyncio
import base64
import json
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from assay.errors import UsageError
from assay.llm import claude
from assay.llm.events import event_data
from assay.llm.messages import Json
from assay.llm.target import Provider
from assay.llm.wire import ROUTES, WireRequest
from assay.text import storable

Variable = Callable[[str], str | None]

_NO_KEY = "none"  # Some servers that check no key still want the header.


class Access:
    """The usual way: the format's own path under the base URL, with the key as a bearer token."""

    def __init__(self, provider: Provider, base_url: str, key: str | None, variable: Variable) -> None:
        self.base_url = base_url.removesuffix("/v1") if provider.wire == "anthropic" else base_url
        self._settings = provider.settings
        self._key = key
        self._variable = variable

    def route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        """The path, the body and the headers."""
        version = {"anthropic-version": request.api_version} if request.api_version else {}
        return ROUTES[request.wire].PATH, request.text, {**request.headers, **version}

    async def credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        return {"authorization": f"Bearer {self._key or _NO_KEY}"}

    def events(self, content_type: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[str] | None:
        """The data of each event, or None if the response is no stream."""
        return event_data(chunks) if "text/event-stream" in content_type else None


class _Azure(Access):
    def route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        path, body, headers = super().route(request)
        if not (version := self._settings.api_version):
            return f"/openai/v1{path}", body, headers
        deployment = "" if request.wire == "responses" else f"/deployments/{quote(request.target.model_id, safe='')}"
        return f"/openai{deployment}{path}?api-version={quote(version)}", body, headers

    async def credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        return {"api-key": self._key or _NO_KEY}


class _Bedrock(Access):
    def __init__(self, provider: Provider, base_url: str, key: str | None, variable: Variable) -> None:
        super().__init__(provider, base_url, key, variable)
        session = aws_session(variable)
        with _explained("AWS"):
            self._identity = None if key else session.get_credentials()
        if not (key or self._identity):
            raise UsageError("No AWS credentials were found. Set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS.")

    def route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        action = "invoke-with-response-stream" if request.body.get("stream") else "invoke"
        body = _for_a_cloud(request, "bedrock-2023-05-31")
        body.pop("stream", None)
        if betas := request.headers.get("anthropic-beta"):
            body["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
        return f"/model/{quote(request.target.model_id, safe=':')}/{action}", _text(body), {}

    async def credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        if self._key:
            return await super().credentials(method, url, body)
        return await asyncio.to_thread(self._signed, method, url, body)  # It may fetch new credentials first.

    def events(self, content_type: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[str] | None:
        return _aws_events(chunks) if "vnd.amazon.eventstream" in content_type else None

    def _signed(self, method: str, url: str, body: object) -> Mapping[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        assert self._identity
        request = AWSRequest(method=method, url=url, data=body)
        with _explained("AWS"):
            SigV4Auth(self._identity.get_frozen_credentials(), "bedrock", self._settings.region).add_auth(request)
        return dict(request.headers)


class _Vertex(Access):
    def __init__(self, provider: Provider, base_url: str, key: str | None, variable: Variable) -> None:
        super().__init__(provider, base_url, key, variable)
        self.base_url = base_url
        with _needing("vertex"):
            import google.auth

        auth: Any = google.auth
        scopes, file = ["https://www.googleapis.com/auth/cloud-platform"], variable("GOOGLE_APPLICATION_CREDENTIALS")
        with _explained("Google Cloud"):
            self._identity, project = auth.load_credentials_from_file(file, scopes) if file else auth.default(scopes)
        self._project = self._settings.project or project
        if not self._project:
            raise UsageError("Vertex AI needs a project. Put ANTHROPIC_VERTEX_PROJECT_ID=… in .env.")
        self._refreshing = threading.Lock()

    def route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        action = "streamRawPredict" if request.body.get("stream") else "rawPredict"
        place = f"/projects/{self._project}/locations/{self._settings.region}/publishers/anthropic"
        path = f"{place}/models/{quote(request.target.model_id, safe='@')}:{action}"
        return path, _text(_for_a_cloud(request, "vertex-2023-10-16")), dict(request.headers)

    async def credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        if not self._identity.valid:
            await asyncio.to_thread(self._refresh)
        return {"authorization": f"Bearer {self._identity.token}"}

    def _refresh(self) -> None:
        from google.auth.transport.requests import Request

        with self._refreshing, _explained("Google Cloud"):
            if not self._identity.valid:
                self._identity.refresh(Request())


def access_to(provider: Provider, base_url: str, key: str | None, variable: Variable) -> Access:
    """This may read credentials from files, or fetch them."""
    clouds = {None: Access, "azure": _Azure, "bedrock": _Bedrock, "vertex": _Vertex}
    return clouds[provider.service.cloud](provider, base_url, key, variable)


def aws_session(variable: Variable) -> Any:
    """botocore reads only the environment, so it is handed what .env says."""
    with _needing("bedrock"):
        from botocore.session import Session

    session = Session(profile=variable("AWS_PROFILE"))
    if (key_id := variable("AWS_ACCESS_KEY_ID")) and (secret := variable("AWS_SECRET_ACCESS_KEY")):
        session.set_credentials(key_id, secret, variable("AWS_SESSION_TOKEN"))
    return session


def aws_region(variable: Variable) -> str | None:
    with _explained("AWS"):
        region: str | None = aws_session(variable).get_config_variable("region")
    return region


async def _aws_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[str]:
    from botocore.eventstream import EventStreamBuffer, ParserError

    buffer = EventStreamBuffer()
    async for chunk in chunks:
        buffer.add_data(chunk)
        try:
            messages = list(buffer)
        except ParserError as error:
            raise ValueError(str(error)) from error
        for message in messages:
            payload = json.loads(message.payload or "{}")
            if failure := message.headers.get(":exception-type") or message.headers.get(":error-code"):
                yield json.dumps({"type": "error", "error": {"type": failure, "message": payload.get("message")}})
            elif "bytes" in payload:
                yield base64.b64decode(payload["bytes"]).decode(errors="replace")


def _for_a_cloud(request: WireRequest, older_version: str) -> Json:
    """The model is named in the path, and the version in the body. Claude up to 4.6 takes only the cloud's own."""
    model = request.target.claude
    is_new = request.api_version == claude.API_VERSION and model and model.version > (4, 6)
    body = {name: value for name, value in request.body.items() if name != "model"}
    return body | {"anthropic_version": request.api_version if is_new else older_version}


def _text(body: Json) -> str:
    return storable(json.dumps(body, ensure_ascii=False))


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"This provider needs the `{extra}` extra. In assay's folder: pip install '.[{extra}]'"
        ) from error


@contextmanager
def _explained(cloud: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # The clouds' libraries pass on the errors of files, programs and the network.
        raise UsageError(f"The credentials for {cloud} cannot be used: {error}") from error
