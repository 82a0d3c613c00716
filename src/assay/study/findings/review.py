"""Checking the figures that a findings file's tables quote against the data, whoever wrote them.

A figure is placed by the names in its row and column, and then by the headings above. One that these
do not tie to a single cell and outcome is counted as unplaced, and never guessed at.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

from assay.study.design import Cell, Measure
from assay.study.figures import SUFFIXES, readable
from assay.study.findings.document import FindingsFile, regions_in
from assay.study.findings.effects import Effect
from assay.study.findings.overview import UNRANKED
from assay.study.results import StudyResults
from assay.study.source import PipelineFault

_LARGE_SHIFT = 1 / 3
_AMBIGUOUS_TERMS = re.compile(
    r"Complexity Peak|McCabe peak|Spitzen-Komplexität|Code-(?:Gesamt)?volumen|LoC-Größe", re.IGNORECASE
)

Statistic = Literal["mean", "std", "n"]

_NUMBER = re.compile(
    r"[\s*_(\\$~≈🏆]*(?P<whole>-?[1-9]\d{0,2}(?:[, \u202f]\d{3})+|-?\d+)(?:[.,](?P<part>\d+))?(?:e(?P<power>[+-]\d\d))?"
    r"(?:\s*/\s*(?P<of>[1-9]\d*))?\s*(?P<unit>%|[kM]\b|min\b|s\b)?(?![\w-])"
)
_THEN_SPREAD = re.compile(r"[\s*_()🏆,]*(?:±|σ\s*[=≈]?)")
_WORD = re.compile(r"[\w@/=.-]*\w")
_UNITS = {**SUFFIXES, "min": 60}
_SPREAD = {"σ", "std", "sd"}
_STATISTICS = {"mean", "n", *_SPREAD}
_NOT_A_MEAN = {"Δ", "delta", "min", "max", "median", "range", "ratio", "interval", "vs", "per"}


@dataclass(frozen=True)
class QuotedFigure:
    line: int
    text: str
    cell: Cell
    outcome: Measure
    statistic: Statistic
    value: float
    rounding: float

    @property
    def is_stable(self) -> bool:
        """It was given as the mean of a full cell."""
        return self.statistic == "mean" and UNRANKED not in self.text


@dataclass(frozen=True)
class LargeShift:
    """A figure that is far from the one that its full cell had."""

    cell: Cell
    message: str
    faults: list[PipelineFault]


@dataclass(frozen=True)
class OwnTables:
    """The check of the tables that assay did not write."""

    stale: list[str]
    checked: int
    unplaced: int


def shifts(file: FindingsFile, results: StudyResults) -> list[LargeShift]:
    """The Overview that assay last wrote is the record of what was stable. Before there is one, any table is."""
    found = {}
    for quote in filter(None, quotes_in(file.overview.text if file.overview else file.text, results)):
        if quote.is_stable and (figure := results.figures(quote.outcome).get(quote.cell)):
            noise = 2 * (figure.std or 0) / math.sqrt(figure.n)
            large = _LARGE_SHIFT * max(abs(figure.mean), abs(quote.value))
            if abs(figure.mean - quote.value) > max(noise, large, quote.rounding):
                was, now = (readable(value, quote.outcome) for value in (quote.value, figure.mean))
                message = f"{quote.outcome.name} in {quote.cell.label} went from {was} to {now}."
                found[quote.cell, quote.outcome.name] = LargeShift(quote.cell, message, results.faults[quote.cell])
    return list(found.values())


def own_tables(file: FindingsFile, results: StudyResults) -> OwnTables:
    text = file.text
    for region in reversed(regions_in(text)):  # Blanked, so that the other lines keep their numbers.
        start, end = region.span
        text = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
    quotes = list(quotes_in(text, results))
    placed = list(filter(None, quotes))
    stale = [complaint for quote in placed if (complaint := _complaint(quote, results))]
    return OwnTables(stale, len(placed), len(quotes) - len(placed))


def hypotheses_tabled(markdown: str, results: StudyResults, effects: Iterable[Effect]) -> set[object]:
    """A finding of the user's own covers a hypothesis if its tables give the outcome for all the cells."""
    tabled = {
        (quote.outcome, quote.cell) for quote in quotes_in(markdown, results) if quote and quote.statistic == "mean"
    }
    hypotheses = (effect.hypothesis for effect in effects)
    return {one.key for one in hypotheses if all((one.outcome, cell) in tabled for cell in one.cells)}


def style_notes(file: FindingsFile) -> Iterator[str]:
    for name, part in file.findings.items():
        if not re.fullmatch(rf"## {re.escape(name)} — [^·✅⚠🚫❌]+", part.heading):
            yield f"The heading of {name} should read `## {name} — title`, with an em dash and no status."
    for term in dict.fromkeys(_AMBIGUOUS_TERMS.findall(file.text)):
        yield f"'{term}' could mean several outcomes. Use the glossary's term, or the outcome's id in backticks."


