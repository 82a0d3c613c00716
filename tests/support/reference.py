"""docs/commands.md, from the commands themselves."""

import dataclasses
import inspect
from typing import Literal, get_args, get_origin

from assay.cli.app import root_command
from assay.cli.options import Common, Spending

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


if __name__ == "__main__":
    print(reference(), end="")
