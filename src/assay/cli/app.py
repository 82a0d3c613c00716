"""The tree of commands."""

import shlex
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from assay.cli import database, evals, forks, iterate, journal, project, record, research, serving, study, versus
from assay.cli.options import OrderedCommand, grouped
from assay.errors import UsageError
from assay.text import joined

Command = Callable[..., int | None]
Entry = tuple[Command | Mapping[str, Command], str]
"""A command or a group of commands, and what it is for."""

_BY_HEADING: dict[str, dict[str, Entry]] = {
    "Start here": {
        "init": (project.init, "Make this folder a project; --samples adds data to try."),
        "eval": (evals.COMMANDS, "Compare prompts, models or programs on your data."),
        "ui": (serving.ui, "Read results and traces in a browser."),
        "doctor": (project.doctor, "Check the settings, the database and the keys."),
    },
    "Understand and improve": {
        "runs": (journal.runs, "List runs, newest first."),
        "trace": (journal.trace, "Show every request and reply of a run."),
        "fork": (forks.COMMANDS, "Edit a recorded request, and send it again."),
        "iterate": (iterate.iterate, "Search for a better prompt, and confirm the gain."),
        "adopt": (iterate.adopt, "Take a fix that iterate found into the project."),
        "resume": (journal.resume, "Carry a run on from where it stopped."),
        "study": (study.COMMANDS, "Run a planned experiment, from question to findings."),
    },
    "Other tasks": {
        "versus": (versus.COMMANDS, "Have models continue essays, and judge them blind."),
        "research": (research.COMMANDS, "Answer a question from sources, within a budget."),
        "record": (record.record, "Record the model calls of any program."),
    },
    "Set up": {
        "live-check": (project.live_check, "Try a real model for a few cents."),
        "mcp": (serving.mcp, "Serve the commands to a coding assistant."),
        "skills": ({"install": serving.install_skills}, "Install skills for a coding assistant."),
        "db": (database.COMMANDS, "Back up, restore or move the store."),
    },
}
_ENTRIES = {name: entry for entries in _BY_HEADING.values() for name, entry in entries.items()}


class _Root(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """A command that was given without its group, such as `assay run`, is pointed to the groups that have it."""
        groups = [name for name, (inner, _) in _ENTRIES.items() if not callable(inner) and args[0] in inner]
        if groups and args[0] not in _ENTRIES:
            example = shlex.join([groups[0], *args, *([] if args[1:] else ["--help"])])
            raise UsageError(f"No such command '{args[0]}'. It belongs to {joined(groups)}, as in: assay {example}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, entries in _BY_HEADING.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(10), summary) for name, (_, summary) in entries.items()])


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"assay {version('assay')}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...


def _add(parent: typer.Typer, name: str, command: Command | Mapping[str, Command], summary: str = "") -> None:
    if callable(command):
        first_sentence = (command.__doc__ or "").partition("\n")[0].partition(". ")[0].rstrip(".")
        parent.command(name, cls=OrderedCommand, short_help=f"{first_sentence}.")(grouped(command))
        return
    parent.add_typer(group := typer.Typer(help=summary, no_args_is_help=True), name=name)
    for word, inner in command.items():
        _add(group, word, inner)
    if command is research.COMMANDS:
        _add(group, "workspace", research.WORKSPACE_COMMANDS, "List, create and choose workspaces.")


@cache
def root_command(only: str = "") -> Any:
    """Building every command is a tenth of start-up, so `only` may name the one command or group to build."""
    app = typer.Typer(
        cls=_Root,
        callback=_root_options,
        help="A lab for LLM workflows: find which is better, by how much, and at what cost.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    is_enough = only in _ENTRIES and only != "mcp"  # That one serves all the rest.
    for name in [only] if is_enough else _ENTRIES:
        _add(app, name, *_ENTRIES[name])
    return typer.main.get_command(app)
