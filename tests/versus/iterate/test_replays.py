"""A change to the code gives every run a new id. If no request changes, an iterate pays for nothing again."""

import asyncio

import pytest
from cast import MARK, REAL_FIX, editing, role_of

from assay.engine.workflows import configs
from assay.testing import Answer

pytestmark = pytest.mark.slow


@pytest.fixture
def change_the_code(monkeypatch):
    def change():
        before = configs.fingerprint
        monkeypatch.setattr(configs, "fingerprint", lambda *arguments: before(*arguments) + "changed")

    return change


def standings(found):
    return [(item["fix"], item["status"], item["impact"]) for item in found["items"]]


@pytest.mark.parametrize("command", ["repeat", "resume"])
def test_an_iterate_is_free_after_a_change_to_the_code(project, cast, essays, iterate, change_the_code, command):
    essays(8)
    cast.proposals = [editing("editor", REAL_FIX)]
    first = iterate()
    change_the_code()
    again = iterate() if command == "repeat" else project.json("resume", first["id"])
    assert {run["id"] for run in again["examined"]}.isdisjoint(run["id"] for run in first["examined"])
    assert (again["requests"], standings(again)) == (0, standings(first))
    assert "confirmed" in [item["status"] for item in again["items"]]


def test_what_was_refuted_since_is_not_told_to_the_investigator_of_a_replay(cast, essays, iterate, change_the_code):
    def dislikes_the_mark(text):
        return f"{'B' if MARK in text.partition('Continuation B:')[0] else 'A'} strongly preferred"

    essays(1)
    cast.proposals, cast.overrides = [editing("editor", REAL_FIX)], {"judge": dislikes_the_mark}
    assert iterate("--scope completion")["items"][0]["status"] == "refuted"
    change_the_code()
    assert iterate("--scope completion")["requests"] == 0


def test_steps_that_replay_in_another_order_are_not_investigated_again(
    project, server, essays, iterate, change_the_code
):
    essays(1)
    script = server.script

    async def later(reply):
        await asyncio.sleep(0.2)
        return reply

    def first_is_slow(request):
        nonlocal held
        if role_of(request.text) == "reader" and not held:
            held = True
            return later(script(request))
        return script(request)

    held, server.script = False, first_is_slow
    first = iterate("--scope judge")
    change_the_code()
    again = iterate("--scope judge")
    before, after = (
        [step["step"] for step in project.json("trace --brief", found["examined"][-1]["id"])["exchanges"]]
        for found in (first, again)
    )
    assert (before != after, sorted(before)) == (True, sorted(after))
    assert again["requests"] == 0


def test_a_failed_run_and_its_replay_are_investigated_once(project, cast, essays, iterate, change_the_code):
    essays(1)
    cast.overrides = {
        "writer": lambda text: Answer("<continuation>It stops", outcome="truncated"),
        "investigator": lambda text: '{"findings": []}',
    }
    [first] = project.json("versus complete --model lab/small", code=1)["runs"]
    change_the_code()
    [replay] = project.json("versus complete --model lab/small", code=1)["runs"]
    found = iterate(f"--run {first['id']} --run {replay['id']} --max-forks 0")
    assert ([run["investigated"] for run in found["examined"]], cast.asked["investigator"]) == ([True, True], 1)


def test_a_finished_iterate_that_ran_nothing_else_stands_after_an_upgrade(
    project, cast, essays, iterate, change_the_code
):
    essays(1)
    project.json("versus complete --model lab/small --orch draft_and_edit")
    cast.proposals = []
    first = iterate("--reuse --scope completion")
    change_the_code()
    again = project.json("resume", first["id"])
    assert (again["id"], again["planned"], again["examined"]) == (first["id"], 0, first["examined"])
