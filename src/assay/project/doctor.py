"""The checks of `assay doctor`, which cost nothing and send nothing to a model."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from assay.config import CONFIG_FILE, Project
from assay.engine.journal.runs import Status
from assay.engine.lab import Lab
from assay.errors import AssayError
from assay.katas.sandbox import find_sandbox
from assay.llm.local import weights
from assay.llm.models import Catalog, Model
from assay.text import counted
from assay.validation import explained

State = Literal["ok", "note", "problem"]
Finding = tuple[State, str]


@dataclass(frozen=True)
class SetupCheck:
    name: str
    state: State
    detail: str


def examine(*, prod: bool = False) -> Iterator[SetupCheck]:
    try:
        project = Project.find()
    except AssayError as error:
        yield SetupCheck("project", "problem", str(error))
        return
    configured = (project.root / CONFIG_FILE).exists()
    remark = "" if configured else f" (no {CONFIG_FILE}; none is needed)"
    yield SetupCheck("project", "ok", f"{project.root}{remark}")
    yield _check("database", partial(_database, prod))
    catalog = Catalog(project)
    for name in catalog.provider_names():
        yield _check(f"provider {name}", partial(_provider, project, catalog, name))
    for name in [*project.settings.aliases, *project.settings.models]:
        if re.split("[/@]", name)[0] != "local":  # Finding its weights may need the network.
            yield _check(f"model {name}", partial(_model, catalog, name))
    yield _check("embedded model", _embedded)
    yield _check("sandbox", partial(_sandbox, project))


def _check(name: str, look: Callable[[], Finding]) -> SetupCheck:
    try:
        return SetupCheck(name, *look())
    except AssayError as error:
        return SetupCheck(name, "problem", str(error))


def _database(prod: bool) -> Finding:
    with Lab(prod=prod) as lab:
        if interrupted := lab.runs(status=Status.INTERRUPTED):
            runs = counted(len(interrupted), "interrupted run")
            return "note", f"{lab.database.name} has {runs}; see `assay runs --status interrupted`"
        return "ok", lab.database.name


def _provider(project: Project, catalog: Catalog, name: str) -> Finding:
    provider = catalog.provider(name)
    variable = provider.settings.api_key_env
    if variable and provider.vendor == name and not project.variable(variable):
        return "note", f"{variable} is not set; put it in .env to use these models"
    return "ok", provider.endpoint + (f", with {variable}" if catalog.api_key(provider) else ", with no key")


def _model(catalog: Catalog, name: str) -> Finding:
    with explained(name):
        target = catalog.resolve(Model(name))
    route = f"{target.model_id} at {target.provider.name}"
    return ("ok", route) if target.price else ("note", f"{route}; its price is unknown, so it cannot run under a cap")


def _sandbox(project: Project) -> Finding:
    try:
        return "ok", find_sandbox(project).name
    except AssayError as error:
        return "note", f"only katas need one. {error}"


def _embedded() -> Finding:
    if not weights.is_installed():
        return "note", "not installed; it is the extra called `local`"
    if not any(weights.cache_folder().glob("*/*.gguf")):
        return "note", "not yet downloaded; the first use fetches about 720 MB"
    return "ok", str(weights.cache_folder())
