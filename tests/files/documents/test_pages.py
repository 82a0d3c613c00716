"""Web pages as sites really write them."""

from pathlib import Path

import pytest

from assay.files.documents.document import as_markdown
from assay.files.documents.sources import open_source

PROSE = [
    f"The {which} paragraph makes a point of its own, and goes on for long enough to be taken for prose by anyone."
    for which in ("first", "second", "third", "fourth")
]
BODY = "".join(f"<p>{paragraph}</p>" for paragraph in PROSE)
TEXT = "\n\n".join(PROSE)
LABELLED = [
    ("gb2312", "gbk", "朱镕基在會議上说，这篇文章讨论的是地图和它们的用途。"),
    ("euc-kr", "cp949", "똠방각하는 지도와 그 쓰임에 관한 글을 읽었습니다."),
    ("Shift_JIS", "cp932", "①髙橋さんは地図とその使い方についての文章を読みました。"),
    ("iso-8859-1", "cp1252", "It’s a “map” – of a café."),
]


def text_of(location):
    return as_markdown(open_source(location).items[0].read().blocks)


@pytest.fixture
def read(tmp_path):
    def read(page):
        (tmp_path / "page.html").write_bytes(page if isinstance(page, bytes) else page.encode())
        return text_of(tmp_path / "page.html")

    return read


def test_a_wrapper_named_for_a_sidebar_on_a_page_heavy_with_script(read):
    script = f"<script>{'var x = 1;' * 2_000}</script>"
    assert read(f"<body>{script}<div class='with-sidebar'>{BODY}</div><div class='sidebar'>Archive</div>") == TEXT


def test_an_article_in_a_layout_table_that_holds_a_data_table(read):
    data = "<table><tr><th>Year</th><th>Maps</th></tr><tr><td>1900</td><td>7</td></tr></table>"
    page = f"<table><tr><td><img src='logo.gif'></td><td>{BODY}{data}<p>{PROSE[0]}</p></td></tr></table>"
    assert read(page) == f"{TEXT}\n\n| Year | Maps |\n| --- | --- |\n| 1900 | 7 |\n\n{PROSE[0]}"


def test_related_posts_and_the_reading_time_are_left_out(read):
    links = "".join(f"<li><a href='/{n}'>Another post about something else {n}</a></li>" for n in range(3))
    top = "<h1>Maps</h1><div><span>5 min read</span></div>"
    assert read(f"<article>{top}{BODY}<h2>Related posts</h2><ul>{links}</ul></article>") == TEXT


@pytest.mark.parametrize(
    "byline",
    [
        "By the platform team",
        "作者：编辑部 2025年3月3日",
        "2025年3月3日 文：編集部",
        "โดย กองบรรณาธิการ",
        "लेखक: संपादकीय टीम",
        "بقلم هيئة التحرير",
    ],
)
def test_furniture_with_no_markup_of_its_own_is_left_out(read, byline):
    top = f"<h1>Maps</h1><p>{byline}</p><p>March 3, 2025</p>"
    teaser = "<p><b>Read also:</b> <a href='/a'>Ten more maps</a></p>"
    end = "<h3>You might also like</h3><ul><li><a href='/b'>Globes</a></li></ul><p>© 2025 Map Notes</p>"
    assert read(f"<article>{top}{BODY}{teaser}{BODY}{end}</article>") == f"{TEXT}\n\n{TEXT}"


def test_a_first_sentence_that_starts_like_a_byline_stays(read):
    first = "By Christmas, the map was finished."
    assert read(f"<article><p>{first}</p>{BODY}</article>") == f"{first}\n\n{TEXT}"


def test_the_numbers_beside_lines_of_code_are_left_out(read):
    code = "<table><tr><td class='linenos'><pre>1\n2</pre></td><td><pre>a = 1\nb = 2</pre></td></tr></table>"
    assert read(f"<article>{BODY}{code}{BODY}</article>") == f"{TEXT}\n\n```\na = 1\nb = 2\n```\n\n{TEXT}"


def test_short_paragraphs_and_a_list_of_links_inside_the_essay_stay(read):
    middle = "<p>No.</p><p>“Why?” he asked.</p><ul><li><a href='/a'>A book</a></li></ul>"
    expected = f"{TEXT}\n\nNo.\n\n“Why?” he asked.\n\n- A book\n\nThe end."
    assert read(f"<article>{BODY}{middle}<p>The end.</p></article>") == expected


def test_line_breaks_in_code_stay(read):
    assert read(f"<article>{BODY}<pre>a = 1<br>b = <b>2</b></pre></article>") == f"{TEXT}\n\n```\na = 1\nb = 2\n```"


@pytest.mark.parametrize(("label", "encoding", "text"), LABELLED, ids=[label for label, *_ in LABELLED])
def test_an_encoding_label_means_what_it_does_to_a_browser(read, server, label, encoding, text):
    assert read(f'<meta charset="{label}"><p>{text}</p>'.encode(encoding)) == text
    server.pages["/page"] = (f"text/html; charset={label}", f"<p>{text}</p>".encode(encoding))
    assert text_of(f"{server.url}/page") == text


@pytest.mark.parametrize("link", ["#sdfootnote1anc", "#_ftnref1", "#ftnt_ref1"])
def test_a_page_saved_by_a_word_processor_has_its_title_and_no_footnotes(tmp_path, link):
    note = f"<div><p><a href='{link}'>[1]</a> A note, which {PROSE[1]}</p></div>"
    (path := tmp_path / "page.html").write_text(f"<title>Maps</title><p>{TEXT}</p><h1>A section</h1>{BODY}{note}")
    document = open_source(path).items[0].read()
    assert (document.title, as_markdown(document.blocks)) == ("Maps", f"{' '.join(PROSE)}\n\n# A section\n\n{TEXT}")


def test_headings_set_by_size_or_weight_in_a_page_saved_by_libreoffice():
    document = open_source(Path(__file__).parents[1] / "saved/libreoffice-sizes.html").items[0].read()
    assert (document.title, [str(block) for block in document.blocks if block.heading_level]) == (
        "Rough maps",
        ["## What is left out", "### Distances", "## แผนที่"],
    )
    assert str(document.blocks[-1]) == "Less is more."


@pytest.mark.parametrize(
    ("opening", "line", "expected"),
    [
        (
            "<meta name=Generator content='Microsoft Word 15'>",
            "<span style='font-size:16.0pt'>Scale</span>",
            "## Scale",
        ),
        ("<meta name=Generator content='Microsoft Word 15'>", "<b>Scale</b> matters", "**Scale** matters"),
        ("<style>.c1{font-weight:700}</style><body class='c2 doc-content'>", "<span class=c1>Scale</span>", "## Scale"),
        ("<meta name=generator content='WordPress 6'>", "<b>Scale</b>", "**Scale**"),
    ],
)
def test_only_a_word_processors_page_has_headings_by_their_type(read, opening, line, expected):
    assert read(f"{opening}{BODY}<p>{line}</p>{BODY}") == f"{TEXT}\n\n{expected}\n\n{TEXT}"
