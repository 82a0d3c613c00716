"""A model resolved against the project: where it is served, what it accepts, with which settings, at what price."""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from assay.config import CONFIG_FILE, ModelSettings, ProviderSettings, Sampling, WireFormat
from assay.llm import capabilities, prices
from assay.llm.capabilities import Capabilities
from assay.llm.claude import Claude
from assay.llm.local.weights import Weights
from assay.llm.messages import Image, Json, Request, Wire, parts_in, tokens_in
from assay.llm.services import COMPATIBLE, OPENAI, Service, maker_of

Handler = Callable[[Request], Awaitable[Json]]

THINKING_ALLOWANCE = 16_000

_PREAMBLE_ALLOWANCE = 1_500
_ONLY_IN_CHAT = {
    *("seed", "stop", "n", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "response_format"),
    *("reasoning_effort", "verbosity", "prediction", "web_search_options", "modalities", "audio", "tool_choice"),
    *("max_tokens", "max_completion_tokens", "tools"),
}


@dataclass(frozen=True)
class Provider:
    name: str
    service: Service
    endpoint: str
    """Its identity in the journal: a URL or, for the embedded model, its weights."""
    settings: ProviderSettings
    vendor: str | None = None
    """Its name in the price list."""
    weights: Weights | None = None
    handler: Handler | None = field(default=None, compare=False)
    """Answers in this process, in place of a server."""

    @property
    def wire(self) -> WireFormat:
        return self.service.wire

    def speaks(self, wire: Wire) -> bool:
        if wire in {"anthropic", "openai"} or self.wire == "anthropic" or self.weights or self.handler:
            return wire == self.wire
        usual = self.service.responses and not self.settings.api_version  # Azure's classic deployments lack it.
        return wire == "embeddings" or (usual if self.settings.responses is None else self.settings.responses)


