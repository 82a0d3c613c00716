"""The versus matrix, a pair, and judging pairs oneself."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.pages import press
from support.project import essay
from support.server import essayist, prose

pytestmark = pytest.mark.browser

COMPLETE, JUDGE = "versus complete -m lab/small", "versus judge -m lab/small"


def prefers_the_original(request):
    return f"{'A' if request.text.index('ORIGINAL') < request.text.index('Continuation B') else 'B'} slightly preferred"


def test_the_matrix_gives_the_reports_warnings_and_colours_no_open_test(project, server, page):
    project.add_essays(6)
    project.json(COMPLETE)
    server.script = prefers_the_original
    project.json(JUDGE)
    page.goto("/versus")
    expect(page.locator(".verdict")).to_contain_text("favours human only if the number of essays was fixed beforehand")
    expect(page.get_by_text("The sequential test is still open.")).to_be_visible()
    expect(page.get_by_text("lab/small (blind) judged its own family")).to_be_visible()
    expect(page.locator(".cell")).to_have_class("cell")

    page.locator(".cell").click()
    expect(page.locator(".verdict")).to_have_text("The judge, lab/small (blind), preferred human in both orders.")
    press(page, "n")
    expect(page.locator("h1")).to_have_text("Title 2")
    page.get_by_role("link", name="Trace").first.click()
    page.get_by_role("link", name="The pair that it judged").click()
    expect(page.locator("h1")).to_have_text("Title 2")


def test_two_kinds_of_original_and_a_judge_without_verdicts_are_shown_despite_an_empty_rubric(project, server, page):
    project.write("essays/other.md", "---\nbaseline: model-written\n---\n" + essay(2))
    project.add_essays()
    project.json(COMPLETE)
    project.write("rubrics/mine.md", "Which?")
    server.play("I cannot tell.")
    project.json(f"{JUDGE} --dimension mine", code=1)
    project.write("rubrics/mine.md", "")
    page.goto("/versus")
    expect(page.locator("th[scope]")).to_have_text(["lab/small vs human", "lab/small vs model-written"])
    page.get_by_role("link", name="no verdict on 1 pair").first.click()
    expect(page.locator(".verdict")).to_contain_text("gave no verdict")


def test_variants_that_wrote_the_same_text_are_named_and_each_leads_to_its_own_run(project, server, page):
    project.add_essays(2)
    project.write("two.yaml", "variants:\n- {name: plain}\n- {name: other, model: lab/big}")
    server.script = lambda r: essayist(r) if r.role == "judge" else f"<continuation>{prose('same')}</continuation>"
    project.json("versus fan-out two.yaml --workflow draft_and_edit -m lab/small --budget 1 --yes")
    project.json(f"{JUDGE} --contestants plain,other")
    page.goto("/versus")
    page.locator(".cell").click()
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**essay=local__essay-2*")
    pair = page.url
    for name in ("plain", "other"):
        page.goto(pair)
        page.locator("article h3", has_text=name).get_by_role("link").click()
        expect(page.locator("h1")).to_have_text(f"{name} on “Title 2”")


def test_agreement_counts_each_essay_once_ranks_as_calibrate_does_and_ends_with_its_rubric(project, server, page):
    project.add_essays(2)
    labels = "--prefix-label default --prefix-label no_headers"
    project.json(f"{COMPLETE} {labels}")
    server.script = lambda r: prefers_the_original(r) if r.body["model"] == "small" else "A slightly preferred"
    project.json(f"{JUDGE} -m lab/big {labels} --yes")
    page.goto("/versus/judge")
    for done in range(4):
        expect(page.get_by_text(f"{done} of 4 pairs judged")).to_be_visible()
        press(page, "a" if "ORIGINAL" in page.locator("article").first.inner_text() else "b")
    expect(page.get_by_text("Every pair is judged.")).to_be_visible()
    found = project.json(page.locator("#figures pre").inner_text().removeprefix("assay "))["overall"]
    assert [re.search("lab/[a-z]+", one["judge"])[0] for one in found] == ["lab/small", "lab/big"]
    rows = page.locator("#figures tbody tr")
    expect(rows).to_contain_text(["lab/small (blind)", "lab/big (blind)"])
    low = found[0]["accuracy_ci"][0]
    expect(rows.first).to_contain_text(f"{low:.0%} to 100%")
    assert low < 0.2  # Four independent pairs would give about 0.4.

    project.write("rubrics/general_quality.md", "Which is shorter?")
    page.reload()
    expect(page.get_by_text("0 of 4 pairs judged")).to_be_visible()
    expect(page.get_by_text("Left out: 4 labels given under an earlier text")).to_be_visible()


def test_unlocking_keeps_the_rubric_the_dialog_takes_the_keys_and_any_verdict_is_corrected(project, served, page):
    project.add_essays(2)
    project.json(COMPLETE)
    page.context.clear_cookies()
    page.goto("/versus/judge?dimension=grounding&token=wrong")
    expect(page.get_by_text("That is not the token.")).to_be_visible()
    page.get_by_label("Token").fill(served.token)
    page.get_by_role("button", name="Unlock").click()
    expect(page.locator("#unlock")).to_be_hidden()

    second_text = page.locator("article pre").last.text_content()
    press(page, "?", "t", "Escape", "a")
    expect(page.get_by_text("1 of 2 pairs judged")).to_be_visible()
    press(page, "t")
    page.get_by_text("Every pair is judged.").wait_for()
    page.get_by_role("link", name="pair 1", exact=True).click()
    expect(page.locator("[aria-pressed]")).to_contain_text("A is better")
    press(page, "b")
    expect(page.get_by_text("Every pair is judged.")).to_be_visible()
    tied, corrected = map(json.loads, (project.root / "labels/grounding.jsonl").read_text().splitlines())
    assert (tied["gold"], corrected[f"output_{corrected['gold']}"]) == ("tie", second_text)
