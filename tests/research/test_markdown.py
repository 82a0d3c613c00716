"""Whatever a page says, a report shows as text."""

import pytest
from markdown_it import MarkdownIt

from assay.research import Page, report
from assay.research.graph import Change, Graph


@pytest.mark.parametrize("text", ["Does __init__ run?", "Is ___x___ a *star* or `code`?", "Is snake_case _kept_?"])
def test_no_word_of_a_page_becomes_markup(text):
    question = Page("a" * 32, "question", text, f"So: {text}")
    html = MarkdownIt().render(report(Graph([Change((question,))]), question))
    assert html.startswith(f"<h1>{text}</h1>\n<p>So: {text}</p>")
