"""From a model's name to its provider, by the rules in docs/models.md."""

from assay.config import CONFIG_FILE, ModelSettings, Project, ProviderSettings
from assay.errors import UsageError, unknown_name
from assay.llm import claude
from assay.llm.local import weights as local
from assay.llm.model import Model
from assay.llm.providers import HEADER_VARIABLE, key_variables, provider_named
from assay.llm.services import ANTHROPIC, COMPATIBLE, OPENROUTER, SERVICES, maker_of
from assay.llm.target import Handler, Provider, Target
from assay.validation import explained

_LOCAL = "local"
_ALWAYS_THERE = (ANTHROPIC, OPENROUTER)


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
            serving = ProviderSettings(stream=False)
            provider = Provider(own.name, COMPATIBLE["openai"], f"function:{own.name}", serving, handler=own._handler)
            return Target(str(model), own.name, provider, own._settings.model_copy(update=model.overrides))
        spec = str(model)
        if spec not in self._targets:
            target = self._resolve(self._expand_aliases(model))
            if objection := target.objection(target.settings):
                raise UsageError(f"{target.model_id} {objection}. {target.correction()}.")
            self._targets[spec] = target
        return self._targets[spec]

    def without_alias(self, name: str) -> str:
        return str(self._expand_aliases(Model(name))) if name.partition("@")[0] in self._aliases else name

    def names_its_provider(self, name: str) -> bool:
        """As against a name like gpt-5, which another provider than its maker may serve."""
        return "/" in name or name.partition("@")[0] in {*self._aliases, _LOCAL} or name.startswith("claude-")

    def provider(self, name: str) -> Provider:
        return provider_named(name, self._project)

    def provider_names(self) -> list[str]:
        """Those worth checking. Most built-in ones are so only once they have a key."""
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
                bare = meaning.over(Model(claude.ALIASES.get(model.name, model.name)))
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
        elif not (prefix and rest):
            error = unknown_name("model", model.name, [*self._aliases, _LOCAL, *self._project.settings.models])
            raise UsageError(f"{error} Other models are named claude-…, <provider>/<model> or <vendor>/<model>.")
        elif prefix in {*SERVICES, *self._project.settings.providers} and prefix not in _ALWAYS_THERE:
            provider, model_id = self.provider(prefix), rest
        else:
            provider, model_id = self.provider(OPENROUTER), model.name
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
        provider = Provider(model.name, COMPATIBLE["openai"], f"local:{weights.identity}", serving, weights=weights)
        return Target(str(model), _LOCAL, provider, settings)


def direct_route(target: Target) -> str:
    """A sentence for a user who may not have meant OpenRouter. It is empty if there is no other way."""
    vendor, _, model = target.model_id.partition("/")
    if target.provider.name != OPENROUTER:
        return ""
    makers = {"google": "gemini", "x-ai": "xai", "mistralai": "mistral"}
    name = ANTHROPIC if vendor == ANTHROPIC else f"{makers.get(vendor, vendor)}-api"
    if name not in SERVICES:
        return ""
    direct = model if name == ANTHROPIC else f"{name}/{model}"
    return f" The name {target.model_id} goes to OpenRouter, and {direct} goes to {SERVICES[name].title}."
