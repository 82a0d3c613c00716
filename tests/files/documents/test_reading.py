import pytest

from assay.errors import UsageError
from assay.files.documents.document import as_markdown
from assay.files.documents.sources import open_source

from support.languages import LANGUAGES

LONG = "This sentence is here so that the page has enough prose to be taken for an article by anyone."


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        document = open_source(tmp_path / name).items[0].read()
        return document.title, as_markdown(document.blocks)

    return read


def test_markdown_loses_its_notes_links_and_images_and_keeps_the_rest(read):
    source = r"""# The *Title*

A [claim](https://example.org)[^1] with $a_1 * b_2 * c$, $5 and $10,
a List<Item> and `[^code]`.[^undefined]

![A chart](chart.png)

Setext heading
--------------

1. One
   - inner
2. Two

> Quoted.

```
x = {{ 2+2 }}
```

| a | b |
|---|---|
| 1 | 2 |

{# {{ 2+2 }} {candidate_b}

*Thanks to A. Reader for comments on a draft.*

[^1]: A footnote.

    Its second paragraph.
"""
    assert read("a.md", source) == (
        "The *Title*",
        "A claim with $a_1 * b_2 * c$, $5 and $10, a List<Item> and `[^code]`.\n\n## Setext heading\n\n"
        "1. One\n\n   - inner\n2. Two\n\n> Quoted.\n\n"
        "```\nx = {{ 2+2 }}\n```\n\n| a | b |\n| --- | --- |\n| 1 | 2 |\n\n"
        "{# {{ 2+2 }} {candidate_b}",
    )


@pytest.mark.parametrize(
    "ending",
    [
        "## Acknowledgements\n\nTo all.\n\n## Appendix\n\nMore.",
        "### Footnotes:\n\n1. A note.",
        "**References**\n\nA book.",
        "Acknowledgments: to all.",
        "*Thanks to Ann, Bob and Carl.*",
        "The post Title appeared first on A Blog.",
        "I am very grateful to many people for helpful discussions.",
    ],
)
def test_back_matter_goes(read, ending):
    assert read("a.md", f"One.\n\nTwo.\n\nThree.\n\nThe end.\n\n{ending}")[1].endswith("The end.")


@pytest.mark.parametrize(
    "text",
    [
        "One.\n\n## Notes\n\nOn music.\n\n## Chords\n\nThe end.",
        "One.\n\nThanks to the printing press, reading spread.",
        "One.\n\n*Thanks.*\n\nShe left.",
        "One.\n\n## Comments\n\nMy conclusion.",
        "By Monday it was over.\n\nUse a <select> and a <title> here.\n\nAnd x^2 steps:\n\n1. One",
    ],
)
def test_what_only_resembles_back_matter_stays(read, text):
    assert read("a.md", text)[1] == text


def test_opening_thanks_and_contents_go_without_the_essay(read):
    source = "## Acknowledgements\n\nTo all.\n\n## Contents\n\n- Start\n\n## Start\n\nOne.\n\nTwo."
    assert read("a.md", source)[1] == "## Start\n\nOne.\n\nTwo."


def test_a_blog_page(read):
    page = f"""<html><head><title>Real title | A blog</title></head><body>
    <header><h1>A blog</h1><nav><a href="/">Home</a></nav></header>
    <div class="has-sidebar"><article>
      <header><h1>Real title</h1><p class="byline">By someone</p></header>
      <p>{LONG}<sup><a href="#fn1">1</a></sup> See figure <a href="#figure">2</a> and 10<sup>3</sup>.</p>
      <div class="share-buttons">Share this</div>
      <section><header><h2>Part <a class="headerlink" href="#part">¶</a></h2></header>
      <p>Then <math alttext="x^2"><mi>x</mi></math> <em>matters </em>here.
      <span class="sidenote">Aside.</span></p></section>
      <div class="footnotes"><ol><li>{LONG * 9}</li></ol></div>
    </article><div id="comments">First!</div></div><footer>Copyright</footer></body></html>"""
    assert read("a.html", page) == (
        "Real title",
        f"{LONG} See figure 2 and 10^3.\n\n## Part\n\nThen $x^2$ *matters* here.",
    )


def test_a_page_without_semantic_markup(read):
    links = "".join(f'<div><a href="/{n}">Other post {n}</a></div>' for n in range(6))
    paragraphs = [f"{word}. {LONG} {LONG}" for word in ("First", "Second", "Third")]
    page = f"<title>Old</title><div>{links}</div><div>{'<br><br>'.join(paragraphs)}</div><div>{links}</div>"
    assert read("a.html", page) == ("Old", "\n\n".join(paragraphs))


def test_plain_text(read):
    text = (
        "A Title\n\nby Some Author\n\nWrapped at the\nmargin [1].\n\nA Heading\n\n"
        "    Some verse,\n    indented.\n\n- one\n- two\n\nThe end.\n\nNotes\n\n[1] A note.\n"
    )
    assert read("a.txt", text) == (
        "A Title",
        "Wrapped at the margin.\n\n## A Heading\n\n> Some verse,\n> indented.\n\n- one\n- two\n\nThe end.",
    )


