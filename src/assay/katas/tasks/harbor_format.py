"""Reads a Harbor task folder, in task schema 1.4, and refuses by name what assay cannot run."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from assay.errors import UsageError
from assay.files import read_text
from assay.files.toml import read_toml
from assay.katas.sandbox.folders import files_hash, read_files
from assay.katas.tasks.harbor import Environment, HarborTask, Healthcheck, Phase
from assay.validation import Strict

HARBOR_FILE = "task.toml"

_CANARIES = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.IGNORECASE)
_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MB_IN = {"G": 1024, "M": 1, "K": 1 / 1024}

_NetworkMode = Literal["public", "no-network", "allowlist"]


class _Healthcheck(Strict):
    command: str
    interval_sec: NonNegativeFloat = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: NonNegativeFloat = 0
    start_interval_sec: NonNegativeFloat = 5
    retries: int = 3


class _Networked(Strict):
    network_mode: _NetworkMode | None = None
    allowed_hosts: list[str] | None = None

    @property
    def has_allowlist(self) -> bool:
        return self.network_mode == "allowlist" or bool(self.allowed_hosts)


class _Environment(_Networked):
    docker_image: str | None = None
    build_timeout_sec: PositiveFloat = 600
    workdir: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    healthcheck: _Healthcheck | None = None
    allow_internet: bool | None = None
    cpus: NonNegativeFloat | None = None
    memory_mb: int | None = None
    memory: str | None = Field(default=None, pattern=r"(?i)^\s*\d+(\.\d+)?[GMK]\s*$")
    storage_mb: int | None = None
    """Not enforced, as in Harbor's own Docker environment, and likewise `storage`."""
    storage: str | None = None
    os: Literal["linux", "windows"] = "linux"
    gpus: int | None = None
    gpu_types: list[str] | None = None
    tpu: Any = None
    mcp_servers: Any = None
    skills_dir: str | None = None

    def has_network(self, phase: _Networked) -> bool:
        mode = phase.network_mode or self.network_mode
        return mode == "public" if mode else self.allow_internet is not False


class _Agent(_Networked):
    timeout_sec: PositiveFloat | None = None
    user: str | int | None = None


class _Verifier(_Agent):
    timeout_sec: PositiveFloat = 600
    env: dict[str, str] = Field(default_factory=dict)
    environment_mode: Literal["shared", "separate"] | None = None
    environment: _Environment | None = None
    collect: Any = None

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class _Solution(Strict):
    env: dict[str, str] = Field(default_factory=dict)


class _Artifact(Strict):
    source: str
    destination: str | None = None
    exclude: list[str] = Field(default_factory=list)
    service: str | None = None


class _Package(Strict):
    name: str = Field(pattern=r"^[\w-][\w.-]*/[\w-][\w.-]*$")
    version: str | None = None
    description: str = ""
    authors: list[Any] = Field(default_factory=list)
    keywords: list[str] = Field(default_factory=list)


class _HarborTaskFile(Strict):
    """An unknown key is an error, as it is for `harbor lint`: it could be a feature that would change the result."""

    schema_version: str = "1.4"
    version: str | None = None
    source: str | None = None
    task: _Package | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    environment: _Environment = Field(default_factory=_Environment)
    agent: _Agent = Field(default_factory=_Agent)
    verifier: _Verifier = Field(default_factory=_Verifier)
    solution: _Solution = Field(default_factory=_Solution)
    artifacts: list[_Artifact] = Field(default_factory=list)
    steps: Any = None
    multi_step_reward_strategy: str | None = None

    @property
    def environments(self) -> list[_Environment]:
        return [self.environment, *filter(None, [self.verifier.environment])]

    @property
    def host_variables(self) -> list[re.Match[str]]:
        tables = [*(one.env for one in self.environments), self.verifier.env, self.solution.env]
        return list(filter(None, (_HOST_VARIABLE.fullmatch(value) for table in tables for value in table.values())))

    @field_validator("artifacts", mode="before")
    @classmethod
    def _from_paths(cls, given: Any) -> Any:
        return [{"source": one} if isinstance(one, str) else one for one in given] if isinstance(given, list) else given


