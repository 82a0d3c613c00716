from html import unescape

import pytest

from assay.views.formats import as_html, as_markdown, markdown_as_html, show_page
from assay.views.output import Output
from assay.views.page import Badge, PageLink, PageSection, Paragraph, ResultPage

PAGE = ResultPage(
    "Title",
    [
        PageSection(
            "Scores",
            ["name", ">mean"],
            [(PageLink("first", "/runs/1"), 0.25), (Badge("failed"), 0.75)],
            ["A note"],
            warnings=["Too few rows"],
            texts=[("reply", "Say ``` and <b>")],
            paragraphs=[Paragraph(["The answer"])],
        )
    ],
)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_format_shows_all_of_a_page(form, capsys):
    show_page(Output(json=False), PAGE)
    shown = {"text": capsys.readouterr().out, "markdown": as_markdown(PAGE), "html": unescape(as_html(PAGE))}[form]
    parts = ["Scores", "The answer", "first", "0.25", "failed", "0.75", "A note", "Too few rows", "Say ``` and <b>"]
    assert [part for part in parts if part not in shown] == []


def test_a_models_markdown_is_rendered_but_can_run_and_fetch_nothing():
    html = markdown_as_html("**Yes**\n<script>x()</script> ![a](http://far/a.png) [b](javascript:x()) \u202e")
    assert "<strong>Yes</strong>" in html and "&lt;script&gt;" in html
    assert [bad for bad in ("<script", "<img", 'href="javascript', "\u202e") if bad in html] == []


def test_markdown_keeps_the_asterisks_of_a_product():
    html = markdown_as_html("2*7.50 + 3*$4*.2 is *not* **a*b**, nor `2*3`.")
    assert html.strip() == "<p>2*7.50 + 3*$4*.2 is <em>not</em> <strong>a*b</strong>, nor <code>2*3</code>.</p>"