def _complaint(quote: QuotedFigure, results: StudyResults) -> str | None:
    figure = results.figures(quote.outcome).get(quote.cell)
    truth: float | None = getattr(figure, quote.statistic, None)
    if truth is not None and abs(truth - quote.value) <= quote.rounding:
        return None
    what = {"mean": "", "std": "σ of ", "n": "n of "}[quote.statistic] + f"{quote.outcome.name} in {quote.cell.label}"
    actual = "no value" if truth is None else truth if quote.statistic == "n" else readable(truth, quote.outcome)
    return f"Line {quote.line} gives {quote.text} for {what}, and the data give {actual}."


def quotes_in(markdown: str, results: StudyResults) -> Iterator[QuotedFigure | None]:
    """None for each figure that cannot be placed."""
    for line, headings, header, row in _table_rows(markdown):
        labels = " ".join(text for text in row if not _NUMBER.match(text))
        for column, text in zip(header, row, strict=True):
            if not (number := _NUMBER.match(text)):
                continue
            if not (place := _place(labels, column, headings, results)):
                yield None
                continue
            cell, outcome, statistic = place
            sign = _THEN_SPREAD.match(text, number.end()) if statistic == "mean" else None
            spread = sign and _NUMBER.match(text, sign.end())
            yield QuotedFigure(
                line, text, *place, *_value(number, Measure("n") if statistic == "n" else outcome, like=spread)
            )
            if spread:
                yield QuotedFigure(line, text, cell, outcome, "std", *_value(spread, outcome, like=number))


def _table_rows(markdown: str) -> Iterator[tuple[int, list[str], list[str], list[str]]]:
    """Each with its line, the headings above it from the nearest outward, and its header."""
    headings: dict[str, str] = {}
    header: list[str] = []
    tokens = MarkdownIt().enable("table").parse(markdown)
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            headings = {tag: text for tag, text in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[at + 1].content
        elif token.type == "tr_open" and token.map:
            end = next(index for index in range(at, len(tokens)) if tokens[index].type == "tr_close")
            row = [cell.content for cell in tokens[at:end] if cell.type == "inline"]
            if tokens[at - 1].type == "thead_open":
                header = row
            else:
                yield token.map[0] + 1, [*reversed(headings.values())], header, row


def _place(
    row: str, column: str, headings: Sequence[str], results: StudyResults
) -> tuple[Cell, Measure, Statistic] | None:
    label, every = f"{row} {column}", results.study.cells
    words = set(_WORD.findall(label))
    cells = _narrowed(every, label)
    outcomes = _outcomes_in(label, results)
    # In a pivot of one outcome a heading names it, and both sides hold only levels or statistics.
    sides = ((set(_WORD.findall(side.lower())), _narrowed(every, side)) for side in (row, column))
    if not outcomes and all(own <= _STATISTICS or narrowed != every for own, narrowed in sides):
        outcomes = next(filter(None, (_outcomes_in(heading, results) for heading in headings)), [])
    for heading in headings:
        cells = _narrowed(cells, heading) or cells
    if len(cells) != 1 or len(outcomes) != 1 or words & _NOT_A_MEAN:
        return None
    if any(_WORD.findall(side.lower()) == ["n"] for side in (row, column)):
        return cells[0], outcomes[0], "n"
    is_spread = words & _SPREAD and "mean" not in label.lower() and "±" not in label
    return cells[0], outcomes[0], "std" if is_spread else "mean"


def _outcomes_in(text: str, results: StudyResults) -> list[Measure]:
    """By id or else by term. An id that is also a plain word counts only if the study lists it."""
    words, glossary = _WORD.findall(text), results.source.glossary
    by_id = [one for name, one in glossary.items() if name in words and ("_" in name or name in results.study.outcomes)]
    by_term = {one.term: one for one in glossary.values() if one.term and one.term.lower() in text.lower()}
    return by_id or list(by_term.values())


def _narrowed(cells: list[Cell], text: str) -> list[Cell]:
    """Those that fit each level which the text names: in full, or by a start such as v6.1 that fits no other."""
    words = _WORD.findall(text)
    for dimension in dict.fromkeys(key for cell in cells for key in cell.factors):
        names = {cell.name(dimension) for cell in cells}
        named = {n for n in names if f"{dimension}={n}" in words or (n in words and not n.isdigit())}
        named = named or {n for n in names for word in words if n.startswith(f"{word}-") and re.search(r"\d", word)}
        if len(named) == 1:
            cells = [cell for cell in cells if cell.name(dimension) in named]
    return cells


def _value(number: re.Match[str], outcome: Measure, like: re.Match[str] | None = None) -> tuple[float, float]:
    """The value, and how far from it the truth may be. In `44.4 ± 0.6 M`, the two share their unit."""
    part, unit = number["part"] or "", number["unit"] or (like and like["unit"]) or ""
    value = float(re.sub(r"[^\d-]", "", number["whole"]) + f".{part}")
    if number["of"]:
        return (value / int(number["of"]), 1e-9) if outcome.kind != "number" else (value, 0.5 * 10 ** -len(part))
    in_percent = outcome.kind != "number" and (unit == "%" or value > 1)
    scale = 0.01 if in_percent else _UNITS.get(unit, 1) * 10.0 ** int(number["power"] or 0)
    # A figure copied from summary.md has been rounded twice.
    return value * scale, 0.55 * scale * 10 ** -len(part)