def test_plain_text_with_a_paragraph_on_each_line(read):
    assert read("a.txt", "A Title\nOne is here.\nTwo is here.\n") == ("A Title", "One is here.\n\nTwo is here.")


def test_a_word_processors_text_is_not_taken_for_wrapped_because_of_its_headings_and_lists(read):
    one, two = "Every map leaves something out, which is its use.", "A rider wants to know only where to change."
    text = f"Maps\n{one}\nWhat is left out\n    • Streets\n    • Scale\n{two}\n"
    assert read("a.txt", text) == ("Maps", f"{one}\n\n## What is left out\n\n• Streets\n• Scale\n\n{two}")


@pytest.mark.parametrize("language", ["Chinese", "Japanese", "Hindi", "Arabic"])
def test_a_paragraph_on_each_line_in_other_scripts(read, language):
    essay = LANGUAGES[language]
    assert read("a.txt", "\n".join([essay.title, *essay.opening])) == (essay.title, "\n\n".join(essay.opening))


def test_a_title_that_a_page_repeats_in_bold_is_no_part_of_its_text(read):
    assert read("a.html", "<title>Maps</title><p><b>Maps</b></p><p>One is here.</p>") == ("Maps", "One is here.")


def test_a_last_line_of_plain_text_is_no_heading(read):
    assert read("a.txt", "One.\n\nTwo.\n\nAnd that is enough…")[1].endswith("Two.\n\nAnd that is enough…")


def test_bylines_and_footnotes_without_markup(read):
    source = (
        "+++\ntitle = 'Maps'\n+++\n*By Jane Doe*\n\nMarch 3, 2024 · 8 min read\n\n*Photo by Bob*\n\n"
        "A claim<sup>1</sup> and another.²\n\n---\n\n1. A note.\n2. Another."
    )
    assert read("a.md", source) == ("Maps", "A claim and another.")


def test_markers_go_but_indices_in_code_stay(read):
    assert read("a.md", "One. [1] Use `xs [1]`.\n\nAnd xs[1].\n\n[1] A note.")[1] == "One. Use `xs [1]`.\n\nAnd xs[1]."


def test_an_essay_in_several_articles_keeps_them_all_and_its_links(read):
    first = f'<article><p>As <a class="reference external">she said</a>: {LONG}</p></article>'
    page = f"<main>{first}<article><p>{LONG}</p></article></main>"
    assert read("a.html", page)[1] == f"As she said: {LONG}\n\n{LONG}"


def write_pdf(path, lines):

    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure()
    for number, line in enumerate(lines):
        figure.text(0.02, 0.9 - number / 20, line, size=8)
    with rc_context({"pdf.use14corefonts": True}):
        figure.savefig(path, metadata={"Title": "A paper"})
    return path


def test_a_pdf_has_its_lines_joined_into_paragraphs(tmp_path):
    lines = ["The first paragraph runs to the margin, where a word is bro-", "ken in two.", "The second is short."]
    document = open_source(write_pdf(tmp_path / "paper.pdf", lines)).items[0].read()
    assert (document.title, as_markdown(document.blocks)) == (
        "A paper",
        "The first paragraph runs to the margin, where a word is broken in two.\n\nThe second is short.",
    )


@pytest.mark.parametrize(("damaged", "problem"), [(False, "no text layer"), (True, "not a readable PDF")])
def test_a_pdf_that_cannot_be_read_says_why(tmp_path, damaged, problem):
    path = write_pdf(tmp_path / "paper.pdf", [])
    path.write_bytes(path.read_bytes()[: 200 if damaged else None])
    with pytest.raises(UsageError, match=problem):
        open_source(path).items[0].read()


def test_text_with_page_breaks(read):
    text = f"A title\n\n{LONG}\n\n\fPart two\n\n{LONG}\n\n\f{LONG}\n"
    assert read("a.txt", text) == ("A title", f"{LONG}\n\n## Part two\n\n{LONG}\n\n{LONG}")


@pytest.mark.parametrize("gap", ["\n", "\n\n\n"])
def test_plain_text_as_a_word_processor_saves_it(read, gap):
    prose = f"{LONG} {LONG}"
    text = f"A title{gap}{prose}\nA heading\n    • One\n    • Two{gap}{prose}\nPart two\n{prose}"
    assert read("a.txt", text) == (
        "A title",
        f"{prose}\n\n## A heading\n\n• One\n• Two\n\n{prose}\n\n## Part two\n\n{prose}",
    )


def test_a_heading_typed_with_a_no_break_space(read):
    assert read("a.md", "#\u00a0Maps\n\nOne.\n\n##\u00a0Part\n\nTwo.") == ("Maps", "One.\n\n## Part\n\nTwo.")


def test_numbered_paragraphs_at_the_end_are_notes_only_if_markers_point_to_them(read):
    notes = "1 A note.\n\n2 Another."
    assert read("a.md", f"A claim.<sup>1</sup> And another.<sup>2</sup>\n\n{notes}")[1] == "A claim. And another."
    assert read("a.md", f"A claim.\n\n{notes}")[1] == f"A claim.\n\n{notes}"
