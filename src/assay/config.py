"""The project folder, its `assay.toml` and its keys."""

import os
import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from assay.errors import UsageError
from assay.files.toml import read_env, read_toml
from assay.services import COMPATIBLE, SERVICES
from assay.validation import Strict

CONFIG_FILE = "assay.toml"
STATE_FOLDER = ".assay"

if TYPE_CHECKING:
    ProviderKind = str
else:
    ProviderKind = Literal[*COMPATIBLE, *SERVICES]
MaxTokensField = Literal["max_tokens", "max_completion_tokens"]
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
PerMillionTokens = Annotated[Decimal, Field(ge=0)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class ProviderSettings(Strict):
    kind: ProviderKind | None = None
    """A wire format, or a built-in provider whose rules this one follows."""
    base_url: str | None = None
    same_as: str | None = None
    """The address that it had before it moved. The journal goes on knowing it by that."""
    api_key_env: str | None = None
    max_concurrency: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    max_attempts: PositiveInt = 5
    backoff_seconds: NonNegativeFloat = 1.0
    timeout_seconds: PositiveFloat = 600.0
    stream: bool | None = None
    max_tokens_field: MaxTokensField | None = None
    responses: bool | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    """In a value, `$NAME` stands for that variable."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    api_version: str | None = None
    region: str | None = None
    project: str | None = None

    @field_validator("base_url", "same_as")
    @classmethod
    def _plain_http_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in {"http", "https"} or not parts.hostname:
            raise ValueError("must start with http:// or https://")
        if parts.username or parts.password or parts.query:
            raise ValueError("is stored with every request, so it may hold no login or query; use api_key_env")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("must be the name of a variable, such as LAB_API_KEY, and not the key itself")
        return name


class PriceSettings(Strict):
    input: PerMillionTokens
    output: PerMillionTokens
    cache_read: PerMillionTokens | None = None
    cache_write: PerMillionTokens | None = None


class Sampling(Strict):
    """The settings of a model that change its requests."""

    max_tokens: PositiveInt | None = None
    effort: Effort | None = None
    thinking: bool | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None


class Accepts(Strict):
    """Corrections to what assay knows of a model."""

    max_output: PositiveInt | None = None
    max_tokens_field: MaxTokensField | None = None
    obeys_max_tokens: bool | None = None
    thinking: bool | None = None
    thinks_by_default: bool | None = None
    thinking_off: bool | None = None
    efforts: tuple[Effort, ...] | None = None
    sampling_while_thinking: bool | None = None
    temperature: bool | None = None
    logprobs: bool | None = None
    tools: bool | None = None
    forced_tools: bool | None = None
    schemas: bool | None = None
    images: bool | None = None
    responses: bool | None = None


class ModelSettings(Sampling):
    price: PriceSettings | None = None
    context: PositiveInt | None = None
    extra_body: dict[str, Any] = Field(default_factory=dict)
    accepts: Accepts = Field(default_factory=Accepts)
    base_model: str | None = None
    """The model behind a deployment's name, which gives its price and capabilities."""


class PrefixSettings(Strict):
    """Where an essay is cut: after this many paragraphs, with or without its remaining headings."""

    paragraphs: PositiveInt
    outline: bool = True


class VersusSettings(Strict):
    exclude: tuple[str, ...] = ()
    prefixes: dict[str, PrefixSettings] = Field(default_factory=dict)


JudgementReader = Annotated[str, Field(min_length=1)]
JudgementWords = Annotated[int, Field(ge=50, le=3_000)]


class Strategy(Strict):
    """How research is done. Each of these is a knob of every research workflow."""

    prioritizer_variant: Literal["two_phase", "experimental"] = "two_phase"
    assess_call_variant: Literal["default", "big"] = "default"
    available_calls: Literal["default", "simple", "multi-subquestion"] = "default"
    available_moves: Literal["default", "judge-on-assess"] = "default"
    view_variant: Literal["sectioned", "judgement", "freeform"] = "sectioned"
    enable_red_team: bool = False
    enable_global_prio: bool = False
    subquestion_linker_enabled: bool = True
    budget_pacing_enabled: bool = True
    global_prio_budget_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    judgement_reader: JudgementReader = "the person who asked, who is intelligent but no specialist"
    judgement_words: JudgementWords = 400


class ResearchSettings(Strategy):
    embeddings: bool = True
    web_search: bool = True
    searxng_url: Annotated[str, Field(pattern="^https?://")] | None = None
    allowed_domains: tuple[str, ...] = ()
    allow_private_addresses: bool = False


class StudyModel(Sampling):
    model: str
    harnesses: Names = ()
    """The harnesses that know it by this name. By default, all."""
    login: str | None = None
    """A subscription's login, as a file or a `$VARIABLE`. With it, the agent goes straight to its provider."""


class StudyRule(Strict):
    """A cell that fits every pattern of `when` must fit every pattern of `require`."""

    when: dict[str, Names] = Field(default_factory=dict)
    require: dict[str, Names]
    reason: str = ""


class StudyRoute(Strict):
    """A gateway, and the credentials that its models need."""

    models: Names
    folder: str | None = None
    variable: str | None = None
    help: str = ""


class StudyOutcome(Strict):
    """An outcome of the user's own, or changes to a built-in one."""

    kind: Literal["number", "fraction", "share"] = "number"
    better: Literal["higher", "lower", "neither"] = "neither"
    term: str | None = None
    gated: bool = False
    across_tasks: bool = False
    across_test_lists: bool = True
    source: str | None = None
    pattern: re.Pattern[str] | None = None


class StudySettings(Strict):
    models: dict[str, StudyModel] = Field(default_factory=dict)
    rules: tuple[StudyRule, ...] = ()
    routes: dict[str, StudyRoute] = Field(default_factory=dict)
    outcomes: dict[str, StudyOutcome] = Field(default_factory=dict)


class HarnessSettings(Strict):
    """A harness of the user's own, or changes to one that assay knows."""

    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    package: str | None = None
    """From npm, with its version. Its programs are put on the path."""
    readable: Names = ()
    """Other files and folders that it needs, which it sees read-only."""
    environment: dict[str, str] = Field(default_factory=dict)


class KataSettings(Strict):
    sandbox: Literal["bubblewrap", "docker", "podman"] | None = None
    image: str | None = None
    network: bool = False
    timeout_seconds: PositiveFloat = 7200
    memory_mb: PositiveInt = 4096
    output_mb: PositiveInt = 500
    disk_mb: PositiveInt = 2000
    cpus: PositiveFloat = 1
    max_turns: PositiveInt = 100
    retry_after_seconds: tuple[NonNegativeFloat, ...] = ()
    """A run that a busy or broken provider cut short starts again after each of these pauses."""


class ClusterSettings(Strict):
    ship: Names = ()
    """Patterns of files that workers need, besides code and prompts."""


class Databases(Strict):
    default: str | None = None
    prod: str | None = None


class Settings(Strict):
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    aliases: dict[str, str] = Field(default_factory=dict)
    databases: Databases = Field(default_factory=Databases)
    versus: VersusSettings = Field(default_factory=VersusSettings)
    research: ResearchSettings = Field(default_factory=ResearchSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    katas: KataSettings = Field(default_factory=KataSettings)
    harnesses: dict[str, HarnessSettings] = Field(default_factory=dict)


def cache_folder() -> Path:
    """For what all of a user's projects share."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("ASSAY_CACHE") or user_cache_path("assay"))


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    variables: dict[str, str] = field(repr=False)

    @classmethod
    def find(cls, start: Path | str | None = None) -> Self:
        """The nearest folder upward with an `assay.toml`, or else `start` itself."""
        here = Path(start or Path.cwd()).resolve()
        root = next((folder for folder in (here, *here.parents) if (folder / CONFIG_FILE).is_file()), here)
        variables = {**os.environ, **read_env(root / ".env"), **read_env(here / ".env")}
        return cls(root, read_toml(root / CONFIG_FILE, Settings), variables)

    def variable(self, name: str) -> str | None:
        return self.variables.get(name, "").strip() or None

    def database_url(self, *, prod: bool = False) -> str:
        databases = self.settings.databases
        if not prod:
            return databases.default or f"sqlite:///{STATE_FOLDER}/assay.db"
        if databases.prod is None:
            raise UsageError(f'--prod needs a database: add prod = "<URL>" under [databases] in {CONFIG_FILE}.')
        return databases.prod

    def shorten(self, path: Path) -> str:
        """A path as it is stored: relative to the project if inside it, so that the project can move."""
        path = path.resolve()
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()
