"""The programs that work on a task: Claude Code, OpenCode, pi, or a command from assay.toml.

Each runs in the sandbox, and reaches its model through the gateway or on a login. `_PROGRAMS` says how they differ.
"""

import json
import re
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from assay.config import CONFIG_FILE, STATE_FOLDER, HarnessSettings, Project
from assay.errors import UsageError, unknown_name
from assay.files import read_text, write_text
from assay.gateway.relay import Relay
from assay.gateway.server import Address, Watcher, gateway
from assay.katas.checking.toolchains import installed
from assay.katas.sandbox.commands import Limits, Sandbox, SandboxSpec, Sink
from assay.katas.sandbox.folders import copy_tree, scratch_folder
from assay.llm.messages import Json, Wire
from assay.llm.models import Catalog, Model, Target

BUILT_IN = "builtin"
TIMED_OUT = 124

_INSTALLED_AT = "/opt/agent"
_EXIT_REASONS = {"time": "timeout", "memory": "memory-limit", "output": "output-limit"}
# An agent that has to wait for its turn, or for a rate limit to pass, should not give up on its own.
_TIMEOUT_MS = 2 * 3600 * 1000
_TOKEN = re.compile(r'"([^"\s]{24,})"')
_CLAUDE = re.compile(r"claude-[a-z0-9.-]+")
_USUAL_CONTEXT = 200_000
_USUAL_OUTPUT = 32_000
# Into a file first: it can exit before a pipe has taken all of a long export.
_OPENCODE_EXPORT = """\
id=$(opencode session list --pure -n 1 --format json | grep -o 'ses_[A-Za-z0-9]*' | head -n 1)
[ "$id" ] && opencode export --pure "$id" > /tmp/export.json && cat /tmp/export.json
"""