@dataclass(frozen=True)
class Target:
    name: str
    """As reports show it, with any alias resolved."""
    model_id: str
    """As the provider receives it."""
    provider: Provider
    settings: ModelSettings

    @property
    def price(self) -> prices.Price | None:
        return self._fixed_price or self._listing.price

    @property
    def context(self) -> int | None:
        return self.settings.context or self._listing.context

    @cached_property
    def claude(self) -> Claude | None:
        if self.provider.wire != "anthropic":
            return None
        on_bedrock = self.provider.service.cloud == "bedrock"
        return Claude.named(self._base_model.rpartition("anthropic.")[2] if on_bedrock else self._base_model)

    @cached_property
    def signs_conversation(self) -> bool:
        """Whether it is a Claude, reached by any route, that rejects its own thinking after an edit before it."""
        claude = self.claude or Claude.named(self._base_model.rpartition("/")[2].replace(".", "-"))
        return bool(claude and claude.signs_conversation)

    @cached_property
    def accepts(self) -> Capabilities:
        provider, service = self.provider, self.provider.service
        facts = service.accepts | self._published_capabilities() | service.never
        if provider.weights or provider.handler or (service.obeys_max_tokens and provider.endpoint.startswith("https")):
            facts["obeys_max_tokens"] = True
        if provider.wire == "anthropic":
            facts["logprobs"] = False
        if provider.weights:
            facts["images"] = False
        if provider.settings.max_tokens_field:
            facts["max_tokens_field"] = provider.settings.max_tokens_field
        return Capabilities(**facts | self.settings.accepts.model_dump(exclude_none=True))

    @property
    def embedded(self) -> bool:
        return self.provider.weights is not None

    @property
    def extra_body(self) -> Json:
        return self.provider.settings.extra_body | self.settings.extra_body

    @property
    def gives_logprobs(self) -> bool:
        return self.accepts.logprobs and (self.accepts.sampling_while_thinking or not self.thinks)

    @property
    def searches(self) -> bool:
        """Whether its provider can search the web for it."""
        return self.claude is not None and self.provider.service.cloud != "bedrock"

    @property
    def thinks(self) -> bool:
        """Whether hidden reasoning may use up `max_tokens`."""
        return self._thinks_with(self.settings)

    def wire_for(self, request: Request) -> Wire:
        """Chat Completions still serves what only it can: log-probabilities, and its own fields in `extra_body`."""
        needs_chat = request.top_logprobs or not _ONLY_IN_CHAT.isdisjoint(self.extra_body)
        in_responses = self.accepts.responses and self.provider.speaks("responses") and not needs_chat
        return "responses" if in_responses else self.provider.wire

    def tokens_in(self, words: int) -> int:
        """A typical count for English prose, with this model's tokenizer."""
        return math.ceil(words * self.accepts.tokens_per_word)

    def max_tokens(self, request: Request) -> int:
        """The user's limit, or else one generous enough that a paid answer is rarely cut off."""
        accepts = self.accepts
        if request.top_logprobs:
            return accepts.fewest_tokens
        if self.settings.max_tokens:
            return self.settings.max_tokens
        limit = default_limit(request, self.thinks)
        limit = min(limit, accepts.max_output or accepts.safe_output or limit)
        return limit if self.embedded else within_context(limit, request, self.context)

    def objection(self, settings: Sampling) -> str | None:
        """Why the model cannot take these settings, as far as that can be known without asking it."""
        accepts, effort = self.accepts, settings.effort
        is_tiny = self.provider.weights and self.provider.weights.tiny
        if (is_tiny or not accepts.thinking) and (effort or settings.thinking):
            return "does not think, so it takes no effort or thinking setting"
        if effort and effort not in accepts.efforts:
            return f"takes an effort of {_either(accepts.efforts)}" if accepts.efforts else "takes no effort setting"
        if settings.thinking is False and accepts.thinking and not accepts.thinking_off:
            return "cannot turn thinking off" + "; a lower effort makes it think less" * bool(accepts.efforts)
        if effort and settings.thinking is False and not self.claude:
            return "takes no effort with thinking off"
        if settings.temperature is not None and not accepts.temperature:
            return "takes no temperature" + "; Claude 4.6 is the last generation that does" * bool(self.claude)
        if (
            settings.temperature not in {None, 1}
            and not accepts.sampling_while_thinking
            and self._thinks_with(settings)
        ):
            if not accepts.thinking_off:
                return "takes no temperature other than 1, because it always thinks"
            return "takes a temperature other than 1 only with thinking off, as in @thinking=false"
        if settings.max_tokens and accepts.max_output and settings.max_tokens > accepts.max_output:
            return f"writes at most {accepts.max_output:,} tokens, so max_tokens cannot be {settings.max_tokens:,}"
        return self.claude.objection(settings) if self.claude else None

    def lacks(self, request: Request) -> str | None:
        """Why the model cannot answer this request, with the setting to change if that is mistaken."""
        if request.tools and not self.accepts.tools:
            return f"takes no tools. {self.correction('tools = true')}"
        if not self.accepts.images and any(parts_in(request, Image)):
            return f"cannot see pictures. {self.correction('images = true')}"
        if request.top_logprobs and not self.gives_logprobs:
            if self.accepts.logprobs and self.accepts.thinking_off:
                return "gives log-probabilities only with thinking off, as in @thinking=false"
            return f"gives no log-probabilities. {self.correction('logprobs = true')}"
        return None

    def correction(self, setting: str = "…") -> str:
        return f"If that is wrong, put accepts = {{ {setting} }} under {self.section} in {CONFIG_FILE}"

    @property
    def section(self) -> str:
        return f'[models."{re.sub(r"@[a-z_]+=.*", "", self.name)}"]'

    def identity(self) -> Json:
        """All that the user chose about its requests. The price and what it accepts are facts, not choices."""
        facts = {"price", "accepts", "base_model"}
        settings = self.settings.model_dump(mode="json", exclude=facts, exclude_defaults=True)
        extra = {"extra_body": self.extra_body} if self.provider.settings.extra_body else {}
        return {"model": self.model_id, "endpoint": self.provider.endpoint, **settings, **extra}

    def _thinks_with(self, settings: Sampling) -> bool:
        if settings.thinking is not None:
            return settings.thinking
        if self.claude:
            return self.claude.adaptive and settings.temperature is None
        return settings.effort is not None or self.accepts.thinks_by_default

    def _published_capabilities(self) -> Json:
        service, model = self.provider.service, self._base_model
        if self.claude:
            return self.claude.capabilities
        vendor = "openai" if service.cloud == "azure" else service.vendor
        if row := capabilities.listed(vendor, model):
            return row | {"listed": True}
        if vendor == "openai":  # Any other name here is a deployment's, or a model's at a compatible server.
            is_old = model.startswith(("gpt-3", "gpt-4"))
            return {"responses": maker_of(model) == OPENAI and not is_old, "thinks_by_default": not is_old}
        is_a_route = service in COMPATIBLE.values() or vendor == "openrouter"
        return capabilities.by_name_alone(model) if is_a_route and not self.provider.handler else {}

    @property
    def _base_model(self) -> str:
        return self.settings.base_model or self.model_id

    @cached_property
    def _fixed_price(self) -> prices.Price | None:
        if self.settings.price:
            return prices.Price.of(self.settings.price, self.provider.wire)
        on_this_machine = self.provider.service.runs_locally and self.provider.endpoint.startswith("http:")
        return prices.FREE if self.embedded or (on_this_machine and "cloud" not in self.model_id) else None

    @property
    def _listing(self) -> prices.Listing:
        if self.provider.vendor is None:
            return prices.Listing()
        return prices.look_up(self._base_model, self.provider.vendor)


def default_limit(request: Request, thinks: bool) -> int:
    return 2 * tokens_in(request.words) + _PREAMBLE_ALLOWANCE + THINKING_ALLOWANCE * thinks


def within_context(limit: int, request: Request, context: int | None) -> int:
    """Some servers reject a limit that the prompt leaves no room for."""
    return min(limit, max(context - len(request.text) // 3, tokens_in(request.words))) if context else limit


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
