"""From a program's request to the one that is sent.

In a format that its provider speaks it goes as it came, with only the model and its settings put in. For
any other format, and for the embedded model, it is read and written anew.

In translation, a model that cannot be forced to call a tool is told to, and a function in a namespace is called
`<namespace>__<name>`. A Chat request with tools is translated for models that take tools only in Responses.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from assay.config import Sampling
from assay.gateway.relay import GatewayError
from assay.llm.formats.anthropic import thinking_budget
from assay.llm.formats.embeddings import embedding_inputs
from assay.llm.formats.responses import items_in, without_namespaces
from assay.llm.messages import LIMITS, Json, ProviderBlock, Request, Wire, given, parts_in, without
from assay.llm.models import Target
from assay.llm.wire import (
    FORMATS,
    RecordedRequest,
    WireRequest,
    api_version_of,
    hints_of,
    kept_by_the_provider,
    read_request,
    streaming,
    unread_tools,
    with_searches_limited,
)

_BILLED_APART = {"file_search", "code_interpreter", "image_generation", "mcp"}
_WRITTEN_BY = {
    "thinking": ("thinking", "reasoning", "reasoning_effort"),
    "effort": ("reasoning", "reasoning_effort"),
    "temperature": ("temperature",),
}


class ResponseHistory:
    """Serves `previous_response_id` for providers that keep no conversations."""

    def __init__(self) -> None:
        self._turns: dict[str, tuple[str | None, list[Json]]] = {}
        """By a response's id: the one before it, and the items that it added."""

    def spelled_out(self, body: Json) -> Json:
        """With the earlier turns in its input. As at OpenAI, their `instructions` do not carry over."""
        previous = body.get("previous_response_id")
        items = items_in(body)
        while previous:
            if previous not in self._turns:
                raise GatewayError(400, f"{previous} is not a response of this run that assay translated and stored.")
            previous, earlier = self._turns[previous]
            items = earlier + items
        return body | {"input": items, "previous_response_id": None}

    def remember(self, body: Json, response: Json) -> None:
        if body.get("store") is not False:
            self._turns[response["id"]] = (body.get("previous_response_id"), items_in(body) + response["output"])


def needs_translating(target: Target, wire: Wire, body: Json) -> bool:
    if wire == "openai" and body.get("tools") and not target.accepts.tools_in_chat:
        return target.provider.speaks("responses")
    return not target.provider.speaks(wire) or target.embedded


def request_to_send(
    target: Target, wire: Wire, body: Json, headers: Mapping[str, str], history: ResponseHistory, *, capped: bool
) -> WireRequest:
    try:
        counts = [body[name] for name in (*LIMITS, "n", "max_tool_calls") if body.get(name)]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError("limits and n are counts")
        if wire == "embeddings":
            return _embeddings(target, body)
        if not needs_translating(target, wire, body):
            return _passed_through(target, wire, with_searches_limited(body) if capped else body, headers)
        return _translated(target, wire, without_namespaces(history.spelled_out(body)) if wire == "responses" else body)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise GatewayError(400, f"The request is not in the {wire} format: {error!r}.") from error


def _read(target: Target, wire: Wire, body: Json) -> RecordedRequest:
    """Of a program's request we know only that it wants an answer, and what form it demands of that."""
    meant = Request((), words=1, schema=_schema(body), must_call=_tool_choice(body)[0] == "required")
    return read_request(wire, body, hints_of(meant, target))


def _embeddings(target: Target, body: Json) -> WireRequest:
    if not target.provider.speaks("embeddings"):
        raise GatewayError(400, f"{target.name} makes no embeddings.")
    if not embedding_inputs(body) or body.get("stream"):
        raise ValueError("it takes some input, and is not streamed")
    body = body | {"model": target.model_id} | target.extra_body
    return WireRequest.verbatim(target, Request(()), "embeddings", body, None)


def _passed_through(target: Target, wire: Wire, body: Json, headers: Mapping[str, str]) -> WireRequest:
    request = _read(target, wire, body).request
    if wire == "responses" and (unpriced := next(_unpriced_features(body), None)):
        raise GatewayError(400, f"assay cannot tell what '{unpriced}' costs, so it does not send it.")
    body = _with_settings(target, wire, body) | {"model": target.model_id} | target.extra_body
    if (body.get("n") or 1) > 1:  # The journal folds a stream into one choice.
        body = without(body, *FORMATS[wire].STREAMING)
    elif body.get("stream"):
        body |= streaming(target, wire)
    version = (ours := api_version_of(target, wire)) and headers.get("anthropic-version", ours)
    betas = {name: headers[name] for name in ["anthropic-beta"] if name in headers}
    return replace(WireRequest.verbatim(target, request, wire, body, version), headers=betas)


def _unpriced_features(body: Json) -> Iterator[str]:
    """Work that is billed outside a reply's usage, or has no ceiling."""
    if body.get("background"):
        yield "background"
    for tool in body.get("tools") or ():
        if tool["type"] in _BILLED_APART or (tool.get("environment") or {}).get("type", "").startswith("container"):
            yield tool["type"]


