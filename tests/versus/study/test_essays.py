import asyncio
import threading

import psutil
import pytest

from assay.engine.workflows import configs

from support.project import wait_until
from support.server import Say, error, essayist

WRITERS = {
    "task": "completion",
    "factors": "{n_critics: [1, 2], budget: [2, 3]}",
    "controls": "{model: small, workflow: draft_and_edit, judge: lab/small}",
    "outcomes": "[win_rate, requests, cost_usd, total_tokens, completed]",
    "min_replicates": 3,
}
ONE_CALL = WRITERS | {
    "factors": "{model: [lab/small, stream/small]}",
    "controls": "{}",
    "outcomes": "[words, completed]",
}


@pytest.fixture
def essays(katas):
    katas.project.add_essays(3)
    katas.study(**WRITERS)
    return katas


def counts(essays, command="watch"):
    return [cell["n"] for cell in essays.json(command)["cells"]]


@pytest.mark.slow
def test_knobs_as_factors_from_plan_to_findings(essays, server):
    essays.project.add_essays(6)
    essays.study(**WRITERS | {"min_replicates": 6})
    plan = essays.json("plan")
    assert plan["estimate_seconds"] is None
    assert (plan["cells"], plan["missing"], plan["estimate_usd"] > 0, server.requests) == (4, 24, True, [])

    result = essays.json("advance --yes")
    assert result["run"]["done"] == 48
    outcomes = [cell["outcomes"] for cell in result["aggregate"]["cells"]]
    # Each cell is charged for all its steps, though cells share them and each was paid for once.
    assert [own["requests"]["mean"] for own in outcomes] == [3, 5, 4, 7]
    assert [own["cost_usd"]["mean"] for own in outcomes] == pytest.approx([n * 0.00035 for n in (3, 5, 4, 7)])
    assert {(own["win_rate"]["n"], own["win_rate"]["mean"]) for own in outcomes} == {(6, 0.5)}
    titles = [finding["title"] for finding in result["findings"]["findings"]]
    assert "`requests` is higher with budget=3" in titles
    assert not any("win_rate" in title for title in titles)

    sent = len(server.requests)
    assert (essays.json("plan")["missing"], essays.json("run")["planned"]) == (0, 0)
    assert essays.project.json("versus judge --model lab/small --vs-human")["planned"] == 0
    assert len(server.requests) == sent


@pytest.mark.slow
def test_nothing_starts_unconfirmed(essays, server):
    assert "Add --yes or --max-cost" in essays.json("advance", code=3)["run"]["stopped_by"]
    refused = essays.json("run --detach", code=3)
    assert (refused["planned"], refused["done"], refused["cost_usd"], refused["estimate_usd"] > 0) == (24, 0, 0, True)
    assert not (essays.project.root / "experiments/batch-plans").exists()
    assert essays.json("run --dry-run")["planned"] == 24
    code, shown = essays.project.in_a_terminal("study run RQ-demo", "n\n")
    assert (code, "Start 12 completions and 12 pairs (estimated cost $" in shown, server.requests) == (3, True, [])


@pytest.mark.slow
def test_a_partial_batch_is_balanced_and_running_again_resumes(essays):
    essays.json("run --yes --limit 4")
    assert counts(essays) == [1, 1, 1, 1]
    assert essays.json("run --max-cost 0.000001", code=3)["done"] == 0
    essays.json("run --max-cost 5 --shards 1")
    assert counts(essays) == [3, 3, 3, 3]


@pytest.mark.slow
def test_runs_from_other_commands_count_and_every_cell_meets_the_same_essays(essays):
    essays.study(**ONE_CALL | {"min_replicates": 1})
    essays.project.json("versus complete --model lab/small --essay local__essay-2 --essay local__essay-3")
    assert essays.json("plan")["runs"] == [{"essay": "local__essay-2", "model": "stream/small"}]
    essays.json("run --yes")
    assert counts(essays) == [1, 1]
    essays.project.json("versus complete --model stream/small")
    assert counts(essays) == [2, 2]

    # Texts beyond min_replicates are no reason to pay a judge.
    essays.study(**ONE_CALL | {"min_replicates": 1, "controls": "{judge: lab/small}"})
    assert essays.json("run --yes")["done"] == 2