def read_harbor(folder: Path) -> HarborTask:
    given = read_toml(folder / HARBOR_FILE, _HarborTaskFile)
    if unsupported := list(dict.fromkeys(_unsupported(folder, given))):
        raise UsageError(f"{folder} uses what assay does not support in a Harbor task: {'; '.join(unsupported)}.")
    agent, verifier = given.agent, given.verifier
    if verifier.environment and verifier.environment_mode == "shared":
        raise UsageError(f"{folder / HARBOR_FILE}: a shared verifier cannot have a [verifier.environment].")
    separate, holds_tests = _separate_environment(folder, given) if verifier.is_separate else (None, False)
    if not (holds_tests or (folder / "tests/test.sh").is_file()):
        raise UsageError(f"{folder} is a Harbor task with no tests/test.sh.")
    solution, tests = read_files(folder / "solution"), read_files(folder / "tests")
    for name, script in {"tests/test.sh": tests.get("test.sh"), "solution/solve.sh": solution.get("solve.sh")}.items():
        if re.match(rb"#!.*\r\n", script or b""):
            raise UsageError(f"{folder / name} has Windows line ends, so it cannot run in a container.")
    return HarborTask(
        instruction=_CANARIES.sub("", read_text(folder / "instruction.md")),
        environment=_environment(folder / "environment", given.environment, given.environment.docker_image, agent),
        agent=Phase(agent.timeout_sec, _user(agent), {}),
        verifier=Phase(verifier.timeout_sec, _user(verifier), _resolved(verifier.env)),
        tests={} if holds_tests else tests,
        solution=solution if "solve.sh" in solution else {},
        solution_variables=_resolved(given.solution.env),
        separate=separate,
        artifacts=tuple(PurePosixPath("/", one.source) for one in given.artifacts),
        caveats=tuple(_caveats(folder, given)),
    )


def _unsupported(folder: Path, given: _HarborTaskFile) -> Iterator[str]:
    own, agent, verifier = given.environment, given.agent, given.verifier
    for one in (environments := given.environments):
        yield from (key for key in ("gpus", "tpu", "mcp_servers", "skills_dir") if getattr(one, key))
    for found in given.host_variables:
        if found[2] is None:
            yield f"the variable {found[0]}, since none of yours enters a sandbox"
    inputs = [path for part in ("environment", "tests", "solution") for path in (folder / part).rglob("*")]
    features = {
        "steps": given.steps,
        "verifier.collect": verifier.collect,
        'os = "windows"': any(one.os == "windows" for one in environments),
        "a network allowlist": any(one.has_allowlist for one in (*environments, agent, verifier)),
        "a network_mode that differs between the agent and a shared verifier": (
            not verifier.is_separate and own.has_network(agent) != own.has_network(verifier)
        ),
        "an artifact's `service`": any(one.service not in {None, "main"} for one in given.artifacts),
        "an artifact's `exclude`": verifier.is_separate and any(one.exclude for one in given.artifacts),
        "docker-compose.yaml": any((folder / one / "docker-compose.yaml").exists() for one in ("environment", "tests")),
        ".harborignore": any(path.name == ".harborignore" for path in inputs),
        "a link that leads out of the task": any(not one.resolve().is_relative_to(folder.resolve()) for one in inputs),
    }
    yield from (name for name, used in features.items() if used)


def _caveats(folder: Path, given: _HarborTaskFile) -> Iterator[str]:
    if (folder.parent / "metric.py").is_file():
        yield "The data set's metric.py is not used. A task is solved if its reward is 1 or more."
    if any(one.storage_mb or one.storage for one in given.environments):
        yield "The tasks' storage_mb is not enforced."
    for found in given.host_variables:
        yield f"{found[0]} always gives its default, since none of your variables enters a container."


def _separate_environment(folder: Path, given: _HarborTaskFile) -> tuple[Environment, bool]:
    """The verifier's own environment, and whether its image holds the tests."""
    verifier = given.verifier
    settings = verifier.environment or given.environment
    image = settings.docker_image if verifier.environment else None
    if image or (folder / "tests/Dockerfile").is_file():
        return _environment(folder / "tests", settings, image, verifier, uploads=False), True
    return _environment(folder / "environment", settings, given.environment.docker_image, verifier), False


def _environment(
    context: Path, given: _Environment, image: str | None, phase: _Networked, *, uploads: bool = True
) -> Environment:
    """With an image and no Dockerfile, the files of `context` are copied to the working folder."""
    files = read_files(context)
    if not (image or "Dockerfile" in files):
        raise UsageError(f"{context} has no Dockerfile, and {HARBOR_FILE} names no docker_image.")
    size, check = (given.memory or "").strip().upper(), given.healthcheck
    return Environment(
        image=image or f"localhost/assay-task:{files_hash(files)}",
        context=None if image else context,
        build_seconds=given.build_timeout_sec,
        files=files if uploads and "Dockerfile" not in files else {},
        workdir=given.workdir,
        variables=_resolved(given.env),
        network=given.has_network(phase),
        cpus=given.cpus,
        memory_mb=int(float(size[:-1]) * _MB_IN[size[-1]]) if size else given.memory_mb,
        healthcheck=Healthcheck(**check.model_dump()) if check else None,
    )


def _user(phase: _Agent) -> str | None:
    return None if phase.user is None else str(phase.user)


def _resolved(variables: Mapping[str, str]) -> dict[str, str]:
    """`${NAME:-default}` is always its default."""
    return {name: found[2] if (found := _HOST_VARIABLE.fullmatch(text)) else text for name, text in variables.items()}
