"""From an original and its overrides to the request that a fork sends.

For the same model the recorded body is kept, and only the fields that the overrides change are
written anew. So a fork without overrides is identical to its original, unknown fields included.
"""

from dataclasses import dataclass, replace
from decimal import Decimal

from assay.config import Sampling
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.forks import conversation, settings
from assay.forks.original import Original
from assay.forks.overrides import Overrides
from assay.forks.patching import as_recorded, patched
from assay.hashing import digest
from assay.llm.keys import property_order
from assay.llm.messages import LIMITS, Request, words_in
from assay.llm.models import Model, Target
from assay.llm.wire import WireRequest, unread_tools
from assay.validation import explained

_CARRIED = {
    *("model", "system", "instructions", "messages", "input", "tools", "stream", "stream_options", *LIMITS),
    *("temperature", "thinking", "reasoning", "reasoning_effort", "output_config"),
}


@dataclass(frozen=True)
class Rewritten:
    sent: WireRequest
    overrides: Overrides
    """Only those that change something."""
    dropped: list[str]
    variant: str
    """Overrides that come to the same request are one variant, and share their samples."""


def rewrite(lab: Lab, original: Original, overrides: Overrides) -> Rewritten:
    """Raises, with the reason, if the model cannot honour an override."""
    original.check_is_a_conversation()
    overrides = overrides.changes_to(original)
    with explained("model"):
        target = lab.catalog.resolve(Model(overrides.model or original.model))
    same_model = Model(target.name).name == original.model and target.provider.speaks(original.exchange.wire)
    wire = original.exchange.wire if same_model else target.wire_for(original.request)
    _check_can_be_sent_again(original, same_model=same_model)
    choice = settings.choose(original, overrides, target, same_model=same_model)
    request, lost = conversation.fitted(
        conversation.edited(original.request, overrides),
        original.request,
        wire,
        same_model=same_model,
        thinking_stopped=original.settings.thinking is not False and choice.settings.thinking is False,
    )
    if not same_model or overrides.tools is not None:
        unread = unread_tools(original.exchange.wire, original.exchange.request)
        lost += [f"the tool {kind}: it is not a function, so it cannot be written anew" for kind in unread]
    if not (same_model or original.config.replayable):  # A program does not say how long an answer it expects.
        request = replace(request, words=max(Request(()).words, words_in(original.exchange.output_tokens or 0)))
    sent = WireRequest.of(_with(target, choice.settings), request, wire)
    if problem := conversation.objection(request, target, continues=bool(original.kept_by_the_provider)):
        raise UsageError(f"{sent.target.name} {problem}.")
    if overflow := sent.overflow():
        raise UsageError(f"The fork does not fit: {overflow}.")
    if same_model:
        sent, unkept = _as_recorded(sent, original, overrides)
        dropped = choice.dropped + lost + unkept
    else:
        sent, dropped = _with_extra_body(sent, target, choice), choice.dropped + _left_behind(original) + lost
    order = filter(None, [property_order(sent.body)])
    variant = digest(sent.target.provider.endpoint, sent.api_version, sent.body, *order)[:16]
    return Rewritten(sent, overrides, dropped, variant)


def cost_of_one_sample(lab: Lab, original: Original) -> Decimal | None:
    """None too if its model is no longer one that the project knows."""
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
    unedited = WireRequest.of(_with(sent.target, original.settings), original.request, sent.wire)
    recorded = original.exchange.request
    if original.config.replayable and sent.wire == "openai":  # The first release named OpenRouter's limit wrongly.
        limit = sent.target.accepts.max_tokens_field
        recorded = {limit if name in LIMITS else name: value for name, value in recorded.items()}
    body, lost = as_recorded(recorded, unedited, sent, keep_other_tools=overrides.tools is None)
    version = original.exchange.api_version if sent.api_version == unedited.api_version else sent.api_version
    return replace(sent, body=body, api_version=version), lost


def _left_behind(original: Original) -> list[str]:
    """The fields that another model is not sent."""
    if original.config.replayable:
        return [f"the field {name}: it was set for {original.model}" for name in original.recorded.extra_fields]
    carried = _CARRIED | ({"response_format", "text"} if original.request.schema else set())
    fields = (name for name, value in original.exchange.request.items() if name not in carried and value != "auto")
    return [f"the field {name}: its program set it for {original.model}" for name in fields]


def _with_extra_body(sent: WireRequest, target: Target, choice: settings.Choice) -> WireRequest:
    """The new model's own extra fields apply, except where they would undo an override."""
    if not target.extra_body:
        return sent
    unasked = WireRequest.of(
        _with(target, choice.settings.model_copy(update=dict.fromkeys(choice.asked))), sent.request, sent.wire
    )
    return replace(sent, body=patched(unasked.body | target.extra_body, unasked.body, sent.body))


def _with(target: Target, sampling: Sampling) -> Target:
    """The target with exactly these settings, whatever assay.toml says today."""
    values = {name: getattr(sampling, name) for name in Sampling.model_fields}
    exact = target.settings.model_copy(update=values | {"extra_body": {}})
    provider = replace(target.provider, settings=target.provider.settings.model_copy(update={"extra_body": {}}))
    return replace(target, name=Model(target.name).name, provider=provider, settings=exact)
