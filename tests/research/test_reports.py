import re
from html import unescape
from itertools import permutations

import httpx2
import pytest
from markdown_it import MarkdownIt

from assay.research import Page, report
from assay.research.graph import CallRecord, Graph, GraphChange, Link
from assay.web.serving import serving

from support.pages import opened, words_of
from support.researcher import SCORES, claim, judgement, question

MARKUP = "<script>alert(1)</script> ![x](http://127.0.0.1:1/x.png) \x1b[2J\n\n# Heading\n\n[ref]: http://127.0.0.1:1"


@pytest.fixture
def answered(bench):
    source = bench.ingest("# Field notes\n\nWalkers with sketch maps arrived sooner than the rest.")
    sourced = claim("Sourced.", evidence=[{"source": source, "quote": "arrived sooner than"}])
    bench.play(
        "find-considerations", [sourced, claim("Bare.", MARKUP), claim("Modest.", credence=5), question("Barren?")]
    )
    bench.play("assess", [judgement("Yes, somewhat.", f"By [{bench.id_of('Sourced.')}] and [{bench.id_of('Bare.')}].")])
    return bench


def weak_spots(bench):
    return [(item["kind"], item["headline"]) for item in bench.project.json(f"research review {bench.id}")["items"]]


def test_a_report_leads_from_the_answer_to_each_quotation_and_shows_no_id(answered):
    text = answered.project.assay(f"research report {answered.id}").out
    parts = ["Yes, somewhat.", "some evidence (3 of 5)", "By [[1](#note-1)] and [[2](#note-2)].", "Left open: Barren?"]
    parts += ["Sourced. (90–99% likely)", "“arrived sooner than” — Field notes, notes.md", "Bare.", "**No source.**"]
    places = [text.index(words) for words in parts]
    assert places == sorted(places) and all(text.count(words) == 1 for words in parts)
    assert re.findall(r'<a id="(.+?)"', text) == ["note-1", "note-2"] and not re.search("[0-9a-f]{8}", text)


def test_a_report_does_not_depend_on_the_order_in_which_calls_ended():
    root = Page("0" * 32, "question", "Why?")

    def call(name, impact):
        asked, said = Page(f"{name}1" * 16, "question", f"{name}?"), Page(f"{name}2" * 16, "claim", f"{name}.")
        bears_on = Link("consideration", said.id, root.id, "supports", strength=3)
        links = Link("child_question", root.id, asked.id, impact=impact), bears_on
        return GraphChange((asked, said), links, note=CallRecord(name, root.id, name, "model", gaps=f"Gap {name}."))

    orders = permutations([call("a", 5), call("b", 5), call("c", 9)])
    [text] = {report(Graph([GraphChange((root,)), *calls]), root) for calls in orders}
    assert re.findall(r"Left open: (\w)", text) == ["c", "a", "b"] and "Gap a." in text


def test_a_models_markdown_is_kept_in_every_format(answered):
    project, cited = answered.project, answered.id_of("Bare.")
    answered.play("assess", [judgement("No.", f"## Why\n\n**Traffic.** It fell [{cited}].\n\n- one\n- `a<b>`")])
    project.json(f"research report {answered.id} -o answer.html")
    project.json(f"research export {answered.id} -o out")
    with serving(answered.lab, port=0) as served:
        pages = [httpx2.get(f"{served.url}/research/default/{answered.id}{end}").text for end in ("", "/report")]
    exported = project.root / "out" / f"{answered.id_of('No.')}.md"
    texts = [project.assay(f"research report {answered.id}").out, exported.read_text()]
    file = (project.root / "answer.html").read_text()
    for html in (*pages, file, *map(MarkdownIt().render, texts)):
        assert all(part in html for part in ("<strong>Traffic.</strong>", "<li>one</li>", "<code>a&lt;b&gt;</code>"))
    assert 'href="#note-1"' in file and 'id="note-1"' in file and "No source is behind this answer" in file


@pytest.mark.parametrize("text", [MARKUP, "```\nopen", "Title\n---", "> # Deep", "\\<b> <i>x</i>", "<!-- open"])
def test_a_models_markdown_cannot_reach_the_rest_of_the_report(text):
    question = Page("a" * 32, "question", "Why?", text)
    html = MarkdownIt().render(report(Graph([GraphChange((question,))]), question))
    assert html.endswith("<p>There is no judgement yet.</p>\n") and not re.search(r"<(script|img|h\d|i>|!)", html[4:])


def test_a_source_that_a_claim_names_and_quotes_is_shown_once(answered):
    source = answered.id_of("Field notes")
    both = claim("Both.", f"See [{source}].", evidence=[{"source": source, "quote": "arrived sooner than"}])
    answered.play("find-considerations", [both])
    shown = answered.project.assay(f"research show {answered.id_of('Both.')}").out
    assert shown.count("Field notes") == 1 and "Rests on" not in shown


def test_a_models_text_is_never_html(answered):
    project = answered.project
    project.json(f"research export {answered.id} -o out")
    texts = [
        project.assay(f"research report {answered.id}").out,
        *(f.read_text() for f in (project.root / "out").iterdir()),
    ]
    html = MarkdownIt().render("\n".join(texts))
    assert "&lt;script&gt;" in html and not re.search(r"<script|<img|<h1>Heading|\x1b", html)
    assert "\x1b" not in project.assay(f"research show {answered.id_of('Bare.')}").out


