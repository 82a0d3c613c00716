"""Reads a Word file. mammoth converts it to HTML, so that every format is cleaned by the same rules.

Tracked changes are read as accepted. Comments, pictures, text boxes, headers and footers are left out.
"""

import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import lxml.html
from lxml import etree

from assay import limits
from assay.files.documents.blocks import HEADINGS, plain_text
from assay.files.documents.document import UNPACKS_TO_TOO_MUCH, Block, Document, Unreadable, as_markdown, check_limit
from assay.files.documents.html import parse_html, read_fragment

_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
# Built-in styles have English names in the file, whatever language Word shows them in.
_HTML_OF_STYLES = {
    r"heading ([1-6])": r"h\1:fresh",
    r"heading \d": "h6:fresh",
    "title": "header:fresh",
    "subtitle|author|date|toc.*|table of figures|.*caption": "!",
    "(intense )?quote|block text|quotations": "blockquote > p:fresh",
    "source code|html preformatted|preformatted text": r"pre:separator('\\n')",
    "list bullet [2-5]": "ul|ol > li > ul > li:fresh",
    "list number [2-5]": "ul|ol > li > ol > li:fresh",
    "verbatim char|html code": "code",
}
_IS_ON = "not(@w:val='0' or @w:val='false' or @w:val='off')"
_EMPHASIS = {"b": f"w:rPr/w:b[{_IS_ON}]", "i": f"w:rPr/w:i[{_IS_ON}]", "sup": "w:rPr/*[@w:val='superscript']"}
_NOT_TEXT = (
    f"//w:r[w:rPr/w:vanish[{_IS_ON}]]|//w:drawing|//w:pict|//w:object|//w:vMerge"
    "|//w:sdt[w:sdtPr//w:docPartGallery[@w:val='Table of Contents' or @w:val='Cover Pages']]"
)
_FIRST_NUMBER = (
    "string(w:abstractNum[@w:abstractNumId=../w:num[@w:numId=$list]/w:abstractNumId/@w:val]"
    "/w:lvl[@w:ilvl=$level]/w:start/@w:val)"
)
_BOLD_LINE = re.compile(r"(\S+ ){0,11}\S*[^\s.,;:!…”\"]")
_DEEPEST_STYLE = 20


def read_word(data: bytes) -> Document:
    if data.startswith(_OLD_OR_LOCKED):
        raise Unreadable("needs a password, or is in Word's old format. Save it as a plain .docx")
    try:
        parts = _xml_parts(data)
        html = _html(parts)
    except Unreadable:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        raise Unreadable(f"is not a readable Word file: {str(error).rstrip('.')}") from error
    document = _document(parse_html(unicodedata.normalize("NFC", html).replace("\u2011", "-")))
    named = parts["docProps/core.xml"].findtext("{*}title") if "docProps/core.xml" in parts else None
    title = document.title or named or None
    return replace(document, title=title, whole_text=f"{title or ''}\n{as_markdown(document.blocks)}")


def _xml_parts(data: bytes) -> dict[str, Any]:
    """The XML files in the archive, parsed. No size that it declares is believed."""
    parts, size, tags = {}, 0, 0
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in (member for member in archive.infolist() if member.filename.endswith((".xml", ".rels"))):
            if member.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise ValueError("it is compressed in a way that Word never uses")
            with archive.open(member) as part:
                content = part.read(limits.UNPACKED_BYTES - size + 1)
            size, tags = size + len(content), tags + content.count(b"<")
            check_limit(size, limits.UNPACKED_BYTES, UNPACKS_TO_TOO_MUCH)
            check_limit(tags, limits.WORD_TAGS, "has more XML tags than the limit of {limit}")
            if content and not member.filename.startswith("customXml/"):
                parts[member.filename] = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    return parts


def _html(parts: dict[str, Any]) -> str:
    import mammoth

    styles = _styles(parts)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            if part.tag.endswith(("}document", "notes")):
                w = f"{{{etree.QName(part).namespace}}}"
                _prepare(part, w)
                _bookmark_items(part, w, styles, parts.get("word/numbering.xml", part))
            archive.writestr(name, etree.tostring(part))
    return str(mammoth.convert_to_html(file, style_map="\n".join(_style_map(styles))).value)


def _find(element: Any, path: str, **values: str) -> Any:
    return element.xpath(path, namespaces={"w": etree.QName(element).namespace}, **values)


def _styles(parts: dict[str, Any]) -> dict[str, list[Any]]:
    """Each style by its id, followed by the styles that it is based on."""
    styles = {_find(one, "string(@w:styleId)"): one for part in parts.values() for one in part.findall("{*}style")}
    chains = {style_id: [style] for style_id, style in styles.items()}
    for chain in chains.values():
        while len(chain) < _DEEPEST_STYLE and (base := _find(chain[-1], "string(w:basedOn/@w:val)")) in styles:
            chain.append(styles[base])
    return chains


