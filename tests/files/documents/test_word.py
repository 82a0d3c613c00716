import re
import zipfile
from pathlib import Path

import docx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Pt

from assay.errors import UsageError
from assay.files.documents.document import as_markdown
from assay.files.documents.sources import open_source

PROSE = "Every map leaves something out, and that is what makes it of use to anyone who has somewhere to go."
NAMESPACES = nsdecls("w", "m")
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


@pytest.fixture
def word():
    return docx.Document()


@pytest.fixture
def read(word, tmp_path):
    def read():
        word.save(tmp_path / "essay.docx")
        return open_source(tmp_path / "essay.docx").items[0].read()

    return read


def add_xml(word, xml):
    for element in list(parse_xml(f"<w:body {NAMESPACES}>{xml}</w:body>")):
        word.element.body.sectPr.addprevious(element)


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def test_styles_become_the_same_essay_as_markdown_would(word, read):
    word.sections[0].header.paragraphs[0].text = "Running head"
    for style, text in [
        ("Title", "Maps & <legends>"),
        ("Subtitle", "A subtitle"),
        ("Normal", "First, cafe\u0301."),
        ("Normal", ""),
        ("Heading 1", "A section"),
        ("List Number", "One"),
        ("List Bullet 2", "Inner"),
        ("List Number", "Two"),
        ("Heading 2", "Below it"),
        ("List Number", "Three"),
        ("List Bullet", "A point"),
        ("Quote", "Quoted."),
        ("Caption", "Figure 1"),
    ]:
        word.add_paragraph(text, style)
    for cell, text in zip(word.add_table(2, 2)._cells, "ab12", strict=True):
        cell.text = text
    document = read()
    assert (document.title, as_markdown(document.blocks)) == (
        "Maps & <legends>",
        "First, café.\n\n## A section\n\n1. One\n\n   - Inner\n2. Two\n\n### Below it\n\n1. Three\n\n- A point\n\n"
        "> Quoted.\n\n| a | b |\n| --- | --- |\n| 1 | 2 |",
    )


def test_the_text_is_what_word_shows_with_changes_accepted(word, read):
    add_xml(
        word,
        f"""<w:sdt><w:sdtPr><w:docPartObj><w:docPartGallery w:val="Table of Contents"/></w:docPartObj></w:sdtPr>
        <w:sdtContent><w:p>{run("The outline")}</w:p></w:sdtContent></w:sdt>
        <w:p>{run("Sp", "<w:i/>")}{run("lit ", "<w:i/>")}{run("plain ", '<w:b w:val="0"/>')}
        <w:del><w:r><w:delText>old </w:delText></w:r></w:del><w:ins>{run("new ")}</w:ins>
        <w:moveFrom>{run("moved ")}</w:moveFrom>{run("hidden ", "<w:vanish/>")}
        <w:r><w:instrText>HYPERLINK</w:instrText></w:r><w:hyperlink>{run("link ")}</w:hyperlink>
        <m:oMath><m:r><m:t>x=1</m:t></m:r></m:oMath>{run(".")}</w:p>
        <w:p>{run("Made bold by hand", "<w:b/>")}</w:p><w:p>{run("A bold sentence.", "<w:b/>")}</w:p>""",
    )
    assert as_markdown(read().blocks) == "*Split* plain new link $x=1$.\n\n## Made bold by hand\n\n**A bold sentence.**"


def test_footnotes_leave_the_essay_and_stay_for_research(word, read):
    notes = f"""<w:footnotes {NAMESPACES}><w:footnote w:id="0"><w:p><w:r><w:separator/></w:r></w:p></w:footnote>
        <w:footnote w:id="1"><w:p><w:r><w:footnoteRef/></w:r>{run(" The source.")}</w:p></w:footnote></w:footnotes>"""
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", notes.encode(), word.part.package)
    word.part.relate_to(part, f"{OFFICE}/footnotes")
    add_xml(word, f'<w:p>{run("A claim")}<w:r><w:footnoteReference w:id="1"/></w:r>{run(", and more.")}</w:p>')
    document = read()
    assert as_markdown(document.blocks) == "A claim, and more."
    assert as_markdown(document.back_matter) == "## Footnotes\n\n(1) The source."


def test_word_files_are_added_from_a_folder_without_their_lock_files(project, word):
    word.core_properties.title = "From its properties"
    word.add_paragraph("Some text.")
    word.save(project.write("essays/~$Essay.docx", "lock").with_name("My Essay.DOCX"))
    project.json("versus add essays")
    [essay] = project.json("versus essays")
    assert (essay["id"], essay["title"]) == ("local__my-essay", "From its properties")


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"", "not a readable Word"), (b"PK\x03\x04 cut", "not a readable Word"), (b"\xd0\xcf\x11\xe0", "password")],
)
def test_a_word_file_that_cannot_be_read_says_why(project, content, problem):
    with pytest.raises(UsageError, match=problem):
        open_source(project.write("essay.docx", content)).items[0].read()


