"""From lines on printed pages back to an essay: no running heads or page numbers, and paragraphs made whole."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from assay.files.documents.document import Block, Document

_EDGE_LINES = 2
_FULL_LINE = 0.8
_LARGER = 1.12
_SMALLER = 0.93
_WIDE_GAP = 1.3
_MOST_WORDS_IN_A_HEADING = 25
_PAGE_NUMBER = re.compile(r"[-–—\[( ]*([Pp]age )?(\d{1,3}|[ivx]{1,6})( ?(of|/) ?\d+)?[-–—\]) ]*")
_CONTENTS_ENTRY = re.compile(r"(\. ?){5} ?(\d+|[ivx]+)$")
_BULLET = re.compile(r"^[•◦▪‣●\uf0b7] ?")
_NOTE_NUMBER = re.compile(r"\^?(\d{1,3})(?![\d%])[.)]? ?(?=\D)")
_SENTENCE_END = re.compile(r"""[.?!:。]["'”’)]*(\^\d+)?$""")


@dataclass(frozen=True)
class Line:
    text: str
    x: float
    y: float
    """From the bottom of the page."""
    size: float
    bold: bool


Page = Sequence[Line]


@dataclass(frozen=True)
class _Body:
    """How the ordinary text is set."""

    size: float
    leading: float
    characters: int
    bold: bool

    @classmethod
    def of(cls, pages: Sequence[Page]) -> "_Body":
        sizes = Counter[float]()
        for line in (line for page in pages for line in page):
            sizes[line.size] += len(line.text)
        [(size, _)] = sizes.most_common(1)
        pairs = (pair for page in pages for pair in pairwise(page) if pair[0].size == pair[1].size == size)
        gaps = sorted(above.y - below.y for above, below in pairs if above.y - below.y > size / 2)
        lengths = sorted(len(line.text) for page in pages for line in page if line.size == size)
        bold = sum(line.bold for page in pages for line in page) > len(lengths) / 2
        return cls(size, gaps[len(gaps) // 4] if gaps else 1.2 * size, lengths[len(lengths) * 3 // 4], bold)

    def is_larger(self, line: Line) -> bool:
        return line.size > _LARGER * self.size


def document_from(pages: Sequence[Page], title: str | None) -> Document:
    body = _Body.of(pages)
    parts = [_split_off_notes(page, body) for page in _without_margins(pages, body)]
    prose = [line for text, _ in parts for line in text if not _CONTENTS_ENTRY.search(line.text[-40:])]
    paragraphs = [lines for lines in _paragraphs(prose, body) if any(map(str.isalnum, _text(lines)))]
    if paragraphs:
        if title is None and _stands_out(paragraphs, body):
            title = _text(paragraphs[0])
        if title and _text(paragraphs[0]).casefold() == title.casefold():
            del paragraphs[0]
    sizes = _heading_sizes(paragraphs, body)
    levels = {size: min(level, 6) for level, size in enumerate(sorted(sizes, reverse=True), 2)}
    blocks = (Block(_text(lines), levels[lines[0].size] if _is_heading(lines, body) else 0) for lines in paragraphs)
    notes = _notes(line for _, small_print in parts for line in small_print)
    return Document(title, tuple(_with_lists_joined(blocks)), back_matter=tuple(notes))


def _without_margins(pages: Sequence[Page], body: _Body) -> Iterator[Page]:
    """A height at which the same words come back, page after page, is a margin, whatever it holds elsewhere."""
    edges = [[line for line in _edges(page, body) if not body.is_larger(line)] for page in pages]
    repeats = Counter(mark for edge in edges for mark in set(map(_mark, edge)))
    heights = Counter(height for edge in edges for height in {round(one.y) for one in edge if repeats[_mark(one)] > 1})
    margins = {height for height, count in heights.items() if count >= len(pages) / 3}
    for page, edge in zip(pages, edges, strict=True):
        furniture = {line for line in edge if round(line.y) in margins or _PAGE_NUMBER.fullmatch(line.text)}
        yield [line for line in page if line not in furniture]


def _edges(page: Page, body: _Body) -> Iterator[Line]:
    """The top and bottom lines, if a gap sets them apart from the rest."""
    upwards = sorted(page, key=lambda line: line.y)
    for inwards in (upwards, upwards[::-1]):
        steps = enumerate(pairwise(inwards[: _EDGE_LINES + 1]), 1)
        apart = [count for count, (one, next_in) in steps if abs(one.y - next_in.y) > _WIDE_GAP * body.leading]
        yield from inwards[: max(apart, default=len(page) == 1)]


def _mark(line: Line) -> tuple[int, str]:
    return round(line.y), re.sub(r"[\d\s]+", "", line.text)


def _split_off_notes(page: Page, body: _Body) -> tuple[Page, Page]:
    start = len(page)
    while start and page[start - 1].size < _SMALLER * body.size:
        start -= 1
    numbered = start and start < len(page) and _NOTE_NUMBER.match(page[start].text)
    if not numbered:
        return page, ()
    # Some fonts have raised digits of their own, which pass for ordinary ones.
    numbers = {note[1] for line in page[start:] if (note := _NOTE_NUMBER.match(line.text))}
    marker = re.compile(rf"(?<=[a-z][.,;?!”])(?=({'|'.join(numbers)})(\s|$))")
    return [replace(line, text=marker.sub("^", line.text)) for line in page[:start]], page[start:]


def _notes(lines: Iterable[Line]) -> Iterator[Block]:
    notes: list[list[Line]] = []
    for line in lines:
        if not notes or (_NOTE_NUMBER.match(line.text) and _SENTENCE_END.search(notes[-1][-1].text)):
            notes.append([])
        notes[-1].append(line)
    return (Block(_NOTE_NUMBER.sub(r"\1. ", _text(note), count=1)) for note in notes)


def _paragraphs(lines: Sequence[Line], body: _Body) -> Iterator[list[Line]]:
    paragraph = list(lines[:1])
    for above, line in pairwise(lines):
        if _begins_a_paragraph(above, line, body):
            yield paragraph
            paragraph = []
        paragraph.append(line)
    if paragraph:
        yield paragraph


def _begins_a_paragraph(above: Line, line: Line, body: _Body) -> bool:
    gap = above.y - line.y  # Negative at the top of a page or column.
    if body.is_larger(above) or body.is_larger(line):
        return above.size != line.size or not 0 <= gap < 2 * line.size
    if gap > _WIDE_GAP * body.leading or _BULLET.match(line.text):
        return True
    if line.text[0].islower() or above.text.endswith((",", "-")):
        return False
    indented = gap > 0 and line.x > above.x + body.size / 2 and not _BULLET.match(above.text)
    short = len(above.text) < _FULL_LINE * body.characters
    return short or bool(indented and _SENTENCE_END.search(above.text))


def _is_heading(lines: Sequence[Line], body: _Body) -> bool:
    bold_line = len(lines) == 1 and lines[0].bold > body.bold and not lines[0].text.endswith((".", ":"))
    is_set_apart = body.is_larger(lines[0]) or bold_line
    return is_set_apart and 0 < len(re.findall(r"\w{2,}", _text(lines))) <= _MOST_WORDS_IN_A_HEADING


def _heading_sizes(paragraphs: Iterable[Sequence[Line]], body: _Body) -> Counter[float]:
    return Counter(lines[0].size for lines in paragraphs if _is_heading(lines, body))


def _stands_out(paragraphs: Sequence[Sequence[Line]], body: _Body) -> bool:
    """Whether the first is a heading in a size of its own, and no smaller than headings usually are."""
    sizes, size = _heading_sizes(paragraphs, body), paragraphs[0][0].size
    return _is_heading(paragraphs[0], body) and sizes[size] == 1 and size >= sizes.most_common(1)[0][0]


def _text(lines: Iterable[Line]) -> str:
    text = "\n".join(line.text for line in lines)
    return _BULLET.sub("- ", re.sub(r"(?<=[a-z])[-\u00ad]\n(?=[a-z])", "", text).replace("\n", " "))


def _with_lists_joined(blocks: Iterable[Block]) -> Iterator[Block]:
    for is_list, group in groupby(blocks, key=lambda block: block.text.startswith("- ")):
        run = list(group)
        yield from [Block("\n".join(block.text for block in run))] if is_list else run
