"""The form of a request that the journal knows it by.

What goes on the wire follows the providers: fields are renamed, limits are corrected, and OpenAI has a newer API.
None of that changes what was asked, so a paid reply must still answer. Keys are therefore made from the form
here, which is what the first release sent. It can never change, nor depend on a table that does.
"""

import re
from collections.abc import Iterator
from typing import Any

from assay.llm.formats import anthropic, chat
from assay.llm.layout import with_messages, without_cache_marks
from assay.llm.messages import Json, Message, Request, given
from assay.llm.models import Target, default_limit, within_context

_LIMITS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
}
_HOSTED = {"openai", "openrouter"}
# The first release sent these nothing for `thinking = true`. Its replies stand only where the model thought unasked.
_ASKED_TO_THINK = {"openai", "azure", "google", "mistral"}
_THINKS = re.compile(r"gpt-5(-|$|\.[356])|gpt-6|o\d|gemini-(?!2\.5-flash-lite)|magistral")


def key_form(target: Target, request: Request) -> Json:
    plain = with_messages(request, [Message(one.role, one.parts) if one.source else one for one in request.messages])
    form = _anthropic if target.provider.wire == "anthropic" else _chat
    return form(target, without_cache_marks(plain)) | target.extra_body


def property_order(body: Json) -> list[list[str]]:
    """The order of the properties in each schema. A model writes them in that order, but a digest sorts them."""
    return list(_orders([body.get(name) for name in ("tools", "response_format", "output_config", "text")]))


def _orders(value: Any) -> Iterator[list[str]]:
    if isinstance(value, list):
        yield from (order for item in value for order in _orders(item))
    elif isinstance(value, dict):
        if isinstance(properties := value.get("properties"), dict) and len(properties) > 1:
            yield list(properties)
        yield from _orders([value[name] for name in sorted(value)])


def _anthropic(target: Target, request: Request) -> Json:
    limit = _limit(target, request)
    answer = request.schema and {"type": "json_schema", "schema": _closed(request.schema)}
    return given(
        model=target.model_id,
        max_tokens=limit,
        system=request.system or None,
        messages=list(map(anthropic.encode_message, request.messages)),
        tools=list(map(anthropic.encode_tool, request.tools)) or None,
        thinking=anthropic.thinking(target, limit),
        output_config=given(effort=target.settings.effort, format=answer) or None,
        temperature=target.settings.temperature,
    )


def _chat(target: Target, request: Request) -> Json:
    settings, vendor = target.settings, target.provider.vendor
    limit = target.provider.settings.max_tokens_field or (
        "max_completion_tokens" if vendor in _HOSTED else "max_tokens"
    )
    body = given(
        model=target.model_id,
        messages=chat.encode_messages(request),
        **{limit: _limit(target, request)},
        tools=list(map(chat.encode_tool, request.tools)) or None,
        temperature=settings.temperature,
        logprobs=True if request.top_logprobs else None,
        top_logprobs=request.top_logprobs or None,
    )
    if target.embedded:
        body |= chat.embedded_fields(target, request)
    elif request.schema is not None:
        body |= chat.schema_format("answer", _closed(request.schema), strict=_all_required(request.schema))
    if vendor == "openrouter":
        return body | chat.openrouter_fields(target, request)
    if settings.thinking and not settings.effort and vendor in _ASKED_TO_THINK and not _THINKS.match(target.model_id):
        return body | {"thinking": True}
    return body | given(reasoning_effort="none" if settings.thinking is False else settings.effort)


def _limit(target: Target, request: Request) -> int:
    settings, claude = target.settings, target.claude
    if request.top_logprobs or settings.max_tokens:
        return 1 if request.top_logprobs else settings.max_tokens or 1
    thinks = target.thinks if claude else settings.effort is not None or target.provider.vendor in _HOSTED
    limit = default_limit(request.words, thinks if settings.thinking is None else settings.thinking)
    if claude:
        limit = min(limit, 128_000 if claude.adaptive else 64_000)
    return limit if target.embedded else within_context(limit, request, settings.context)


def _closed(schema: Json) -> Json:
    def within(key: str, value: Any) -> Any:
        if key in {"properties", "$defs"}:
            return {name: within("items", entry) for name, entry in value.items()}
        if not re.fullmatch("items|prefixItems|anyOf|oneOf|allOf", key):
            return value
        if isinstance(value, list):
            return [within("items", entry) for entry in value]
        return _closed(value) if isinstance(value, dict) else value

    result = {key: within(key, value) for key, value in schema.items() if key not in _LIMITS}
    if limits := [f"{key}: {value}" for key, value in schema.items() if key in _LIMITS]:
        result["description"] = f"{schema.get('description', '')} ({', '.join(limits)})".strip()
    return result | ({"additionalProperties": False} if "properties" in schema else {})


def _all_required(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return not isinstance(schema, list) or all(map(_all_required, schema))
    if schema.get("type") == "object" and set(schema.get("properties", ["any"])) != set(schema.get("required", ())):
        return False
    return all(map(_all_required, schema.values()))
