"""Whole iterates through the command line, on the scripted server."""

import json
import random

import pytest
from cast import MARK, ORIGINAL, REAL_FIX, editing, prose, role_of

from assay.testing import Answer

from support.server import error

REAL = editing("editor", REAL_FIX)
WRITERS = "--scope completion"


def always(label):
    return lambda text: label


def dislikes_the_mark(text):
    return (
        f"{'B' if MARK in text.partition('Continuation B:')[0] else 'A'} strongly preferred" if MARK in text else None
    )


def test_a_real_fix_is_confirmed_on_other_essays_and_can_be_adopted(project, server, cast, essays, iterate):
    essays(10)
    cast.proposals = [REAL]
    result = iterate(f"{WRITERS} -o list.md")
    [item] = result["items"]
    assert (item["priority"], item["classification"], item["status"]) == ("P0", "prompt_iteration", "confirmed")
    assert (item["impact"]["win_rate"], item["impact"]["n"], item["impact"]["ci"][0] > 0.5) == (1, 7, True)
    evidence = item["evidence"]
    assert (evidence["n_forks"], evidence["n_pairs"], "local__essay-0" in evidence["swept"]) == (2, 9, False)
    assert len(evidence["cut"]) == 1  # The sentence that the first editor had written.
    assert result["cost_usd"] == pytest.approx(0.00035 * len(server.requests))
    assert "(n=2 forks, 9 pairs)" in (project.root / "list.md").read_text()
    assert not (project.root / "variants").exists()

    sent = len(server.requests)
    assert iterate(WRITERS)["items"] == project.json("resume", result["id"])["items"] == [item]
    fan_out = project.assay("adopt", item["id"][:8]).out.partition("To run it: assay ")[2].strip()
    assert project.json(fan_out, "--essay", evidence["swept"][0])["skipped"] == 1  # It is what was swept.
    assert len(server.requests) == sent


@pytest.mark.slow
def test_the_default_is_every_starter_variant_with_completions_first(project, server, cast, essays):
    essays(2)
    project.write("more/short.md", (project.root / "essays/essay-1.md").read_text().replace("Title", "Other"))
    project.json("versus add more --source forethought")
    plan = project.assay("iterate --dry-run").out.splitlines()[0]
    assert plan.startswith("[plan] iterate with sonnet: 18 fresh runs on forethought__short at budget 4, 10 investig")
    assert ("1 essay held out; estimate $" in plan, server.requests) == (True, [])  # Its copy is no second essay.

    result = project.json("iterate --model lab/small --budget 2")
    assert (result["items"], sum(run["investigated"] for run in result["examined"])) == ([], 10)
    order = {"judge": 1, "reader": 1, "reflector": 1, "investigator": 2}
    phases = [order.get(role_of(request.text), 0) for request in server.requests]
    assert phases == sorted(phases)
    assert not [r for r in server.requests if role_of(r.text) == "investigator" and "forethought" in r.text]


@pytest.mark.slow
def test_an_essay_too_long_for_the_model_is_left_out_and_said_to_be(project, essays):
    essays(2)
    project.write("long.md", (project.root / "essays/essay-1.md").read_text() + " word" * 2000)
    project.json("versus add long.md")
    project.configure('[models."lab/tiny"]\ncontext = 4000')
    shown = project.assay("iterate --model lab/tiny --dry-run").out
    assert ("on local__essay-0" in shown, "model's context: 1 essay." in shown) == (True, True)


@pytest.mark.slow
def test_too_few_essays_buy_no_sweep_and_more_let_it_finish(server, cast, essays, iterate):
    essays(4)
    cast.proposals = [REAL]
    [item] = iterate(WRITERS)["items"]
    assert (item["priority"], item["status"], item["essays_needed"]) == ("P1", "needs_sweep", 4)
    assert cast.asked["writer"] == 2  # The single call, and the draft.
    essays(8)
    assert iterate(f"{WRITERS} --essay local__essay-0")["items"][0]["status"] == "confirmed"
    assert cast.asked["investigator"] == 1


@pytest.mark.slow
def test_a_sweep_that_the_limit_cut_short_asks_for_no_new_essays(project, cast, essays):
    essays(8)
    cast.proposals = [REAL]
    shown = project.assay(f"iterate --model lab/small --variant baseline --budget 2 {WRITERS} --limit 3").out
    assert ("--limit left out 4" in shown, "versus add" in shown) == (True, False)


