"""A kata: the prompt that an agent is given, and the hidden suite that judges what it writes."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, Field

from assay.errors import UsageError, unknown_name
from assay.files import read_bytes, read_text
from assay.files.json import parse_json
from assay.files.text import open_text
from assay.files.toml import read_toml
from assay.hashing import digest
from assay.katas.measures.sources import Language
from assay.validation import Strict, explained

PROMPT_FILE = "prompt.md"

_ADAPTER = ".verification-adapter"
_STARTER = "starter"
_INPUT, _EXPECTED = ".input.json", ".expected.json"
_SCRIPT = re.compile(r"[\w./-]+\.(?:[cm]?[jt]sx?|py)(?![\w.])")
_PYTHON = re.compile(r"(?<![\w.-])python[\d.]*(?!\S)|\.py\b")


@dataclass(frozen=True)
class Scenario:
    name: str
    input: str
    """JSON, as written."""
    expected: Any = field(repr=False)


@dataclass(frozen=True)
class Adapter:
    """A script of the kata's own that calls the agent's code, for katas that ask for no command line."""

    name: str
    """What it is called once it is copied beside that code."""
    source: str = field(repr=False)


@dataclass(frozen=True)
class Suite:
    command: str
    """A shell command that reads one scenario on stdin and prints JSON."""
    timeout_seconds: float
    adapter: Adapter | None
    scenarios: tuple[Scenario, ...]

    @property
    def script(self) -> PurePosixPath | None:
        """The file that the command runs, if it names one."""
        return PurePosixPath(found[0]) if (found := _SCRIPT.search(self.command)) else None


@dataclass(frozen=True)
class Kata:
    name: str
    prompt: str
    language: Language
    hash: str
    folders: tuple[Path, ...]
    suite: Suite | None
    starter: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The files in the kata's starter/ folder, by path."""
    unused: str | None = None
    """A warning, if anything else lies beside the prompt."""

    @property
    def prompt_hash(self) -> str:
        """The hash of all that an agent is given."""
        return digest(self.prompt, *([path, hashlib.sha256(data).hexdigest()] for path, data in self.starter.items()))


class _KataSettings(Strict):
    """The kata.toml beside a prompt."""

    language: Language | None = None


class _Runner(BaseModel, defer_build=True):
    """runner.json. Other runners keep keys of their own in it, so unknown ones are ignored."""

    command: str = Field(pattern=r"\S")
    timeout_seconds: float = Field(default=30, gt=0, allow_inf_nan=False)
    adapter: str | None = None
    language: Language | None = None


def read_kata(katas_folder: Path, base: str, prompt_style: str) -> Kata:
    name = f"{base}-{prompt_style}"
    folder, hidden = katas_folder / name, katas_folder / f"{base}-verification"
    known = [path.parent.name for path in katas_folder.glob(f"*/{PROMPT_FILE}")]
    if folder == hidden or folder.parent != katas_folder or not folder.is_dir():
        raise UsageError(f"{unknown_name('kata', name, known)} It is not in {katas_folder}.")
    prompt = read_text(folder / PROMPT_FILE)
    if not prompt.strip():
        raise UsageError(f"{folder / PROMPT_FILE} is empty.")

    suite, shown = _read_suite(hidden) if hidden.is_dir() else (None, None)
    language = read_toml(folder / "kata.toml", _KataSettings).language or shown or "typescript"
    folders = (folder, hidden) if suite else (folder,)
    paths = sorted(path for path in (folder / _STARTER).rglob("*") if path.is_file())
    starter = {path.relative_to(folder / _STARTER).as_posix(): read_bytes(path) for path in paths}
    unused = sorted(path.name for path in folder.glob("[!.]*") if path.name not in {PROMPT_FILE, "kata.toml", _STARTER})
    warning = f"No agent is given {', '.join(unused)} of {name}. Files to start from go in its {_STARTER}/ folder."
    version = digest(prompt, language, _contents(suite, hidden))
    return Kata(name, prompt, language, version, folders, suite, starter, warning if unused else None)


def suite_names(name: str) -> dict[str, str]:
    """For each base that a kata of this name could have, longest first, what its suite's folder would be called."""
    bases = [name[:at] for at, letter in enumerate(name) if letter == "-"]
    return {base: f"{base}-verification" for base in reversed(bases)}


def _read_suite(folder: Path) -> tuple[Suite, Language | None]:
    """The suite, and the language that its runner names or shows."""
    with explained(str(path := folder / "runner.json")):
        runner = _Runner.model_validate(_read_json(path))
    language = runner.language or ("python" if _PYTHON.search(runner.command) else None)
    command, adapter = runner.command, None
    if runner.adapter:
        adapter = Adapter(_ADAPTER + Path(runner.adapter).suffix, read_text(folder / runner.adapter))
        if adapter.name not in command:
            command = _SCRIPT.sub(adapter.name, command, count=1)
        if adapter.name not in command:
            raise UsageError(f"{path}: the command must run the adapter, as {adapter.name}.")
    elif _ADAPTER in command:
        raise UsageError(f"{path}: the command runs an adapter, but 'adapter' names none.")
    return Suite(command, runner.timeout_seconds, adapter, _read_scenarios(folder, _read_exactly)), language


def _read_scenarios(hidden: Path, read: Callable[[Path], str]) -> tuple[Scenario, ...]:
    folder = hidden / "scenarios"
    names = {path.name.removesuffix(end) for end in (_INPUT, _EXPECTED) for path in folder.glob(f"[!.]*{end}")}
    if not names:
        raise UsageError(f"{folder} holds no scenario. Each is a <name>{_INPUT} with a <name>{_EXPECTED}.")
    # An input need not be valid JSON: a scenario may test how a program refuses it.
    return tuple(
        Scenario(name, read(folder / (name + _INPUT)), _read_json(folder / (name + _EXPECTED), read))
        for name in sorted(names)
    )


def _read_json(path: Path, read: Callable[[Path], str] = read_text) -> Any:
    return parse_json(read(path), str(path))


def _read_exactly(path: Path) -> str:
    """Test data keeps its accents and line ends as they were saved."""
    with open_text(path) as file:
        return file.read()


def _contents(suite: Suite | None, hidden: Path) -> object:
    """What a kata's hash covers of its suite. Line ends are left out, since git may change them."""
    return suite and [
        suite.command,
        float(suite.timeout_seconds),
        suite.adapter and suite.adapter.source,
        [(scenario.name, scenario.input, scenario.expected) for scenario in _read_scenarios(hidden, read_text)],
    ]
