import pytest
from planted_defects import DEFECTS, SOUND_RUNS, flags_of_a_run

from assay import Job, Model, Workflow
from assay.iterate import diagnose
from assay.testing import Answer, FunctionModel

from support.flows import Ask, run_all
from support.server import Say, error

FAILURES = {"truncation", "empty_output", "unparsed_output"}


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.kind)
async def test_a_planted_defect_is_found_and_is_a_p0_only_if_something_broke(lab, defect):
    flags = await flags_of_a_run(lab, defect.role, defect, 0, [])
    [flag, *_] = (flag for flag in flags if flag.kind == defect.kind)
    assert (flag.kind.value, flag.kind.name) == (defect.kind, defect.kind.upper())
    assert lab.trace(flag.exchange_id).exchanges[0].step == flag.step
    assert {flag.kind for flag in flags if flag.is_failure} == {defect.kind} & FAILURES


@pytest.mark.parametrize("role", SOUND_RUNS)
async def test_a_sound_run_gets_no_flag(lab, role):
    assert [await flags_of_a_run(lab, role, None, seed, []) for seed in range(3)] == [[]] * 3


def kinds(lab, run):
    return [flag.kind for flag in diagnose(lab, run.id).flags]


async def test_an_outage_is_no_bug_and_is_forgotten_once_the_step_succeeds(lab, server):
    server.play(error(400, "try later"), "Fine.")
    [run] = (await run_all(lab, Ask(model="lab/small"), ["Hello"])).runs
    assert kinds(lab, run) == ["error"]
    await run_all(lab, Ask(model="lab/small"), ["Hello"])
    assert kinds(lab, run) == []


async def test_a_request_too_long_for_the_model_is_a_failure(lab, server):
    server.play(error(400, "prompt is too long: 250000 tokens"))
    [run] = (await run_all(lab, Ask(model="lab/small"), ["Hello"])).runs
    assert kinds(lab, run) == ["context_overflow"]


async def test_a_bug_in_a_workflow_is_a_crash(lab):
    class Buggy(Workflow[str, str]):
        model: Model

        async def execute(self, run, text):
            return {}[text]

    [run] = (await lab.execute(lab.plan([Job(Buggy(model="lab/small"), "key")]))).runs
    [flag] = diagnose(lab, run.id).flags
    assert (flag.kind, flag.is_failure, "KeyError" in flag.problem) == ("crash", True, True)


async def test_a_run_far_costlier_than_those_before_it_stands_out(lab):
    model = FunctionModel(lambda request: Answer("word " * int(request.text)), price=(1, 5))
    runs = [(await run_all(lab, Ask(model=model), [size])).runs[0] for size in ("10", "12", "14", "100")]
    assert [kinds(lab, run) for run in runs] == [[], [], [], ["cost_outlier"]]


async def test_a_run_that_was_only_replayed_is_no_second_case_to_compare_with(lab, monkeypatch):
    model = FunctionModel(lambda request: Answer("word " * int(request.text)), price=(1, 5))
    await run_all(lab, Ask(model=model), ["10"])
    monkeypatch.setattr("assay.engine.workflows.configs.fingerprint", lambda *_: "other code")
    runs = [(await run_all(lab, Ask(model=model), [size])).runs[0] for size in ("10", "100")]
    assert [kinds(lab, run) for run in runs] == [[], []]


def test_the_commands_rank_runs_and_send_nothing(project, server):
    project.add_essays(3)
    project.json("versus complete --model lab/small --essay local__essay-1")
    server.play(Say("<continuation>It stops \x1b[2J short", "length"))
    [cut] = project.json("versus complete --model lab/small --essay local__essay-2", code=1)["runs"]
    server.play(f"<continuation>{'word ' * 90}</continuation>")
    project.json("versus complete --model lab/small --essay local__essay-3")

    ranked = project.json("runs --diagnose")
    assert [[flag["kind"] for flag in run["flags"]] for run in ranked] == [["truncation"], ["length_miss"], []]
    assert project.json("trace --diagnose", cut["id"]) == ranked[0]
    assert project.json("trace --diagnose", ranked[0]["flags"][0]["exchange_id"]) == ranked[0]
    shown = project.assay("trace --diagnose", cut["id"]).out
    assert ("P0 truncation" in shown, "\x1b" in shown, len(server.requests)) == (True, False, 3)
    assert project.assay("trace --diagnose --raw", cut["id"]).code == 2
