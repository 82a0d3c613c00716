"""A Word file, by way of HTML, so that every format is cleaned by the same rules.

Tracked changes are read as accepted. Comments, pictures, text boxes, headers and footers are left out.
"""

import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape, unescape
from itertools import groupby
from typing import Any

from assay import limits
from assay.errors import UsageError
from assay.files.documents.document import Block, Document
from assay.files.documents.html import read_fragment
from assay.files.documents.word_styles import Paragraph, Styles, is_on, local_name

_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_NOT_TEXT = {"del", "moveFrom", "drawing", "pict", "object", "AlternateContent", "pPr", "sdtPr"}
_CHARACTERS = {"tab": " ", "br": "<br>", "cr": "<br>", "noBreakHyphen": "-"}
_GENERATED = {"Table of Contents", "Cover Pages"}
# Word's "Strict Open XML" has the same elements as its usual format, under other addresses.
_STRICT, _USUAL = (
    re.compile(rb'="http://purl\.oclc\.org/ooxml/(\w+)/'),
    rb'="http://schemas.openxmlformats.org/\1/2006/',
)


def read_word(data: bytes, origin: str) -> Document:
    import docx
    from docx.oxml import parse_xml

    if data.startswith(_OLD_OR_LOCKED):
        raise UsageError(f"{origin} needs a password, or is in Word's old format. Save it as a plain .docx.")
    try:
        file = docx.Document(_text_parts(data, origin))
        related = {link.reltype.rpartition("/")[2]: link for link in file.part.rels.values() if not link.is_external}
        parts = {
            name: parse_xml(related[name].target_part.blob)
            for name in ("styles", "numbering", "footnotes", "endnotes")
            if name in related
        }
        styles = Styles(parts.get("styles"), parts.get("numbering"))
        paragraphs = list(_paragraphs(file.element.body, styles))
        notes = [note for kind in ("footnotes", "endnotes") for note in _notes(parts.get(kind, ()), kind, styles)]
        named = file.core_properties.title
    except UsageError:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        raise UsageError(f"{origin} is not a readable Word file: {str(error).rstrip('.')}.") from error
    title = next((_plain(paragraph.html) for paragraph in paragraphs if paragraph.kind == "title"), None)
    document = read_fragment("".join(_html(paragraphs, under_a_title=bool(title))), title)
    return replace(document, title=document.title or named or None, back_matter=tuple(notes))


def _text_parts(data: bytes, origin: str) -> io.BytesIO:
    """The archive with all but its XML emptied. No size that it declares is believed."""
    room, tags, repacked = limits.UNPACKED_BYTES, 0, io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(repacked, "w") as copy:
        for member in {member.filename: member for member in archive.infolist()}.values():
            content = b""
            if member.filename.endswith((".xml", ".rels")):
                if member.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                    raise ValueError("it is compressed in a way that Word never uses")
                with archive.open(member) as part:
                    content = part.read(room + 1)
            room, tags = room - len(content), tags + content.count(b"<")
            if room < 0:
                raise UsageError(f"{origin} unpacks to more than the limit of {limits.UNPACKED_BYTES // 10**6} MB.")
            if tags > limits.WORD_TAGS:
                raise UsageError(f"{origin} has more XML tags than the limit of {limits.WORD_TAGS:,}.")
            copy.writestr(member.filename, _STRICT.sub(_USUAL, content))
    return repacked


def _paragraphs(container: Any, styles: Styles) -> Iterator[Paragraph]:
    for element in container:
        name = local_name(element)
        if name == "p":
            if (html := _inline(element, styles)).strip():
                yield styles.paragraph(element, html)
        elif name == "tbl":
            yield from _table(element, styles)
        elif name not in _NOT_TEXT and not _is_generated(element):
            yield from _paragraphs(element, styles)


def _is_generated(element: Any) -> bool:
    gallery = element.find("{*}sdtPr/{*}docPartObj/{*}docPartGallery")
    return gallery is not None and not _GENERATED.isdisjoint(gallery.values())


