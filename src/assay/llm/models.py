"""From a model's name, such as `opus`, `lab/small` or `opus@effort=low`, to its provider. See docs/models.md."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import Field, model_serializer, model_validator

from assay.config import CONFIG_FILE, ModelSettings, Project, ProviderSettings, Sampling
from assay.errors import UsageError, unknown_name
from assay.llm.local import weights as local
from assay.llm.messages import Image, Json, Request, Wire, parts_in, tokens_in, word_weight
from assay.llm.providers.capabilities import CLAUDE_ALIASES, Capabilities, Claude, routed_row, table_row
from assay.llm.providers.prices import FREE, ListPrice, Price, look_up
from assay.llm.providers.settings import HEADER_VARIABLE, Handler, Provider, key_variables, provider_named
from assay.services import ANTHROPIC, COMPATIBLE, OPENAI, OPENROUTER, SERVICES, maker_of
from assay.validation import explained

THINKING_ALLOWANCE = 16_000

_PREAMBLE_ALLOWANCE = 1_500
_ONLY_IN_CHAT = {
    *("seed", "stop", "n", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "response_format"),
    *("reasoning_effort", "verbosity", "prediction", "web_search_options", "modalities", "audio", "tool_choice"),
    *("max_tokens", "max_completion_tokens", "tools"),
}
_SETTING = re.compile(r"@(\w+)=([^@]*)")
_SAMPLING = sorted(Sampling.model_fields)
_LOCAL = "local"
_ALWAYS_THERE = (ANTHROPIC, OPENROUTER)


class Model(Sampling):
    """A model's name and any settings of its own. As a workflow's knob it can be given as a string."""

    name: str = Field(min_length=1)

    _key_noun: ClassVar[str] = "model setting"

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(**{**_split(name), **settings})

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, data: Any) -> Any:
        return _split(data) if isinstance(data, str) else data

    @property
    def overrides(self) -> dict[str, Any]:
        return {key: value for key in _SAMPLING if (value := getattr(self, key)) is not None}

    def over(self, base: "Model") -> Self:
        """The model `base`, with this one's settings on top of its own."""
        return self.model_copy(update={**base.overrides, **self.overrides, "name": base.name})

    @model_serializer
    def __str__(self) -> str:
        return self.name + "".join(f"@{key}={str(value).lower()}" for key, value in self.overrides.items())


def _split(spec: str) -> dict[str, Any]:
    return {**dict(_SETTING.findall(spec)), "name": _SETTING.sub("", spec).strip()}


class InProcessModel(Model):
    """A model that brings its own provider, as `assay.testing.FunctionModel` does."""

    _handler: Handler
    _settings: ModelSettings


@dataclass(frozen=True)
class Target:
    """A model resolved against the project: where it is served, what it accepts, its settings and its price."""

    name: str
    """As reports show it, with any alias resolved."""
    model_id: str
    """As the provider receives it."""
    provider: Provider
    settings: ModelSettings

    @property
    def price(self) -> Price | None:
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
        # In steps of a half, so that a conversation's requests keep one limit and the store shares their start.
        weight = math.ceil(2 * word_weight(request.text)) / 2
        limit = default_limit(math.ceil(request.words * weight), self.thinks)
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
            return "cannot turn thinking off" + ("; a lower effort makes it think less" if accepts.efforts else "")
        if effort and settings.thinking is False and not self.claude:
            return "takes no effort with thinking off"
        if settings.temperature is not None and not accepts.temperature:
            return "takes no temperature" + ("; Claude 4.6 is the last generation that does" if self.claude else "")
        is_fixed = not accepts.sampling_while_thinking and self._thinks_with(settings)
        if is_fixed and settings.temperature not in {None, 1}:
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
        if row := table_row(vendor, model):
            return row | {"listed": True}
        if vendor == "openai":  # Any other name here is a deployment's, or a model's at a compatible server.
            is_old = model.startswith(("gpt-3", "gpt-4"))
            return {"responses": maker_of(model) == OPENAI and not is_old, "thinks_by_default": not is_old}
        is_a_route = service in COMPATIBLE.values() or vendor == "openrouter"
        return routed_row(model) if is_a_route and not self.provider.handler else {}

    @property
    def _base_model(self) -> str:
        return self.settings.base_model or self.model_id

    @cached_property
    def _fixed_price(self) -> Price | None:
        if self.settings.price:
            return Price.of(self.settings.price, self.provider.wire)
        on_this_machine = self.provider.service.runs_locally and self.provider.endpoint.startswith("http:")
        return FREE if self.embedded or (on_this_machine and "cloud" not in self.model_id) else None

    @property
    def _listing(self) -> ListPrice:
        if self.provider.vendor is None:
            return ListPrice()
        return look_up(self._base_model, self.provider.vendor)


