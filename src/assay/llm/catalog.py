"""From a model's name to its provider, by the rules in docs/models.md."""

from assay.config import CONFIG_FILE, ModelSettings, Project, ProviderSettings, WireFormat
from assay.errors import UsageError, unknown_name
from assay.llm import claude, prices
from assay.llm.local import weights as local
from assay.llm.model import Model
from assay.llm.target import Handler, Provider, Target
from assay.validation import explained

_ANTHROPIC, _OPENROUTER, _OPENAI, _LOCAL = "anthropic", "openrouter", "openai-api", "local"

# By name: the wire format, the vendor, which also names its variables, and the address.
_BUILT_IN: dict[str, tuple[WireFormat, str, str]] = {
    _ANTHROPIC: ("anthropic", "anthropic", "https://api.anthropic.com"),
    _OPENROUTER: ("openai", "openrouter", "https://openrouter.ai/api/v1"),
    _OPENAI: ("openai", "openai", "https://api.openai.com/v1"),  # `openai/…` is a name at OpenRouter.
}


class InProcessModel(Model):
    """A model that brings its own provider, as `assay.testing.FunctionModel` does."""

    _handler: Handler
    _settings: ModelSettings


class Catalog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._aliases = {**claude.ALIASES, **project.settings.aliases}
        self._targets: dict[str, Target] = {}
        self._in_process: dict[str, InProcessModel] = {}

    def resolve(self, model: Model) -> Target:
        if isinstance(model, InProcessModel):
            self._in_process[model.name] = model  # So that a stored run, which has only its name, can find it.
        if own := self._in_process.get(model.name):
            provider = Provider(
                own.name, "openai", f"function:{own.name}", ProviderSettings(stream=False), handler=own._handler
            )
            return Target(str(model), own.name, provider, own._settings.model_copy(update=model.overrides))
        spec = str(model)
        if spec not in self._targets:
            target = self._resolve(self._expand_aliases(model))
            if objection := target.objection(target.settings):
                raise UsageError(f"{target.model_id} {objection}.")
            self._targets[spec] = target
        return self._targets[spec]

    def without_alias(self, name: str) -> str:
        return str(self._expand_aliases(Model(name))) if name.partition("@")[0] in self._aliases else name

    def provider(self, name: str) -> Provider:
        settings = self._project.settings.providers.get(name, ProviderSettings())
        wire, url, vendor = settings.kind, settings.base_url, None
        if name in _BUILT_IN:
            usual_wire, vendor, usual_url = _BUILT_IN[name]
            wire, url = wire or usual_wire, url or self._project.variable(f"{vendor.upper()}_BASE_URL") or usual_url
            with explained(f"{vendor.upper()}_BASE_URL"):
                defaults = ProviderSettings(base_url=url, api_key_env=f"{vendor.upper()}_API_KEY")
            settings = defaults.model_copy(update=settings.model_dump(exclude_unset=True))
        if wire is None or settings.base_url is None:
            raise UsageError(f'[providers.{name}] needs a base_url and a kind, "openai" or "anthropic".')
        return Provider(name, wire, settings.base_url, settings, vendor or prices.vendor_at(settings.base_url))

    def provider_names(self) -> list[str]:
        """Those worth checking. OpenAI is one only once it has a key, as no model goes there by default."""
        usual = [name for name in _BUILT_IN if name != _OPENAI or self._project.variable("OPENAI_API_KEY")]
        return [name for name in dict.fromkeys([*usual, *self._project.settings.providers]) if name != _LOCAL]

    def api_key(self, provider: Provider) -> str | None:
        variable = provider.settings.api_key_env
        if variable is None:
            return None
        key = self._project.variable(variable)
        if key is None:
            raise UsageError(f"{variable} is not set, and {provider.name} needs it. Put {variable}=… in .env.")
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds characters that no key has. Paste it again.")
        return key

    def secrets(self) -> list[str]:
        """The value of every key that the project knows."""
        variables = {f"{vendor.upper()}_API_KEY" for _, vendor, _ in _BUILT_IN.values()}
        variables |= {p.api_key_env for p in self._project.settings.providers.values() if p.api_key_env}
        return list(filter(None, map(self._project.variable, variables)))

    def _expand_aliases(self, model: Model) -> Model:
        seen: list[str] = []
        while model.name in self._aliases:
            if model.name in seen:
                raise UsageError(f"These aliases in {CONFIG_FILE} go in a circle: {' → '.join(seen)}.")
            seen.append(model.name)
            with explained(f"Alias '{model.name}'"):
                meaning = Model(self._aliases[model.name])
            if meaning.name == model.name:  # As in `opus = "opus@effort=low"`: settings for a name.
                bare = meaning.over(Model(claude.ALIASES.get(model.name, model.name)))
                return model.over(bare)
            model = model.over(meaning)
        return model

    def _resolve(self, model: Model) -> Target:
        settings = self._settings_of(model.name).model_copy(update=model.overrides)
        prefix, _, rest = model.name.partition("/")
        if prefix == _LOCAL:
            return self._embedded(model, rest, settings)
        if model.name.startswith("claude-") and not rest:
            provider, model_id = self.provider(_ANTHROPIC), model.name
        elif not (prefix and rest):
            error = unknown_name("model", model.name, [*self._aliases, _LOCAL, *self._project.settings.models])
            raise UsageError(f"{error} Other models are named claude-…, <provider>/<model> or <vendor>/<model>.")
        elif prefix == _OPENAI or (prefix in self._project.settings.providers and prefix not in _BUILT_IN):
            provider, model_id = self.provider(prefix), rest
        else:
            provider, model_id = self.provider(_OPENROUTER), model.name
        return Target(str(model), model_id, provider, settings)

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
        provider = Provider(model.name, "openai", f"local:{weights.identity}", serving, weights=weights)
        return Target(str(model), _LOCAL, provider, settings)