def test_strict_open_xml_is_the_same_essay(word, read, tmp_path):
    word.add_heading("A section")
    word.add_paragraph("One", "List Number").add_run(" and only", "Emphasis")
    usual, strict = read(), tmp_path / "strict.docx"
    address = re.compile(rb"schemas\.openxmlformats\.org/(wordprocessingml|officeDocument)/2006")
    with zipfile.ZipFile(tmp_path / "essay.docx") as old, zipfile.ZipFile(strict, "w") as new:
        for name in old.namelist():
            new.writestr(name, address.sub(rb"purl.oclc.org/ooxml/\1", old.read(name)))
    assert open_source(strict).items[0].read().blocks == usual.blocks != ()


def test_a_title_in_bold_and_a_templates_own_style_of_heading(word, read):
    word.styles.add_style("Our Section", 1).base_style = word.styles["Heading 2"]
    word.add_paragraph().add_run("Rough maps").bold = True
    word.add_paragraph("A section", "Our Section")
    word.add_paragraph("Some text.")
    document = read()
    assert (document.title, as_markdown(document.blocks)) == ("Rough maps", "## A section\n\nSome text.")


def test_headings_set_by_size_in_libreoffice_rank_by_their_size():
    document = open_source(Path(__file__).parents[1] / "saved/libreoffice-sizes.docx").items[0].read()
    assert (document.title, [str(block) for block in document.blocks if block.heading_level]) == (
        "Rough maps",
        ["## What is left out", "### Distances", "## แผนที่"],
    )
    assert str(document.blocks[-1]) == "Less is more."


def test_a_size_or_weight_that_comes_from_a_style_makes_a_heading_below_the_styled_ones(word, read):
    word.styles.add_style("Big", 1).font.size = Pt(12.5)
    word.styles.add_style("Our Part", 1).base_style = word.styles["Big"]
    word.styles.add_style("Loud", 2).font.bold = True
    word.add_paragraph("Rough maps").runs[0].font.size = Pt(28)
    word.add_heading("A section", 1)
    word.add_paragraph("A part of it", "Our Part")
    word.add_paragraph().add_run("A point in that", "Loud")
    word.add_paragraph(PROSE)
    document = read()
    assert (document.title, list(map(str, document.blocks))) == (
        "Rough maps",
        ["## A section", "### A part of it", "#### A point in that", PROSE],
    )


def test_an_essay_that_was_stored_without_such_headings_is_known_for_the_same(word, read):
    word.core_properties.title = "Left by a template"
    for text, size in [("Rough maps", 24), ("A section", 16), (PROSE, 11)]:
        word.add_paragraph(text).runs[0].font.size = Pt(size)
    document = read()
    assert document.title == "Rough maps"
    assert document.agrees_with("Left by a template", f"Rough maps\n\nA section\n\n{PROSE}")


LARGE, BOLD = '<w:sz w:val="32"/>', "<w:b/>"
NUMBERED = '<w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="5"/></w:numPr></w:pPr>'
OUTLINED = '<w:pPr><w:outlineLvl w:val="2"/></w:pPr>'


@pytest.mark.parametrize(
    ("paragraphs", "levels"),
    [
        ([run("Look out!", LARGE)], [2]),
        ([run("Look out!", BOLD)], []),
        ([run("A", LARGE) + run(" line with a large initial")], []),
        ([run("Partly", BOLD) + run(" bold")], []),
        ([run("الخرائط", '<w:szCs w:val="32"/><w:rtl/>')], [2]),
        ([run("नक्शे", "<w:bCs/><w:cs/>")], [2]),
        ([run("Latin letters", '<w:szCs w:val="32"/><w:bCs/>')], []),
        ([run("แผนที่รถไฟใต้ดินไม่แสดงถนนและไม่สนใจระยะทางจริงผู้โดยสารอยากรู้เพียงว่าต้องเปลี่ยนรถ", BOLD)], []),
        ([NUMBERED + run("Numbered by Word", BOLD)], [2]),
        ([NUMBERED + run("An item", BOLD), NUMBERED + run("The next", BOLD)], []),
        ([OUTLINED + run("In the outline")], [3]),
        ([OUTLINED + run(PROSE * 2)], []),
    ],
)
def test_what_is_a_heading_with_no_style(word, read, paragraphs, levels):
    word.styles.element.clear()
    add_xml(word, "".join(f"<w:p>{inner}</w:p>" for inner in [run(PROSE), *paragraphs, run(PROSE)]))
    assert [block.heading_level for block in read().blocks if block.heading_level] == levels


def test_a_file_that_is_all_large_and_bold_has_no_headings(word, read):
    add_xml(word, "".join(f"<w:p>{run(text, LARGE + BOLD)}</w:p>" for text in (PROSE, "A short line", PROSE)))
    assert [block.heading_level for block in read().blocks] == [0, 0, 0]
