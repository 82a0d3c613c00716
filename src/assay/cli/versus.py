"""`assay versus …`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from assay.cli.options import Choosing, Common, Spending
from assay.errors import UsageError

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Markdown, text or HTML files, folders, URLs or feeds.")]
Source = Annotated[str, Option(metavar="NAME", help="The first part of each essay's id.")]
Models = Annotated[
    list[str],
    Option("--model", "-m", metavar="MODEL", help="opus, sonnet, haiku, local or <provider>/<model>. Repeatable."),
]
Orch = Annotated[str | None, Option(metavar="WORKFLOW", help="draft_and_edit, or your own as my_flow.py:Class.")]
Budget = Annotated[
    int | None, Option(min=1, metavar="N", help="The workflow's budget. For draft_and_edit: rounds, by default 4.")
]
Knobs = Annotated[
    list[str] | None, Option("--workflow-arg", metavar="KEY=VALUE", help="Set a knob of the workflow. Repeatable.")
]
Replicates = Annotated[int, Option(min=1, metavar="N", help="Independent samples of each continuation.")]
Dimensions = Annotated[
    list[str] | None,
    Option(
        "--dimension",
        metavar="NAME",
        help="general_quality (the default), grounding, would_recommend, or your rubrics/NAME.md. Repeatable.",
    ),
]
VsHuman = Annotated[bool, Option("--vs-human", help="Only pairs that include the original.")]
Logprobs = Annotated[
    bool | None,
    Option("--logprobs/--no-logprobs", help="Read the preference from log-probabilities. The default for local."),
]
Workspace = Annotated[
    str | None, Option(metavar="NAME", help="The workspace of a workflow's runs: versus, or default.")
]
Persist = Annotated[bool, Option("--persist", help="Do not stage a workflow's runs.")]


def add(common: Common, paths: Paths, source: Source = "local") -> int:
    """Import essays, without their footnotes, navigation or acknowledgements."""
    from assay import versus
    from assay.cli.views.versus import import_document, show_import

    result = versus.add(common.open_lab(), paths, source=source)
    show_import(common.output, result)
    common.output.document(import_document(result))
    return 2 if result.errors else 0


def essays(
    common: Common,
    essay: Annotated[str | None, Argument(metavar="[ID]", help="Print this essay as it was imported.")] = None,
) -> None:
    """List the essays, or print one."""
    from assay.cli.views.versus import show_essay, show_essays
    from assay.versus.essays import all_essays, choose

    lab = common.open_lab()
    if essay is None:
        show_essays(common.output, all_essays(lab))
    else:
        show_essay(common.output, *choose(lab, [essay], include_stale=True))


def complete(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    models: Models,
    orch: Orch = None,
    budget: Budget = None,
    knobs: Knobs = None,
    replicates: Replicates = 1,
    workspace: Workspace = None,
    persist: Persist = False,
) -> int:
    """Have models continue each opening, in one call or through a workflow."""
    from assay.cli.batches import Stage, spend
    from assay.versus import completion_jobs, workflows

    if orch is None:
        _refuse({"--budget": budget, "--workspace": workspace, "--persist": persist}, "needs --orch WORKFLOW")
    lab = common.open_lab()
    writers = workflows.writers(lab, models, orch, _knobs(knobs, budget=budget))
    jobs = completion_jobs(
        lab, writers, replicates=replicates, workspace=workspace or "versus", persist=persist, **choosing.arguments
    )
    outcome = spend(lab, common, spending, [Stage("completion", lambda: jobs)])
    if any(result.done for result in outcome.results):
        common.output.say("Next: assay versus judge --model MODEL", "dim")
    common.output.document(outcome.document())
    return outcome.exit_code


def judge(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    models: Models,
    variant: Annotated[str, Option(metavar="JUDGE", help="blind, or your own as my_judge.py:Class.")] = "blind",
    dimensions: Dimensions = None,
    contestants: Annotated[
        str | None, Option(metavar="A,B,…", help="Only pairs with both sides among these source ids.")
    ] = None,
    vs_human: VsHuman = False,
    logprobs: Logprobs = None,
    budget: Budget = None,
    knobs: Knobs = None,
    workspace: Workspace = None,
    persist: Persist = False,
) -> int:
    """Judge every pair blind, in both orders."""
    from assay.cli.batches import Stage, spend
    from assay.versus import judgment_jobs, workflows

    _refuse(
        {"--workspace": workspace, "--persist": persist},
        f"does not apply to the {variant} judge, which reads no workspace",
    )
    lab = common.open_lab()
    judges = workflows.judges(lab, models, variant, _knobs(knobs, budget=budget, logprobs=logprobs))
    named = [name.strip() for name in (contestants or "").split(",") if name.strip()]
    jobs = judgment_jobs(
        lab, judges, dimensions=dimensions or (), contestants=named, vs_human=vs_human, **choosing.arguments
    )
    if not jobs:
        common.output.say("[note] There is no pair to judge. Only complete continuations of current essays are paired.")
    outcome = spend(lab, common, spending, [Stage("pair", lambda: jobs)])
    if any(result.done for result in outcome.results):
        common.output.say("Next: assay versus report", "dim")
    common.output.document(outcome.document())
    return outcome.exit_code


def report(common: Common, choosing: Choosing) -> None:
    """Win rates with their intervals, by contestant and judge."""
    from assay import versus
    from assay.cli.views.versus import show_report

    lab = common.open_lab()
    show_report(common.output, versus.report(lab, **choosing.arguments))
    if versus.status(lab).stale:
        common.output.warn("Some results are stale, and were left out. See `assay versus status`.")


def run(
    common: Common,
    spending: Spending,
    paths: Paths,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help="A writer. Repeatable. By default, local.")
    ] = None,
    judge_models: Annotated[
        list[str] | None, Option("--judge", metavar="MODEL", help="A judge. Repeatable. By default, the first --model.")
    ] = None,
    orch: Annotated[
        str | None, Option(metavar="WORKFLOW", help="Enter this workflow too, beside each model's single call.")
    ] = None,
    budget: Budget = None,
    knobs: Knobs = None,
    dimensions: Dimensions = None,
    replicates: Replicates = 1,
    prefix_labels: Annotated[
        list[str] | None, Option("--prefix-label", metavar="LABEL", help="Where essays are cut. Repeatable.")
    ] = None,
    vs_human: VsHuman = False,
    logprobs: Logprobs = None,
    source: Source = "local",
) -> int:
    """Add, complete, judge and report, in one go and under one cap."""
    from assay import versus
    from assay.cli.batches import Stage, spend
    from assay.cli.views.versus import import_document, show_import, show_next_steps, show_report
    from assay.versus import workflows
    from assay.versus.contest import Contest

    if orch is None:
        _refuse({"--budget": budget, "--workflow-arg": knobs}, "needs --orch WORKFLOW")
    lab, output, models = common.open_lab(), common.output, models or ["local"]
    writers = workflows.writers(lab, models) + (
        workflows.writers(lab, models, orch, _knobs(knobs, budget=budget)) if orch else []
    )
    judges = workflows.judges(lab, judge_models or models[:1], knobs=_knobs(None, logprobs=logprobs))
    imported = versus.add(lab, paths, source=source, dry_run=spending.dry_run)
    show_import(output, imported)
    if imported.errors:
        raise UsageError("Some essays could not be read, so nothing was sent.")
    contest = Contest(
        lab,
        imported.active(),
        writers,
        judges,
        prefix_labels=prefix_labels or (),
        dimensions=dimensions or (),
        replicates=replicates,
        vs_human=vs_human,
    )
    stages = [
        Stage("completion", contest.completion_jobs),
        Stage("pair", contest.judgment_jobs, contest.expected_judgment_jobs),
    ]
    outcome = spend(lab, common, spending, stages)

    figures = None if spending.dry_run else contest.report()
    if figures and figures.contestants and not (common.json or outcome.interrupted):
        show_report(output, figures)
        show_next_steps(output, lab.project.root)
    output.document(outcome.document() | {"import": import_document(imported), "report": figures})
    return outcome.exit_code


def status(common: Common) -> int:
    """Say whether any results refer to old essay text. Exits with 2 if they do."""
    from assay import versus
    from assay.cli.views.versus import show_status

    found = versus.status(common.open_lab())
    show_status(common.output, found)
    common.output.document(found)
    return 2 if found.stale else 0


def export(
    common: Common,
    what: Annotated[
        Literal["texts", "judgments"],
        Argument(help="Continuations with their originals, or one row for each order judged."),
    ],
    form: Annotated[
        Literal["json", "jsonl", "csv"] | None,
        Option("--format", help="By default the output file's suffix, or else json."),
    ] = None,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write here, and not to stdout.")
    ] = None,
    include_stale: Annotated[
        bool, Option("--include-stale", help="Every stored row, also those that no longer count.")
    ] = False,
) -> None:
    """Write texts or judgments as JSON, JSON Lines or CSV."""
    from assay.files import write_text
    from assay.versus.exporting import Format, export_judgments, export_texts, serialise

    by_suffix = file.suffix[1:].lower() if file else None
    chosen = Format(form or next((one for one in Format if one == by_suffix), Format.JSON))
    if common.json and file is None and chosen is not Format.JSON:
        raise UsageError(f"--json prints JSON, so --format {chosen} needs --output FILE.")
    rows = {"texts": export_texts, "judgments": export_judgments}[what](common.open_lab(), include_stale=include_stale)
    if file is None:
        common.output.data(serialise(rows, chosen))
        return
    # Without the mark, Excel reads UTF-8 as the local code page.
    write_text(file, "\ufeff" * (chosen is Format.CSV) + serialise(rows, chosen))
    common.output.say(f"Wrote {len(rows):,} rows to {file}.")
    common.output.document({"path": str(file), "rows": len(rows)})


COMMANDS = (run, add, essays, complete, judge, report, status, export)


def _knobs(assignments: list[str] | None, **flags: Any) -> dict[str, str]:
    from assay.engine.workflow import parse_knobs

    return parse_knobs(
        [*(assignments or ()), *(f"{knob}={value}" for knob, value in flags.items() if value is not None)]
    )


def _refuse(flags: dict[str, Any], reason: str) -> None:
    for flag, value in flags.items():
        if value:
            raise UsageError(f"{flag} {reason}.")