def _with_settings(target: Target, wire: Wire, body: Json) -> Json:
    """What the user set for a model holds whichever program calls it."""
    settings, body = target.settings, dict(body)
    if wire == "openai" and target.accepts.listed:  # Its service rejects, or ignores, the limit's other name.
        stated = ((name, value) for name, value in body.items() if value or name not in LIMITS)
        body = {target.accepts.max_tokens_field if name in LIMITS else name: value for name, value in stated}
    limits = [name for name in LIMITS if body.get(name)]
    if most := target.accepts.max_output:  # A program may have been written for a larger model.
        body |= {name: min(body[name], most) for name in limits}
    if settings.max_tokens:
        body |= {name: min(body[name], settings.max_tokens) for name in limits}
        if "budget_tokens" in (body.get("thinking") or ()) and body["thinking"]["budget_tokens"] >= settings.max_tokens:
            body["thinking"] = body["thinking"] | {"budget_tokens": thinking_budget(settings.max_tokens)}
    sized = settings.model_copy(update={"max_tokens": body[limits[0]]}) if limits else settings
    ours = FORMATS[wire].encode_request(replace(target, settings=sized), Request(()))
    written = [name for key, names in _WRITTEN_BY.items() if getattr(settings, key) is not None for name in names]
    written += LIMITS if settings.max_tokens and not limits else ()
    if wire == "responses" and "reasoning" in ours:
        ours["reasoning"] = (body.get("reasoning") or {}) | ours["reasoning"]
    body = without(body, *written) | {name: ours[name] for name in written if name in ours}
    if "output_config" in ours:
        body["output_config"] = (body.get("output_config") or {}) | ours["output_config"]
    if settings.thinking is False:
        body.pop("context_management", None)  # Its edits to thinking are rejected when there is none.
    return body


def _translated(target: Target, wire: Wire, body: Json) -> WireRequest:
    recorded = _read(target, wire, body)
    if foreign := next(_untranslatable(recorded.request, wire, body), None):
        raise GatewayError(400, f"{target.name} is reached by translation, and '{foreign}' has none.")
    mode, name = _tool_choice(body)
    request = replace(recorded.request, words=Request(()).words)
    if target.embedded:  # It is held to whichever tools it is shown.
        offered = tuple(tool for tool in request.tools if mode != "none" and name in {None, tool.name})
        request, mode = replace(request, tools=offered), "auto"
    elif mode == "required" and not _can_be_forced(target):
        demand = f"Answer by calling {f'the tool {name}' if name else 'one of your tools'}."
        request, mode, name = replace(request, system=f"{request.system}\n\n{demand}".lstrip()), "auto", None
    stops = body.get("stop") or body.get("stop_sequences") or None
    # The Responses API has no stop sequences.
    sent = WireRequest.of(
        _with_programs_settings(target, recorded.settings), request, target.provider.wire if stops else None
    )
    fields = _tool_choice_and_stops(sent.wire, mode, name, [stops] if isinstance(stops, str) else stops)
    return replace(sent, body=sent.body | fields, key_body=sent.key_body | fields)


def _can_be_forced(target: Target) -> bool:
    thinks_on_a_budget = target.claude and target.thinks and not target.claude.adaptive
    return target.accepts.forced_tools and not thinks_on_a_budget


def _untranslatable(request: Request, wire: Wire, body: Json) -> Iterator[str]:
    yield from (str(block.data.get("type")) for block in parts_in(request, ProviderBlock) if not block.is_thinking)
    yield from (tool.name for tool in request.tools if not tool.input_schema and tool.definition)
    yield from unread_tools(wire, body)
    yield from filter(None, [kept_by_the_provider(body), body.get("background") and "background"])
    if isinstance(choice := body.get("tool_choice"), dict) and choice["type"] == "allowed_tools":
        yield "allowed_tools"
    if (body.get("n") or 1) > 1:
        yield "n"
    if _answer_format(body).get("type") == "json_object":
        yield "json_object"


def _answer_format(body: Json) -> Json:
    """The form of answer that a body in any format demands."""
    within = body.get("output_config") or body.get("text") or {}
    return body.get("response_format") or within.get("format") or {}


def _schema(body: Json) -> Json | None:
    demanded = _answer_format(body)
    schema: Json | None = (demanded.get("json_schema") or demanded).get("schema")
    return schema


def _tool_choice(body: Json) -> tuple[str, str | None]:
    """Reads any format's choice: auto, none or required, and the tool if one is named."""
    choice = body.get("tool_choice") or "auto"
    choice = choice if isinstance(choice, dict) else {"type": choice}
    mode = choice.get("allowed_tools", choice).get("mode") or choice["type"]
    mode = mode if mode in {"auto", "none"} else "required"
    return mode, choice.get("function", choice).get("name")


def _tool_choice_and_stops(wire: Wire, mode: str, name: str | None, stops: list[str] | None) -> Json:
    if wire == "anthropic":
        choice = {"type": "tool", "name": name} if name else {"type": "any" if mode == "required" else mode}
        return given(tool_choice=None if mode == "auto" else choice, stop_sequences=stops)
    function = {"name": name} if wire == "responses" else {"function": {"name": name}}
    named_or_mode = {"type": "function", **function} if name else mode
    return given(tool_choice=None if mode == "auto" else named_or_mode, stop=stops)


def _with_programs_settings(target: Target, asked: Sampling) -> Target:
    """The target with the program's limit, and with its temperature if the model takes one."""
    own = target.settings
    limits = [asked.max_tokens, own.max_tokens]
    if asked.max_tokens:
        limits.append(target.accepts.max_output)
    settings = own.model_copy(update={"max_tokens": min(filter(None, limits), default=None)})
    warm = settings.model_copy(update={"temperature": asked.temperature})
    return replace(target, settings=warm if own.temperature is None and not target.objection(warm) else settings)