@pytest.mark.slow
def test_a_list_that_was_cut_short_says_so(project, server, cast, essays, iterate):
    essays(1)
    script = server.script
    server.script = lambda request: error(400, "down") if role_of(request.text) == "investigator" else script(request)
    assert iterate(f"{WRITERS} -o list.md", code=1)["finished"] is False
    written = (project.root / "list.md").read_text()
    assert ("not finished" in written, "Nothing to fix" in written) == (True, False)
    server.script = script
    assert iterate(WRITERS)["finished"] is True


@pytest.mark.slow
def test_candidates_share_the_error_rate(cast, essays, iterate):
    essays(8)
    cast.proposals = [REAL, editing("drafter", REAL_FIX)]
    result = iterate(WRITERS)
    assert (result["alpha"], [item["essays_needed"] for item in result["items"]]) == (0.025, [2, 2])


@pytest.mark.slow
def test_a_refuted_idea_is_not_paid_for_again_even_reworded(project, server, cast, essays, iterate):
    essays(3)
    cast.proposals, cast.overrides = [REAL], {"judge": dislikes_the_mark}
    [item] = iterate(WRITERS)["items"]
    assert (item["priority"], item["status"], item["impact"]["win_rate"]) == ("P2", "refuted", 0)

    cast.proposals = [editing("editor", f"{REAL_FIX} Do.")]
    [again] = iterate(f"{WRITERS} --essay local__essay-1")["items"]
    assert (again["status"], again["evidence"]["n_forks"], "tested this already" in again["reason"]) == (
        "refuted",
        0,
        True,
    )
    assert REAL_FIX in server.requests[-1].text.partition("did not help")[2]
    assert iterate(f"{WRITERS} --essay local__essay-1 --retry-refuted")["items"][0]["evidence"]["n_forks"] == 2


@pytest.mark.slow
def test_a_variant_cannot_win_by_failing_where_it_is_weak(cast, essays, iterate):
    essays(9)
    cast.proposals = [editing("drafter", REAL_FIX)]
    cast.overrides = {"writer": lambda text: "" if REAL_FIX in text and "Title 0" not in text else None}
    [item] = iterate(WRITERS)["items"]
    assert (item["status"], item["impact"]["win_rate"], item["impact"]["n"]) == ("refuted", 0, 7)


@pytest.mark.slow
def test_a_truncation_is_a_p0_at_once_with_a_fix_that_was_tried(each_database, server, cast, essays, iterate):
    essays(1)
    cut_off = Answer("<continuation>It begins well, and", outcome="truncated")
    cast.overrides = {"editor": lambda text: cut_off if server.requests[-1].body["max_tokens"] == 2000 else None}
    [item] = iterate(WRITERS)["items"]
    assert (item["priority"], item["classification"], item["status"]) == ("P0", "bug_fix", "confirmed")
    assert item["variant"]["entry"]["editor_model"] == "lab/small@max_tokens=4000"
    assert ("cured it in 2 of 2 forks" in item["reason"], item["impact"]["wasted_usd"]) == (True, 0.00035)


@pytest.mark.slow
def test_each_model_that_fails_gets_its_own_fix(cast, essays, iterate):
    essays(1)
    cast.overrides = {"writer": always(Answer("<continuation>It begins well, and", outcome="truncated"))}
    items = iterate("--scope judge --max-forks 0 --also-model stream/small")["items"]
    assert [item["variant"]["entry"]["model"].partition("@")[0] for item in items] == ["lab/small", "stream/small"]
    assert "The fix was not tried" in items[0]["reason"]


@pytest.mark.slow
def test_a_reply_that_variants_share_is_one_failure_paid_for_once(cast, essays, iterate):
    essays(1)
    cast.overrides = {"critic": always("")}
    [item] = iterate(f"{WRITERS} --max-forks 0 --variant arbiter --variant blunt_critic")["items"]
    assert (cast.asked["critic"], len(item["evidence"]["citations"]), item["impact"]["wasted_usd"]) == (4, 4, 0.0014)


