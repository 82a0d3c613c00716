"""Forking an exchange in the browser, and what a run's page says afterwards."""

import asyncio
import re
import threading

import pytest
from playwright.sync_api import expect

from support.pages import press
from support.quiz import write_quiz
from support.server import Say, error, essayist, prose

pytestmark = pytest.mark.browser

SINGLE_SHOT = "versus complete -m lab/small"
DRAFTING = f"{SINGLE_SHOT} --orch draft_and_edit --budget 2 --workflow-arg n_critics=1"


def first_run(project, command=SINGLE_SHOT, code=0):
    project.add_essays()
    return project.json("trace", project.json(command, code=code)["runs"][0]["id"])


def fire(page, samples=1):
    """Returns once the page has the samples, or the error."""
    page.get_by_label("Samples", exact=True).fill(str(samples))
    page.get_by_role("button", name="Fire").click()
    expect(page.get_by_role("button", name="Fire")).to_be_enabled()
    return page.locator("#fire output")


def test_a_call_that_failed_is_forked_and_its_page_still_opens(project, server, page):
    server.play(error(500, "out of order"))
    run = first_run(project, code=1)
    page.goto(f"/exchanges/{run['exchanges'][0]['id']}")
    expect(page.locator(".verdict")).to_contain_text("gave no reply")
    server.play("A reply **at last**.")
    fire(page)
    assert page.reload().status == 200
    expect(page.locator(".sample strong")).to_have_text("at last")
    expect(page.locator("#variants")).to_contain_text("out of order")


def test_one_word_is_all_that_a_fork_changes_and_its_edit_can_be_read_and_loaded_again(project, server, page):
    page.goto(f"/exchanges/{first_run(project)['id']}")
    message = page.locator("[data-role=user]")
    original = message.input_value()
    for word in ("Stanza", "Verse"):
        message.fill(original.replace("Paragraph 2", f"{word} 2"))
        status = fire(page)
        assert server.requests[-1].raw == server.requests[0].raw.replace(b"Paragraph 2", f"{word} 2".encode())
    expect(status).to_be_in_viewport()
    expect(page.locator("#variants h3").nth(1)).to_be_in_viewport()

    page.reload()
    expect(page.locator("#variants h3")).to_contain_text(["The original", "+'Verse'", "+'Stanza'"])
    expect(page.locator(".edit ins")).to_have_text(["Verse", "Stanza"])
    page.get_by_role("link", name="Load this edit").last.click()
    page.wait_for_url("**?variant=*")
    expect(message).to_have_value(original.replace("Paragraph 2", "Stanza 2"))
    page.get_by_label("Samples", exact=True).fill("1")
    expect(status).to_have_text("Already drawn.")


def test_the_limit_shown_is_sent_and_a_truncated_sample_is_drawn_again(project, server, page):
    page.goto(f"/exchanges/{first_run(project)['id']}")
    limit, status = page.get_by_label("Max tokens"), page.locator("#fire output")
    expect(limit).to_have_value(str(server.requests[0].body["max_tokens"]))
    limit.fill("")
    expect(status).to_contain_text("not leave it out")
    limit.fill("300")
    expect(status).to_contain_text(re.compile(r"2 to draw, for about \$.* Each may write 300 tokens"))
    assert len(server.requests) == 1

    server.play(Say("Half", stop="length"), "Whole.")
    expect(fire(page)).to_contain_text("Sample 1, truncated")
    expect(status).to_be_in_viewport()
    page.get_by_label("Draw bad samples again").check()
    fire(page)
    expect(page.locator(".sample .markdown")).to_have_text(["Half", "Whole."])
    assert [request.body["max_tokens"] for request in server.requests[1:]] == [300, 300]


def test_samples_in_flight_show_after_a_reload_and_then_arrive(project, server, page):
    page.goto(f"/exchanges/{first_run(project)['id']}")
    asked, released = threading.Semaphore(0), threading.Event()

    async def held(request):
        asked.release()
        while not released.is_set():
            await asyncio.sleep(0.01)
        return essayist(request)

    server.script = held
    try:
        page.get_by_role("button", name="Fire").click()
        assert asked.acquire(timeout=90) and asked.acquire(timeout=90)
        page.reload()
        expect(page.get_by_text("2 samples in flight.")).to_be_visible()
    finally:
        released.set()
    expect(page.locator(".sample")).to_have_count(2)


