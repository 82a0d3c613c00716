"""The agents that can work on a kata, by the name that a workflow gives."""

from assay.config import CONFIG_FILE, HarnessSettings, Project
from assay.errors import UsageError, unknown_name
from assay.katas.harnesses.builtin import ShellAgent
from assay.katas.harnesses.claude import ClaudeCode
from assay.katas.harnesses.harness import Harness
from assay.katas.harnesses.opencode import OpenCode
from assay.katas.harnesses.pi import Pi
from assay.katas.harnesses.program import Program

_KNOWN: dict[str, type[Harness]] = {"claude": ClaudeCode, "opencode": OpenCode, "pi": Pi, "builtin": ShellAgent}


def harness_named(project: Project, name: str) -> Harness:
    declared = project.settings.harnesses
    settings = declared.get(name, HarnessSettings())
    if name in _KNOWN and not (settings.command and name == "builtin"):
        return _KNOWN[name](name, settings, project)
    if settings.command:
        return Program(name, settings, project)
    if name in {*declared, "cursor"}:
        raise UsageError(f"To run {name}, give its command under [harnesses.{name}] in {CONFIG_FILE}.")
    raise unknown_name("harness", name, [*_KNOWN, *declared])
