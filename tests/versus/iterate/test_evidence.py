"""What counts as evidence for or against a change, and what is not paid for when there is none to be had."""

import pytest
from cast import MARK, REAL_FIX, editing, role_of

from support.server import error

pytestmark = pytest.mark.slow

REAL = editing("editor", REAL_FIX)
WRITERS = "--scope completion"


@pytest.fixture(autouse=True)
def a_fix_to_find(cast):
    cast.proposals = [REAL]


def fix_in(result):
    [item] = (item for item in result["items"] if item["fix"] == REAL_FIX)
    return item


def test_revisions_of_an_essay_are_one_piece_of_evidence(project, essays, iterate):
    essays(2)
    found_on, other = ((project.root / f"essays/essay-{n}.md").read_text() for n in (0, 1))
    project.write("more/retyped.md", found_on.replace(".\n", "!\n"))
    for number in range(7):
        project.write(f"more/revision-{number}.md", other.replace("verily", f"verily{number}"))
    project.json("versus add more")
    item = fix_in(iterate(f"{WRITERS} --essay local__essay-0"))
    assert (item["status"], item["essays_needed"]) == ("needs_sweep", 6)


def test_a_judge_that_gives_no_verdict_buys_no_sweep(cast, essays, iterate):
    essays(8)
    cast.overrides = {"judge": lambda text: "Both have their merits."}
    result = iterate(WRITERS)
    assert (fix_in(result)["status"], cast.asked["writer"]) == ("observation", 2)
    assert {run["score"] for run in result["examined"]} == {None}


@pytest.mark.parametrize(
    ("reply", "reason"), [("A strongly preferred", "went by position"), ("No idea.", "none could be scored")]
)
def test_a_sweep_that_learns_nothing_stops_and_refutes_nothing(cast, essays, iterate, reply, reason):
    essays(30)
    cast.overrides = {"judge": lambda text: None if "Title 0" in text else reply}
    item = fix_in(iterate(WRITERS))
    assert (item["status"], len(item["evidence"]["swept"]), item["essays_needed"]) == ("needs_sweep", 7, None)
    assert reason in item["reason"]


@pytest.mark.parametrize(
    "is_down", [lambda text: role_of(text) == "editor", lambda text: REAL_FIX in text], ids=["fresh run", "forks"]
)
def test_an_idea_that_an_outage_held_up_is_tested_by_the_next_command(server, cast, essays, iterate, is_down):
    essays(8)
    script = server.script
    server.script = lambda request: error(400, "down") if is_down(request.text) else script(request)
    iterate(WRITERS, code=1)
    assert cast.asked["writer"] == 2  # No sweep has begun.
    server.script = script
    assert fix_in(iterate(WRITERS))["status"] == "confirmed"


def test_no_fork_is_paid_for_on_a_pair_without_the_original(project, cast, essays, iterate):
    essays(1)
    cast.proposals = [editing("verdict", REAL_FIX)]
    project.json("versus complete --model lab/small --model stream/small")
    judge = "versus judge --model lab/small --variant reflective"
    against_the_original = project.json(f"{judge} --vs-human --limit 1")["runs"][0]["id"]
    between_models = project.json(f"{judge} --contestants lab/small,stream/small")["runs"][0]["id"]
    result = iterate(f"--run {between_models}")
    item = fix_in(result)
    assert (item["status"], item["evidence"]["cut"], result["requests"]) == ("needs_sweep", None, 1)
    assert [run["id"] for run in iterate("--reuse --scope judge")["examined"]] == [against_the_original]


def test_a_refutation_holds_only_for_its_dimension(cast, essays, iterate):
    def dislikes_the_mark(text):
        return f"{'B' if MARK in text.partition('Continuation B:')[0] else 'A'} strongly preferred"

    essays(1)
    cast.overrides = {"judge": dislikes_the_mark}
    assert fix_in(iterate(WRITERS))["status"] == "refuted"
    cast.overrides = {}
    item = fix_in(iterate(f"{WRITERS} --dimension grounding"))
    assert (item["status"], item["dimension"]) == ("needs_sweep", "grounding")


def test_a_sweep_that_is_carried_on_keeps_its_share_of_the_error_rate(cast, essays, iterate):
    essays(10)
    cast.proposals = [REAL, editing("critic", "Be brief.")]
    both = iterate(WRITERS)
    alone = iterate(f"{WRITERS} --max-forks 1")
    assert (both["alpha"], alone["alpha"], alone["requests"]) == (0.025, 0.025, 0)
    assert fix_in(alone)["impact"] == fix_in(both)["impact"]
