"""Writes docs/commands.md and docs/python.md from the code itself."""

import dataclasses
import inspect
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from assay.cli.app import root_command
from assay.cli.options import Common, Spending

PACKAGES = ["assay", "assay.evals", "assay.forks", "assay.iterate", "assay.research", "assay.versus"]
PACKAGES += ["assay.cluster", "assay.testing"]
WITH_METHODS = {"Lab", "Prompt", "Run", "SubRuns", "ToolLoop", "Workflow", "Workspace", "Report", "Scorer"}
SHARED = {"Every command": Common, "Commands that spend": Spending}


def reference():
    commands = dict(_leaves(root_command(), "assay"))
    parts = ["# Commands", "`make docs` writes this page from the code. `--help` on any command says the same."]
    for title, group in SHARED.items():
        parts += [f"## {title}", _table(p for p in commands["assay resume"].params if p.name in _names(group))]
    for name, command in commands.items():
        own = {parameter.name for parameter in command.params}
        spends = _names(Spending) <= own
        shared = _names(Common) | (_names(Spending) if spends else set())
        summary = " ".join(inspect.cleandoc(command.help).split()) + " It [spends](#commands-that-spend)." * spends
        parts += [f"## {name}", summary, _table(p for p in command.params if p.name not in shared)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _leaves(command, name):
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _leaves(inner, f"{name} {word}")


def _names(group):
    return {field.name for field in dataclasses.fields(group)} - {"context"}


def _table(parameters):
    rows = [(f"`{_usage(one)}`", _meaning(one)) for one in parameters if not getattr(one, "hidden", False)]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Takes | Meaning |", "|---|---|", *lines]) if rows else ""


def _usage(parameter):
    kind = parameter.type_descriptor.annotation
    value = (
        parameter.metavar or "|".join(get_args(kind) if get_origin(kind) is Literal else ()) or parameter.name.upper()
    )
    flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag.startswith("-")]
    return ", ".join(flags) + ("" if parameter.is_flag else f" {value}") if flags else value


def _meaning(parameter):
    default = parameter.default
    stated = f"By default {default}." if default and not isinstance(default, bool) and not parameter.required else ""
    return " ".join(filter(None, [parameter.help, stated])).replace("<", "&lt;")


def python_reference():
    parts = ["# Python API", "`make docs` writes this page from the code. These names are public, and no others are."]
    for package in PACKAGES:
        module = import_module(package)
        parts += [f"## {package}", "\n".join(_entry(name, getattr(module, name)) for name in sorted(module.__all__))]
    return "\n\n".join(parts) + "\n"


def _entry(name, value):
    lines = [f"- `{name}{_parameters(value)}` {_first_paragraph(value)}"]
    for member_name in vars(value) if name in WITH_METHODS else ():
        method = getattr(value, member_name, None)
        if not member_name.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
            awaited = "await " * inspect.iscoroutinefunction(method)
            lines.append(f"  - `{awaited}.{member_name}{_parameters(method)}` {_first_paragraph(method)}")
    return "\n".join(line.rstrip() for line in lines)


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException | Enum)):
        return ""
    if inspect.isclass(value) and issubclass(value, BaseModel):
        return f"({', '.join(name + '=…' * (not one.is_required()) for name, one in value.model_fields.items())})"
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    own = (one for one in inspect.signature(value).parameters.values() if one.name != "self" and one.name[0] != "_")
    return f"({', '.join(stars.get(one.kind, '') + one.name + '=…' * (one.default is not one.empty) for one in own)})"


def _first_paragraph(value):
    text = value.__doc__ or ""
    is_generated = text.startswith(f"{getattr(value, '__name__', '')}(")  # As a dataclass's is.
    return "" if is_generated else " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())


PAGES = {"commands.md": reference, "python.md": python_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(__file__).parents[2] / "docs" / page).write_text(write(), encoding="utf-8")
