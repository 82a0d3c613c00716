"""From an original and its overrides to the request that a fork sends.

For the same model the recorded body is kept, and only the fields that the overrides change are
written anew. So a fork without overrides is identical to its original, unknown fields included.

What was only inherited gives way to an override, and is listed as dropped: thinking from the first edit on,
sampling settings that the new model does not take, and blocks, tools and fields that only the old one knows.
"""

from dataclasses import dataclass, field, replace
from decimal import Decimal

from assay.config import Sampling
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.forks.conversation import conversation_objection, with_overrides, without_unsendable
from assay.forks.overrides import Overrides
from assay.forks.records import Original
from assay.hashing import digest
from assay.llm.formats.chat import INSTRUCTING
from assay.llm.formats.responses import items_in
from assay.llm.keys import property_order
from assay.llm.layout import role_span
from assay.llm.messages import LIMITS, Json, Request, given, without, words_in
from assay.llm.models import Model, Target
from assay.llm.wire import FORMATS, WireRequest, parse_response, stated_output, unread_tools
from assay.validation import explained

CARRIED_FIELDS = {
    *("model", "system", "instructions", "messages", "input", "tools", "stream", "stream_options", *LIMITS),
    *("temperature", "thinking", "reasoning", "reasoning_effort", "output_config"),
}
"""The fields of a body whose meaning goes with a fork to another model."""
_PROMPT = ("instructions", "input")


@dataclass(frozen=True)
class Rewritten:
    """The request that a fork sends, and what it could not keep of the original."""

    sent: WireRequest
    overrides: Overrides
    """Only the overrides that change something."""
    dropped: list[str]
    variant: str
    """Overrides that come to the same request are one variant, and share their samples."""


@dataclass
class _Settings:
    """A fork's model settings. Those that were asked for must be honoured, and inherited ones may be dropped."""

    asked: Json
    values: Json
    dropped: list[str] = field(default_factory=list)

    @property
    def sampling(self) -> Sampling:
        return Sampling.model_construct(**self.values)


def rewrite(lab: Lab, original: Original, overrides: Overrides) -> Rewritten:
    """Writes a fork's request. Raises, with the reason, if the model cannot honour an override."""
    original.check_is_a_conversation()
    overrides = overrides.changes_to(original)
    with explained("model"):
        target = lab.catalog.resolve(Model(overrides.model or original.model))
    same_model = Model(target.name).name == original.model and target.provider.speaks(original.exchange.wire)
    wire = original.exchange.wire if same_model else target.wire_for(original.request)
    _check_can_be_sent_again(original, same_model=same_model)
    chosen = _choose_settings(original, overrides, target, same_model=same_model)
    request, lost = without_unsendable(
        with_overrides(original.request, overrides),
        original.request,
        wire,
        same_model=same_model,
        thinking_stopped=original.settings.thinking is not False and chosen.sampling.thinking is False,
    )
    if not same_model or overrides.tools is not None:
        unread = unread_tools(original.exchange.wire, original.exchange.request)
        lost += [f"the tool {kind}: it is not a function, so it cannot be written anew" for kind in unread]
    if not (same_model or original.config.replayable):  # A program does not say how long an answer it expects.
        request = replace(request, words=max(Request(()).words, words_in(original.exchange.output_tokens or 0)))
    sent = WireRequest.of(_with_sampling(target, chosen.sampling), request, wire)
    if problem := conversation_objection(request, target, continues=bool(original.kept_by_the_provider)):
        raise UsageError(f"{sent.target.name} {problem}.")
    if overflow := sent.overflow():
        raise UsageError(f"The fork does not fit: {overflow}.")
    if same_model:
        sent, unkept = _as_recorded(sent, original, overrides)
        dropped = chosen.dropped + lost + unkept
    else:
        sent, dropped = _with_extra_body(sent, target, chosen), chosen.dropped + _left_behind(original) + lost
    if request.system and role_span(original.request) and not role_span(request):
        dropped.append("the role's place after the material: too little of that is left, so it is the system prompt")
    return Rewritten(sent, overrides, dropped, variant_id(sent.target.provider.endpoint, sent.api_version, sent.body))