def test_continuing_warns_of_a_reply_that_the_step_cannot_use_and_the_parent_shows_the_branch(project, server, page):
    run = first_run(project, DRAFTING)
    page.goto(f"/runs/{run['id']}")
    page.locator(".timeline > details > summary").last.click()
    page.get_by_role("link", name="Fork this").click()
    server.play("Too short.")
    fire(page)
    page.get_by_role("button", name="Continue the run").dblclick(delay=150)
    expect(page.locator(".sample output")).to_contain_text(re.compile(r"cannot use this reply.*should cost about \$"))
    assert len(project.json("runs")) == 1

    page.get_by_role("button", name="Start").click()
    page.wait_for_url("**/compare")
    expect(page.locator(".tag.stopped")).to_have_text("done (1 bad step)")
    page.locator(".halves a").first.click()
    expect(page.get_by_text("Forked at round-2/edit: 1 sample")).to_be_visible()
    page.locator("p", has_text="Continued from a fork").get_by_role("link").click()
    expect(page.locator(".notice").last).to_contain_text("Continue from another sample.")


def test_a_branch_is_set_beside_its_parent_with_its_paragraphs_kept(project, server, page):
    server.play(f"<continuation>{prose('first')}\n\n{prose('second')}</continuation>")
    run = first_run(project)
    server.play(f"<continuation>{prose('first')}\n\n{prose('changed')}</continuation>")
    project.json("fork continue", project.json("fork fire", run["id"])["forks"][0]["id"])
    page.goto("/runs")
    page.locator("[data-row]").first.click()
    page.get_by_role("link", name="Compare with its parent").click()
    expect(page.locator(".verdict")).to_contain_text("Their outputs differ.")
    expect(page.locator("ins")).to_have_text("changed")
    assert page.locator(".card > .prose").inner_text().count("\n\n") == 1


@pytest.mark.parametrize("stop", ["length", "refusal"])
def test_a_run_with_a_bad_reply_is_found_by_its_title_and_says_how_to_ask_again(project, server, page, stop):
    server.play(Say("Half", stop=stop), f"<continuation>{prose('whole')}</continuation>")
    project.write("essays/other.md", "# Rough Maps\n\n" + "\n\n".join(["A paragraph of several words here."] * 12))
    project.add_essays()
    project.json(f"{SINGLE_SHOT} --essay local__other", code=1)
    project.json(f"{SINGLE_SHOT} --essay local__essay-1")
    page.goto("/runs")
    press(page, "/", *"maps", "Enter")
    expect(page.locator("[data-row]")).to_have_text(["lab/small on “Rough Maps”"])
    press(page, "j", "Enter")
    page.wait_for_url("**/runs/*")
    project.json(page.get_by_text("To ask again").inner_text().partition(": assay ")[2])
    page.reload()
    page.locator("p", has_text="Asked again").get_by_role("link").click()
    expect(page.locator(".verdict")).to_contain_text("This run ended as done, with 1 exchange")


def test_an_edit_to_one_row_is_tried_on_the_whole_eval(project, server, page):
    write_quiz(project, server, count=4)
    found = project.json("eval run quiz.jsonl --model lab/small --prompt terse.md --score number")
    page.goto(f"/exchanges/{found['runs'][0]['id']}")
    message = page.locator("[data-role=user]")
    message.fill(message.input_value().replace("Answer at once", "Go carefully"))
    fire(page)
    page.get_by_role("button", name="Try it on all of quiz").click()
    expect(page.locator("[data-candidate] output")).to_contain_text("4 to run, for about $")
    assert len(server.requests) == 4 + 1
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("**/evals/quiz")
    expect(page.locator(".verdict")).to_contain_text("100.0% against 50.0%")


def test_an_edit_outlives_a_lost_connection_and_a_wrong_token(project, server, served, page):
    page.goto(f"/exchanges/{first_run(project)['id']}")
    page.context.set_offline(True)
    page.get_by_label("System prompt").fill("Be terse.")
    expect(fire(page)).to_contain_text("The server cannot be reached.")
    page.context.clear_cookies()
    page.context.set_offline(False)
    expect(fire(page)).to_contain_text("This needs the token.")

    page.get_by_label("Token", exact=True).fill("wrong")
    press(page, "Enter")
    expect(page.get_by_text("That is not the token.")).to_be_visible()
    page.get_by_label("Token", exact=True).fill(served.token)
    page.get_by_role("button", name="Unlock").click()
    expect(page.locator("#unlock")).to_be_hidden()
    expect(fire(page)).to_contain_text("Paid $")
    assert server.requests[1].body["messages"][0]["content"] == "Be terse."