@dataclass(frozen=True)
class Login:
    """A subscription's login, with which an agent goes straight to its provider. No other secret enters a sandbox."""

    model: str
    thinking: bool | None
    variable: str | None
    secret: str = field(repr=False)
    """The variable's value, or else the text of the login's file."""

    @classmethod
    def of(cls, project: Project, name: str) -> Self | None:
        """The login of the model that has this name in [study.models], if it has one."""
        entry = project.settings.study.models.get(name)
        if not (entry and entry.login):
            return None
        model = Model(Catalog(project).without_alias(entry.model)).name
        if not entry.login.startswith("$"):
            return cls(model, entry.thinking, None, read_text(project.root / Path(entry.login).expanduser()))
        if (value := project.variable(entry.login[1:])) is None:
            raise UsageError(f"{entry.login[1:]} is not set, and is the login for {entry.model}. Put it in .env.")
        return cls(model, entry.thinking, entry.login[1:], value)

    @property
    def with_provider(self) -> str:
        return self.model if "/" in self.model else f"anthropic/{self.model}"

    def install(self, home: Path, login_file: str | None) -> dict[str, str]:
        """Writes it into the agent's home, or else returns the variables to set."""
        if self.variable:
            return {self.variable: self.secret}
        if login_file is None:
            raise UsageError('A harness of your own takes its login from a variable, as in login = "$MY_TOKEN".')
        write_text(home / login_file, self.secret)
        return {}

    def redact(self, folder: Path) -> None:
        """Take it out of whatever the agent printed or wrote."""
        tokens = [self.secret] if self.variable else _TOKEN.findall(self.secret)
        for path in (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
            for token in (token.encode() for token in tokens):
                if token in (data := path.read_bytes()):
                    path.write_bytes(data.replace(token, b"[key]"))


@dataclass(frozen=True)
class AttemptContext:
    """All that a harness is given for one attempt."""

    task: str
    sandbox: Sandbox
    spec: SandboxSpec
    limits: Limits
    home: Path
    relay: Relay
    record: Watcher
    log: Sink
    run_folder: Path
    """Where transcripts go. The agent cannot see it."""


@dataclass(frozen=True)
class AgentExit:
    code: int | None
    reason: str
    seconds: float | None
    tool_mode: str | None = None
    """How the built-in agent's model gave its commands: by `tools`, or in `prose`."""
    last_words: str | None = None
    """The built-in agent's last reply. Other agents have theirs in a transcript."""


@dataclass(frozen=True)
class _Start:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    home_files: Mapping[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class _Served:
    """A model as the gateway offers it."""

    target: Target
    address: Address

    @property
    def context(self) -> int:
        return self.target.context or _USUAL_CONTEXT

    @property
    def output(self) -> int:
        return self.target.settings.max_tokens or min(_USUAL_OUTPUT, self.context // 4)


@dataclass(frozen=True)
class _Program:
    """How to install and start one harness. The defaults are those of a `command` from assay.toml."""

    package: str | None = None
    start: Callable[[str, _Served | Login], _Start] = lambda task, model: _Start(())
    login_file: str | None = None
    """Where under its home it keeps a subscription's login."""
    own_folder: tuple[str, str] | None = None
    """The variable that names its folder, and where under its home that is. A task's image keeps its own HOME."""
    stdout_file: str | None = None
    """Where its stdout goes, if that is its transcript."""
    save_transcript: Callable[[AttemptContext], Awaitable[None]] | None = None


def harness_names(project: Project) -> list[str]:
    return [*_PROGRAMS, BUILT_IN, *project.settings.harnesses]


class Harness:
    """The harness of that name, with the project's settings for it."""

    def __init__(self, project: Project, name: str) -> None:
        declared = project.settings.harnesses
        self.name, self._root = name, project.root
        self._settings = settings = declared.get(name, HarnessSettings())
        self._program = _PROGRAMS.get(name, _Program())
        self.package = settings.package or (None if settings.command else self._program.package)
        self.is_built_in = name == BUILT_IN and not settings.command
        if not (name in _PROGRAMS or settings.command or self.is_built_in):
            if name in {*declared, "cursor"}:
                raise UsageError(f"To run {name}, give its command under [harnesses.{name}] in {CONFIG_FILE}.")
            raise unknown_name("harness", name, harness_names(project))

    async def install(self, sandbox: Sandbox, spec: SandboxSpec) -> SandboxSpec:
        """`spec` with the harness's own programs added, which are installed if need be."""
        mounts, path = {str(one): one for one in map(self._readable, self._settings.readable)}, [*spec.path]
        if self.package:
            install = ["npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--", self.package]
            mounts[_INSTALLED_AT] = await installed(sandbox, self.name, {"package.json": "{}"}, install)
            path.append(f"{_INSTALLED_AT}/node_modules/.bin")
        environment = {**spec.environment, **self._settings.environment}
        return replace(spec, mounts={**spec.mounts, **mounts}, path=path, environment=environment)

    async def work(self, context: AttemptContext, model: Target | Login, catalog: Catalog) -> AgentExit:
        program, spec, stdout = self._program, context.spec, context.log
        async with AsyncExitStack() as opened:
            if isinstance(model, Login):
                name, start = model.model, program.start(context.task, model)
                spec, keys = replace(spec, network=True), model.install(context.home, program.login_file)
            else:
                route = partial(_route, catalog, model)
                address = await opened.enter_async_context(gateway(context.relay, route, watcher=context.record))
                name, start = model.model_id, program.start(context.task, _Served(model, address))
                spec, keys = replace(spec, gateway_port=address.port), address.variables
            for path, content in start.home_files.items():
                write_text(context.home / path, json.dumps(content))
            variables = {"ASSAY_TASK": context.task, "ASSAY_MODEL": name, **keys, **start.environment}
            if program.own_folder:
                variable, folder = program.own_folder
                variables[variable] = f"{context.sandbox.home}/{folder}"
            spec = replace(spec, environment={**variables, **spec.environment})
            if program.stdout_file:
                stdout = opened.enter_context((context.run_folder / program.stdout_file).open("wb")).write
            command, sinks = self._settings.command or start.command, (stdout, context.log)
            done = await context.sandbox.run(spec, command, context.limits, sinks=sinks, waited=context.relay.waited)
        if program.save_transcript:
            await program.save_transcript(replace(context, spec=replace(spec, gateway_port=None, network=False)))
        code = TIMED_OUT if done.exceeded == "time" else done.exit_code
        reason = _EXIT_REASONS[done.exceeded] if done.exceeded else f"error-{code}" if code else "ok"
        return AgentExit(code, reason, done.seconds)

    def _readable(self, name: str) -> Path:
        path, root = (self._root / Path(name).expanduser()).resolve(), self._root
        place = f"[harnesses.{self.name}] in {CONFIG_FILE}: '{name}'"
        if not path.exists():
            raise UsageError(f"{place} does not exist.")
        private = [root / one for one in ("experiments", "research", STATE_FOLDER, ".env")]
        holds_private = any(one.is_relative_to(path) for one in (Path.home(), *private))
        if holds_private or any(path.is_relative_to(one) for one in private):
            raise UsageError(f"{place} would show an agent your home, your keys, the hidden suites or other runs.")
        return path


def _route(catalog: Catalog, target: Target, name: str, wire: Wire) -> Target:
    """The agent's own model answers whatever name is asked for, except that Claude's subagents may be other Claudes."""
    if wire == "embeddings":
        raise UsageError("An agent has the study's model alone, and no embeddings.")
    if target.claude and name != target.model_id and _CLAUDE.fullmatch(name):
        prefix = Model(target.name).name.removesuffix(target.model_id)
        return catalog.resolve(Model(prefix + name))
    return target


def _start_claude(task: str, model: _Served | Login) -> _Start:
    quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    # IS_SANDBOX lets it skip its own permission prompts in a container that runs as root.
    environment = dict.fromkeys((*quiet, "IS_SANDBOX"), "1")
    if isinstance(model, Login):
        name, thinking = model.model, model.thinking
    else:
        name, thinking = model.target.model_id, model.target.settings.thinking
        environment |= dict.fromkeys(("API_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"), str(_TIMEOUT_MS))
        if not model.target.claude:  # It knows only its own makers' models.
            environment["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context)
            environment["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(model.output)
    if thinking is False:
        environment["MAX_THINKING_TOKENS"] = "0"
    flags = ["--dangerously-skip-permissions", "--strict-mcp-config", "--model", name]
    return _Start(["claude", *flags, "--print", task], environment)


async def _save_claude_session(context: AttemptContext) -> None:
    with scratch_folder() as home:
        copy_tree(context.home, home, skip={".cache", ".npm", "node_modules"})
        sessions = (path for path in home.glob(".claude/projects/*/*.jsonl") if path.is_file())
        if session := max(sessions, key=lambda path: path.stat().st_size, default=None):
            shutil.copyfile(session, context.run_folder / "transcript.jsonl")
            if (subagents := session.with_suffix("") / "subagents").is_dir():
                copy_tree(subagents, context.run_folder / "transcript-subagents")


def _start_opencode(task: str, model: _Served | Login) -> _Start:
    settings: Json = {"autoupdate": False, "share": "disabled", "permission": {"*": "allow"}}
    if isinstance(model, Login):
        name = model.with_provider
    else:
        entry = {"tool_call": True, "limit": {"context": model.context, "output": model.output}}
        is_anthropic = model.target.provider.wire == "anthropic"
        provider = {
            "npm": "@ai-sdk/anthropic" if is_anthropic else "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model.address.url}/v1", "apiKey": model.address.token, "timeout": False},
            "models": {model.target.model_id: entry},
        }
        name = f"assay/{model.target.model_id}"
        settings |= {"enabled_providers": ["assay"], "provider": {"assay": provider}, "small_model": name}
    offline = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    environment = {f"OPENCODE_DISABLE_{what}": "1" for what in offline}
    environment |= {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "npm_config_offline": "true"}
    # A session's title would be a paid call that nobody reads.
    return _Start(["opencode", "run", "--pure", "--title", "kata", "--model", name, task], environment)


async def _save_opencode_session(context: AttemptContext) -> None:
    done = await context.sandbox.run(context.spec, ["sh", "-c", _OPENCODE_EXPORT], replace(context.limits, seconds=120))
    if not done.exit_code:
        (context.run_folder / "transcript-opencode.json").write_bytes(done.stdout)


def _start_pi(task: str, model: _Served | Login) -> _Start:
    files: Json = {".pi/agent/settings.json": {"retry": {"provider": {"timeoutMs": _TIMEOUT_MS}}}}
    if isinstance(model, Login):
        flags = ["--model", model.with_provider]
        flags += ["--thinking", "off"] if model.thinking is False else []
    else:
        flags = ["--provider", "assay", "--model", model.target.model_id]
        files[".pi/agent/models.json"] = {"providers": {"assay": _pi_provider(model)}}
    command = ["pi", "--print", "--mode", "json", "--no-session", *flags, task]
    return _Start(command, {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}, files)


def _pi_provider(model: _Served) -> Json:
    url, target = model.address.url, model.target
    if target.provider.wire == "anthropic":
        route: Json = {"baseUrl": url, "api": "anthropic-messages"}
    else:
        # It goes by a server's address to tell what that takes, and the gateway's says nothing.
        limit = target.accepts.max_tokens_field
        plain = {"supportsStore": False, "supportsDeveloperRole": False, "maxTokensField": limit}
        route = {"baseUrl": f"{url}/v1", "api": "openai-completions", "compat": plain}
    entry = {"id": target.model_id, "contextWindow": model.context, "maxTokens": model.output}
    return route | {"apiKey": model.address.token, "models": [entry]}


_PROGRAMS = {
    "claude": _Program(
        "@anthropic-ai/claude-code@2.1.358",
        _start_claude,
        ".claude/.credentials.json",
        ("CLAUDE_CONFIG_DIR", ".claude"),
        save_transcript=_save_claude_session,
    ),
    "opencode": _Program(
        "opencode-ai@1.19.5", _start_opencode, ".local/share/opencode/auth.json", save_transcript=_save_opencode_session
    ),
    "pi": _Program(
        "@mariozechner/pi-coding-agent@0.73.1",
        _start_pi,
        ".pi/agent/auth.json",
        ("PI_CODING_AGENT_DIR", ".pi/agent"),
        "transcript-pi.jsonl",
    ),
}
