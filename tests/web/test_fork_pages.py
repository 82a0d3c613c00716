"""The pages of runs and exchanges: forking, what a fork leads to, and what to do after a failure."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import pytest

from assay.store import blobs

from support.project import wait_until
from support.quiz import write_quiz
from support.server import Say, error, essayist, prose

DRAFTING = "versus complete -m lab/small --orch draft_and_edit --budget 2"


def first_run(project, command="versus complete -m lab/small", code=0):
    project.add_essays()
    run_id = project.json(command, code=code)["runs"][0]["id"]
    return run_id, project.json("trace", run_id)["exchanges"][0]["id"]


def fire(site, exchange, **order):
    response = site.post(f"/api/exchanges/{exchange}/forks", json={"max_cost": 1} | order, headers=site.token)
    return response.raise_for_status().json()


def text_of(site, address):
    return unescape(site.get(address).raise_for_status().text)


def test_a_call_that_failed_can_be_forked_and_its_page_still_opens(project, server, site):
    server.play(error(400, "no such thing"), "A reply at last.")
    _, exchange = first_run(project, code=1)
    fire(site, exchange)
    page = text_of(site, f"/exchanges/{exchange}")
    assert "A reply at last." in page and "no such thing" in page


def test_variants_are_told_apart_and_an_edit_loads_back_into_the_form(project, site):
    _, exchange = first_run(project)
    system = site.get(f"/api/exchanges/{exchange}").json()["system_prompt"]
    for ending in ("Be terse.", "Be florid."):
        fire(site, exchange, overrides={"system_prompt": f"{system} {ending}"})
    edited = fire(site, exchange, overrides={"edits": [{"find": "Title 1", "replace": "Heading"}], "temperature": 1})
    headings = re.findall(r'id="variant-\w+">(.*?)</h3>', text_of(site, f"/exchanges/{exchange}"))
    assert headings[1:] == [
        "system_prompt: +'Be florid.'",
        "system_prompt: +'Be terse.'",
    ]
    form = text_of(site, f"/exchanges/{exchange}?variant={edited['variant']}").partition('id="fork"')[2]
    assert re.search(r'value="1.0" data-edited', form) and re.search(
        r'"user" data-edited>.*Heading.*</textarea>', form, re.S
    )
    assert site.get(f"/exchanges/{exchange}?variant=none").status_code == 404


def test_the_limit_that_is_shown_is_the_one_that_is_sent(project, server, site):
    _, exchange = first_run(project, "versus complete -m stream/small")
    assert 'value="" placeholder="automatic"' in text_of(site, f"/exchanges/{exchange}")
    assert fire(site, exchange, overrides={"model": "opus"})["max_tokens"] == server.requests[-1].body["max_tokens"]


def test_a_truncated_sample_is_drawn_again_on_request(project, server, site):
    _, exchange = first_run(project)
    server.play(Say("Half", stop="length"), "Whole.")
    outcomes = [fire(site, exchange, retry_failed=again)["forks"][0]["outcome"] for again in (False, False, True)]
    assert outcomes == ["truncated", "truncated", "complete"]


def test_samples_in_flight_show_on_their_own_exchanges_page(project, server, site):
    project.add_essays(2)
    runs = project.json("versus complete -m lab/small")["runs"]
    forked, other = (project.json("trace", run["id"])["exchanges"][0]["id"] for run in runs)
    released = threading.Event()

    async def held(request):
        while not released.is_set():
            await asyncio.sleep(0.01)
        return essayist(request)

    server.script = held
    with ThreadPoolExecutor() as threads:
        threads.submit(fire, site, forked, samples=2)
        try:
            wait_until(lambda: len(server.requests) == 4)
            pages = [text_of(site, f"/exchanges/{one}") for one in (forked, other)]
        finally:
            released.set()
    assert ["2 samples in flight" in page for page in pages] == [True, False]
    assert "in flight" not in text_of(site, f"/exchanges/{forked}")


def test_a_reply_that_its_step_cannot_use_is_warned_of_and_its_branch_is_not_plainly_done(project, server, site):
    parent, _ = first_run(project, DRAFTING)
    edit = project.json("trace", parent)["exchanges"][-1]
    server.play("Too short.")
    [fork] = fire(site, edit["id"])["forks"]
    answer = site.post(f"/api/forks/{fork['id']}/continue", json={"dry_run": True}, headers=site.token).json()
    continued = project.assay("fork continue --json", fork["id"])
    assert "cannot use this reply" in answer["warning"] and answer["warning"] in continued.err

    branch = continued.json["runs"][0]["id"]
    for address in (f"/runs/{branch}", f"/runs/{branch}/compare", "/runs"):
        assert '"tag stopped">done (1 bad step)' in text_of(site, address), address
    page, printed = text_of(site, f"/runs/{parent}"), project.assay("trace --brief", parent).out
    assert f'href="/runs/{branch}"' in page and f"Forked at {edit['step']}: 1 sample" in printed


def test_a_truncated_run_gives_a_command_that_works_and_then_links_to_its_retry(project, server, site):
    server.play(Say("Half", stop="length"), f"<continuation>{prose('whole')}</continuation>")
    run_id, _ = first_run(project, code=1)
    [command] = re.findall(r"assay (resume \w+ --retry-failed)", text_of(site, f"/runs/{run_id}"))
    [retry] = project.json(command)["runs"]
    page = text_of(site, f"/runs/{run_id}")
    assert (retry["status"], f'href="/runs/{retry["id"]}"' in page, "--retry-failed" in page) == ("done", True, False)


def test_the_command_for_more_room_works_as_it_is_given(project, server, site):
    server.play(Say("Half", stop="length"), "Whole.")
    run_id, _ = first_run(project, code=1)
    [command] = re.findall(r"assay (fork fire [^<]+)", text_of(site, f"/runs/{run_id}"))
    project.json(command)
    assert [request.body["max_tokens"] for request in server.requests] == [2000, 4000]


ONCE = """
from assay import Model, Prompt, Workflow

