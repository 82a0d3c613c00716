"""From an original and its overrides to the request that a fork sends.

For the same model the recorded body is kept, and only the fields that the overrides change are
written anew. So a fork without overrides is identical to its original, unknown fields included.
"""

from dataclasses import dataclass, replace
from decimal import Decimal

from assay.config import ModelSettings, Sampling
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.forks import conversation
from assay.forks.original import Original
from assay.forks.overrides import Overrides
from assay.hashing import digest
from assay.llm.messages import Json, given
from assay.llm.model import Model
from assay.llm.target import Target
from assay.llm.wire import WireRequest, parse_response
from assay.validation import explained


@dataclass(frozen=True)
class Rewritten:
    sent: WireRequest
    overrides: Overrides
    """Only those that change something."""
    dropped: list[str]

    @property
    def variant(self) -> str:
        """Overrides that come to the same request are one variant, and share their samples."""
        return digest(self.sent.target.provider.endpoint, self.sent.api_version, self.sent.body)[:16]


def rewrite(lab: Lab, original: Original, overrides: Overrides) -> Rewritten:
    """Raises, with the reason, if the model cannot honour an override."""
    overrides = overrides.changes_to(original)
    with explained("model"):
        model = Model(overrides.model or original.model)
    resolved = lab.catalog.resolve(model)
    exchange = original.exchange
    same_model = Model(resolved.name).name == original.model and resolved.provider.wire == exchange.wire

    asked = Model(resolved.name).overrides | _settings_in(overrides, original, resolved, same_model=same_model)
    settings, dropped = _settings(original, resolved, asked, same_model=same_model)
    if overrides.thinking_off and "thinking" not in asked and not (same_model or resolved.claude or resolved.embedded):
        dropped.append(
            f"thinking_off: {resolved.name} is not known to think; if it does, add @thinking=false to its name"
        )
    extra = {}
    if not same_model:
        dropped += [f"the field {name}: it was set for {original.model}" for name in original.recorded.extra_fields]
        extra = resolved.settings.extra_body
    target = _with(resolved, settings, {})

    request = conversation.edited(original.request, overrides)
    thinking_stopped = original.settings.thinking is not False and settings.thinking is False
    request, lost = conversation.fitted(
        request, original.request, target, same_model=same_model, thinking_stopped=thinking_stopped
    )
    sent = WireRequest.of(target, request)
    if problem := conversation.objection(request, target):
        raise UsageError(f"{target.name} {problem}.")
    if overflow := sent.overflow():
        raise UsageError(f"The fork does not fit: {overflow}.")
    if same_model:
        unedited = WireRequest.of(_with(resolved, original.settings, {}), original.request)
        version = exchange.api_version if sent.api_version == unedited.api_version else sent.api_version
        sent = replace(sent, body=_patched(exchange.request, unedited.body, sent.body), api_version=version)
    elif extra:
        # The model's own extra fields apply, except where they would undo an override.
        unasked = settings.model_copy(update=dict.fromkeys(asked))
        unedited = WireRequest.of(_with(resolved, unasked, {}), request)
        body = _patched(WireRequest.of(_with(resolved, unasked, extra), request).body, unedited.body, sent.body)
        sent = replace(sent, body=body)
    return Rewritten(sent, overrides, dropped + lost)


def cost_of_one_sample(lab: Lab, original: Original) -> Decimal | None:
    """None too if its model is no longer one that the project knows."""
    try:
        return original.sample_cost(rewrite(lab, original, Overrides()).sent)
    except UsageError:
        return None


def _settings_in(overrides: Overrides, original: Original, target: Target, *, same_model: bool) -> Json:
    asked = given(max_tokens=overrides.max_tokens, temperature=overrides.temperature, effort=overrides.effort)
    if overrides.thinking_off is False:
        return asked | {"thinking": None}
    thinks = _thought(original) if same_model else target.thinks
    return asked | ({"thinking": False} if overrides.thinking_off and thinks else {})


def _thought(original: Original) -> bool:
    """Whether the original was asked to think, or did so unasked."""
    exchange, settings = original.exchange, original.settings
    if settings.thinking is not None or exchange.reply is None or exchange.response_text is None:
        return bool(settings.thinking)
    details = (parse_response(exchange.response_text).get("usage") or {}).get("completion_tokens_details") or {}
    asked_for_effort = settings.effort and exchange.wire == "openai"
    return bool(exchange.reply.thinking or details.get("reasoning_tokens") or asked_for_effort)


def _settings(original: Original, target: Target, asked: Json, *, same_model: bool) -> tuple[Sampling, list[str]]:
    """What was asked for must be honoured. What is only inherited gives way, and is reported."""
    own = {} if same_model else given(**{name: getattr(target.settings, name) for name in Sampling.model_fields})
    chosen = own | asked
    if problem := _objection(target, Sampling.model_construct(**chosen), original):
        raise UsageError(f"{target.model_id} {problem}.")
    dropped = []
    for name, value in given(**dict(original.settings)).items():
        if name in chosen or (name == "max_tokens" and not (same_model or original.recorded.chose_max_tokens)):
            continue
        problem = _objection(target, Sampling.model_construct(**chosen, **{name: value}), original)
        if (
            not same_model
            and name in {"effort", "thinking"}
            and not (target.claude and original.exchange.wire == "anthropic")
        ):
            if name == "thinking" and value == target.thinks:
                continue
            problem = problem or "has a default of its own"
        if problem and not (same_model and not asked):
            dropped.append(f"the setting {name} = {str(value).lower()}: {target.model_id} {problem}")
        else:
            chosen[name] = value
    return Sampling.model_construct(**chosen), dropped


def _objection(target: Target, settings: Sampling, original: Original) -> str | None:
    if original.request.top_logprobs and (settings.max_tokens or 1) != 1:
        return "is asked for one token only, as this exchange reads log-probabilities"
    return target.objection(settings)


def _with(target: Target, settings: Sampling, extra_body: Json) -> Target:
    """The target with exactly these settings, whatever assay.toml says today."""
    values = {name: getattr(settings, name) for name in Sampling.model_fields}
    exact = ModelSettings.model_construct(
        **values, price=target.settings.price, context=target.settings.context, extra_body=extra_body
    )
    return replace(target, name=Model(target.name).name, settings=exact)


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