def variant_id(endpoint: str, api_version: str | None, body: Json) -> str:
    return digest(endpoint, api_version, body, *filter(None, [property_order(body)]))[:16]


def cost_of_one_sample(lab: Lab, original: Original) -> Decimal | None:
    """None if the model has no price, or is no longer one that the project knows."""
    try:
        return original.sample_cost(rewrite(lab, original, Overrides()).sent)
    except UsageError:
        return None


def _check_can_be_sent_again(original: Original, *, same_model: bool) -> None:
    name, kept = original.exchange.id[:8], original.kept_by_the_provider
    if original.exchange.request.get("conversation"):
        raise UsageError(f"A fork of {name} would add to a conversation that its provider keeps.")
    if kept and not same_model:
        raise UsageError(
            f"Part of the prompt of {name} is with its provider ({kept}), so no other model can be sent it."
        )


def _as_recorded(sent: WireRequest, original: Original, overrides: Overrides) -> tuple[WireRequest, list[str]]:
    unedited = WireRequest.of(_with_sampling(sent.target, original.settings), original.request, sent.wire)
    recorded = original.exchange.request
    if original.config.replayable and sent.wire == "openai":  # The first release named OpenRouter's limit wrongly.
        limit = sent.target.accepts.max_tokens_field
        recorded = {limit if name in LIMITS else name: value for name, value in recorded.items()}
    body, lost = _patched_body(recorded, unedited, sent, keep_other_tools=overrides.tools is None)
    version = original.exchange.api_version if sent.api_version == unedited.api_version else sent.api_version
    return replace(sent, body=body, api_version=version), lost


def _left_behind(original: Original) -> list[str]:
    """The fields that another model is not sent."""
    if original.config.replayable:
        return [f"the field {name}: it was set for {original.model}" for name in original.recorded.extra_fields]
    carried = CARRIED_FIELDS | ({"response_format", "text"} if original.request.schema else set())
    fields = (name for name, value in original.exchange.request.items() if name not in carried and value != "auto")
    return [f"the field {name}: its program set it for {original.model}" for name in fields]


def _with_extra_body(sent: WireRequest, target: Target, chosen: _Settings) -> WireRequest:
    """The new model's own extra fields apply, except where they would undo an override."""
    if not target.extra_body:
        return sent
    inherited = chosen.sampling.model_copy(update=dict.fromkeys(chosen.asked))
    unasked = WireRequest.of(_with_sampling(target, inherited), sent.request, sent.wire)
    return replace(sent, body=_patched(unasked.body | target.extra_body, unasked.body, sent.body))


def _with_sampling(target: Target, sampling: Sampling) -> Target:
    """The target with exactly these settings, whatever assay.toml says today."""
    values = {name: getattr(sampling, name) for name in Sampling.model_fields}
    exact = target.settings.model_copy(update=values | {"extra_body": {}})
    provider = replace(target.provider, settings=target.provider.settings.model_copy(update={"extra_body": {}}))
    return replace(target, name=Model(target.name).name, provider=provider, settings=exact)


def _choose_settings(original: Original, overrides: Overrides, target: Target, *, same_model: bool) -> _Settings:
    asked = Model(target.name).overrides
    asked |= given(max_tokens=overrides.max_tokens, temperature=overrides.temperature, effort=overrides.effort)
    if overrides.thinking_off is False:
        asked["thinking"] = None
    elif overrides.thinking_off and (_thought(original) if same_model else target.thinks):
        asked["thinking"] = False

    own = {} if same_model else given(**{name: getattr(target.settings, name) for name in Sampling.model_fields})
    chosen = _Settings(asked, own | asked)
    if problem := _objection(target, chosen.values, original):
        raise UsageError(f"{target.model_id} {problem}.")
    if overrides.thinking_off and "thinking" not in asked and not (same_model or target.claude or target.embedded):
        chosen.dropped.append(f"thinking_off: {target.name} is not known to think; if it does, add @thinking=false")
    _inherit(chosen, original, target, same_model=same_model)
    return chosen


