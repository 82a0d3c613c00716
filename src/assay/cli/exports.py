"""The options of a command that exports rows, and what it does with them."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from assay.cli.options import Common
from assay.errors import UsageError
from assay.text import counted

if TYPE_CHECKING:
    from assay.evals.exports import RowFormat

ExportFormat = Annotated[
    Literal["json", "jsonl", "csv"] | None,
    Option("--format", help="By default the output file's suffix, or else json."),
]
ExportFile = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, and not to stdout.")]


def write_export(
    common: Common, form: str | None, file: Path | None, rows_for: Callable[["RowFormat"], list[dict[str, Any]]]
) -> None:
    from assay.evals.exports import RowFormat, serialise, write_rows

    chosen = RowFormat(form) if form else RowFormat.of(file)
    if common.json and file is None and chosen is not RowFormat.JSON:
        raise UsageError(f"--json prints JSON, so --format {chosen} needs --output FILE.")
    rows = rows_for(chosen)
    if file is None:
        common.output.data(serialise(rows, chosen))
        return
    write_rows(file, rows, chosen)
    common.output.say(f"Wrote {counted(len(rows), 'row')} to {file}.")
    common.output.document({"path": str(file), "rows": len(rows)})
