"""Reads a Word file. mammoth converts it to HTML, so that every format is cleaned by the same rules.

Tracked changes are read as accepted. Comments, pictures, text boxes, headers and footers are left out.
"""

import io
import unicodedata
import zipfile
from dataclasses import replace
from typing import Any

import lxml.html
from lxml import etree

from assay import limits
from assay.files.documents.blocks import HEADINGS, plain_text
from assay.files.documents.document import UNPACKS_TO_TOO_MUCH, Block, Document, Unreadable, as_markdown, check_limit
from assay.files.documents.html import parse_html, read_fragment
from assay.files.documents.word_headings import TITLE_STYLE, mark_headings

_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
# Beside mammoth's own. Built-in styles have English names in the file, whatever language Word shows them in.
_PARAGRAPH_STYLES = {
    "title": "header:fresh",
    **dict.fromkeys(("subtitle", "author", "date", "caption", "toc heading"), "!"),
    **{f"toc {level}": "!" for level in range(1, 10)},
    **dict.fromkeys(("quote", "intense quote", "quotations", "block text"), "blockquote > p:fresh"),
    **dict.fromkeys(("source code", "html preformatted", "preformatted text"), r"pre:separator('\n')"),
    "list bullet 2": "ul|ol > li > ul > li:fresh",
}
_STYLE_MAP = "\n".join(
    [
        *(f"p[style-name='{name}'] => {html}" for name, html in _PARAGRAPH_STYLES.items()),
        f"p.{TITLE_STYLE} => header:fresh",
        "r[style-name='Emphasis'] => em",
        "r[style-name='Verbatim Char'] => code",
        "br[type='page'] => br",
    ]
)
_NOT_TEXT = (
    "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false')]]|//w:drawing|//w:pict|//w:object|//w:vMerge"
    "|//w:sdt[w:sdtPr//w:docPartGallery[@w:val='Table of Contents' or @w:val='Cover Pages']]"
)


def read_word(data: bytes) -> Document:
    import mammoth

    if data.startswith(_OLD_OR_LOCKED):
        raise Unreadable("needs a password, or is in Word's old format. Save it as a plain .docx")
    try:
        parts = _xml_parts(data)
        named = parts["docProps/core.xml"].findtext("{*}title") if "docProps/core.xml" in parts else None
        html = mammoth.convert_to_html(_for_mammoth(parts, named), style_map=_STYLE_MAP).value
    except Unreadable:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        raise Unreadable(f"is not a readable Word file: {str(error).rstrip('.')}") from error
    document = _document(parse_html(unicodedata.normalize("NFC", html).replace("\u2011", "-")))
    whole_text = f"{named or ''}\n{document.title or ''}\n{as_markdown(document.blocks)}"
    return replace(document, title=document.title or named or None, whole_text=whole_text)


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


def _for_mammoth(parts: dict[str, Any], title_in_properties: str | None) -> io.BytesIO:
    """The file without what is not its text, with its headings marked, and with equations as text."""
    styles = parts.get("word/styles.xml", etree.Element("styles"))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            if part.tag.endswith(("}document", "notes")):
                w = str(etree.QName(part).namespace)
                for element in part.xpath(_NOT_TEXT, namespaces={"w": w}):
                    element.getparent().remove(element)
                etree.strip_tags(part, "{*}oMathPara", "{*}fldSimple")
                for equation in list(part.iter("{*}oMath")):
                    text = "".join(equation.itertext("{*}t", with_tail=False))
                    equation.clear()
                    equation.tag = f"{{{w}}}r"
                    etree.SubElement(equation, f"{{{w}}}t").text = f"${text}$"
            if part.tag.endswith("}document"):
                mark_headings(part, styles, _PARAGRAPH_STYLES, title_in_properties)
            archive.writestr(name, etree.tostring(part))
    return file


def _document(page: lxml.html.HtmlElement) -> Document:
    notes = [block for kind in ("footnote", "endnote") for block in _take_notes(page, kind)]
    title = next(filter(None, map(plain_text, page.iter("header"))), None)
    etree.strip_elements(page, "header", with_tail=False)
    if title and page.find(".//h1") is not None:
        for heading in list(page.iter(*HEADINGS)):
            heading.tag = f"h{min(HEADINGS[str(heading.tag)] + 1, 6)}"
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
