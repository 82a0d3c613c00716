"""Holding what a findings file says against the data."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from assay.study.design import Cell
from assay.study.findings.document import Document, regions_in
from assay.study.findings.effects import Effect
from assay.study.findings.quoted import Quote, quotes_in
from assay.study.results import Results
from assay.study.task import Fault
from assay.study.wording import readable

_LARGE_SHIFT = 1 / 3
_AMBIGUOUS_TERMS = re.compile(
    r"Complexity Peak|McCabe peak|Spitzen-Komplexität|Code-(?:Gesamt)?volumen|LoC-Größe", re.IGNORECASE
)


@dataclass(frozen=True)
class Surprise:
    """A figure that is far from the one that its full cell had."""

    cell: Cell
    message: str
    faults: list[Fault]


@dataclass(frozen=True)
class OwnTables:
    """The check of the tables that assay did not write."""

    stale: list[str]
    checked: int
    unplaced: int


def surprises(document: Document, results: Results) -> list[Surprise]:
    """The Overview that assay last wrote is the record of what was stable. Before there is one, any table is."""
    found = {}
    for quote in filter(None, quotes_in(document.overview.text if document.overview else document.text, results)):
        if quote.is_stable and (figure := results.figures(quote.outcome).get(quote.cell)):
            noise = 2 * (figure.std or 0) / math.sqrt(figure.n)
            large = _LARGE_SHIFT * max(abs(figure.mean), abs(quote.value))
            if abs(figure.mean - quote.value) > max(noise, large, quote.rounding):
                was, now = (readable(value, quote.outcome) for value in (quote.value, figure.mean))
                message = f"{quote.outcome.name} in {quote.cell.label} went from {was} to {now}."
                found[quote.cell, quote.outcome.name] = Surprise(quote.cell, message, results.faults[quote.cell])
    return list(found.values())


def own_tables(document: Document, results: Results) -> OwnTables:
    text = document.text
    for region in reversed(regions_in(text)):  # Blanked, so that the other lines keep their numbers.
        start, end = region.span
        text = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
    quotes = list(quotes_in(text, results))
    placed = list(filter(None, quotes))
    stale = [complaint for quote in placed if (complaint := _complaint(quote, results))]
    return OwnTables(stale, len(placed), len(quotes) - len(placed))


def questions_tabled(markdown: str, results: Results, effects: Iterable[Effect]) -> set[object]:
    """A finding of the user's own covers a question if its tables give the outcome for all the cells."""
    tabled = {
        (quote.outcome, quote.cell) for quote in quotes_in(markdown, results) if quote and quote.statistic == "mean"
    }
    questions = (effect.question for effect in effects)
    return {one.key for one in questions if all((one.outcome, cell) in tabled for cell in one.cells)}


def style_notes(document: Document) -> Iterator[str]:
    for name, section in document.findings.items():
        if not re.fullmatch(rf"## {re.escape(name)} — [^·✅⚠🚫❌]+", section.heading):
            yield f"The heading of {name} should read `## {name} — title`, with an em dash and no status."
    for term in dict.fromkeys(_AMBIGUOUS_TERMS.findall(document.text)):
        yield f"'{term}' could mean several outcomes. Use the glossary's term, or the outcome's id in backticks."


def _complaint(quote: Quote, results: Results) -> str | None:
    figure = results.figures(quote.outcome).get(quote.cell)
    truth: float | None = getattr(figure, quote.statistic, None)
    if truth is not None and abs(truth - quote.value) <= quote.rounding:
        return None
    what = {"mean": "", "std": "σ of ", "n": "n of "}[quote.statistic] + f"{quote.outcome.name} in {quote.cell.label}"
    actual = "no value" if truth is None else truth if quote.statistic == "n" else readable(truth, quote.outcome)
    return f"Line {quote.line} gives {quote.text} for {what}, and the data give {actual}."
