"""Chromium against `assay ui`, with runs made by other processes."""

import asyncio
import json
import re

import pytest
from playwright.sync_api import expect

from support.pages import press
from support.quiz import BOTH, write_quiz
from support.server import essayist, prose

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


def test_forking_and_continuing(project, server, page):
    project.add_essays()
    page.goto(f"/runs/{project.json(f'{DRAFTING} --limit 1')['runs'][0]['id']}")
    page.locator(".timeline summary").first.click()
    page.get_by_role("link", name="Fork this").click()
    page.wait_for_url("**/exchanges/*")
    page.get_by_label("Max tokens").fill("")
    expect(page.locator("#fire output")).to_contain_text("not leave it out")
    page.get_by_label("Max tokens").fill("2000")
    page.get_by_label("System prompt").fill("Be terse.")
    expect(page.locator("#fire output")).to_contain_text("2 to draw, for about $")
    assert len(server.requests) == 3

    server.script = lambda r: f"<continuation>{prose('terse')}</continuation>" if "Be terse" in r.text else essayist(r)
    page.get_by_role("button", name="Fire").click()
    expect(page.locator(".sample ins")).to_have_text(["terse", "terse"])
    assert server.requests[-1].body["messages"][1:] == server.requests[0].body["messages"][1:]
    expect(page.locator("#fire output")).to_be_in_viewport()
    expect(page.locator("#variants h3").last).to_be_in_viewport()

    page.get_by_role("link", name="Load this edit").click()
    page.wait_for_url("**?variant=*")
    expect(page.get_by_label("System prompt")).to_have_value("Be terse.")
    page.get_by_label("Cap, in dollars").first.fill("1")
    expect(page.locator("#fire output")).to_have_text("Already drawn.")

    page.get_by_role("button", name="Continue the run").first.dblclick(delay=150)
    expect(page.locator(".sample output").first).to_contain_text("should cost about $")
    assert len(server.requests) == 5
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".tag.done")).to_have_count(2)
    expect(page.locator("ins")).to_have_text("editor-7")


def test_an_edit_to_one_row_is_tried_on_the_whole_eval(project, server, page):
    write_quiz(project, server, count=4)
    run_id = project.json("eval run quiz.jsonl --model lab/small --prompt terse.md --score number")["runs"][0]["id"]
    page.goto(f"/exchanges/{run_id}")
    message = page.locator("[data-role=user]")
    message.fill(message.input_value().replace("Answer at once", "Go carefully"))
    page.get_by_role("button", name="Fire").click()
    page.get_by_role("button", name="Try it on all of quiz").click()
    expect(page.locator("[data-candidate] output")).to_contain_text("4 to run, for about $")
    assert len(server.requests) == 4 + 2
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("**/evals/quiz")
    expect(page.get_by_text("lab/small:terse+").first).to_be_visible()


def test_opening_a_cell_of_the_matrix(project, page):
    project.add_essays(2)
    project.json("versus run essays --model lab/small")
    page.goto("/")
    press(page, "2")
    expect(page.locator(".cell")).to_contain_text("2 of 2 pairs")
    page.locator(".cell").click()
    expect(page.get_by_text("Both have merit.")).to_have_count(2)
    expect(page.get_by_text("ORIGINAL ending 1")).to_be_visible()
    press(page, "n")
    expect(page.get_by_text("ORIGINAL ending 2")).to_be_visible()


def test_judging_pairs_by_keyboard(project, page):
    project.add_essays(2)
    project.json("versus complete --model lab/small")
    page.goto("/versus/judge")
    shown = page.locator("article .prose").all_inner_texts()
    press(page, "b")
    expect(page.get_by_text("1 of 2 pairs judged")).to_be_visible()
    press(page, "t")
    expect(page.get_by_text(re.compile("assay versus calibrate --pairs labels/"))).to_be_visible()
    first, second = map(json.loads, (project.root / "labels/general_quality.jsonl").read_text().splitlines())
    assert (first[f"output_{first['gold']}"], second["gold"]) == (shown[1], "tie")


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
    expect(page.locator("h1")).to_contain_text("lab/small:terse")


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


def test_unlocking_keeps_the_rubric_and_says_when_the_token_is_wrong(project, served, page):
    project.add_essays()
    project.json("versus complete -m lab/small")
    page.context.clear_cookies()
    page.goto("/versus/judge?dimension=grounding&token=wrong")
    expect(page.get_by_text("That is not the token.")).to_be_visible()
    page.get_by_label("Token").fill(served.token)
    page.get_by_role("button", name="Unlock").click()
    expect(page.locator("#unlock")).to_be_hidden()
    press(page, "Escape", "a")
    expect(page.get_by_text("Every pair is judged.")).to_be_visible()
    assert [file.name for file in (project.root / "labels").iterdir()] == ["grounding.jsonl"]
