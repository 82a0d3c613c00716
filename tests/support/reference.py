"""Writes docs/commands.md and docs/python.md from the code itself."""

import dataclasses
import inspect
import re
from collections import Counter
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from assay.cli.app import root_command
from assay.cli.options import Common, Spending
from assay.testing import FunctionModel

PACKAGES = ["assay", "assay.evals", "assay.forks", "assay.iterate", "assay.research", "assay.versus"]
PACKAGES += ["assay.cluster", "assay.testing"]
WITH_METHODS = {"Lab", "Prompt", "Run", "SubRuns", "ToolLoop", "Workflow", "Workspace", "Report", "Scorer"}
SHARED = {"Every command": Common, "Commands that spend": Spending}
SAID_ONCE = re.compile(r" ?Repeatable\.|, or (its|the) first 8 characters")
INTRODUCTION = """`make docs` writes this page from the code, as `--help` is written. Put `assay` before each command.
A flag that ends in `...` may be repeated, and an id may be cut to its first 8 characters."""


def reference():
    root = root_command()
    parts = ["# Commands", INTRODUCTION]
    for title, group in SHARED.items():
        parts += [f"## {title}", _list(one for one in root.commands["resume"].params if one.name in _names(group))]
    for word, command in root.commands.items():
        parts += _section(word, command)
    return "\n\n".join(filter(None, parts)) + "\n"


def _section(title, group):
    """A command, or a group of them. What several in a group take is explained once, before them."""
    commands = dict(leaves(group, title))
    uses = Counter(_item(one) for command in commands.values() for one in _own(command))
    shared = [item for item, count in uses.items() if count > 1]
    parts = [f"## {title}", "\n".join(shared)] if len(commands) > 1 else []
    level = "###" if parts else "##"
    for name, command in commands.items():
        arguments = [_usage(one) for one in _own(command) if not _flags(one)]
        summary = inspect.cleandoc(command.help).split() + ["[Spends](#commands-that-spend)."] * _spends(command)
        if borrowed := [f"`{_flags(one)[0]}`" for one in _own(command) if _flags(one) and _item(one) in shared]:
            summary.append(f"Takes {', '.join(borrowed)}.")
        own = _list(one for one in _own(command) if _item(one) not in shared)
        parts += [f"{level} `{' '.join([name, *arguments])}`", " ".join(summary), own]
    return parts


def leaves(command, name):
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, f"{name} {word}")


def _names(group):
    return {field.name for field in dataclasses.fields(group)} - {"context"}


def _spends(command):
    return _names(Spending) <= {one.name for one in command.params}


def _own(command):
    shared = _names(Common) | (_names(Spending) if _spends(command) else set())
    return [one for one in command.params if one.name not in shared and not getattr(one, "hidden", False)]


def _list(parameters):
    return "\n".join(map(_item, parameters))


def _item(parameter):
    return f"- `{_usage(parameter)}` {_meaning(parameter)}".rstrip()


def _flags(parameter):
    return [flag for flag in parameter.opts + parameter.secondary_opts if flag.startswith("-")]


def _usage(parameter):
    kind = parameter.type_descriptor.annotation
    value = (
        parameter.metavar or "|".join(get_args(kind) if get_origin(kind) is Literal else ()) or parameter.name.upper()
    )
    flags = _flags(parameter)
    return "/".join(flags) + ("" if parameter.is_flag else f" {value}" + "..." * parameter.multiple) if flags else value


def _meaning(parameter):
    default = parameter.default
    stated = f"By default {default}." if default and not isinstance(default, bool) and not parameter.required else ""
    meaning = SAID_ONCE.sub("", " ".join(filter(None, [parameter.help, stated])))
    return re.sub("By default,? ", "Default: ", meaning).replace("<", "&lt;").strip()


def python_reference():
    parts = ["# Python API", "`make docs` writes this page. Only these names are public; `help()` says more of each."]
    top = import_module("assay")
    for package in PACKAGES:
        module = import_module(package)
        public = {name: getattr(module, name) for name in sorted(module.__all__)}
        above = [name for name in public if module is not top and getattr(top, name, None) is public[name]]
        entries = "\n".join(_entry(name, value) for name, value in public.items() if name not in above)
        also = f"It also has {', '.join(f'`{name}`' for name in above)}, as [above](#assay)." * bool(above)
        parts += [f"## {package}", entries, also]
    return "\n\n".join(filter(None, parts)) + "\n"


def _entry(name, value):
    lines = [f"- `{name}{_parameters(value)}` {_first_sentence(value)}"]
    for member_name in vars(value) if name in WITH_METHODS else ():
        method = getattr(value, member_name, None)
        if not member_name.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
            awaited = "await " * inspect.iscoroutinefunction(method)
            lines.append(f"  - `{awaited}.{member_name}{_parameters(method)}` {_first_sentence(method)}")
    return "\n".join(line.rstrip() for line in lines)


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException | Enum)):
        return ""
    if inspect.isclass(value) and issubclass(value, FunctionModel):  # It is made from a function, not from its fields.
        value = value.__init__
    elif inspect.isclass(value) and issubclass(value, BaseModel):
        fields = sorted(value.model_fields.items(), key=lambda field: not field[1].is_required())
        keywords_only = ["*"] * bool(fields and value.__init__ is BaseModel.__init__)
        return f"({', '.join([*keywords_only, *(name + '=…' * (not one.is_required()) for name, one in fields)])})"
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    own = (one for one in inspect.signature(value).parameters.values() if one.name != "self" and one.name[0] != "_")
    return f"({', '.join(stars.get(one.kind, '') + one.name + '=…' * (one.default is not one.empty) for one in own)})"


def _first_sentence(value):
    text = value.__doc__ or ""
    is_generated = text.startswith(f"{getattr(value, '__name__', '')}(")  # As a dataclass's is.
    return "" if is_generated else re.split(r"(?<=\.) ", " ".join(text.split()))[0]


PAGES = {"commands.md": reference, "python.md": python_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(__file__).parents[2] / "docs" / page).write_text(write(), encoding="utf-8")