def _inherit(chosen: _Settings, original: Original, target: Target, *, same_model: bool) -> None:
    inherited = given(**dict(original.settings))
    if not (same_model or original.recorded.chose_max_tokens):
        inherited.pop("max_tokens", None)
    # Effort and thinking mean the same only within one family.
    thinks_alike = same_model or (target.claude and original.exchange.wire == "anthropic")
    if not thinks_alike and inherited.get("thinking") == target.thinks:
        del inherited["thinking"]

    for name, value in inherited.items():
        if name in chosen.values:
            continue
        # What the same model took once it takes again, unless an override now conflicts with it.
        is_safe = same_model and not chosen.asked
        problem = None if is_safe else _objection(target, chosen.values | {name: value}, original)
        if name in {"effort", "thinking"} and not thinks_alike:
            problem = problem or "has a default of its own"
        if problem:
            chosen.dropped.append(f"the setting {name} = {str(value).lower()}: {target.model_id} {problem}")
        else:
            chosen.values[name] = value


def _thought(original: Original) -> bool:
    """Whether the original was asked to think, or did so unasked."""
    exchange, settings = original.exchange, original.settings
    if settings.thinking is not None or exchange.reply is None or exchange.response_text is None:
        return bool(settings.thinking)
    usage = parse_response(exchange.response_text).get("usage") or {}
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    asked_for_effort = settings.effort and exchange.wire != "anthropic"
    return bool(exchange.reply.thinking or details.get("reasoning_tokens") or asked_for_effort)


def _objection(target: Target, values: Json, original: Original) -> str | None:
    if original.request.top_logprobs and values.get("max_tokens", 1) != 1:
        return "is asked for one token only, as this exchange reads log-probabilities"
    return target.objection(Sampling.model_construct(**values))


def _patched_body(
    recorded: Json, unedited: WireRequest, edited: WireRequest, *, keep_other_tools: bool
) -> tuple[Json, list[str]]:
    """The recorded body with only the changes written anew, and what it loses.

    `unedited` is the original as assay would have written it.
    """
    before, after, lost = unedited.body, edited.body, []
    if edited.target.settings.max_tokens == unedited.target.settings.max_tokens:
        # A program may have set no limit. Ours would be a default, which follows other settings.
        if not stated_output(recorded):
            before, after = (without(body, *LIMITS, *FORMATS[edited.wire].STREAMING) for body in (before, after))
    else:
        before, recorded = without(before, *LIMITS), without(recorded, *LIMITS)
    if edited.wire == "responses" and any(after.get(name) != before.get(name) for name in _PROMPT):
        if any(item.keys() & {"id", "phase"} or item.get("role") in INSTRUCTING for item in items_in(recorded)):
            lost.append("the ids and phases of items, and the places of developer messages: an edit writes them anew")
        # The system prompt may have been in either field, so the two are written anew together.
        recorded = without(recorded, *_PROMPT) | given(**{name: before.get(name) for name in _PROMPT})
    body = _patched(recorded, before, after)
    if edited.wire != "anthropic" and before.get("tools") != after.get("tools"):
        tools = _patched_tools(
            *(one.get("tools") or [] for one in (recorded, before, after)), keep_others=keep_other_tools
        )
        body = without(body, "tools") | given(tools=tools or None)
    return body, lost


def _patched(base: Json, before: Json, after: Json) -> Json:
    """`base`, with the changes that lead from `before` to `after`."""
    result = dict(base)
    for name in after | before:
        old, new, kept = before.get(name), after.get(name), base.get(name)
        if old == new:
            continue
        if isinstance(kept, dict) and isinstance(new or {}, dict):
            new = _patched(kept, old or {}, new or {}) or None
        result[name] = new
        if new is None:
            del result[name]
    return result


def _patched_tools(recorded: list[Json], before: list[Json], after: list[Json], *, keep_others: bool) -> list[Json]:
    """No override shows some fields of functions, such as `strict`, or other tools, such as web search."""
    own, old = ({_name(tool): tool for tool in tools if tool.get("type") == "function"} for tools in (recorded, before))
    functions = [_patched(own[name], old[name], tool) if (name := _name(tool)) in own else tool for tool in after]
    return functions + [tool for tool in recorded if keep_others and tool.get("type") != "function"]


def _name(tool: Json) -> str:
    return str(tool.get("function", tool)["name"])
