"""A provider's settings: its section of assay.toml, over the variables and defaults of its service."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from assay.config import Project, ProviderSettings
from assay.errors import UsageError
from assay.llm.local.weights import Weights
from assay.llm.messages import Json, Request, Wire, given
from assay.llm.providers.prices import vendor_at
from assay.services import ANTHROPIC, COMPATIBLE, OPENAI, OPENROUTER, SERVICES, Service, WireFormat
from assay.validation import explained

Handler = Callable[[Request], Awaitable[Json]]
Variable = Callable[[str], str | None]

HEADER_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")

_SHORTEST_KEY = 8
_LONGEST_PLACEHOLDER = 20
_OLLAMA_PORT = 11434
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_CLOUD_SETTINGS = (
    *("OPENAI_API_VERSION", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
)


@dataclass(frozen=True)
class Provider:
    """A service as one project reaches it."""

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


def provider_named(name: str, project: Project) -> Provider:
    own = project.settings.providers.get(name, ProviderSettings())
    # A project may have used one of the newer built-in names for a server of its own.
    is_built_in = name in {ANTHROPIC, OPENROUTER, OPENAI} or (name in SERVICES and not (own.kind and own.base_url))
    if is_built_in or (own.kind and own.kind not in COMPATIBLE):
        service = SERVICES[name if is_built_in else str(own.kind)]
        settings = _with_defaults(own, service, project, from_variables=is_built_in)
        vendor = service.vendor
        if own.kind in COMPATIBLE and own.kind != service.wire:
            service = COMPATIBLE[own.kind]
    elif own.kind and own.base_url:
        settings, vendor = own, vendor_at(own.base_url) or vendor_at(own.same_as or "")
        # An address that is a known service's own follows that service's rules.
        known = (one for one in SERVICES.values() if (one.vendor, one.wire, one.cloud) == (vendor, own.kind, None))
        service = next(known, COMPATIBLE[own.kind]) if vendor else COMPATIBLE[own.kind]
    else:
        raise UsageError(f'[providers.{name}] needs a base_url and a kind, "openai" or "anthropic".')
    return Provider(name, service, str(settings.same_as or settings.base_url), settings, vendor)


def key_variables(project: Project, provider: Provider | None = None) -> set[str]:
    """The variables that hold the credentials of one provider, or of any."""
    sections = [provider.settings] if provider else project.settings.providers.values()
    names = {name for one in sections for value in one.headers.values() for name in HEADER_VARIABLE.findall(value)}
    names |= {one.api_key_env for one in sections if one.api_key_env}
    if provider is None:
        names |= {name for service in SERVICES.values() for name in service.key_variables}
    if provider is None or provider.service.cloud == "bedrock":
        names |= set(filter(project.variable, _AWS_KEYS))
    return names


def is_secret(key: str) -> bool:
    """False for a placeholder such as "anything" or "not-needed", which occurs in ordinary text."""
    is_mixed = any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    return is_mixed or len(key) > _LONGEST_PLACEHOLDER


def without_keys(text: str, keys: Iterable[str]) -> str:
    """The longest goes first, or one that starts another would leave the rest of that to be read."""
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "[key]")
    return text


def variables_for_workers(project: Project) -> dict[str, str | None]:
    """What another machine needs to reach the same providers. It finds a cloud's files of credentials by itself."""
    addresses = {service.url_variable for service in SERVICES.values() if service.url_variable}
    names = key_variables(project) | addresses | set(filter(project.variable, _CLOUD_SETTINGS))
    return {name: project.variable(name) for name in names}


def _with_defaults(
    own: ProviderSettings, service: Service, project: Project, *, from_variables: bool
) -> ProviderSettings:
    """A second provider of a kind, with an address of its own, is never sent the first one's key."""
    variable = project.variable
    stated: Json = own.model_dump(exclude_unset=True)
    defaults: Json = {}
    url = own.base_url or (variable(service.url_variable or "") if from_variables else None)
    if from_variables or not own.base_url:
        needed = service.key_variables[:1] if service.needs_key else ()
        defaults["api_key_env"] = next(iter([*filter(variable, service.key_variables), *needed]), None)
    match service.cloud:
        case "azure":
            defaults["api_version"] = variable("OPENAI_API_VERSION") if from_variables else None
            url = url and re.sub(r"/openai(/v1)?/?$", "", url)
        case "bedrock":
            defaults["region"] = region = own.region or _aws_region(variable)
            url = url or f"https://bedrock-runtime.{region}.amazonaws.com"
        case "vertex":
            defaults["region"] = region = own.region or variable("CLOUD_ML_REGION") or "global"
            defaults["project"] = variable("ANTHROPIC_VERTEX_PROJECT_ID") or variable("GOOGLE_CLOUD_PROJECT")
            url = url or f"https://{_vertex_host(region)}.googleapis.com/v1"
    if (url := url or service.url) is None:
        raise UsageError(f"{service.title} needs its address. Put {service.url_variable}=https://… in .env.")
    with explained(service.url_variable or "base_url"):
        url = _ollama_url(url) if service.runs_locally else url
        return ProviderSettings.model_validate(given(**defaults) | stated | {"base_url": url})


def _vertex_host(region: str) -> str:
    if region == "global":
        return "aiplatform"
    return f"aiplatform.{region}.rep" if region in {"us", "eu"} else f"{region}-aiplatform"


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST may leave out the scheme and the port."""
    if "://" not in host:
        has_port = re.search(r":\d+$", urlsplit(f"//{host}").netloc)
        host = f"http://{host}" if has_port else f"http://{host}:{_OLLAMA_PORT}"
    return host.rstrip("/").removesuffix("/v1") + "/v1"


def aws_session(variable: Variable) -> Any:
    """botocore reads only the environment, so it is handed what .env says."""
    from botocore.session import Session

    session = Session(profile=variable("AWS_PROFILE"))
    if (key_id := variable("AWS_ACCESS_KEY_ID")) and (secret := variable("AWS_SECRET_ACCESS_KEY")):
        session.set_credentials(key_id, secret, variable("AWS_SESSION_TOKEN"))
    return session


def _aws_region(variable: Variable) -> str:
    with cloud_errors("AWS", extra="bedrock"):
        stated = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
        if region := stated or aws_session(variable).get_config_variable("region"):
            return str(region)
    raise UsageError("Amazon Bedrock needs a region. Put AWS_REGION=… in .env.")


@contextmanager
def cloud_errors(cloud: str, *, extra: str) -> Iterator[None]:
    """Explains a cloud's library that is not installed, and the errors of files, programs and networks from one."""
    try:
        yield
    except ImportError as error:
        install = f"In assay's folder: pip install '.[{extra}]'"
        raise UsageError(f"This provider needs the `{extra}` extra. {install}") from error
    except Exception as error:
        raise UsageError(f"The credentials for {cloud} cannot be used: {error}") from error
