"""Finds the headings that are set only by size or weight in a page saved by a word processor, as in a Word file."""

import re
from collections import Counter
from collections.abc import Mapping

from lxml.html import HtmlElement

from assay.files.documents.blocks import HEADINGS, plain_text
from assay.files.documents.word_headings import Paragraph, heading_levels

# On other pages, large or bold lines are as often teasers and advertisements. Google Docs names no generator.
_BY_A_WORD_PROCESSOR = (
    "//meta[@name='generator' or @name='Generator'][contains(@content, 'Office') or contains(@content, 'ft Word')]"
    "|//body[contains(@class, 'doc-content')]"
)
_DEFAULT_POINTS = 12


def mark_headings(page: HtmlElement, title: str | None) -> None:
    if not page.xpath(_BY_A_WORD_PROCESSOR):
        return
    classes = dict(re.findall(r"\.([\w-]+)\s*\{([^{}]*)\}", "".join(page.xpath("//style/text()"))))
    elements = (one for one in page.iter("p", *HEADINGS) if not one.xpath("ancestor::li|ancestor::tr[*[2]]"))
    paragraphs = [_paragraph(element, classes) for element in elements if plain_text(element)]
    for one, level in heading_levels(paragraphs, title, has_title=False):
        one.element.tag = f"h{level or 1}"


def _paragraph(element: HtmlElement, classes: Mapping[str, str]) -> Paragraph:
    sizes, bold = Counter[float](), True
    for text in element.xpath(".//text()[normalize-space()]"):
        parent = text.getparent().getparent() if text.is_tail else text.getparent()
        css = ";".join(_css(owner, classes) for owner in (parent, *parent.iterancestors()))  # The nearest comes first.
        size, weight = (
            re.search(r"(?<!-)font-size: ?(\d+(\.\d+)?)pt", css),
            re.search(r"(?<!-)font-weight: ?(\w+)", css),
        )
        sizes[float(size[1]) if size else _DEFAULT_POINTS] += len(text)
        bold &= bool(weight and weight[1] in {"bold", "700"})
    usual_size, level = max(sizes, key=sizes.__getitem__), HEADINGS.get(str(element.tag), 0)
    return Paragraph(element, plain_text(element), "", level, usual_size, bold, "MsoList" in element.get("class", ""))


def _css(element: HtmlElement, classes: Mapping[str, str]) -> str:
    rules = [element.get("style", ""), *(classes.get(name, "") for name in element.classes)]
    return ";".join([*rules, "font-weight:bold" if element.tag in {"b", "strong"} else ""])
