"""An eval's grid, its rows, its labelling page and its file."""

import json
from html import unescape

import lxml.html
import PIL.Image
import pytest

from support.pages import opened
from support.quiz import BOTH, write_quiz, write_rows

STORED = "eval run quiz.jsonl --id n --outputs old --outputs new --score number"
ANSWERS = [("1", "1"), ("0", "1 zebra"), ("0", "1"), ("1", "0"), ("no idea", "1"), ("1", None)]


def write_answers(project, answers):
    write_rows(
        project,
        [
            {"n": f"a/{n}", "input": f"Sum {n}?", "target": "1", "old": old, "new": new, "kind": "xy"[n % 2]}
            for n, (old, new) in enumerate(answers)
        ],
    )


@pytest.fixture
def stored(project):
    write_answers(project, ANSWERS)
    return project.json(STORED)


def shown(site, query=""):
    return [
        int(text[4])
        for text in opened(site, f"/evals/quiz?{query}").xpath("//*[@class='outputs']//a[@data-row]/text()")
    ]


def test_rows_are_filtered_searched_and_sliced(stored, site):
    expected = {
        "": [0, 1, 2, 3, 4, 5],
        "show=wrong": [1, 2, 3, 4],
        "show=wrong&candidate=new": [3],
        "show=flipped": [1, 2, 3, 4],
        "show=worse": [3],
        "show=better": [1, 2, 4],
        "show=unreadable": [4],
        "show=unmeasured": [5],
        "q=ZEBRA+sum": [1],
        "q=ebr": [1],
        "q=a/2": [2],
        "q=sum+3?": [3],
        "q=zebras": [],
        "by=kind&value=x&show=better": [2, 4],
    }
    assert {query: shown(site, query) for query in expected} == expected
    assert "number by kind" in opened(site, "/evals/quiz?by=kind").text_content()
    refused = ("show=bad", "candidate=neww", "by=kinds", "show=changed")
    assert [site.get(f"/evals/quiz?{query}").status_code for query in refused] == [400, 404, 404, 404]


def test_the_page_follows_edits_and_sets_an_export_beside_them(project, stored, site):
    project.json("eval export quiz --output before.json")
    assert shown(site, "show=wrong&candidate=new") == [3]
    write_answers(project, [("1", "0"), *ANSWERS[1:]])
    assert shown(site, "show=wrong&candidate=new") == [0, 3]
    assert shown(site, "show=changed&against=before.json") == [0]
    text = opened(site, "/evals/quiz?against=before.json").text_content()
    assert project.json("eval check quiz --against before.json")["verdict"].splitlines()[0] in text and "was 1" in text
    for file in ("../before.json", ".env", "none.json"):
        assert "in the project's folder" in unescape(site.get(f"/evals/quiz?against={file}").text)


def test_a_partial_eval_fills_in_and_a_row_leads_to_its_trace_and_fork(project, server, site):
    write_quiz(project, server, count=2)
    project.json(BOTH, "--limit", 1)
    assert opened(site, "/evals/quiz").xpath("//*[@data-live]")
    project.json("eval run quiz")
    page = opened(site, "/evals/quiz?show=flipped")
    assert not page.xpath("//*[@data-live]")
    row = opened(site, page.xpath("//*[@class='outputs']//a[@data-row]/@href")[0])
    assert "Answered 1002, not 1001" in row.text_content() and row.xpath("//ins")
    links = row.xpath("//a[text()='Trace' or text()='Fork']/@href")
    assert [site.get(link).status_code for link in links] == [200] * 4


def test_a_row_shows_its_picture(project, site):
    PIL.Image.new("RGB", (2, 2)).save(project.root / "dot.png")
    write_rows(project, [{"n": "a", "photo": "dot.png", "target": "1", "said": "1"}])
    project.json("eval run quiz.jsonl --id n --image photo --outputs said --score exact")
    assert opened(site, "/evals/quiz/row?id=a").xpath("//img[@class='picture']/@src")[0].startswith("data:image/png")
    assert site.get("/evals/quiz/row?id=b").status_code == 404


def label_all(site, choose):
    """Follows the page from item to item, and returns the last page."""
    while forms := (page := opened(site, "/evals/quiz/label")).xpath("//form[@data-label]"):
        site.post(
            f"/api{forms[0].get('data-label')}", json={"choice": choose(page)}, headers=site.token
        ).raise_for_status()
    return page


def test_outputs_are_labelled_blind_and_the_corrected_score_is_the_commands(project, stored, site):
    first = opened(site, "/evals/quiz/label")
    assert not {"old", "new"} & set(first.xpath("//main")[0].text_content().split())
    assert site.post(f"/api{first.xpath('//@data-label')[0]}", json={"choice": 1}).status_code == 401
    last = label_all(site, lambda page: int(page.xpath("//article//pre/text()") == ["1"]))
    found = project.json("eval report quiz --labels evals/quiz-labels.jsonl")
    assert found["verdict"] in last.text_content() and "corrected by labels" in found["verdict"]
    assert [one["scores"]["number"]["corrected"]["agreement"]["mean"] for one in found["candidates"]] == [1, 0.8]

    again = opened(site, "/evals/quiz/label" + last.xpath("//a[text()='output 1']/@href")[0])
    assert again.xpath("//button[@aria-pressed]")
    site.post(f"/api{again.xpath('//@data-label')[0]}", json={"choice": 0.5}, headers=site.token)
    labels = [json.loads(line)["label"] for line in (project.root / "evals/quiz-labels.jsonl").read_text().splitlines()]
    assert (len(labels), labels.count(0.5)) == (11, 1)

    write_answers(project, [("2", "1"), *ANSWERS[1:]])
    assert "10 of 11 outputs judged" in opened(site, "/evals/quiz/label").text_content()


@pytest.mark.slow
def test_under_a_pairwise_judge_a_label_is_for_the_rival_whichever_side_it_is_shown_on(project, server, site):
    write_rows(project, [{"input": f"Q{n}", "old": f"poor {n}", "new": f"fine {n}"} for n in range(8)])
    project.write("rubric.md", "Which is better?")
    server.script = lambda request: json.dumps({"reasoning": "Alike.", "winner": "tie"})
    project.json("eval run quiz.jsonl --outputs old --outputs new --score pairwise:rubric.md --judge lab/small")
    keys = []

    def the_fine_one(page):
        keys.append("a" if page.xpath("//article//pre/text()")[0].startswith("fine") else "b")
        return page.xpath(f"//button[@data-key='{keys[-1]}']/@value")[0]

    label_all(site, the_fine_one)
    rival = project.json("eval report quiz --labels evals/quiz-labels.jsonl")["candidates"][1]
    assert (set(keys), rival["scores"]["pairwise"]["corrected"]["mean"]) == ({"a", "b"}, 1)


def test_one_file_holds_the_verdict_and_the_rows(project, stored, site):
    project.json("eval report quiz --output quiz.html")
    saved = site.get("/evals/quiz?save=1")
    assert saved.text == (project.root / "quiz.html").read_text()
    assert saved.headers["content-disposition"] == 'attachment; filename="quiz.html"'
    page = lxml.html.fromstring(saved.text)
    assert stored["verdict"] in page.text_content() and "[number: 1] 1 zebra" in page.text_content()
    assert page.xpath("//script|//link|//a") == []
    assert "zebra" not in site.get("/evals/quiz?save=1&show=worse").text
