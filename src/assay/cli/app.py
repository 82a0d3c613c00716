"""The tree of commands."""

import shlex
from collections.abc import Callable, Collection, Mapping
from copy import copy
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from assay.cli import database, evals, forks, iterate, journal, project, record, research, serving, study, versus
from assay.cli.options import OrderedCommand, grouped
from assay.errors import UsageError
from assay.text import joined

Commands = Mapping[str, Callable[..., int | None]]


def _with(group: typer.Typer, commands: Commands) -> typer.Typer:
    for name, command in commands.items():
        first_sentence = (command.__doc__ or "").partition("\n")[0].partition(". ")[0].rstrip(".")
        group.command(name, cls=OrderedCommand, short_help=f"{first_sentence}.")(grouped(command))
    return group


def _group(parent: typer.Typer, name: str, commands: Commands, summary: str) -> typer.Typer:
    group = _with(typer.Typer(help=summary, no_args_is_help=True), commands)
    parent.add_typer(group, name=name)
    return group


def _named(*commands: Callable[..., int | None]) -> Commands:
    return {command.__name__.replace("_", "-"): command for command in commands}


_OVERVIEW = {
    "Start here": {
        "init": "Make this folder a project; --samples adds data to try.",
        "eval": "Compare prompts, models or programs on your data.",
        "ui": "Read results and traces in a browser.",
        "doctor": "Check the settings, the database and the keys.",
    },
    "Understand and improve": {
        "runs": "List runs, newest first.",
        "trace": "Show every request and reply of a run.",
        "fork": "Edit a recorded request, and send it again.",
        "iterate": "Search for a better prompt, and confirm the gain.",
        "adopt": "Take a fix that iterate found into the project.",
        "resume": "Carry a run on from where it stopped.",
        "study": "Run a planned experiment, from question to findings.",
    },
    "Other tasks": {
        "versus": "Have models continue essays, and judge them blind.",
        "research": "Answer a question from sources, within a budget.",
        "record": "Record the model calls of any program.",
    },
    "Set up": {
        "live-check": "Try a real model for a few cents.",
        "mcp": "Serve the commands to a coding assistant.",
        "skills": "Install skills for a coding assistant.",
        "db": "Back up, restore or move the store.",
    },
}


class _Overview(TyperGroup):
    """Lists the commands by what they are for, with a newcomer's first."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """A command that was given without its group, such as `assay run`, is pointed to the groups that have it."""
        groups = (name for summaries in _OVERVIEW.values() for name in summaries)
        if args[0] not in self.commands and (meant := [name for name in groups if args[0] in _commands_in(self, name)]):
            example = shlex.join([meant[0], *args, *([] if args[1:] else ["--help"])])
            raise UsageError(f"No such command '{args[0]}'. It belongs to {joined(meant)}, as in: assay {example}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, summaries in _OVERVIEW.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(10), summary) for name, summary in summaries.items()])


def _commands_in(root: TyperGroup, name: str) -> Collection[str]:
    return getattr(root.commands[name], "commands", ())


app = typer.Typer(
    cls=_Overview,
    help="A lab for LLM workflows: find which is better, by how much, and at what cost.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
_with(app, _named(project.init, project.doctor, project.live_check, journal.runs, journal.trace, journal.resume))
_with(app, _named(iterate.iterate, iterate.adopt, record.record, serving.ui, serving.mcp))
_group(app, "eval", evals.COMMANDS, "Run any workflow on any data, score it, and say which candidate is better.")
_group(app, "versus", versus.COMMANDS, "Have models continue essays, and judge them blind against the originals.")
_group(app, "fork", forks.COMMANDS, "Edit a recorded exchange, send it again, and run on from there.")
_research = _group(
    app, "research", research.COMMANDS, "Answer a question within a budget, in a graph that runs deepen."
)
_group(_research, "workspace", research.WORKSPACE_COMMANDS, "List, create and choose workspaces.")
_group(app, "study", study.COMMANDS, "From a research question to findings.")
_group(app, "db", database.COMMANDS, "Back up the store, restore it, or move it to PostgreSQL.")
_group(app, "skills", {"install": serving.install_skills}, "Skills for coding assistants.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"assay {version('assay')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...


@cache
def root_command(only: str = "") -> Any:
    """Building every command is a tenth of start-up, so `only` may name the one command or group to build."""
    part = copy(app)
    part.registered_commands = [command for command in app.registered_commands if command.name == only]
    part.registered_groups = [group for group in app.registered_groups if group.name == only]
    is_enough = (part.registered_commands or part.registered_groups) and only != "mcp"  # That one serves all the rest.
    return typer.main.get_command(part if is_enough else app)
