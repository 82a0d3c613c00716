"""PDFs of several pages, whose running heads and page numbers are no part of the essay."""

import io
from pathlib import Path

import pytest
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, NameObject, NumberObject

from assay.files.documents.document import as_markdown
from assay.files.documents.pdf import Line, paragraph_text, read_pdf
from assay.files.documents.trimming import trim

SAVED = Path(__file__).parents[1] / "saved"
FULL = "Here is a line of ordinary text that runs to the margin"


def line(y, text, size=10, x=72, font="Times-Roman"):
    return f"BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n"


def column(*texts, top=700):
    return "".join(line(top - 12 * number, text) for number, text in enumerate(texts))


def read(*pages, title=None):
    return trim(read_pdf(written(*pages, title=title)))


def written(*pages, title=None):
    def named(**entries):
        values = {key: NameObject(f"/{value}") if isinstance(value, str) else value for key, value in entries.items()}
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = PdfWriter()
    fonts = {
        font: named(Type="Font", Subtype="Type1", BaseFont=font) for font in ("Times-Roman", "Times-Bold", "Courier")
    }
    # In this one, the letters a, b and c stand for Arabic ones.
    letters = ArrayObject([NumberObject(ord("a")), *map(NameObject, ["/afii57415", "/afii57416", "/afii57418"])])
    fonts["Arabic"] = named(Type="Font", Subtype="Type1", BaseFont="Naskh", Encoding=named(Differences=letters))
    for content in pages:
        page, stream = writer.add_blank_page(612, 792), DecodedStreamObject()
        stream.set_data(content.encode())
        page.replace_contents(stream)
        page[NameObject("/Resources")] = named(Font=named(**fonts))
    if title:
        writer.add_metadata({"/Title": title})
    writer.write(file := io.BytesIO())
    return file.getvalue()


def test_running_heads_and_page_numbers_go_and_a_paragraph_crosses_pages():
    heads = ["A. Writer", "Rough maps", "A. Writer", "Rough maps", "A head seen once"]
    texts = [f"word{n} begins a line of text that runs to the margin" for n in range(5)]
    document = read(
        *(
            column(text, FULL.lower(), FULL.lower()) + line(760, head, 8) + line(40, f"Page {number} of 5", 8)
            for number, (head, text) in enumerate(zip(heads, texts, strict=True), 1)
        )
    )
    assert as_markdown(document.blocks) == " ".join(f"{text} {FULL.lower()} {FULL.lower()}" for text in texts)


def test_a_lone_page_loses_its_number_but_not_a_number_in_its_text():
    assert as_markdown(read(column(FULL, f"{FULL},", "12") + line(40, "- 1 -")).blocks) == f"{FULL} {FULL}, 12"


def test_headings_go_by_size_and_weight_and_paragraphs_by_gaps_and_indents():
    document = read(
        line(740, "Rough maps", 20)
        + line(715, "A section . . . . . . . . 1")
        + line(690, "A section", 14)
        + column(FULL, f"{FULL}.", top=670)
        + line(646, FULL, x=90)
        + column(f"{FULL}.", top=634)
        + line(610, "A part of it", font="Times-Bold")
        + column(FULL, f"{FULL}.", top=590)
    )
    paragraph = f"{FULL} {FULL}."
    assert (document.title, list(map(str, document.blocks))) == (
        "Rough maps",
        ["## A section", paragraph, paragraph, "### A part of it", paragraph],
    )


def test_a_footnote_does_not_land_in_the_middle_of_a_sentence():
    marked = line(700, "It opens on a claim that runs all the way to the margin,") + line(703, "1", 7, x=310)
    document = read(marked + column(FULL, top=688) + line(80, "1 The source.", 8), column("and it ends."))
    assert as_markdown(document.blocks) == (
        f"It opens on a claim that runs all the way to the margin, {FULL} and it ends."
    )
    assert as_markdown(document.back_matter) == "1. The source."


def test_a_title_set_like_the_text_leaves_a_heading_of_that_size_alone():
    heading = line(640, "A heading", font="Times-Bold")
    page = line(740, "Rough maps") + column(FULL, FULL, "the end.") + heading + column(FULL, FULL, "the end.", top=610)
    document = read(page, title="Rough maps")
    assert (document.title, [block.heading_level for block in document.blocks]) == ("Rough maps", [0, 2, 0])


@pytest.mark.parametrize("in_properties", [None, "PowerPoint Presentation", "Microsoft Word - maps.docx"])
def test_the_title_is_the_largest_heading_near_the_start(in_properties):
    page = line(760, "Working paper 7") + line(730, "Rough maps", 20) + column(FULL, FULL, "the end.")
    assert read(page, title=in_properties).title == "Rough maps"