def _table(table: Any, styles: Styles) -> Iterator[Paragraph]:
    rows = [[list(_paragraphs(cell, styles)) for cell in row.findall("{*}tc")] for row in table.findall("{*}tr")]
    if all(len(row) == 1 for row in rows):  # A frame around prose.
        yield from (paragraph for [cell] in rows for paragraph in cell)
        return
    cells = ("".join(f"<th>{' '.join(paragraph.html for paragraph in cell)}</th>" for cell in row) for row in rows)
    yield Paragraph("table", "".join(f"<tr>{row}</tr>" for row in cells))


def _inline(paragraph: Any, styles: Styles) -> str:
    """Word splits text into runs wherever it was edited, so neighbours that look alike are joined."""
    html = ""
    for tags, runs in groupby(_runs(paragraph, styles), key=lambda run: run[0]):
        text = "".join(text for _, text in runs)
        for tag in tags:
            text = f"<{tag}>{text}</{tag}>"
        html += text
    return unicodedata.normalize("NFC", html)


def _runs(parent: Any, styles: Styles) -> Iterator[tuple[tuple[str, ...], str]]:
    for element in parent:
        name = local_name(element)
        if name == "oMath":
            yield (), escape(f"${''.join(element.itertext('{*}t', with_tail=False))}$")
        elif name == "r":
            text = "".join(map(_characters, element))
            if text and not is_on(element.find("{*}rPr/{*}vanish")):
                yield styles.emphasis(element), text
        elif name not in _NOT_TEXT:
            yield from _runs(element, styles)


def _characters(element: Any) -> str:
    if local_name(element) == "t":
        return escape(element.text or "")
    return " " if {"page", "column"} & {*element.values()} else _CHARACTERS.get(local_name(element), "")


def _html(paragraphs: list[Paragraph], *, under_a_title: bool) -> Iterator[str]:
    shift = under_a_title and any(one.kind == "heading" and one.level == 1 for one in paragraphs)
    for kind, run in groupby(paragraphs, key=lambda paragraph: paragraph.kind):
        if kind == "item":
            yield from _list(run)
        elif kind == "code":
            yield "<pre>" + "\n".join(one.html.replace("<br>", "\n") for one in run) + "</pre>"
        elif kind == "quote":
            yield f"<blockquote>{''.join(f'<p>{one.html}</p>' for one in run)}</blockquote>"
        elif kind == "heading":
            yield from ("<h{0}>{1}</h{0}>".format(min(one.level + shift, 6), one.html) for one in run)
        elif kind in {"p", "table"}:
            yield from (f"<{kind}>{one.html}</{kind}>" for one in run)


def _list(items: Iterable[Paragraph]) -> Iterator[str]:
    opened: list[Paragraph] = []
    for item in items:
        while opened and _ends_the_list_of(opened[-1], item):
            yield "</li></ol>" if opened.pop().numbered else "</li></ul>"
        if opened and opened[-1].level == item.level:
            yield "</li>"
        else:
            opened.append(item)
            yield f'<ol start="{item.number}">' if item.numbered else "<ul>"
        yield f"<li>{item.html}"
    yield from ("</li></ol>" if item.numbered else "</li></ul>" for item in reversed(opened))


def _ends_the_list_of(first: Paragraph, item: Paragraph) -> bool:
    return item.level < first.level or (item.level == first.level and item.numbered != first.numbered)


def _notes(part: Iterable[Any], kind: str, styles: Styles) -> Iterator[Block]:
    texts = (_plain(" ".join(paragraph.html for paragraph in _paragraphs(note, styles))) for note in part)
    if notes := list(filter(None, texts)):
        yield Block(kind.capitalize(), 2)
        yield from (Block(f"({number}) {note}") for number, note in enumerate(notes, 1))


def _plain(html: str) -> str:
    return " ".join(unescape(re.sub("<[^>]*>", "", html.replace("<br>", " "))).split())
