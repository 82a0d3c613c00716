"""A loopback server that stands in for every hosted provider, each under a path of its own.

It rejects what `strict_rules` says that the provider rejects. What the script says, it says in that
provider's manner: with its kind of thinking and signatures, its call ids and its way of counting.
"""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass, replace
from functools import cache

from aiohttp import web

from support.server import Received, ScriptedServer, _anthropic, _first_token, _halves, _responses, _stream
from support.strict_requests import Asked, sealed
from support.strict_rules import RULES, broken_rules

THINKING, THINKING_TOKENS = "Let me think.", 4_000
REGION, CLOUD_PROJECT, AZURE_VERSION = "us-east-1", "a-project", "2025-04-01-preview"

_CHAT, _EITHER = "/chat/completions", "/(chat/completions|responses)"
_PATHS = {
    "anthropic": "/v1/messages",
    "openai": f"/v1{_EITHER}",
    "openrouter": f"/api/v1{_EITHER}",
    "gemini": f"/v1beta/openai{_CHAT}",
    "deepseek": f"(/v1)?{_CHAT}",
    "xai": f"/v1{_CHAT}",
    "mistral": f"/v1{_CHAT}",
    "groq": f"/openai/v1{_CHAT}",
    "ollama": f"/v1{_CHAT}",
    "azure": rf"/openai(/v1{_EITHER}|(/deployments/(?P<model>[^/]+){_CHAT}|/responses)\?api-version=.+)",
    "bedrock": "/model/(?P<model>[^/]+)/invoke(-with-response-stream)?",
    "vertex": f"/v1/projects/{CLOUD_PROJECT}/locations/{REGION}/publishers/anthropic/models/(?P<model>[^/]+)"
    ":(rawPredict|streamRawPredict)",
}


def key_for(provider):
    """Each has its own, so that one sent to another provider is noticed."""
    return f"not-a-real-key-for-{provider}"


@dataclass
class StrictRequest(Received):
    asked: Asked = None