def test_lines_of_chinese_are_joined_without_a_space():
    lines = [Line(text, 72, 700, 10, False) for text in ("这篇文章讨论的是地图，", "以及 maps", "and 它们的", "用途。")]
    assert paragraph_text(lines) == "这篇文章讨论的是地图，以及 maps and 它们的用途。"


def test_a_page_printed_by_a_browser_loses_the_date_and_the_address():
    added = line(770, "12/29/26, 3:17 PM Rough maps", 8) + line(664, "https://example.org/maps 1/1", 8)
    document = read(column(FULL, f"{FULL},", "and it ends.") + added)
    assert (as_markdown(document.blocks), document.back_matter) == (f"{FULL} {FULL}, and it ends.", ())


def test_code_keeps_its_lines_and_a_long_name_in_a_sentence_is_no_code():
    code = line(676, "for turn in route:", font="Courier") + line(664, "    draw", font="Courier")
    name = line(628, "a_name_that_fills_a_line", font="Courier")
    document = read(column(FULL, f"{FULL}:") + code + column(FULL, FULL, top=652) + name + line(616, "and it ends."))
    assert list(map(str, document.blocks)) == [
        f"{FULL} {FULL}:",
        "```\nfor turn in route:\n    draw\n```",
        f"{FULL} {FULL} a_name_that_fills_a_line and it ends.",
    ]


def test_code_straight_after_a_short_line_keeps_its_first_line():
    code = line(652, "for turn in route:", font="Courier") + line(640, "    draw", font="Courier")
    assert str(read(column(FULL, FULL, f"{FULL}.", "Like so") + code).blocks[-1]).startswith("```\nfor turn")


@pytest.mark.parametrize("command", ["versus add", "research ingest"])
def test_a_script_that_pdf_garbles_comes_with_a_warning(project, command):
    project.write("arabic.pdf", written(line(700, "abc cab bac.", font="Arabic")))
    project.write("english.pdf", written(line(700, "abc cab bac.")))
    said = (project.assay(f"{command} {name}.pdf --allow-garbled") for name in ("arabic", "english"))
    assert [(one.code, "garbled" in one.out + one.err) for one in said] == [(0, True), (0, False)]


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("reportlab-hindi.pdf", "मेट्रो का नक्शा सड़कें नहीं दिखाता"),
        ("chromium-simple-hindi.pdf", "राम घर जाता है"),  # With ActualText spans that say what we read anyway.
        ("libreoffice-arabic.pdf", "نحن نسكن في بيت كبير"),
        ("fpdf2-thai.pdf", "การละไว้ทำให้แผนที่มีประโยชน์"),
    ],
)
@pytest.mark.parametrize("command", ["versus add", "research ingest"])
def test_such_a_script_that_reads_correctly_is_stored_with_a_warning(project, command, name, sentence):
    project.write(name, data := (SAVED / name).read_bytes())
    assert sentence in as_markdown(read_pdf(data).blocks)
    said = project.assay(f"{command} {name}")
    assert (said.code, "may be garbled" in " ".join((said.out + said.err).split())) == (0, True)


@pytest.mark.parametrize(
    "name", ["chromium-thai.pdf", "chromium-arabic.pdf", "libreoffice-hindi.pdf", "fpdf2-unshaped-arabic.pdf"]
)
@pytest.mark.parametrize("command", ["versus add", "research ingest"])
def test_garbled_text_is_stored_only_on_request_and_is_then_accepted_again(project, command, name):
    project.write(name, (SAVED / name).read_bytes())
    refused, again = project.assay(f"{command} {name}"), project.assay(f"{command} {name}")
    assert (refused.code, again.code) == (2, 2)
    said = " ".join((refused.out + refused.err).split())
    assert all(part in said for part in ("drawing order", "Word (.docx) or HTML", f"assay {command} --allow-garbled"))
    assert [project.assay(f"{command} {name} {flag}").code for flag in ("--allow-garbled", "")] == [0, 0]


def test_a_few_doubtful_letters_get_a_warning_alone():
    document = read(column(FULL, FULL, FULL) + line(660, "abc", font="Arabic"))
    assert (document.is_garbled, document.warning[:36]) == (False, "has 3 characters that may be garbled")


def test_chinese_printed_by_chromium_has_its_letters_and_not_the_radicals_that_look_like_them():
    document = read_pdf((SAVED / "chromium-chinese.pdf").read_bytes())
    assert (as_markdown(document.blocks), document.warning) == ("一个用户在车里。", None)