def test_the_web_pages_give_every_warning_that_the_terminal_gives(answered):
    misquoted = claim("Misquoted.", evidence=[{"source": answered.id_of("Field notes"), "quote": "got lost twice"}])
    answered.play("find-considerations", [misquoted])
    run = answered.last["runs"][0]["id"]
    pairs = [
        (f"show {answered.id}", f"/research/default/{answered.id}", ["Stale:", "QUOTATION NOT FOUND"]),
        (f"review {answered.id}", f"/research/default/{answered.id}", ["with no source, premise or test behind it"]),
        (f"diff {run}", f"/runs/{run}/changes", ["“got lost twice” (not found in"]),
        ("list", "/research/default", ["stale"]),
    ]
    with serving(answered.lab, port=0) as served:
        for command, path, warnings in pairs:
            terminal = answered.project.assay(f"research {command}").out
            page = unescape(re.sub("<[^>]*>", "", httpx2.get(served.url + path).text))
            assert all(warning in terminal and warning in page for warning in warnings), command


def test_an_export_has_no_dead_link_and_replaces_only_its_own_files(answered):
    project, folder = answered.project, answered.project.root / f"research-{answered.id[:8]}"
    for _ in range(2):
        project.json(f"research export {answered.id}")
    linked = {name for file in folder.iterdir() for name in re.findall(r"\]\((\w+\.md)\)", file.read_text())}
    assert linked == {file.name for file in folder.iterdir()} and len(linked) == 8
    mine = project.write("notes/index.md", "Mine.")
    assert "is not an export" in project.json(f"research export {answered.id} -o notes", code=2)["error"]
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "Mine."


def test_a_review_ranks_the_weak_spots_and_its_commands_work(answered):
    assert weak_spots(answered) == [("unsupported_claim", "Bare."), ("barren_question", "Barren?")]
    for item in answered.project.json(f"research review {answered.id}")["items"]:
        answered.project.json(item["command"].removeprefix("assay ") + " -m lab/small --no-staged --budget 1")
    assert not {"Bare.", "Barren?"} & {headline for _, headline in weak_spots(answered)}


@pytest.mark.parametrize("change", ["a new claim", "new scores", "a judged subquestion"])
def test_a_judgement_goes_stale_until_it_is_given_again(answered, change):
    if change == "a judged subquestion":
        answered.play("assess", [judgement("No.")], on=answered.id_of("Barren?"))
    else:
        rescore = ("update_scores", {"claim": answered.id_of("Modest.")} | SCORES)
        answered.play("find-considerations", [claim("Later.") if change == "a new claim" else rescore])
    assert ("stale_judgement", "Yes, somewhat.") in weak_spots(answered)
    assert "**Stale:**" in answered.project.assay(f"research report {answered.id}").out
    answered.dispatch("assess", "--no-staged")
    assert answered.show()["judgement"]["stale"] is None


@pytest.mark.parametrize("text", ["Does __init__ run?", "Is ___x___ a *star* or `code`?", "Is snake_case _kept_?"])
def test_no_word_of_a_headline_becomes_markup(text):
    question = Page("a" * 32, "question", text)
    html = MarkdownIt().render(report(Graph([GraphChange((question,))]), question))
    assert html.startswith(f"<h1>{text}</h1>")


def test_a_questions_page_has_the_answer_caveats_and_figures_of_the_commands_json(answered):
    misquoted = claim("Misquoted.", evidence=[{"source": answered.id_of("Field notes"), "quote": "got lost twice"}])
    answered.play("find-considerations", [misquoted])
    name, arguments = judgement("Hardly.", f"By [{answered.id_of('Misquoted.')}].")
    answered.play("assess", [(name, arguments | {"warning": "One walker wrote it all."})])
    answered.play("find-considerations", [claim("Later.", credence=2, strength=5, direction="opposes")])
    said = answered.project.json(f"research show {answered.id}")
    with serving(answered.lab, port=0) as served, httpx2.Client(base_url=served.url) as site:
        page, on_the_web = (opened(site, f"/research/default/{answered.id}{end}") for end in ("", "/report"))

    assert [words_of(one) for one in page.find_class("verdict")] == [said["judgement"]["headline"]]
    assert [words_of(one) for one in page.find_class("notice")] == said["caveats"] and len(said["caveats"]) == 3
    assert answered.project.json(f"research report {answered.id}")["caveats"] == said["caveats"]
    assert all(caveat in words_of(on_the_web) for caveat in said["caveats"])
    pages = {one["id"]: one for one in said["pages"]}
    weighed = [(link, pages[link["from_id"]]) for link in said["links"] if link["type"] == "consideration"]
    assert {words_of(one) for one in page.find_class("node") if "claim" in one.classes} == {
        f"{link['direction']}, strength {link['strength']}/5 · credence {one['credence']}/9 {one['headline']}"
        for link, one in weighed
    }


def test_at_a_terminal_the_report_fits_and_shows_no_markup(answered):
    reasoning = f"**Traffic.** It *fell* by 2*7 + 3*4 [{answered.id_of('Sourced.')}]. " * 5
    answered.play("assess", [judgement("No.", reasoning)])
    lines = answered.project.on_screen(f"research report {answered.id}")
    assert "Traffic. It fell by 2*7 + 3*4 [1]." in "".join(lines) and max(map(len, lines)) <= 80
