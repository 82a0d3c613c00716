"""Makes a tool of each command from the command's own options, so that the two always agree."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import TypeAdapter

from assay.llm.messages import Json

_NOT_TOOLS = {"ui", "mcp", "skills", "init", "record", "db"}
# These need a person at a terminal, or are the server's to set.
_NOT_ARGUMENTS = {"json", "prod", "debug", "yes", "edit", "follow", "detach", "ui"}
_QUICK = {"fork_fire"}
_CAP = "max_cost"


@dataclass(frozen=True)
class Argument:
    flags: tuple[str, str | None] | None
    """To turn it on and off. None for one that is given by position."""
    schema: Json
    required: bool


@dataclass(frozen=True)
class CommandTool:
    words: tuple[str, ...]
    summary: str
    arguments: Mapping[str, Argument]

    @property
    def name(self) -> str:
        return "_".join(self.words).replace("-", "_")

    @property
    def spends(self) -> bool:
        return _CAP in self.arguments

    @property
    def is_long(self) -> bool:
        return self.spends and self.name not in _QUICK

    @property
    def description(self) -> str:
        spending = " It spends money: call it with dry_run for the estimate, then with max_cost." * self.spends
        waiting = " It returns once a run has begun; command_status gives the result." if self.is_long else ""
        return self.summary + spending + waiting

    @property
    def schema(self) -> Json:
        return {
            "type": "object",
            "properties": {name: argument.schema for name, argument in self.arguments.items()},
            "required": [name for name, argument in self.arguments.items() if argument.required],
            "additionalProperties": False,
        }

    def needs_a_cap(self, given: Json) -> bool:
        is_free = given.get("dry_run") or (self.name == "research_ingest" and not given.get("question"))
        return self.spends and given.get(_CAP) is None and not (is_free or given.get("verdicts"))

    def command_line(self, given: Json) -> list[str]:
        """Values go after `=` or `--`, so that none can be taken for a flag."""
        options, positions = ["--json"], []
        # Flags keep the order that they were given in, since the first candidate of an eval is its baseline.
        flagged = {name: self.arguments[name] for name in given if self.arguments[name].flags}
        for name, argument in {**flagged, **self.arguments}.items():
            values = given.get(name) if isinstance(given.get(name), list) else [given.get(name)]
            for value in (value for value in values or () if value is not None):
                if argument.flags is None:
                    positions.append(str(value))
                elif not isinstance(value, bool):
                    options.append(f"{argument.flags[0]}={value}")
                elif flag := argument.flags[not value]:
                    options.append(flag)
        return [*self.words, *options, "--", *positions]


def tools_of(command: Any, words: tuple[str, ...] = ()) -> Iterator[CommandTool]:
    if not hasattr(command, "commands"):
        yield CommandTool(words, " ".join(command.help.split()), dict(_arguments(command)))
    for name, inner in getattr(command, "commands", {}).items():
        if name not in _NOT_TOOLS:
            yield from tools_of(inner, (*words, name))


def _arguments(command: Any) -> Iterator[tuple[str, Argument]]:
    declared = inspect.signature(command.callback).parameters
    for parameter in command.params:
        flag = next((one for one in parameter.opts if one.startswith("--")), None)
        name = (flag or parameter.name).lstrip("-").replace("-", "_")
        if name not in _NOT_ARGUMENTS:
            schema = TypeAdapter(get_args(declared[parameter.name].annotation)[0]).json_schema()
            schema = schema["anyOf"][0] if "anyOf" in schema else schema  # Leaving it out says None.
            schema |= {"description": parameter.help} if parameter.help else {}
            flags = (flag, next(iter(parameter.secondary_opts), None)) if flag else None
            yield name, Argument(flags, schema, parameter.required)
