"""A model resolved against the project: where it is served, with which settings, at what price."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property

from assay.config import ModelSettings, ProviderSettings, Sampling, WireFormat
from assay.llm import prices
from assay.llm.claude import Claude
from assay.llm.local.weights import Weights
from assay.llm.messages import Json, Request, Wire, tokens_in

Handler = Callable[[Request], Awaitable[Json]]

_THINKING_ALLOWANCE = 16_000
_PREAMBLE_ALLOWANCE = 1_500


@dataclass(frozen=True)
class Provider:
    name: str
    wire: WireFormat
    endpoint: str
    """Its identity in the journal: a URL or, for the embedded model, its weights."""
    settings: ProviderSettings
    vendor: str | None = None
    """Its name in the price list."""
    weights: Weights | None = None
    handler: Handler | None = field(default=None, compare=False)
    """Answers in this process, in place of a server."""

    @property
    def max_tokens_field(self) -> str:
        """In OpenAI's format."""
        hosted = self.vendor in {"openai", "openrouter"}
        return self.settings.max_tokens_field or ("max_completion_tokens" if hosted else "max_tokens")

    def speaks(self, wire: Wire) -> bool:
        if wire in {"anthropic", "openai"} or self.wire == "anthropic" or self.weights or self.handler:
            return wire == self.wire
        stated = self.settings.responses
        return wire == "embeddings" or (self.vendor in {"openai", "openrouter"} if stated is None else stated)


@dataclass(frozen=True)
class Target:
    name: str
    """As reports show it, with any alias resolved."""
    model_id: str
    """As the provider receives it."""
    provider: Provider
    settings: ModelSettings

    @cached_property
    def price(self) -> prices.Price | None:
        if self.settings.price:
            return prices.Price.of(self.settings.price, self.provider.wire)
        return prices.FREE if self.provider.weights else self._listing.price

    @property
    def context(self) -> int | None:
        return self.settings.context or self._listing.context

    @cached_property
    def claude(self) -> Claude | None:
        return Claude.named(self.model_id) if self.provider.wire == "anthropic" else None

    @property
    def embedded(self) -> bool:
        return self.provider.weights is not None

    @property
    def gives_logprobs(self) -> bool:
        return self.provider.wire == "openai"

    @property
    def thinks(self) -> bool:
        """Whether hidden reasoning may use up `max_tokens`."""
        if self.settings.thinking is not None:
            return self.settings.thinking
        if self.claude:
            return self.claude.adaptive and self.settings.temperature is None
        return self.settings.effort is not None or self.provider.vendor in {"openai", "openrouter"}

    def max_tokens(self, request: Request) -> int:
        """The user's limit, or else one generous enough that a paid answer is rarely cut off."""
        if request.top_logprobs:
            return 1
        if self.settings.max_tokens:
            return self.settings.max_tokens
        limit = 2 * tokens_in(request.words) + _PREAMBLE_ALLOWANCE + _THINKING_ALLOWANCE * self.thinks
        if self.claude:
            limit = min(limit, self.claude.max_output)
        # Some servers reject a limit that the prompt leaves no room for. Only a stated context is
        # used here: a published one can change, and the request must not change with it.
        if self.settings.context and not self.embedded:
            limit = min(limit, max(self.settings.context - len(request.text) // 3, tokens_in(request.words)))
        return limit

    def objection(self, settings: Sampling) -> str | None:
        """Why the model cannot take these settings, as far as that can be known without asking it."""
        if self.claude:
            return self.claude.objection(settings)
        if self.provider.weights and self.provider.weights.tiny and (settings.effort or settings.thinking):
            return "does not think, so it takes no effort or thinking setting"
        if settings.effort and settings.thinking is False:
            return "takes no effort with thinking off"
        return None

    def identity(self) -> Json:
        """All that shapes a request. The price is not part of it."""
        settings = self.settings.model_dump(mode="json", exclude={"price"}, exclude_defaults=True)
        return {"model": self.model_id, "endpoint": self.provider.endpoint, **settings}

    @property
    def _listing(self) -> prices.Listing:
        if self.provider.vendor is None:
            return prices.Listing()
        return prices.look_up(self.model_id, self.provider.vendor)