@pytest.mark.slow
def test_a_proposed_stage_is_simulated_in_the_next_ones_input(server, cast, essays, iterate):
    essays(1)
    ruling = {"step": "round-2/edit", "instead_of": "notes", "text": f"<ruling>{REAL_FIX}</ruling>"}
    plan = {"step": "round-2/edit", "text": f"<sketch>{REAL_FIX}</sketch>"}
    cast.proposals = [
        {"fix": "An arbiter.", "knobs": [{"name": "with_arbiter", "value": "True"}], "simulation": ruling},
        {"fix": "A sketcher.", "simulation": plan},
    ]
    arbiter, sketcher = iterate(WRITERS)["items"]
    forked = {tag: [r.text for r in server.requests if tag in r.text] for tag in ("<ruling>", "<sketch>")}
    assert [["<notes" in text for text in texts] for texts in forked.values()] == [[False] * 2, [True] * 2]
    assert (arbiter["classification"], arbiter["variant"]["entry"]["with_arbiter"]) == ("structural_change", True)
    assert (arbiter["impact"]["win_rate"], arbiter["impact"]["usd_per_run"]) == (1, None)
    assert (sketcher["status"], sketcher["variant"], "needs code" in sketcher["reason"]) == ("needs_sweep", None, True)


@pytest.mark.slow
def test_a_detectors_cure_is_tried_as_a_variant_and_forks_are_limited(project, cast, essays, iterate):
    essays(1)
    same = "<critique>The middle drags, and the end is abrupt.</critique>"
    cast.overrides = {"critic": lambda text: None if "Attend only" in text else same}
    cast.proposals = [REAL, editing("critic", "Be brief."), editing("drafter", "Be bold.")]
    items = {item["fix"]: item for item in iterate(f"{WRITERS} --max-forks 2 --samples 1")["items"]}
    cure = items["Give each critic a speciality of its own."]
    assert (cure["found_by"], cure["evidence"]["n_forks"], cure["evidence"]["n_pairs"]) == ("duplicate_critiques", 0, 1)
    assert [items[fix]["status"] for fix in ("Be brief.", "Be bold.")] == ["observation"] * 2
    assert not [text for text in project.json("versus export texts") if "branch" in text["source_id"]]


def picks_the_original_only_if_fixed(text):
    first = ORIGINAL in text.partition("Continuation B:")[0]
    return f"{'A' if first == (REAL_FIX in text) else 'B'} somewhat preferred"


@pytest.mark.slow
def test_a_judge_is_swept_against_the_original(cast, essays, iterate):
    essays(9)
    cast.proposals, cast.overrides = [editing("read", REAL_FIX)], {"judge": picks_the_original_only_if_fixed}
    [item] = iterate("--scope judge")["items"]
    assert (item["workflow"], item["status"], item["impact"]["accuracy_gain"]) == ("reflective_judge", "confirmed", 1)
    assert cast.asked["editor"] == 0


@pytest.mark.slow
def test_a_gold_file_overrules_the_original(project, cast, essays, iterate):
    essays(1)
    chance = random.Random(0)
    rows = [
        {"input": prose(chance, 9), "output_1": ORIGINAL, "output_2": prose(chance, 9), "gold": 2} for _ in range(9)
    ]
    project.write("gold.json", json.dumps([*rows, *rows]))
    cast.proposals, cast.overrides = [editing("verdict", REAL_FIX)], {"judge": picks_the_original_only_if_fixed}
    [item] = (item for item in iterate("--scope judge --gold gold.json")["items"] if item["change"])
    assert (item["status"], item["impact"]["accuracy_gain"], len(item["evidence"]["swept"])) == ("refuted", -1, 7)


@pytest.mark.slow
def test_reuse_takes_the_newest_run_of_each_workflow_and_makes_none(project, cast, essays, iterate):
    essays(3)
    assert "no runs" in iterate("--reuse", code=2)["error"]
    command = "versus complete --model lab/small --orch draft_and_edit --budget 2 --essay"
    first, second = (project.json(command, f"local__essay-{n}")["runs"][0]["id"] for n in (1, 2))
    [judgment] = project.json("versus judge --model lab/small --essay local__essay-1")["runs"]
    assert [run["id"] for run in iterate("--reuse")["examined"]] == [second, judgment["id"]]
    assert [run["id"] for run in iterate(f"--reuse {WRITERS} --essay local__essay-1")["examined"]] == [first]
    assert [run["id"] for run in iterate(f"--run {first[:8]}")["examined"]] == [first]
    assert (cast.asked["writer"], cast.asked["investigator"]) == (2, 3)
    assert [run["id"] for run in iterate("--reuse --dimension grounding")["examined"]] == [second]
    for run, flag, value in (
        (first, "--gold", "gold.csv"),
        (judgment["id"], "--judge-model", "opus"),
        (judgment["id"], "--dimension", "grounding"),
    ):
        assert iterate(f"--run {run} {flag}", value, code=2)["error"].startswith(flag)


