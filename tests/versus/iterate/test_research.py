"""Runs that research first: the closer is fair game, and what is inside the orchestrator is only reported."""

import pytest
from cast import REAL_FIX, editing

from assay.engine.workflows.tags import tagged

from support.researcher import calling, claim, in_json, researcher, tools_of, turn_of
from support.server import Say

pytestmark = pytest.mark.slow

FINDING = "Harbour pilots trusted sketched soundings above printed admiralty surveys."
USING_IT = f"<continuation>{FINDING} {'word ' * 60}</continuation>"


@pytest.fixture
def researched(project, server, cast, essays):
    """Makes one run, in which `spoil` may give a research step another reply."""
    essays(1)
    script = server.script

    def run(command="complete --orch two_phase", spoil=lambda request: None, code=0):
        def play(request):
            if "You examine one recorded run" in request.text or not (tools_of(request) or in_json(request)):
                return script(request)
            if (
                tools_of(request).keys() & {"create_claim", "create_judgement"} == {"create_claim"}
                and turn_of(request) == 1
            ):
                return spoil(request) or calling(claim(FINDING))
            return spoil(request) or researcher(request)

        server.script = play
        return project.json(f"versus {command} --model lab/small --budget 4", code=code)["runs"][0]["id"]

    return run


def flags(project, run_id):
    return [(flag["kind"], flag["step"]) for flag in project.json("trace --diagnose", run_id)["flags"]]


def test_a_closer_that_uses_the_research_gets_no_flag(project, cast, researched):
    cast.overrides = {"writer": lambda text: USING_IT}
    assert flags(project, researched()) == []


def test_ignored_research_is_cured_at_the_closer_and_no_research_is_repeated(project, server, researched, iterate):
    run_id = researched()
    assert flags(project, run_id) == [("ignored_research", "closer/continuation")]
    before = len(server.requests)
    [item] = iterate(f"--run {run_id}")["items"]
    assert (item["evidence"]["n_pairs"], item["escalated"]) == (2, False)
    assert "closer_prompt_path" in item["variant"]["entry"]
    assert not [request for request in server.requests[before:] if "create_claim" in tools_of(request)]


def test_a_closers_fix_is_swept_on_research_that_is_paid_for_once(server, cast, essays, researched, iterate):
    cast.overrides = {"writer": lambda text: None if REAL_FIX in text else USING_IT}
    run_id = researched()
    one_run = sum(bool(tools_of(request)) for request in server.requests)
    essays(8)
    cast.proposals = [editing("closer", REAL_FIX)]
    item = iterate(f"--run {run_id}")["items"][0]
    assert (item["fix"], item["status"]) == (REAL_FIX, "confirmed")
    assert sum(bool(tools_of(request)) for request in server.requests) == 8 * one_run + 1  # And the investigator.


def test_what_is_inside_the_orchestrator_is_escalated(project, server, cast, researched, iterate):
    def spoil(request):
        if "create_judgement" in tools_of(request) and turn_of(request) == 1:
            return calling(("create_judgment", {}))
        return Say("So", "length") if "write_view" in tools_of(request) else None

    cast.overrides = {"writer": lambda text: USING_IT}
    run_id = researched(spoil=spoil)
    cast.proposals = [
        {"on": "closer", "fix": "Go global.", "knobs": [{"name": "enable_global_prio", "value": "true"}]},
        {"on": "closer", "fix": "Hurry.", "knobs": [{"name": "budget_pacing_enabled", "value": "false"}]},
        editing("scout", "Look harder.", on="closer"),
    ]
    result = iterate(f"--run {run_id}")
    found = {(item["found_by"], item["priority"]) for item in result["items"]}
    assert found >= {("truncation", "P0"), ("tool_error", "P3"), ("investigator", "P3")}
    assert {(item["escalated"], item["variant"]) for item in result["items"]} == {(True, None)}
    assert result["requests"] == 1


def test_each_order_of_a_researching_judge_is_looked_at(project, server, researched, iterate):
    project.json("versus complete --model lab/small")
    run_id = researched("judge --variant orch")
    assert FINDING in tagged(server.requests[-1].text, "research")
    assert sorted(flags(project, run_id)) == [("ignored_research", f"order-{n}/closer/verdict") for n in (1, 2)]
    assert iterate(f"--run {run_id}")["items"][0]["evidence"]["n_forks"] == 2
