"""A fork's model settings. What is asked for must be honoured; what is only inherited gives way."""

from dataclasses import dataclass, field

from assay.config import Sampling
from assay.errors import UsageError
from assay.forks.original import Original
from assay.forks.overrides import Overrides
from assay.llm.messages import Json, given
from assay.llm.models import Model, Target
from assay.llm.wire import parse_response


@dataclass
class Choice:
    asked: Json
    values: Json
    dropped: list[str] = field(default_factory=list)

    @property
    def settings(self) -> Sampling:
        return Sampling.model_construct(**self.values)


def choose(original: Original, overrides: Overrides, target: Target, *, same_model: bool) -> Choice:
    asked = Model(target.name).overrides
    asked |= given(max_tokens=overrides.max_tokens, temperature=overrides.temperature, effort=overrides.effort)
    if overrides.thinking_off is False:
        asked["thinking"] = None
    elif overrides.thinking_off and (_thought(original) if same_model else target.thinks):
        asked["thinking"] = False

    own = {} if same_model else given(**{name: getattr(target.settings, name) for name in Sampling.model_fields})
    choice = Choice(asked, own | asked)
    if problem := _objection(target, choice.values, original):
        raise UsageError(f"{target.model_id} {problem}.")
    if overrides.thinking_off and "thinking" not in asked and not (same_model or target.claude or target.embedded):
        choice.dropped.append(f"thinking_off: {target.name} is not known to think; if it does, add @thinking=false")
    _inherit(choice, original, target, same_model=same_model)
    return choice


def _inherit(choice: Choice, original: Original, target: Target, *, same_model: bool) -> None:
    inherited = given(**dict(original.settings))
    if not (same_model or original.recorded.chose_max_tokens):
        inherited.pop("max_tokens", None)
    # Effort and thinking mean the same only within one family.
    thinks_alike = same_model or (target.claude and original.exchange.wire == "anthropic")
    if not thinks_alike and inherited.get("thinking") == target.thinks:
        del inherited["thinking"]

    for name, value in inherited.items():
        if name in choice.values:
            continue
        # What the same model took once it takes again, unless an override now conflicts with it.
        problem = (
            None if same_model and not choice.asked else _objection(target, choice.values | {name: value}, original)
        )
        if name in {"effort", "thinking"} and not thinks_alike:
            problem = problem or "has a default of its own"
        if problem:
            choice.dropped.append(f"the setting {name} = {str(value).lower()}: {target.model_id} {problem}")
        else:
            choice.values[name] = value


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
