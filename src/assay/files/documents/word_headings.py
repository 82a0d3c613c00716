"""Finds the headings of a Word file that have no built-in heading style: by their outline level, or by their type."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lxml import etree

from assay.files.documents.document import COMPLEX_SCRIPT, LARGER
from assay.text import count_words

TITLE_STYLE = "FoundTitle"

_DEFAULT_HALF_POINTS = 20
_MOSTLY = 0.75
_MOST_WORDS_IF_BOLD = 12
_MOST_WORDS_IF_LARGER = 25
_PARAGRAPHS_UP_TO_A_TITLE = 5
_ENDS_LIKE_PROSE = tuple('.,;…”"。，」।')


@dataclass(frozen=True)
class Paragraph:
    element: Any
    text: str
    style: str
    level: int
    """In the outline, or 0."""
    size: float
    bold: bool
    listed: bool


class _Styles:
    """A property is set on the text itself, or in its style, or in a style that this is based on, or by default."""

    def __init__(self, styles: Any, w: str) -> None:
        self._w = w
        self._by_id = {style.get(f"{w}styleId"): style for style in styles.iterfind(f"{w}style")}
        normal = styles.find(f"{w}style[@{w}type='paragraph'][@{w}default]")
        self._normal = None if normal is None else normal.get(f"{w}styleId")
        self._defaults = styles.findall(f"{w}docDefaults/{w}rPrDefault")

    def paragraph(self, element: Any) -> Paragraph:
        styles = list(self._lineage(self._value([element], "pPr/pStyle") or self._normal))
        sizes, bold = Counter[float](), True
        for run in element.iter(f"{self._w}r"):
            if text := _text(run).strip():
                owners = [run, *self._lineage(self._value([run], "rPr/rStyle")), *styles, *self._defaults]
                script = "Cs" if COMPLEX_SCRIPT.search(text) else ""  # Such text has a size and weight of its own.
                size = self._value(owners, f"rPr/sz{script}") or self._value(owners, "rPr/sz") or ""
                sizes[int(size) if size.isdecimal() else _DEFAULT_HALF_POINTS] += len(text)
                bold &= self._is_on(owners, f"rPr/b{script}", "rPr/b") and not self._is_on([run], "rPr/i")
        names = [(self._value([style], "name") or "").lower() for style in styles]
        levels = (int(name[-1]) for name in names if re.fullmatch(r"heading \d", name))
        outline = self._value([element, *styles], "pPr/outlineLvl") or ""  # From 0, with 9 for ordinary text.
        is_short = count_words(whole := _text(element).strip()) <= _MOST_WORDS_IF_LARGER
        level = next(levels, (int(outline) + 1) % 10 if outline.isdecimal() and is_short else 0)
        listed = self._value([element, *styles], "pPr/numPr/numId") not in {None, "0"}
        usual_size = max(sizes, key=sizes.__getitem__, default=0)
        return Paragraph(element, whole, "".join(names[:1]), level, usual_size, bold, listed)

    def _lineage(self, style_id: str | None) -> Iterator[Any]:
        seen = set()
        while style_id in self._by_id and style_id not in seen:
            seen.add(style_id)
            yield (style := self._by_id[style_id])
            style_id = self._value([style], "basedOn")

    def _value(self, owners: Sequence[Any], path: str) -> str | None:
        path = "/".join(self._w + step for step in path.split("/"))
        found = (owner.find(path) for owner in owners)
        return next((one.get(f"{self._w}val", "on") for one in found if one is not None), None)

    def _is_on(self, owners: Sequence[Any], *paths: str) -> bool:
        return next(filter(None, (self._value(owners, path) for path in paths)), "off") not in {"0", "false", "off"}


def mark_headings(document: Any, styles: Any, other_styles: Collection[str], title_in_properties: str | None) -> None:
    """Gives them the styles that mammoth goes by. Paragraphs in `other_styles`, such as captions, are left alone."""
    w = f"{{{etree.QName(document).namespace}}}"
    # A table of one column is a frame around prose.
    elements = document.xpath("//w:p[not(ancestor::w:tr[w:tc[2]])]", namespaces={"w": w.strip("{}")})
    written = [one for one in map(_Styles(styles, w).paragraph, elements) if one.text]
    paragraphs = [one for one in written if one.style not in other_styles]
    has_title = any(one.style == "title" for one in written)
    for one, level in heading_levels(paragraphs, title_in_properties, has_title=has_title):
        _set_style(one.element, f"Heading{level}" if level else TITLE_STYLE, w)


def heading_levels(
    paragraphs: Sequence[Paragraph], named: str | None, *, has_title: bool
) -> Iterator[tuple[Paragraph, int]]:
    """The headings, and at level 0 the title. `named` is the title in the file's properties."""
    outlined, set_apart = [one for one in paragraphs if one.level], list(_set_apart(paragraphs))
    if not has_title and (title := _title(paragraphs, set_apart, named)):
        set_apart.remove(title)
        yield title, 0
    # A size that no outlined heading has lies one level below the next larger one.
    levels, level = {one.size: one.level for one in outlined}, 1
    for size in sorted({one.size for one in outlined + set_apart}, reverse=True):
        level = levels.setdefault(size, level + 1)
    for one in outlined + set_apart:
        yield one, min(one.level or levels[one.size], 6)


def _set_apart(paragraphs: Sequence[Paragraph]) -> Iterator[Paragraph]:
    """Short lines in larger or bolder type than the ordinary text."""
    sizes = Counter[float]()
    for one in paragraphs:
        sizes[one.size] += 0 if one.level else len(one.text)
    size = max(sizes, key=sizes.__getitem__, default=0)
    bold = sum(len(one.text) for one in paragraphs if one.bold and not one.level) > _MOSTLY * sizes.total()
    for at, one in enumerate(paragraphs):
        is_in_a_list = one.listed and sum(near.listed for near in paragraphs[max(at - 1, 0) : at + 2]) > 1
        is_bolder = one.bold > bold and not is_in_a_list and not one.text.endswith((":", "!", "！"))
        most_words = _MOST_WORDS_IF_LARGER if one.size > LARGER * size else _MOST_WORDS_IF_BOLD if is_bolder else 0
        if not one.level and not one.text.endswith(_ENDS_LIKE_PROSE) and 0 < count_words(one.text) <= most_words:
            yield one


def _title(paragraphs: Sequence[Paragraph], set_apart: Sequence[Paragraph], named: str | None) -> Paragraph | None:
    """A heading near the start that is larger than any other, or else one that opens the file."""
    opening = [one for one in paragraphs[:_PARAGRAPHS_UP_TO_A_TITLE] if one in set_apart]
    if not (largest := max(opening, key=lambda one: one.size, default=None)):
        return None
    others = [one.size for one in [*set_apart, *(one for one in paragraphs if one.level)] if one is not largest]
    stands_out = bool(others) and largest.size > max(others)
    return largest if stands_out or (largest is paragraphs[0] and (named or largest.text) == largest.text) else None


def _text(element: Any) -> str:
    return "".join(element.itertext("{*}t", with_tail=False))


def _set_style(paragraph: Any, style_id: str, w: str) -> None:
    properties = paragraph.find(f"{w}pPr")
    properties = etree.SubElement(paragraph, f"{w}pPr") if properties is None else properties
    etree.strip_elements(properties, f"{w}pStyle")
    etree.SubElement(properties, f"{w}pStyle", {f"{w}val": style_id})