class Once(Workflow[str, str]):
    model: Model
    replayable = False

    async def execute(self, run, question):
        return await run.ask("answer", self.model, Prompt("{{ question }}"), question=question)
"""


def test_a_users_workflow_that_is_not_replayable_is_not_offered_to_be_continued(project, server, site):
    write_quiz(project, server, count=1)
    project.write("once.py", ONCE)
    server.play(error(400, "no such thing"), "It is 1000.")
    [run] = project.json("eval run quiz.jsonl --workflow once.py:Once --model lab/small --score number", code=1)["runs"]
    project.write("once.py", "raise SystemExit('a page must not run this file')")
    fired = project.assay("fork fire", run["id"])
    assert (fired.code, "fork continue" in fired.text) == (0, False)
    page, run_page = text_of(site, f"/exchanges/{run['id']}"), text_of(site, f"/runs/{run['id']}")
    assert "no sample can be continued" in page and "Continue the run" not in page
    assert "run the command or program that started it" in run_page and "assay resume" not in run_page


def test_a_run_of_an_eval_is_found_by_its_input_and_an_eval_without_a_file_is_not_linked(project, server, site):
    write_quiz(project, server, count=3)
    project.json("eval run quiz.jsonl --model lab/small --prompt terse.md --score number")
    found = site.get("/api/runs", params={"q": "what 1000?"}).json()
    run = found["runs"][0]
    assert found["total"] == 3 and re.search(r"<h1>lab/small:terse on “What is \d", text_of(site, f"/runs/{run['id']}"))
    assert site.get("/api/runs", params={"q": "1000? zebra"}).json()["total"] == 0
    fire(site, run["id"], overrides={"system_prompt": "Be right."})
    offers = ("Try it on all of quiz", "Its row in quiz")
    assert [offer in text_of(site, f"/exchanges/{run['id']}") for offer in offers] == [True, True]
    [branch] = project.json("fork continue --reply Zero.", run["id"])["runs"]
    assert "<h1>lab/small:terse, forked, on “What is" in text_of(site, f"/runs/{branch['id']}")
    (project.root / "evals/quiz.yaml").unlink()
    assert [offer in text_of(site, f"/exchanges/{run['id']}") for offer in offers] == [False, False]


def test_a_failure_names_the_command_that_helps_as_code_and_nothing_else_as_markup(site):
    page = site.get("/runs/<b>x").text
    assert "<code>assay runs</code> lists the runs" in page and "&lt;b&gt;x" in page


def test_search_finds_a_run_by_its_essays_title(project, site):
    project.write("essays/other.md", "# Rough Maps\n\n" + "\n\n".join(["A paragraph of several words here."] * 12))
    project.add_essays()
    project.json("versus run essays -m lab/small")
    found = site.get("/api/runs", params={"q": "rough maps"}).json()["runs"]
    assert [run["label"].split()[0] for run in found] == ["local__other"] * 2


@pytest.mark.slow
def test_a_fork_becomes_a_candidate_with_its_estimate_first(project, server, site):
    write_quiz(project, server, count=6)
    project.json("eval run quiz.jsonl --model lab/small --prompt terse.md --score number")
    exchange = project.json("trace", project.json("runs")[0]["id"])["exchanges"][0]["id"]
    [fork] = fire(site, exchange, overrides={"edits": [{"find": "Answer at once", "replace": "Go carefully"}]})["forks"]
    assert "Try it on all of quiz" in text_of(site, f"/exchanges/{exchange}")

    address, before = f"/api/forks/{fork['id']}/candidate", (project.root / "evals/quiz.yaml").read_text()
    plan = site.post(address, json={"dry_run": True}, headers=site.token).json()
    assert (plan["planned"], plan["estimate_usd"] > 0, len(server.requests)) == (6, True, 7)
    assert (project.root / "evals/quiz.yaml").read_text() == before

    site.post(address, json={"max_cost": 1}, headers=site.token).raise_for_status()
    wait_until(lambda: len(project.json("runs --status done")) == 12, 120)
    candidates = project.json("eval report quiz")["candidates"]
    assert [one["scores"]["number"]["mean"] for one in candidates] == [0.5, 1]
    assert candidates[1]["name"] == plan["candidate"]


def test_the_page_of_a_run_starts_each_reply_without_putting_any_request_together(project, site, monkeypatch):
    run_id, exchange = first_run(project, DRAFTING)
    reply = project.json("trace", exchange)["exchanges"][0]["text"]
    whole, read = blobs.Texts.whole, []
    monkeypatch.setattr(blobs.Texts, "whole", lambda texts, name: read.append(text := whole(texts, name)) or text)
    assert " ".join(reply.split()[1:6]) in text_of(site, f"/runs/{run_id}")
    assert read and not any('"messages"' in text for text in read)