@pytest.mark.slow
def test_an_outage_in_the_sweep_is_no_loss_and_is_tried_again(server, cast, essays, iterate):
    essays(8)
    cast.proposals, script = [REAL], server.script
    server.script = lambda r: error(400, "down") if "Title 3" in r.text and REAL_FIX in r.text else script(r)
    [item] = iterate(WRITERS, code=1)["items"]
    assert (item["status"], item["impact"]["win_rate"], item["impact"]["n"]) == ("needs_sweep", 1, 6)
    server.script = script
    result = iterate(WRITERS)
    assert (result["items"][0]["status"], result["requests"]) == ("confirmed", 3)


@pytest.mark.slow
def test_an_investigators_outage_keeps_what_the_detectors_found(server, cast, essays, iterate):
    essays(1)
    cast.overrides, script = {"critic": always("")}, server.script
    server.script = lambda request: error(400, "down") if role_of(request.text) == "investigator" else script(request)
    assert [item["found_by"] for item in iterate(WRITERS, code=1)["items"]] == ["empty_output"]


@pytest.mark.slow
def test_retry_failed_reaches_the_runs_that_an_iterate_had_made(cast, essays, iterate):
    essays(1)
    cast.overrides = {"editor": always("Nothing to add.")}
    [item] = iterate(WRITERS)["items"]
    assert (item["found_by"], "cured it in 0 of 2 forks" in item["reason"]) == ("unparsed_output", True)
    assert item["variant"] is None  # What cured nothing is not offered.
    cast.overrides = {}
    assert iterate(WRITERS)["requests"] == 0
    assert iterate(f"{WRITERS} --retry-failed")["items"] == []


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--reuse --budget 2", "--budget shapes fresh runs"),
        ("--scope judge --budget 2", "does not apply with --scope judge"),
        ("--scope completion --gold gold.csv", "yardstick for judges"),
        ("--variant planer", "Did you mean 'planner'?"),
        ("--workspace verus", "Did you mean 'versus'?"),
        ("--essay local__esay-0", "Did you mean"),
        ("--run 0123456789", "No run or exchange"),
        ("--alpha 0.7", "alpha"),
        ("--dimension grace", "Unknown dimension"),
        ("-o list.pdf", "must end in .md"),
        ("--prod", "--prod needs a database"),
        ("--judge-model nobody/knows --max-cost 5", "price of nobody/knows is unknown"),
    ],
)
def test_bad_input_is_refused_before_any_spend(project, server, essays, flags, complaint):
    essays(1)
    result = project.assay(f"iterate --model lab/small {flags}")
    assert (result.code, complaint in result.err, server.requests) == (2, True, []), result.text


@pytest.mark.slow
def test_an_expensive_iterate_needs_consent(project, server, essays):
    essays(1)
    project.configure('[models."lab/dear"]\nprice = { input = 500, output = 2500 }')
    result = project.assay("iterate --model lab/dear")
    assert (result.code, "Add --yes or --max-cost" in result.err, server.requests) == (3, True, [])


def test_with_every_essay_excluded_there_is_nothing_to_iterate_on(project, essays):
    essays(1)
    project.configure('[versus]\nexclude = ["*"]')
    assert "Every essay is excluded" in project.json("iterate --model lab/small", code=2)["error"]


@pytest.mark.slow
def test_the_report_says_where_a_contestants_new_name_came_from(project, essays, iterate):
    essays(1)
    [run] = project.json("versus complete --model lab/small --orch draft_and_edit --budget 2")["runs"]
    assert "iterate" not in project.assay("versus report").text
    iterate(f"{WRITERS} --max-forks 0")
    report = project.assay("versus report").out
    assert f"baseline = {run['source_id']}" in report and "an iterate named contestants" in report