@pytest.mark.parametrize("each_database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
def test_replicates_are_averaged_within_their_essay(essays, each_database):
    essays.project.add_essays(3)
    essays.study(**ONE_CALL | {"min_replicates": 7})
    essays.json("run --yes")
    [cell, _] = essays.json("aggregate")["cells"]
    assert (cell["n"], cell["outcomes"]["words"]["n"]) == (7, 3)
    essays.study(**ONE_CALL | {"controls": "{essay: local__essay-1}"})
    assert (essays.json("plan")["missing"], essays.figures("words")[0]["n"]) == (0, 3)


@pytest.mark.slow
def test_a_refusal_counts_and_an_outage_does_not(essays, server):
    essays.project.configure('[study.outcomes.markers]\npattern = "writer-\\\\d+"')
    essays.study(**ONE_CALL | {"outcomes": "[completed, markers]"})

    def script(request):
        if "numbered 1" not in request.text:
            return essayist(request)
        return error(503) if request.body.get("stream") else Say("No.", stop="refusal")

    server.script = script
    essays.json("run --yes", code=1)
    refused, cut_off = essays.json("aggregate")["cells"]
    assert (refused["n"], refused["n_ok"], refused["outcomes"]["markers"]["mean"]) == (3, 2, 1)
    assert (cut_off["n"], [run["reason"] for run in cut_off["left_out"]]) == (2, ["error"])
    server.script = essayist
    assert essays.json("run --yes")["done"] == 1
    assert essays.json("run --yes --retry-failed")["done"] == 1
    assert [figure["mean"] for figure in essays.figures("completed")] == [1, 1]


def test_a_study_of_judges(essays, server):
    essays.study(**ONE_CALL | {"task": "judging", "outcomes": "[order_consistency, first_shown_rate, win_rate]"})
    assert "only 0 of the texts" in essays.json("run --yes", code=2)["error"]
    essays.project.json("versus complete --model lab/small")

    def script(request):
        original_first = request.text.index("ORIGINAL") < request.text.index("writer-")
        return f"{'A' if request.body.get('stream') or original_first else 'B'} slightly preferred"

    server.script = script
    cells = essays.json("advance --yes")["aggregate"]["cells"]
    assert [[one["mean"] for one in cell["outcomes"].values()][:3] for cell in cells] == [[1, 0.5, 0], [0, 1, 0.5]]

    server.script = essayist
    essays.project.json("versus complete --model lab/another")
    assert essays.json("plan")["missing"] == 0


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ({"factors": "{n_critic: [1, 2]}"}, 4, "Unknown knob 'n_critic'. Did you mean 'n_critics'?"),
        ({"factors": "{budget: [0, 2]}"}, 4, "budget: Input should be greater than 0"),
        ({"controls": "{model: smal, workflow: draft_and_edit, judge: opus}"}, 5, "Unknown model 'smal'"),
        ({"controls": "{model: small, workflow: draft_and_edit}"}, None, "names a judge"),
        (ONE_CALL | {"factors": "{model: [small, lab/small]}"}, None, "lab/small is the same configuration as small"),
    ],
)
def test_a_mistake_is_caught_before_any_spend(essays, server, keys, line, message):
    essays.study(**WRITERS | keys)
    [problem] = essays.json("validate", code=2)["problems"]
    assert (problem["line"], message in problem["message"]) == (line, True)
    assert (essays.assay("run --yes").code, server.requests) == (2, [])
    assert problem["message"] in essays.json("aggregate")["warnings"]


@pytest.mark.slow
def test_a_detached_batch_is_the_only_one_and_can_be_stopped_and_resumed(essays, server):
    essays.study(**ONE_CALL)
    go = threading.Event()

    async def held_up(request):
        while not go.is_set():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.5)
        return essayist(request)

    server.script = held_up
    exit_code, shown = essays.project.in_a_terminal("study run RQ-demo --shards 2 --detach", "y\n")
    assert (exit_code, "has begun" in shown) == (0, True)
    pid = essays.json("watch")["pid"]
    try:
        wait_until(lambda: len(server.requests) == 2)  # Its terminal has closed by now.
        assert essays.project.json("study status")["studies"][0]["state"] == "running"
        assert "has a batch running already" in essays.json("run --yes", code=2)["error"]
        go.set()
        assert essays.json("stop") == {"id": "RQ-demo", "stopped": True, "pid": pid}
    finally:
        go.set()
    assert (essays.json("watch")["running"], len(server.requests)) == (False, 2)

    server.script = essayist
    essays.json("run --yes")
    assert (counts(essays), len(server.requests)) == ([3, 3], 6)  # The two in flight landed, and were reused.


@pytest.mark.slow
def test_a_killed_batch_holds_no_lock(essays, server):
    essays.study(**ONE_CALL)
    server.script = lambda request: asyncio.sleep(60)
    psutil.Process(essays.json("run --yes --detach")["pid"]).kill()
    assert essays.json("watch --follow")["done"] == 0
    server.script = essayist
    assert essays.json("run --yes")["done"] == 6


@pytest.mark.slow
def test_a_batch_that_cannot_begin_says_so_and_does_not_detach(essays):
    essays.project.write(".env", "")
    assert "LAB_API_KEY is not set" in essays.json("run --yes --detach", code=2)["error"]


@pytest.mark.slow
def test_a_batch_can_be_stopped_while_its_readme_is_broken(essays, server):
    essays.study(**ONE_CALL)
    server.script = lambda request: asyncio.sleep(2, essayist(request))
    pid = essays.json("run --yes --detach --shards 1")["pid"]
    try:
        assert list(essays.json("advance --dry-run")) == ["validate", "watch"]  # It does not wait.
    finally:
        essays.study(**ONE_CALL | {"factors": "[oops"})
        stopped = essays.json("stop")
    assert (stopped["pid"], len(server.requests) < 6) == (pid, True)


def test_status_and_plan_agree_once_there_are_more_essays(essays):
    essays.study(**ONE_CALL | {"min_replicates": 6})
    essays.json("run --yes")
    essays.project.add_essays(6)
    [study] = essays.project.json("study status")["studies"]
    assert (study["state"], study["cells_full"]) == ("needs runs", 0)
    assert study["missing"] == essays.json("plan")["missing"] == 6


def test_runs_still_count_after_an_upgrade_changes_a_built_in_workflow(essays, monkeypatch):
    essays.study(**WRITERS | {"factors": "{budget: [1]}", "min_replicates": 1})
    essays.json("run --yes")
    fingerprint = configs.fingerprint
    monkeypatch.setattr(configs, "fingerprint", lambda *given, **named: f"later {fingerprint(*given, **named)}")
    assert (essays.json("plan")["missing"], essays.figures("win_rate")[0]["n"]) == (0, 1)
