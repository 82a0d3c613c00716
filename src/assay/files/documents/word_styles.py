"""What a Word paragraph or run is meant as, going by its own properties and those of its styles."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["p", "title", "heading", "item", "quote", "code", "table", "furniture"]

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# Built-in styles have English names in the file, whatever language Word shows them in.
_KINDS: dict[str, Kind] = {
    "title": "title",
    "subtitle|author|date|toc.*|table of figures|.*caption": "furniture",
    "(intense )?quote|block text|quotations": "quote",
    "source code|html preformatted|preformatted text": "code",
}
_BODY_TEXT_OUTLINE = 9
_DEEPEST_STYLE = 20
_BOLD_LINE = re.compile(r"<b>(\S+ ){0,11}\S*[^\s.,;:!…”\"<>]\s*</b>\s*")


@dataclass(frozen=True)
class Paragraph:
    kind: Kind
    html: str
    level: int = 0
    number: int | None = None
    """Of an item in a numbered list."""

    @property
    def numbered(self) -> bool:
        return self.number is not None


class Styles:
    def __init__(self, styles: Any, numbering: Any) -> None:
        self._styles = _by("styleId", styles, "style")
        shapes = _by("abstractNumId", numbering, "abstractNum")
        self._lists = {
            name: _by("ilvl", shapes.get(_value(one, "abstractNumId") or ""), "lvl")
            for name, one in _by("numId", numbering, "num").items()
        }
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)

    def paragraph(self, element: Any, html: str) -> Paragraph:
        chain = [element, *self._inherited(_value(element, "pPr/pStyle"))]
        names = [(_value(style, "name") or "").lower() for style in chain[1:]]
        for name in names:
            if heading := re.fullmatch(r"heading (\d)", name):
                return Paragraph("heading", html, int(heading[1]))
            if kind := next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, name)), None):
                return Paragraph(kind, html)
        if (outline := int(_first(chain, "pPr/outlineLvl") or _BODY_TEXT_OUTLINE)) < _BODY_TEXT_OUTLINE:
            return Paragraph("heading", html, outline + 1)
        if (list_id := _first(chain, "pPr/numPr/numId") or "") in self._lists:
            # "List Bullet 2" is the first level of a list of its own, but is drawn as a second level.
            nested = re.fullmatch(r"list \w+ (\d)", names[0]) if names else None
            level = int(_first(chain, "pPr/numPr/ilvl") or 0)
            return self._item(html, list_id, level, depth=level or (int(nested[1]) - 1 if nested else 0))
        if _BOLD_LINE.fullmatch(html) and html.count("<b>") == 1:  # How many people make a heading.
            return Paragraph("heading", html, 2)
        return Paragraph("p", html)

    def emphasis(self, run: Any) -> tuple[str, ...]:
        chain = [run, *self._inherited(_value(run, "rPr/rStyle"))]
        tags = [tag for tag in "ib" if is_on(_nearest(chain, f"rPr/{tag}"))]
        if _first(chain, "rPr/vertAlign") == "superscript":
            tags.insert(0, "sup")
        if _first(chain, "name") in {"Verbatim Char", "HTML Code"}:
            tags.insert(0, "code")
        return tuple(tags)

    def _item(self, html: str, list_id: str, level: int, depth: int) -> Paragraph:
        shape = self._lists[list_id].get(str(level))
        if shape is None or _value(shape, "numFmt") in {"bullet", "none"}:
            return Paragraph("item", html, depth)
        counts = self._counts[list_id]
        number = counts.get(level, int(_value(shape, "start") or 1) - 1) + 1
        self._counts[list_id] = {outer: count for outer, count in counts.items() if outer < level} | {level: number}
        return Paragraph("item", html, depth, number)

    def _inherited(self, style_id: str | None) -> Iterator[Any]:
        for _ in range(_DEEPEST_STYLE):
            if (style := self._styles.get(style_id or "")) is None:
                return
            yield style
            style_id = _value(style, "basedOn")


def local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def is_on(switch: Any) -> bool:
    return switch is not None and switch.get(f"{_WORD}val") not in {"0", "false", "off"}


def _by(attribute: str, parent: Any, tag: str) -> dict[str, Any]:
    return {} if parent is None else {child.get(_WORD + attribute): child for child in parent.findall(_WORD + tag)}


def _nearest(chain: list[Any], path: str) -> Any:
    qualified = _WORD + path.replace("/", f"/{_WORD}")
    return next((found for holder in chain if (found := holder.find(qualified)) is not None), None)


def _first(chain: list[Any], path: str) -> str | None:
    found = _nearest(chain, path)
    return None if found is None else str(found.get(f"{_WORD}val"))


def _value(element: Any, path: str) -> str | None:
    return _first([element], path)
