"""From an original and its overrides to the request that a fork sends.

For the same model the recorded body is kept, and only the fields that the overrides change are
written anew. So a fork without overrides is identical to its original, unknown fields included.
"""

from dataclasses import dataclass, replace
from decimal import Decimal

from assay.config import ModelSettings, Sampling
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.forks import conversation, settings
from assay.forks.original import Original
from assay.forks.overrides import Overrides
from assay.hashing import digest
from assay.llm.messages import Json
from assay.llm.model import Model
from assay.llm.recorded import unread_tools
from assay.llm.target import Target
from assay.llm.wire import WireRequest
from assay.validation import explained

_PROMPT = ("instructions", "input")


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
    original.check_is_a_conversation()
    overrides = overrides.changes_to(original)
    with explained("model"):
        target = lab.catalog.resolve(Model(overrides.model or original.model))
    same_model = Model(target.name).name == original.model and target.provider.speaks(original.exchange.wire)
    wire = original.exchange.wire if same_model else target.provider.wire
    _check_can_be_sent_again(original, same_model=same_model)
    choice = settings.choose(original, overrides, target, same_model=same_model)
    request, lost = conversation.fitted(
        conversation.edited(original.request, overrides),
        original.request,
        wire,
        same_model=same_model,
        thinking_stopped=original.settings.thinking is not False and choice.settings.thinking is False,
    )
    if not same_model or request.tools != original.request.tools:
        unread = unread_tools(original.exchange.wire, original.exchange.request)
        lost += [f"the tool {kind}: it is not a function, so it cannot be written anew" for kind in unread]
    sent = WireRequest.of(_with(target, choice.settings), request, wire)
    if problem := conversation.objection(request, target, continues=bool(original.kept_by_the_provider)):
        raise UsageError(f"{sent.target.name} {problem}.")
    if overflow := sent.overflow():
        raise UsageError(f"The fork does not fit: {overflow}.")
    if same_model:
        return Rewritten(_as_recorded(sent, original), overrides, choice.dropped + lost)
    left_behind = [f"the field {name}: it was set for {original.model}" for name in original.recorded.extra_fields]
    return Rewritten(_with_extra_body(sent, target, choice), overrides, choice.dropped + left_behind + lost)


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


def _as_recorded(sent: WireRequest, original: Original) -> WireRequest:
    unedited = WireRequest.of(_with(sent.target, original.settings), original.request, sent.wire)
    recorded = original.exchange.request
    if sent.wire == "responses" and any(sent.body.get(name) != unedited.body.get(name) for name in _PROMPT):
        # The system prompt may have been in either field, so the two are written anew together.
        recorded = recorded | {name: unedited.body.get(name) for name in _PROMPT}
    version = original.exchange.api_version if sent.api_version == unedited.api_version else sent.api_version
    return replace(sent, body=_patched(recorded, unedited.body, sent.body), api_version=version)


def _with_extra_body(sent: WireRequest, target: Target, choice: settings.Choice) -> WireRequest:
    """The new model's own extra fields apply, except where they would undo an override."""
    if not target.settings.extra_body:
        return sent
    unasked = WireRequest.of(
        _with(target, choice.settings.model_copy(update=dict.fromkeys(choice.asked))), sent.request
    )
    return replace(sent, body=_patched(unasked.body | target.settings.extra_body, unasked.body, sent.body))


def _with(target: Target, sampling: Sampling) -> Target:
    """The target with exactly these settings, whatever assay.toml says today."""
    values = {name: getattr(sampling, name) for name in Sampling.model_fields}
    exact = ModelSettings.model_construct(**values, price=target.settings.price, context=target.settings.context)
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
