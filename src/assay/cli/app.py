"""The tree of commands."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from assay.cli import experiments, forks, journal, project, research, versus
from assay.cli.options import grouped

app = typer.Typer(
    help="A lab for LLM workflows: run them, compare them blind, and never pay for a call twice.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for command in (project.init, project.doctor, journal.runs, journal.trace, journal.resume):
    app.command()(grouped(command))

versus_app = typer.Typer(
    help="Have models continue essays, and judge them blind against the originals.", no_args_is_help=True
)
for versus_command in (
    *(versus.run, versus.add, versus.essays, versus.complete, versus.judge, experiments.fan_out),
    *(versus.report, experiments.calibrate, versus.status, versus.export),
):
    versus_app.command()(grouped(versus_command))
app.add_typer(versus_app, name="versus")

fork_app = typer.Typer(help="Edit a recorded exchange, send it again, and run on from there.", no_args_is_help=True)
for name, fork_command in forks.COMMANDS.items():
    fork_app.command(name)(grouped(fork_command))
app.add_typer(fork_app, name="fork")

research_app = typer.Typer(
    help="Answer a question within a budget, in a graph that later runs deepen.", no_args_is_help=True
)
for name, research_command in research.COMMANDS.items():
    research_app.command(name)(grouped(research_command))
workspace_app = typer.Typer(help="List, create and choose workspaces.", no_args_is_help=True)
for name, workspace_command in research.WORKSPACE_COMMANDS.items():
    workspace_app.command(name)(grouped(workspace_command))
research_app.add_typer(workspace_app, name="workspace")
app.add_typer(research_app, name="research")

if find_spec("assay.cli.iterate"):
    for name, iterate_command in import_module("assay.cli.iterate").COMMANDS.items():
        app.command(name)(grouped(iterate_command))

if find_spec("assay.cli.study"):
    study_app = typer.Typer(help="From a research question to findings.", no_args_is_help=True)
    for name, study_command in import_module("assay.cli.study").COMMANDS.items():
        study_app.command(name)(grouped(study_command))
    app.add_typer(study_app, name="study")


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
def root_command() -> Any:
    return typer.main.get_command(app)
