"""Azure, Bedrock and Vertex AI: each has its own paths and credentials, and wants changes in a request's body."""

import asyncio
import base64
import json
import threading
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import quote

from assay.errors import UsageError
from assay.llm.messages import Json, without
from assay.llm.providers.capabilities import CLAUDE_API_VERSION
from assay.llm.providers.settings import aws_session, cloud_errors
from assay.llm.transport import NO_KEY, Transport
from assay.llm.wire import WireRequest, storable_json

_aws_errors = partial(cloud_errors, "AWS", extra="bedrock")
_google_errors = partial(cloud_errors, "Google Cloud", extra="vertex")


class _Azure(Transport):
    def _route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        path, body, headers = super()._route(request)
        if not (version := self._settings.api_version):
            return f"/openai/v1{path}", body, headers
        deployment = "" if request.wire == "responses" else f"/deployments/{quote(request.target.model_id, safe='')}"
        return f"/openai{deployment}{path}?api-version={quote(version)}", body, headers

    async def _credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        return {"api-key": self._key or NO_KEY}


class _Bedrock(Transport):
    def _sign_in(self) -> None:
        with _aws_errors():
            session = aws_session(self._variable)
            self._identity: Any = None if self._key else session.get_credentials()
        if not (self._key or self._identity):
            raise UsageError("No AWS credentials were found. Set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS.")

    def _route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        action = "invoke-with-response-stream" if request.body.get("stream") else "invoke"
        body = _for_a_cloud(request, "bedrock-2023-05-31")
        body.pop("stream", None)
        if betas := request.headers.get("anthropic-beta"):
            body["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
        return f"/model/{quote(request.target.model_id, safe=':')}/{action}", storable_json(body), {}

    async def _credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        if self._key:
            return await super()._credentials(method, url, body)
        headers = await asyncio.to_thread(self._signed, method, url, body)  # It may fetch new credentials first.
        self.keys.update(filter(None, [headers.get("X-Amz-Security-Token")]))
        return headers

    def _events(self, content_type: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[str] | None:
        return _aws_events(chunks) if "vnd.amazon.eventstream" in content_type else None

    def _signed(self, method: str, url: str, body: object) -> Mapping[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method=method, url=url, data=body)
        with _aws_errors():
            SigV4Auth(self._identity.get_frozen_credentials(), "bedrock", self._settings.region).add_auth(request)
        return dict(request.headers)


class _Vertex(Transport):
    def _sign_in(self) -> None:
        self._base_url = str(self._settings.base_url)  # With its /v1.
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        file = self._variable("GOOGLE_APPLICATION_CREDENTIALS")
        with _google_errors():
            auth: Any = import_module("google.auth")
            self._identity, project = auth.load_credentials_from_file(file, scopes) if file else auth.default(scopes)
        self._project = self._settings.project or project
        if not self._project:
            raise UsageError("Vertex AI needs a project. Put ANTHROPIC_VERTEX_PROJECT_ID=… in .env.")
        self._refreshing = threading.Lock()

    def _route(self, request: WireRequest) -> tuple[str, str, dict[str, str]]:
        action = "streamRawPredict" if request.body.get("stream") else "rawPredict"
        place = f"/projects/{self._project}/locations/{self._settings.region}/publishers/anthropic"
        path = f"{place}/models/{quote(request.target.model_id, safe='@')}:{action}"
        return path, storable_json(_for_a_cloud(request, "vertex-2023-10-16")), dict(request.headers)

    async def _credentials(self, method: str, url: str, body: object) -> Mapping[str, str]:
        if not self._identity.valid:
            await asyncio.to_thread(self._refresh)
        self.keys.add(self._identity.token)
        return {"authorization": f"Bearer {self._identity.token}"}

    def _refresh(self) -> None:
        from google.auth.transport.requests import Request

        with self._refreshing, _google_errors():
            if not self._identity.valid:
                self._identity.refresh(Request())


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
    is_new = request.api_version == CLAUDE_API_VERSION and model and model.version > (4, 6)
    return without(request.body, "model") | {"anthropic_version": request.api_version if is_new else older_version}


CLOUDS: dict[str | None, type[Transport]] = {"azure": _Azure, "bedrock": _Bedrock, "vertex": _Vertex}
