"""From a program's request to the one that is sent.

In its provider's own format it goes as it came, with only the model and its settings put in. For
the other format, and for the embedded model, it is read and written anew.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from assay.config import Sampling, WireFormat
from assay.gateway.line import Unanswered
from assay.llm.anthropic_wire import thinking_budget
from assay.llm.messages import Json, ProviderBlock, Request, given
from assay.llm.recorded import Recorded, hints_of, read_request
from assay.llm.target import Target
from assay.llm.wire import FORMATS, WireRequest

_LIMITS = ("max_tokens", "max_completion_tokens")
_WRITTEN_BY = {
    "thinking": ("thinking", "reasoning", "reasoning_effort"),
    "effort": ("reasoning", "reasoning_effort"),
    "temperature": ("temperature",),
}


def needs_translating(target: Target, wire: WireFormat) -> bool:
    return wire != target.provider.wire or target.embedded


def outgoing(target: Target, wire: WireFormat, body: Json, headers: Mapping[str, str]) -> WireRequest:
    try:
        # Of a stranger's request we know only that it wants an answer.
        recorded = read_request(wire, body, hints_of(Request((), words=1), target.settings))
        counts = [body[name] for name in (*_LIMITS, "n") if body.get(name)]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError("max_tokens and n are counts")
        if needs_translating(target, wire):
            return _translated(target, body, recorded)
        return _as_it_came(target, body, recorded.request, headers)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Unanswered(400, f"The request is not in the {wire} format: {error!r}.") from error


def _as_it_came(target: Target, body: Json, request: Request, headers: Mapping[str, str]) -> WireRequest:
    wire = FORMATS[target.provider.wire]
    body = _with_settings(target, body) | {"model": target.model_id} | target.settings.extra_body
    if (body.get("n") or 1) > 1:  # The journal folds a stream into one choice.
        body = {name: value for name, value in body.items() if name not in wire.STREAMING}
    elif body.get("stream"):
        body |= wire.STREAMING
    version = wire.api_version(target) and headers.get("anthropic-version", wire.api_version(target))
    betas = {name: headers[name] for name in ["anthropic-beta"] if name in headers}
    return WireRequest.verbatim(target, request, body, version, betas)


def _with_settings(target: Target, body: Json) -> Json:
    """What the user set for a model holds whichever program calls it."""
    settings, body = target.settings, dict(body)
    limits = [name for name in _LIMITS if body.get(name)]
    if settings.max_tokens:
        body |= {name: min(body[name], settings.max_tokens) for name in limits}
        if "budget_tokens" in (body.get("thinking") or ()) and body["thinking"]["budget_tokens"] >= settings.max_tokens:
            body["thinking"] = body["thinking"] | {"budget_tokens": thinking_budget(settings.max_tokens)}
    sized = settings.model_copy(update={"max_tokens": body[limits[0]]}) if limits else settings
    ours = FORMATS[target.provider.wire].encode(replace(target, settings=sized), Request(()))
    written = [name for key, names in _WRITTEN_BY.items() if getattr(settings, key) is not None for name in names]
    written += _LIMITS if settings.max_tokens and not limits else ()
    body = {name: value for name, value in body.items() if name not in written}
    body |= {name: ours[name] for name in written if name in ours}
    if "output_config" in ours:
        body["output_config"] = (body.get("output_config") or {}) | ours["output_config"]
    if settings.thinking is False:
        body.pop("context_management", None)  # Its edits to thinking are rejected when there is none.
    return body


def _translated(target: Target, body: Json, recorded: Recorded) -> WireRequest:
    request = recorded.request
    if foreign := next(_untranslatable(request, body), None):
        raise Unanswered(400, f"{target.name} is reached by translation, and '{foreign}' has none.")
    mode, name = _tool_choice(body)
    request = replace(request, schema=_schema(body), must_call=mode == "required", words=Request(()).words)
    if target.embedded:  # It is held to whichever tools it is shown.
        offered = tuple(tool for tool in request.tools if mode != "none" and name in {None, tool.name})
        request, mode = replace(request, tools=offered), "auto"
    sent = WireRequest.of(_tuned(target, recorded.settings), request)
    stops = body.get("stop") or body.get("stop_sequences") or None
    fields = _demands(target.provider.wire, mode, name, [stops] if isinstance(stops, str) else stops)
    return replace(sent, body=sent.body | fields, essence=sent.essence | fields)


def _untranslatable(request: Request, body: Json) -> Iterator[str]:
    for part in (part for message in request.messages for part in message.parts):
        if isinstance(part, ProviderBlock) and not part.is_thinking:
            yield str(part.data.get("type"))
    yield from (tool.name for tool in request.tools if not tool.input_schema and tool.definition)
    if (body.get("n") or 1) > 1:
        yield "n"
    if (body.get("response_format") or {}).get("type") == "json_object":
        yield "json_object"


def _schema(body: Json) -> Json | None:
    """From either format."""
    openai = (body.get("response_format") or {}).get("json_schema")
    anthropic = (body.get("output_config") or {}).get("format")
    return (openai or anthropic or {}).get("schema")


def _tool_choice(body: Json) -> tuple[str, str | None]:
    """From either format: auto, none or required, and the tool if one is named."""
    choice = body.get("tool_choice") or "auto"
    choice = choice if isinstance(choice, dict) else {"type": choice}
    mode = choice["type"] if choice["type"] in {"auto", "none"} else "required"
    return mode, choice.get("function", choice).get("name")


def _demands(wire: WireFormat, mode: str, name: str | None, stops: list[str] | None) -> Json:
    if wire == "anthropic":
        choice = {"type": "tool", "name": name} if name else {"type": "any" if mode == "required" else mode}
        return given(tool_choice=None if mode == "auto" else choice, stop_sequences=stops)
    named_or_mode = {"type": "function", "function": {"name": name}} if name else mode
    return given(tool_choice=None if mode == "auto" else named_or_mode, stop=stops)


def _tuned(target: Target, asked: Sampling) -> Target:
    """The program's limit, and its temperature if the model takes one."""
    own = target.settings
    limits = [asked.max_tokens, own.max_tokens]
    if target.claude and asked.max_tokens:
        limits.append(target.claude.max_output)
    settings = own.model_copy(update={"max_tokens": min(filter(None, limits), default=None)})
    warm = settings.model_copy(update={"temperature": asked.temperature})
    return replace(target, settings=warm if own.temperature is None and not target.objection(warm) else settings)
