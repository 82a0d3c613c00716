"""An eval's pages, a live run, and what all pages share."""

import asyncio
import json
import re

import pytest
from playwright.sync_api import expect

from support.pages import press
from support.quiz import BOTH, write_quiz
from support.server import essayist

pytestmark = pytest.mark.browser

DRAFTING = "versus complete --model lab/small --orch draft_and_edit --budget 2 --workflow-arg n_critics=1"


def test_watching_a_live_run(project, server, page):
    allowed = []

    async def step_by_step(request):
        while request.number > len(allowed):
            await asyncio.sleep(0.02)
        return essayist(request)

    server.script = step_by_step
    project.add_essays()
    page.goto("/")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    process = project.spawn(f"{DRAFTING} --limit 1")
    expect(page.locator(".tag.running")).to_be_visible()
    press(page, "j")
    press(page, "Enter")
    expect(page.get_by_text("in flight")).to_be_visible()

    allowed.append("the draft")
    page.locator("summary", has_text="writer-1").click()
    expect(page.get_by_text("You finish essays.")).to_be_visible()
    page.get_by_role("link", name="Fork this").focus()
    allowed += ["the critique", "the edit"]
    expect(page.locator(".tag.done")).to_be_visible()
    expect(page.locator(".timeline > details")).to_have_count(3)
    expect(page.get_by_text("You finish essays.")).to_be_visible()  # What was opened stays open.
    expect(page.get_by_role("link", name="Fork this")).to_be_focused()
    expect(page.locator("ins")).to_have_text("editor-3")
    assert page.url in process.communicate()[0]


def test_the_theme_is_remembered(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto("/")
    light = background()
    page.locator("#theme").click()
    page.reload()
    assert background() != light


def test_an_evals_page_leads_from_its_verdict_to_a_run(project, server, page):
    write_quiz(project, server, count=2)
    verdict = project.json(BOTH)["verdict"]
    page.goto("/")
    press(page, "0")
    page.get_by_role("link", name="quiz", exact=True).click()
    expect(page.locator(".verdict")).to_have_text(verdict)
    page.get_by_label("Show", exact=True).select_option("flipped")
    expect(page.locator("#count")).to_have_text("1 row")
    assert "show=flipped" in page.url
    page.locator(".outputs").get_by_role("link", name="What is 1 + 1000?").click()
    page.locator("article", has_text="Answered 1002").get_by_role("link", name="Trace").click()
    expect(page.locator("h1")).to_have_text("lab/small:terse on “What is 1 + 1000?”")
    page.get_by_role("link", name="Its row in quiz").click()
    expect(page.locator(".verdict")).to_have_text(
        "On number, this row is 0 for lab/small:terse; 1 for lab/small:careful."
    )


def test_rows_are_sliced_and_searched_and_the_selection_is_in_the_address(project, server, page):
    write_quiz(project, server, count=4)
    project.json(BOTH)
    page.goto("/evals/quiz")
    page.get_by_label("Slice by").select_option("topic")
    page.get_by_role("link", name="odd", exact=True).first.click()
    expect(page.locator("#count")).to_have_text("2 rows")
    press(page, "/", *"1003", "Enter")
    expect(page.locator("#count")).to_have_text("1 row")
    page.goto(page.url.partition("#")[0])
    expect(page.locator(".outputs [data-row]")).to_have_text(["What is 3 + 1000?"])


def test_an_evals_page_fills_in_while_it_runs(project, server, page):
    write_quiz(project, server, count=2)
    project.json(f"{BOTH} --limit 1")
    page.goto("/evals/quiz")
    expect(page.locator("#count")).to_have_text("1 row")
    verdict = project.json("eval run quiz")["verdict"]
    expect(page.locator(".verdict")).to_have_text(verdict)


def test_labelling_outputs_by_keyboard_and_correcting_one(project, server, page):
    write_quiz(project, server, count=1)
    project.json(BOTH)
    page.goto("/evals/quiz/label")
    for key in ("?", "y", "Escape", "x"):  # The dialog takes the keys while it is open.
        press(page, key)
    expect(page.get_by_text("1 of 2 outputs judged")).to_be_visible()
    page.wait_for_load_state()
    page.context.set_offline(True)
    press(page, "t")
    expect(page.locator("main output")).to_contain_text("The label was not stored.")
    page.context.set_offline(False)
    press(page, "t")
    page.get_by_role("link", name="output 1", exact=True).click()
    expect(page.locator("[aria-pressed]")).to_contain_text("Wrong")
    press(page, "y")
    expect(page.get_by_text("Every output is judged.")).to_be_visible()
    lines = (project.root / "evals/quiz-labels.jsonl").read_text().splitlines()
    assert [json.loads(line)["label"] for line in lines] == [0.5, 1]


def test_a_models_markdown_is_rendered_and_no_title_is_an_id_on_a_phone_too(project, server, page):
    write_quiz(project, server, count=1)
    server.play("It is **1000**, by `sum`. " + "x" * 200)
    [run, _] = project.json(BOTH)["runs"]
    project.json("fork fire", run["id"])
    page.set_viewport_size({"width": 360, "height": 700})
    paths = [f"/{kind}/{run['id']}" for kind in ("runs", "exchanges")]
    paths += ["/evals/quiz", f"/evals/quiz/row?run={run['id']}", "/evals/quiz/label", "/runs"]
    for path in paths:
        page.goto(path)
        text, title = page.locator("main").inner_text(), page.title() + page.locator("h1").inner_text()
        assert "**" not in text and ("It is 1000, by sum." in text or path == "/runs"), path
        assert not re.search("[0-9a-f]{8}", title), path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto(paths[0])
    page.get_by_text("Verbatim").click()
    expect(page.get_by_text("It is **1000**, by `sum`.")).to_be_visible()


def test_a_live_page_says_when_the_server_is_away_and_then_catches_up(project, page):
    page.goto("/runs")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    project.add_essays()
    project.json("versus complete -m lab/small")
    page.context.set_offline(False)
    expect(page.get_by_role("link", name="lab/small on “Title 1”")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_saved_eval_opens_with_no_server(project, server, page):
    write_quiz(project, server, count=2)
    verdict = project.json(BOTH)["verdict"]
    page.goto("/evals/quiz")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as a file").click()
    download.value.save_as(file := project.root / download.value.suggested_filename)
    page.context.set_offline(True)
    page.goto(file.as_uri())
    expect(page.get_by_text(verdict)).to_be_visible()
    assert page.locator("img").first.evaluate("chart => chart.naturalWidth") > 0
