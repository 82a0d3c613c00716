"""A page in the terminal, or in the file that was asked for."""

from pathlib import Path

from assay.files import write_text
from assay.publishing.page import Page
from assay.publishing.writing import renderer_for
from assay.views.output import Output, percent


def show_page(output: Output, page: Page, file: Path | None = None) -> None:
    if file:
        write_text(file, renderer_for(file)(page))
        output.say(f"Wrote {file}.")
        return
    for section in () if output.json else page.sections:
        output.say(f"\n{section.title}", "bold")
        if section.rows:
            output.table(section.header, section.rows, "  ")
        for note in section.notes:
            output.say(f"  {note}", "dim" if section.rows else None)


def share_range(interval: tuple[float, float] | None, *, signed: bool = False) -> str:
    return " to ".join(percent(end, signed=signed) for end in interval) if interval else "–"


def number(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form)