def default_limit(words: int, thinks: bool) -> int:
    return 2 * tokens_in(words) + _PREAMBLE_ALLOWANCE + (THINKING_ALLOWANCE if thinks else 0)


def within_context(limit: int, request: Request, context: int | None) -> int:
    """Some servers reject a limit that the prompt leaves no room for."""
    return min(limit, max(context - len(request.text) // 3, tokens_in(request.words))) if context else limit


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


class Catalog:
    """Resolves the names of models, and finds the keys of their providers."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._aliases = {**CLAUDE_ALIASES, **project.settings.aliases}
        self._targets: dict[tuple[str, Handler | None], Target] = {}
        self._in_process: dict[str, InProcessModel] = {}

    def resolve(self, model: Model) -> Target:
        if isinstance(model, InProcessModel):
            self._in_process[model.name] = model  # So that a stored run, which has only its name, can find it.
        own = self._in_process.get(model.name)
        key = str(model), own._handler if own else None
        if key not in self._targets:
            target = _in_process(model, own) if own else self._resolve(self._expand_aliases(model))
            if not own and (objection := target.objection(target.settings)):
                raise UsageError(f"{target.model_id} {objection}. {target.correction()}.")
            self._targets[key] = target
        return self._targets[key]

    def without_alias(self, name: str) -> str:
        return str(self._expand_aliases(Model(name))) if name.partition("@")[0] in self._aliases else name

    def names_its_provider(self, name: str) -> bool:
        """False for a name like gpt-5, which another provider than its maker may serve."""
        return "/" in name or name.partition("@")[0] in {*self._aliases, _LOCAL} or name.startswith("claude-")

    def provider(self, name: str) -> Provider:
        return provider_named(name, self._project)

    def provider_names(self) -> list[str]:
        """The providers worth checking: those that are configured or have a key, Anthropic and OpenRouter."""
        keyed = [name for name, one in SERVICES.items() if any(map(self._project.variable, one.key_variables))]
        names = dict.fromkeys([*_ALWAYS_THERE, *keyed, *self._project.settings.providers])
        return [name for name in names if name != _LOCAL]

    def api_key(self, provider: Provider) -> str | None:
        variable = provider.settings.api_key_env
        return variable and self._credential(variable, provider)

    def headers(self, provider: Provider) -> dict[str, str]:
        stated = provider.settings.headers.items()
        return {
            name.lower(): HEADER_VARIABLE.sub(lambda found: self._credential(found[1], provider), value)
            for name, value in stated
        }

    def variable(self, name: str) -> str | None:
        return self._project.variable(name)

    def secrets(self, provider: Provider | None = None) -> list[str]:
        """The credentials of one provider, or every key that the project knows."""
        return list(filter(None, map(self._project.variable, key_variables(self._project, provider))))

    def _credential(self, variable: str, provider: Provider) -> str:
        value = self._project.variable(variable)
        if value is None:
            message = f"{variable} is not set, and {provider.name} needs it. Put {variable}=… in .env."
            routed = (target for target in self._targets.values() if target.provider == provider)
            raise UsageError(message + next(filter(None, map(direct_route, routed)), ""))
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"{variable} holds characters that no key has. Paste it again.")
        return value

    def _expand_aliases(self, model: Model) -> Model:
        seen: list[str] = []
        while model.name in self._aliases:
            if model.name in seen:
                raise UsageError(f"These aliases in {CONFIG_FILE} go in a circle: {' → '.join(seen)}.")
            seen.append(model.name)
            with explained(f"Alias '{model.name}'"):
                meaning = Model(self._aliases[model.name])
            if meaning.name == model.name:  # As in `opus = "opus@effort=low"`: settings for a name.
                bare = meaning.over(Model(CLAUDE_ALIASES.get(model.name, model.name)))
                model = model.over(bare)
                break
            model = model.over(meaning)
        maker = maker_of(model.name)
        return model.model_copy(update={"name": f"{maker}/{model.name}"}) if maker else model

    def _resolve(self, model: Model) -> Target:
        settings = self._settings_of(model.name).model_copy(update=model.overrides)
        prefix, _, rest = model.name.partition("/")
        if prefix == _LOCAL:
            return self._embedded(model, rest, settings)
        if model.name.startswith("claude-") and not rest:
            provider, model_id = self.provider(ANTHROPIC), model.name
        elif prefix in {"http:", "https:"}:
            raise UsageError(f"A model is given by its name, not its address. {_own_server('MODEL', model.name)}")
        elif not (prefix and rest):
            raise self._unknown_model(model.name)
        elif prefix in {*SERVICES, *self._project.settings.providers} and prefix not in _ALWAYS_THERE:
            provider, model_id = self.provider(prefix), rest
        else:
            provider, model_id = self.provider(OPENROUTER), model.name
        return Target(str(model), model_id, provider, settings)

    def _unknown_model(self, name: str) -> UsageError:
        settings = self._project.settings
        error = unknown_name("model", name, [*self._aliases, _LOCAL, *settings.models])
        message = f"{error} Other models are named claude-…, <provider>/<model> or <vendor>/<model>."
        if "/" not in name and (servers := sorted(settings.providers.keys() - SERVICES.keys())):
            message += f" On your own server, it is {' or '.join(f'{server}/{name}' for server in servers)}."
        elif "/" not in name:
            message += f" {_own_server(name)}"
        return UsageError(message)

    def _settings_of(self, name: str) -> ModelSettings:
        """Its section of assay.toml, which may be headed by one of its aliases."""
        sections = self._project.settings.models
        headings = (key for key in sections if self._expand_aliases(Model(key)).name == name)
        return sections.get(name) or next((sections[key] for key in headings), ModelSettings())

    def _embedded(self, model: Model, source: str, settings: ModelSettings) -> Target:
        weights = local.find(source or local.DEFAULT_REPOSITORY, self._project.root)
        settings = settings.model_copy(update={"context": settings.context or local.DEFAULT_CONTEXT})
        # One request at a time, and a long prompt on a slow processor is silent for many minutes.
        serving = ProviderSettings(max_concurrency=1, timeout_seconds=3600, stream=False, max_attempts=2)
        provider = Provider(model.name, COMPATIBLE["openai"], f"local:{weights.identity}", serving, weights=weights)
        return Target(str(model), _LOCAL, provider, settings)


def _own_server(model: str, address: str = "http://127.0.0.1:8000/v1") -> str:
    section = f'[providers.lab]\nkind = "openai"\nbase_url = "{address}"'
    return f"For a server of your own, write lab/{model}, and put its address in {CONFIG_FILE}:\n{section}"


def _in_process(model: Model, own: InProcessModel) -> Target:
    serving = ProviderSettings(stream=False)
    provider = Provider(own.name, COMPATIBLE["openai"], f"function:{own.name}", serving, handler=own._handler)
    return Target(str(model), own.name, provider, own._settings.model_copy(update=model.overrides))


def direct_route(target: Target) -> str:
    """A sentence for a user who may not have meant OpenRouter. It is empty for any other provider."""
    if target.provider.name != OPENROUTER:
        return ""
    vendor, _, model = target.model_id.partition("/")
    makers = (name for name, one in SERVICES.items() if vendor == (one.on_openrouter or name.removesuffix("-api")))
    if (name := next(makers, None)) is None:
        return f" The name {target.model_id} goes to OpenRouter, as {CONFIG_FILE} has no [providers.{vendor}]."
    direct = model if name == ANTHROPIC else f"{name}/{model}"
    return f" The name {target.model_id} goes to OpenRouter, and {direct} goes to {SERVICES[name].title}."
