"""The `assay versus` commands that only read."""

from typing import Annotated, Literal

from typer import Argument, Option

from assay.cli.exports import ExportFile, ExportFormat, write_export
from assay.cli.options import Choosing, Common
from assay.cli.versus_options import ReportFile


def essays(
    common: Common,
    essay: Annotated[str | None, Argument(metavar="[ID]", help="Print this essay as it was imported.")] = None,
) -> None:
    """List the essays, or print one."""
    from assay.versus.essays import all_essays, choose
    from assay.views.versus import show_essay, show_essays

    lab = common.open_lab()
    if essay is None:
        show_essays(common.output, all_essays(lab))
    else:
        show_essay(common.output, *choose(lab, [essay], include_stale=True))


def report(
    common: Common,
    choosing: Choosing,
    baseline: Annotated[
        str | None,
        Option(metavar="CONTESTANT", help="Compare the others with this one. By default, the last baseline variant."),
    ] = None,
    file: ReportFile = None,
) -> None:
    """Win rates, ratings, differences from a baseline, and how far the judges can be believed."""
    from assay import versus
    from assay.views.formats import show_page
    from assay.views.report import report_page

    lab = common.open_lab()
    figures = versus.report(lab, baseline=baseline, **choosing.arguments)
    show_page(common.output, report_page(figures), file)
    common.output.document(figures)
    if versus.status(lab).stale:
        common.output.warn("Some results are stale, and were left out. See `assay versus status`.")


def status(common: Common) -> int:
    """Say whether any results refer to old essay text. Exits with 2 if they do."""
    from assay import versus
    from assay.views.versus import show_status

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
    form: ExportFormat = None,
    file: ExportFile = None,
    include_stale: Annotated[
        bool, Option("--include-stale", help="Every stored row, also those that no longer count.")
    ] = False,
) -> None:
    """Write texts or judgments as JSON, JSON Lines or CSV."""
    from assay.versus.exporting import export_judgments, export_texts

    rows_of = {"texts": export_texts, "judgments": export_judgments}[what]
    write_export(common, form, file, lambda _: rows_of(common.open_lab(), include_stale=include_stale))
