"""The matrix, the page of a pair, and the page where the user judges."""

import pytest

from support.pages import opened, words_of
from support.server import essayist, prose

JUDGE = "versus judge -m lab/small"
GOLD = "versus calibrate --pairs labels/general_quality.jsonl"


def prefers_the_original(request):
    return f"{'A' if request.text.index('ORIGINAL') < request.text.index('Continuation B') else 'B'} slightly preferred"


def label_all(site):
    """Always for the original."""
    while forms := (page := opened(site, "/versus/judge")).xpath("//form[@data-label]"):
        choice = "1" if "ORIGINAL" in page.xpath("//article//pre/text()")[0] else "2"
        site.post(f"/api{forms[0].get('data-label')}", json={"choice": choice}, headers=site.token).raise_for_status()
    return page


def test_a_win_is_coloured_only_once_it_is_settled_and_every_warning_is_shown(project, server, site):
    for essays, colour in ((6, "cell"), (7, "cell loses")):
        project.add_essays(essays)
        server.script = essayist
        project.json("versus complete -m lab/small")
        server.script = prefers_the_original
        project.json(JUDGE)
        page, printed = opened(site, "/versus"), project.assay("versus report").out
        assert page.xpath("//table[@class='matrix']//a/@class") == [colour]
        assert page.xpath("//th[@scope]")[0].text_content() == "lab/small vs human"
        warnings, judge = list(map(words_of, page.find_class("notice"))), project.json("versus report")["judges"][0]
        lines = printed.replace(judge["judge"], "lab/small (blind)").splitlines()
        assert sorted(warnings) == sorted(line.strip() for line in lines if line.strip().endswith("."))
        assert ("only if the number of essays was fixed" in words_of(page.find_class("verdict")[0])) == (essays == 6)
        assert any("sequential test is still open" in one for one in warnings) == (essays == 6)


def test_a_judge_without_verdicts_is_shown_as_such_even_with_an_empty_rubric(project, server, site):
    project.add_essays(2)
    project.json("versus complete -m lab/small")
    project.write("rubrics/mine.md", "Which?")
    server.play("I cannot tell.")
    project.json(f"{JUDGE} --dimension mine", code=1)
    project.write("rubrics/mine.md", "")
    [link] = opened(site, "/versus").xpath("//table[@class='matrix']//a")
    assert link.text == "no verdict on 2 pairs"
    assert "No verdict: malformed" in opened(site, link.get("href")).text_content()


def test_a_pair_names_its_variants_and_leads_to_each_ones_own_run(project, server, site):
    project.add_essays(2)
    project.write("two.yaml", "variants:\n- {name: plain}\n- {name: other, model: lab/big}")
    server.script = lambda r: essayist(r) if r.role == "judge" else f"<continuation>{prose('same')}</continuation>"
    runs = project.json("versus fan-out two.yaml --workflow draft_and_edit -m lab/small --budget 1 --yes")["runs"]
    project.json(f"{JUDGE} --contestants plain,other")
    page = opened(site, opened(site, "/versus").xpath("//table[@class='matrix']//a/@href")[0])
    assert {heading.text.strip() for heading in page.xpath("//article/h3")} == {"plain", "other"}
    assert set(page.xpath("//article//@href")) == {f"/runs/{run['id']}" for run in runs[:2]}
    assert "essay=local__essay-2" in page.xpath("//a[@data-key='n']/@href")[0]


@pytest.mark.slow
def test_agreement_is_calibrates_counts_each_essay_once_and_ends_with_its_rubric(project, server, site):
    project.add_essays(3)
    labels = "--prefix-label default --prefix-label no_headers"
    project.json(f"versus complete -m lab/small {labels}")
    server.script = lambda r: prefers_the_original(r) if r.body["model"] == "small" else "A slightly preferred"
    project.json(f"{JUDGE} -m lab/big {labels} --yes")
    page, found = label_all(site), project.json(f"{GOLD} -m lab/big -m lab/small --yes")
    rows = [[cell.text for cell in row] for row in page.xpath("//*[@id='figures']//tbody/tr")]
    named = [(one["judge"].split(":")[1], one["accuracy"]) for one in found["overall"]]
    assert [row[:3] for row in rows] == [[f"{model} (blind)", "6", f"{accuracy:.1%}"] for model, accuracy in named]
    [command] = page.xpath("//pre[starts-with(., 'assay ')]/text()")
    assert project.json(command.removeprefix("assay "))["overall"] == found["overall"]
    low = found["overall"][0]["accuracy_ci"][0]
    assert low == pytest.approx(0.025 ** (1 / 3), abs=0.03) and rows[0][3] == f"{low:.0%} to 100%"
    assert (found["requests"], len(page.xpath("//a[@class='tag']"))) == (0, 6)

    project.write("rubrics/general_quality.md", "Which is shorter?")
    text = opened(site, "/versus/judge").text_content()
    assert "0 of 6 pairs judged" in text and "Left out: 6 labels given under an earlier text" in text
    assert project.json(f"{GOLD} -m lab/small")["n_other_rubric"] == 6