class StrictServer(ScriptedServer):
    def __init__(self):
        self.rejected = []
        """Of (provider, the rule's name, what it found)."""
        self.input_tokens = self.output_tokens = 0
        """As billed, with thinking."""
        super().__init__()

    def variables(self, folder):
        """The environment that sends every provider here. No library need look further for credentials."""
        bases = {"openai": "/v1", "openrouter": "/api/v1", "gemini": "/v1beta/openai", "groq": "/openai/v1"}
        bases |= {"anthropic": "", "deepseek": "", "xai": "/v1", "mistral": "/v1"}
        account = folder / "service-account.json"
        identity = {"type": "service_account", "project_id": CLOUD_PROJECT, "client_email": "tests@example.com"}
        account.write_text(json.dumps(identity | {"private_key": _private_key(), "token_uri": f"{self.url}/token"}))
        return {
            **{f"{name.upper()}_BASE_URL": f"{self.url}/{name}{path}" for name, path in bases.items()},
            **{f"{name.upper()}_API_KEY": key_for(name) for name in bases},
            "OLLAMA_HOST": f"{self.url}/ollama",
            "AZURE_OPENAI_ENDPOINT": f"{self.url}/azure",
            "AZURE_OPENAI_API_KEY": key_for("azure"),
            "ANTHROPIC_BEDROCK_BASE_URL": f"{self.url}/bedrock",
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "NOTAREALKEYID",
            "AWS_SECRET_ACCESS_KEY": key_for("bedrock"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/vertex/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": CLOUD_PROJECT,
            "CLOUD_ML_REGION": REGION,
            "GOOGLE_APPLICATION_CREDENTIALS": str(account),
        }

    def _routes(self):
        return [web.post("/token", _token), web.post(f"/{{provider:{'|'.join(_PATHS)}}}/{{path:.*}}", self._model)]

    async def _model(self, http):
        provider, raw = http.match_info["provider"], await http.read()
        query = f"?{http.query_string}" if provider == "azure" and http.query_string else ""
        route = re.fullmatch(_PATHS[provider], f"/{http.match_info['path']}{query}")
        if not route:
            return self._reject(provider, 404, "path", f"Not found: {http.path_qs}")
        if not _is_authorised(provider, http, raw):
            return self._reject(provider, 401, "key", "Invalid credentials")
        body, ending = json.loads(raw), http.path.rpartition("/")[2]
        wire = {"completions": "openai", "responses": "responses"}.get(ending, "anthropic")
        version = http.headers.get("anthropic-version") if provider == "anthropic" else body.get("anthropic_version")
        asked = Asked(provider, wire, route.groupdict().get("model") or body["model"], body, version)
        for name, found in broken_rules(asked).items():
            message = RULES[name].message + ("" if found is True else f": {found}")
            return self._reject(provider, RULES[name].status, name, message)
        headers = {name.lower(): value for name, value in http.headers.items()}
        return await self._answer(http, StrictRequest(len(self.requests) + 1, wire, raw, headers, asked=asked))

    def _reject(self, provider, status, rule, message):
        self.rejected.append((provider, rule, message))
        error = {"type": "invalid_request_error", "message": message}
        body = {
            "gemini": [{"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}],
            "mistral": {"object": "error", **error},
            "bedrock": {"message": message},
            "xai": {"code": "Client specified an invalid argument", "error": message},
        }.get(provider, {"type": "error", "error": error})
        return web.json_response(body, status=status)

    async def _say(self, http, request, say):
        asked = request.asked
        say, thought = _within_limit(asked, replace(say, serial=f"{request.number:07}"), len(request.raw) // 4)
        self.input_tokens += say.tokens[0]
        self.output_tokens += say.tokens[1]
        whole, events = {"anthropic": _claude, "openai": _chat, "responses": _items}[asked.wire](asked, say, thought)
        if http.path.endswith("invoke-with-response-stream"):
            return web.Response(
                body=b"".join(map(_aws_frame, events)), content_type="application/vnd.amazon.eventstream"
            )
        return await _stream(http, events, say.stream_fault) if asked.at("stream") else web.json_response(whole)


def _within_limit(asked, say, read):
    """What is said before the limit is reached, and the tokens spent on thinking first."""
    ignored = asked.provider == "ollama" and not asked.at("max_tokens")
    limit = 10**9 if ignored or asked.limit is None else asked.limit
    thought = min(asked.at("thinking.budget_tokens") or THINKING_TOKENS, THINKING_TOKENS) * asked.thinks
    if asked.provider != "xai":  # Its limit is on visible tokens alone.
        thought = min(thought, limit)
        limit -= thought
    written = 1 + len((say.text or "") + "".join(arguments for _, arguments in say.calls)) // 4
    if written > limit:
        say, written = replace(say, text=(say.text or "")[: 4 * limit], calls=(), stop="length"), limit
    logprobs = say.logprobs if asked.at("top_logprobs") and say.text else None
    thinking = THINKING if thought else None
    return replace(say, thinking=thinking, logprobs=logprobs, tokens=(read, written + thought)), thought


def _claude(asked, say, thought):
    if thought and asked.at("thinking.type") != "enabled" and asked.at("thinking.display") != "summarized":
        say = replace(say, thinking="")
    return _anthropic(replace(say, signature=asked.seal(say.thinking)))


def _items(asked, say, thought):
    if "message.output_text.logprobs" not in (asked.at("include") or ()):
        say = replace(say, logprobs=None)
    details = {"output_tokens_details": {"reasoning_tokens": thought}}
    whole, events = _responses(replace(say, usage_extra=details))
    for item in whole["output"]:
        kind = item["id"] if item["type"] == "function_call" else item["id"].removesuffix("_0")
        item["id"] = f"{kind}_{sealed(say.serial) if thought else say.serial}"
        if item["type"] != "reasoning":
            item["status"] = "completed"
            continue
        if not asked.at("reasoning.summary"):
            item["summary"] = []
        if "reasoning.encrypted_content" in (asked.at("include") or ()):
            item["encrypted_content"] = sealed(asked.provider)
    return whole, events


def _chat(asked, say, thought):
    provider = asked.provider
    calls = [
        {"id": _call_id(asked, name, n, say.serial), "type": "function", "function": {"name": name, "arguments": text}}
        for n, (name, text) in enumerate(say.calls)
    ]
    if calls and provider == "gemini":
        calls[0]["extra_content"] = {"google": {"thought_signature": sealed("gemini")}}
    thinking = _chat_thinking(asked) if thought else {}
    message = {"role": "assistant", "content": say.text, **thinking, **({"tool_calls": calls} if calls else {})}
    if "content" in thinking:
        message["content"] = [*thinking["content"], *[{"type": "text", "text": say.text}] * bool(say.text)]

    finish = {"end": "tool_calls" if calls else "stop", "refusal": "content_filter"}.get(say.stop, say.stop)
    logprobs = {"content": [_first_token(say)]} if say.logprobs else None
    ending = {"index": 0, "finish_reason": finish, "logprobs": logprobs}
    usage = {"prompt_tokens": say.tokens[0], "completion_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}
    if provider in {"gemini", "xai"}:
        usage["completion_tokens"] -= thought
    if provider not in {"gemini", "mistral", "ollama"}:
        usage["completion_tokens_details"] = {"reasoning_tokens": thought}

    deltas = [{"role": "assistant", **thinking}, *({"content": half} for half in _halves(say.text or ""))]
    deltas += [{"tool_calls": [call if provider == "gemini" else call | {"index": n}]} for n, call in enumerate(calls)]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [ending | {"delta": {}}]})
    if provider in {"mistral", "deepseek", "openrouter"}:
        chunks[-1]["usage"] = usage
    elif provider == "groq":
        chunks[-1]["x_groq"] = {"usage": usage}
    if asked.at("stream_options.include_usage") and "usage" not in chunks[-1]:
        chunks.append({"choices": [], "usage": usage})
    return {"choices": [ending | {"message": message}], "usage": usage}, [*chunks, "[DONE]"]


def _chat_thinking(asked):
    detail = {"type": "reasoning.text", "index": 0, "text": THINKING, "signature": asked.seal(THINKING)}
    return {
        "openrouter": {"reasoning": THINKING, "reasoning_details": [detail]},
        "deepseek": {"reasoning_content": THINKING},
        "xai": {"reasoning_content": THINKING},
        "groq": {"reasoning": THINKING},
        "ollama": {"reasoning": THINKING},
        "mistral": {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": THINKING}]}]},
    }.get(asked.provider, {})


def _call_id(asked, name, number, serial):
    if asked.is_model("kimi"):
        return f"functions.{name}:{number}"
    if asked.provider == "gemini" and asked.is_model("gemini-2"):
        return ""
    return f"{serial}{number:02}" if asked.provider == "mistral" else f"call_{number:02}_{serial}"


def _is_authorised(provider, http, raw):
    key, said = key_for(provider), http.headers.get("authorization", "")
    if provider == "bedrock" and said.startswith("AWS4-HMAC-SHA256"):
        return said.endswith(f"Signature={_aws_signature(http, raw)}")
    if provider == "azure" and http.query_string:  # There a bearer token is one from Entra, never a key.
        return http.headers.get("api-key") == key
    own_header = {"anthropic": "x-api-key", "azure": "api-key"}.get(provider, "")
    return provider == "ollama" or said == f"Bearer {key}" or http.headers.get(own_header) == key


def _aws_signature(http, raw):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names = re.search("SignedHeaders=([^,]+)", http.headers["authorization"])[1].split(";")
    request = AWSRequest("POST", f"http://{http.host}{http.raw_path}", {n: http.headers[n] for n in names}, raw)
    request.context["timestamp"] = http.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("", key_for("bedrock")), "bedrock", REGION)
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


def _aws_frame(event):
    """One message of an AWS event stream: lengths, headers and a payload, with a checksum after each part."""
    fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    lengths = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


async def _token(http):
    return web.json_response({"access_token": key_for("vertex"), "expires_in": 3600, "token_type": "Bearer"})


@cache
def _private_key():
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()).decode()