def _setting(chain: list[Any], path: str) -> str:
    return next((value for holder in chain if (value := _find(holder, f"string({path}/@w:val)"))), "")


def _style_map(styles: dict[str, list[Any]]) -> Iterator[str]:
    """Tells mammoth what each style means, which it does not infer from the style that it is based on."""
    for chain in styles.values():
        names = [_setting([style], "w:name").lower() for style in chain]
        if (outline := _setting(chain, "w:pPr/w:outlineLvl")) in set("012345678"):
            names.append(f"heading {int(outline) + 1}")
        found = ((re.fullmatch(pattern, name), html) for name in names for pattern, html in _HTML_OF_STYLES.items())
        html = next((match.expand(html) for match, html in found if match), "")
        kind = "r" if _find(chain[0], "@w:type='character'") else "p"
        if kind == "r" and not html:
            html = " > ".join(tag for tag, path in _EMPHASIS.items() if any(_find(style, path) for style in chain))
        if html:
            name = re.sub(r"['\\]", r"\\\g<0>", _setting(chain[:1], "w:name"))
            yield f"{kind}[style-name='{name}'] => {html}"


def _prepare(part: Any, w: str) -> None:
    """Removes what is not the text, and rewrites what mammoth would lose: equations, page breaks and outline levels."""
    for element in _find(part, _NOT_TEXT):
        element.getparent().remove(element)
    etree.strip_tags(part, "{*}oMathPara", "{*}fldSimple")
    for equation in list(part.iter("{*}oMath")):
        text = "".join(equation.itertext("{*}t", with_tail=False))
        equation.clear()
        equation.tag = f"{w}r"
        etree.SubElement(equation, f"{w}t").text = f"${text}$"
    for page_break in _find(part, "//w:br[@w:type='page' or @w:type='column']"):
        page_break.tag = f"{w}tab"
    for level in _find(part, "//w:outlineLvl[@w:val < 6]"):
        level.tag = f"{w}pStyle"
        level.set(f"{w}val", f"Heading{int(level.get(f'{w}val')) + 1}")


def _bookmark_items(part: Any, w: str, styles: dict[str, list[Any]], numbering: Any) -> None:
    """Gives each list item a bookmark with its number, since mammoth starts from 1 again after other text."""
    counts: dict[str, dict[int, int]] = {}
    for paragraph in _find(part, "//w:p[.//w:t]"):
        chain = [paragraph, *styles.get(_setting([paragraph], "w:pPr/w:pStyle"), ())]
        if list_id := _setting(chain, "w:pPr/w:numPr/w:numId"):
            level = int(_setting(chain, "w:pPr/w:numPr/w:ilvl") or 0)
            count = {outer: number for outer, number in counts.get(list_id, {}).items() if outer <= level}
            first = int(_find(numbering, _FIRST_NUMBER, list=list_id, level=str(level)) or 1)
            counts[list_id] = count | {level: count.get(level, first - 1) + 1}
            etree.SubElement(paragraph, f"{w}bookmarkStart", {f"{w}name": f"item:{counts[list_id][level]}"})


def _document(page: lxml.html.HtmlElement) -> Document:
    notes = [block for kind in ("footnote", "endnote") for block in _take_notes(page, kind)]
    title = next(filter(None, map(plain_text, page.iter("header"))), None)
    etree.strip_elements(page, "header", with_tail=False)
    if title and page.find(".//h1") is not None:
        for heading in list(page.iter(*HEADINGS)):
            heading.tag = f"h{min(HEADINGS[str(heading.tag)] + 1, 6)}"
    for paragraph in page.xpath(
        "//body/p[count(*[node()]) = 1 and strong[not(em)]]"
    ):  # How many people make a heading.
        if _BOLD_LINE.fullmatch(text := plain_text(paragraph)) and text == plain_text(paragraph.find("strong")):
            paragraph.tag = "h2"
    for number in page.xpath("//ol/li[1]/a[starts-with(@id, 'item:')]"):
        number.xpath("../..")[0].set("start", number.get("id").removeprefix("item:"))
    for cell in page.xpath("//table[.//tr[count(*) > 1]]//td"):  # A table of one column is a frame around prose.
        cell.tag = "th"
        for paragraph in cell:
            paragraph.tail = " "
    html = "".join(lxml.html.tostring(element, encoding="unicode") for element in page.xpath("body/*"))
    return replace(read_fragment(html, title), back_matter=tuple(notes))


def _take_notes(page: lxml.html.HtmlElement, kind: str) -> list[Block]:
    """Removes the footnotes or endnotes from the page, and returns them under a heading."""
    blocks = []
    for number, note in enumerate(page.xpath(f"//li[starts-with(@id, '{kind}-')]"), 1):
        blocks.append(Block(f"({number}) {' '.join(map(plain_text, note)).removesuffix('↑').strip()}"))
        note.drop_tree()
    return [Block(f"{kind.capitalize()}s", 2), *blocks] if blocks else []
