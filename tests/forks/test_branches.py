import itertools

import pytest

from assay import Job, Message, Model, Request, Workflow, forks
from assay.testing import FunctionModel

from support.flows import ECHO, Chain
from support.project import essay
from support.researcher import researcher
from support.server import Say, error, essayist

DRAFT_AND_EDIT = "versus complete --model lab/small --orch draft_and_edit --budget 2"
WAITING_LANE = """
import asyncio
from assay import Message, Model, Request, Workflow

class Relay(Workflow):
    model: Model

    async def execute(self, run, opening):
        texts = asyncio.Queue()

        async def write():
            texts.put_nowait((await run.send("write", self.model, Request((Message.user("Go."),)))).text)

        return (await run.gather([write(), texts.get()]))[1]
"""


def fire(project, exchange, *flags):
    return project.json("fork fire", exchange, *flags)["forks"][0]["id"]


def steps_of(project, result):
    trace = project.json("trace", result["runs"][0]["id"])
    return [(one["step"].rpartition("/")[2], one["reused"], one["replaced"]) for one in trace["exchanges"]]


@pytest.mark.parametrize("model", ["lab/small", pytest.param("opus", marks=pytest.mark.slow)])
def test_continuing_from_one_critic_sends_exactly_one_request(each_database, project, server, record, model):
    parent, steps = record(DRAFT_AND_EDIT)
    trace = project.json("trace", parent)
    fork = fire(project, steps["round-2/critic-2"], "--model", model, "--system-prompt", "Be harsh.")
    assert project.json(f"fork continue {fork[:8]} --dry-run")["estimate_usd"] == 0.00035

    result = project.json(f"fork continue {fork[:8]}")
    [edit] = server.requests[5:]
    assert (edit.role, "Note 5." in edit.text, edit.text.count("Note "), "Be harsh" in edit.text) == (
        "editor",
        True,
        2,
        False,
    )
    assert (result["done"], result["cost_usd"]) == (1, 0.00035)
    assert steps_of(project, result) == [
        ("draft", True, False),
        ("critic-1", True, False),
        ("critic-2", True, True),
        ("edit", False, False),
    ]
    assert project.json("trace", parent) == trace
    assert (project.json(f"fork continue {fork}")["skipped"], len(server.requests)) == (1, 6)


@pytest.mark.slow
def test_a_branch_is_a_contestant_of_its_own_and_no_part_of_its_parents_figures(project, record):
    _, steps = record(DRAFT_AND_EDIT)
    project.json("versus judge --model lab/small")
    before = project.json("versus report")
    branch = project.json("fork continue", fire(project, steps["round-1/draft"]))["runs"][0]["source_id"]
    assert project.json("versus judge --model lab/small")["done"] == 2
    after = project.json("versus report")
    assert after["ratings"] == before["ratings"]
    assert branch.startswith(before["contestants"][0]["source_id"] + ":branch-")
    assert (after["contestants"][0], after["vs_human"][0]) == (before["contestants"][0], before["vs_human"][0])
    assert (after["contestants"][1]["source_id"], after["contestants"][1]["branch_of_exchange"]) == (
        branch,
        steps["round-1/draft"],
    )
    assert [row["branch"] for row in project.json("versus export texts")] == [False, False, True]

    project.write("essays/essay-1.md", essay(1, "Changed"))
    project.json("versus run essays --model lab/small --orch draft_and_edit --budget 2")
    assert project.json("versus status")["stale"] is False


def test_a_branch_never_becomes_what_other_runs_reuse(project, server, record):
    _, steps = record(DRAFT_AND_EDIT)
    project.json("fork continue", steps["round-1/draft"], "--reply", "<continuation>By hand.</continuation>")
    server.requests.clear()
    project.json(DRAFT_AND_EDIT.replace("2", "3"))
    assert [("By hand" in request.text, "editor-4" in request.text) for request in server.requests] == [
        (False, True)
    ] * 3


def test_a_users_tool_loop_runs_on_with_its_tools(project, server, record_agent):
    _, steps = record_agent("sonnet")
    server.play(Say(None, thinking="Bound to the fork.", calls=(("search", '{"query": "three"}'),)), "Another answer.")
    result = project.json("fork continue", fire(project, steps["turn-2"], "--system-prompt", "Dig deeper."))
    assert (project.root / "searches.log").read_text().split() == ["one", "two", "three"]
    last = server.requests[-1].raw.decode()
    assert [part in last for part in ("You research.", "Think one.", "Results for three", "Bound to")] == [
        True,
        True,
        True,
        False,
    ]
    assert project.json("trace", result["runs"][0]["id"])["output"] == "Another answer."


def test_a_reply_by_hand(project, server, record):
    _, steps = record(DRAFT_AND_EDIT)
    project.write("note.md", "\ufeffCut the {{ second }} paragraph.\r\n")
    for _ in range(2):
        project.json(f"fork continue {steps['round-2/critic-1']} --reply-file note.md")
    [edit] = server.requests[4:]
    assert '<notes critic="1">\nCut the {{ second }} paragraph.\n' in edit.text
    [variant] = project.json("fork list", steps["round-2/critic-1"])["variants"]
    assert (variant["cost_usd"], variant["forks"][0]["author"]) == (0, "by hand")


def test_a_step_that_failed_can_be_forked_past(project, server, record):
    server.script = lambda request: error(400) if request.role == "editor" else essayist(request)
    run = project.json(DRAFT_AND_EDIT, code=1)["runs"][0]["id"]
    server.script = essayist
    fork = fire(project, project.json("trace", run)["exchanges"][-1]["id"], "--model", "opus")
    assert project.json("fork continue", fork)["requests"] == 0


@pytest.mark.slow
def test_a_branch_resumes_and_can_be_forked_in_its_turn(project, server, record):
    _, steps = record(DRAFT_AND_EDIT)
    fork = fire(project, steps["round-1/draft"], "--model", "opus")
    server.script = lambda request: error(400) if request.role == "editor" else essayist(request)
    branch = project.json("fork continue", fork, code=1)["runs"][0]["id"]
    server.script = essayist
    assert project.json("resume", branch)["requests"] == 1

    critic = project.json("trace", branch)["exchanges"][1]["id"]
    assert project.json("fork continue", critic, "--reply", "Shorter.")["requests"] == 1
    assert all(part in server.requests[-1].text for part in ("writer-5 ", "Shorter."))


@pytest.mark.slow
def test_a_judges_branch_leaves_that_judges_figures_alone(project, record):
    record("versus complete --model lab/small")
    _, steps = record("versus judge --model lab/small")
    project.json("fork continue", steps["order-1/verdict"], "--reply", "B strongly preferred")
    rows = project.json("versus report")["vs_human"]
    assert [(":branch-" in row["judge"], row["order_consistency"]) for row in rows] == [(False, 0), (True, 1)]


def test_a_fork_that_no_longer_fits_the_code_is_refused_before_any_spend(project, server, record_agent):
    _, steps = record_agent("sonnet")
    project.write("agent.py", (project.root / "agent.py").read_text().replace("You research.", "You browse."))
    result = project.json("fork continue", steps["turn-2"], "--reply", "Stop.", code=1)
    assert ("now makes another request at turn-1" in result["runs"][0]["error"], len(server.requests)) == (True, 3)


def test_trace_diff_starts_where_the_runs_part(project, record):
    parent, steps = record(DRAFT_AND_EDIT)
    branch = project.json("fork continue", steps["round-2/critic-1"], "--reply", "My own note.")["runs"][0]["id"]
    diff = project.json(f"trace {branch} --diff")
    assert (diff["left"]["id"], diff["parts_at"]) == (parent, "round-2/critic-1")
    assert [step["same"] for step in diff["steps"]] == [True, False, True, False]
    assert project.json(f"trace {parent} --diff {branch}") == diff

    out = project.assay(f"trace {branch} --diff").out
    assert "round-1/draft" not in out
    assert any("<critique>Note" in line and "│ My own note." in line for line in out.splitlines())
    assert "[-editor-4-] {+editor-5+}" in out
    assert "is not a branch" in project.assay(f"trace {parent} --diff").err


async def test_from_python_with_a_workflow_that_belongs_to_no_task(lab):
    model = FunctionModel(lambda request: f"{request.text}!")
    [run] = (await lab.execute(lab.plan([Job(Chain(model=model), "go")]))).runs
    edit = forks.Overrides(edits=[forks.Edit(find="go", replace="stop")])
    [fork] = (await forks.fire(lab, forks.plan_firing(lab, lab.trace(run.id).exchanges[1].id, edit))).forks
    [branch] = (await lab.execute(lab.plan([forks.branch_job(lab, fork.id, Chain(model=model))]))).runs
    assert (lab.trace(branch.id).output, len(model.requests)) == ("stop!!!", 5)


async def continued(lab, flow, step, reply):
    """The trace of a branch of the newest run."""
    [exchange] = [one for one in lab.trace(lab.runs()[0].run.id).exchanges if one.step == step]
    job = forks.branch_job(lab, forks.reply_by_hand(lab, exchange.id, reply).id, flow)
    return lab.trace((await lab.execute(lab.plan([job]))).runs[0].id)


async def test_lanes_beside_the_fork_are_neither_run_nor_paid_for_again(lab):
    searches = itertools.count(1)

    class Lanes(Workflow[str, list]):
        model: Model

        async def execute(self, run, _):
            async def lane(name):
                query = await run.ask(f"{name}/query", self.model, ECHO, text=name)
                found = await run.step(f"{name}/search", lambda: next(searches))
                return await run.ask(f"{name}/sum", self.model, ECHO, text=f"{query} {found}")

            return [*await run.gather(map(lane, "ab")), await run.step("after", lambda: next(searches))]

    model = FunctionModel(lambda request: request.text)
    flow = Lanes(model=model)
    a, _, _ = await lab.run(flow, "")
    assert (await continued(lab, flow, "b/query", "mine")).output == [a, "mine 4", 5]
    assert (await continued(lab, flow, "a/query", "also")).output == ["also 6", "mine 4", 7]
    assert len(model.requests) == 4 + 2


async def test_a_run_with_unshared_replies_can_be_continued(lab):
    class Relay(Workflow[str, list]):
        model: Model

        async def execute(self, run, text):
            return [(await run.send(s, self.model, Request((Message.user(text),)), shared=False)).text for s in "abc"]

    numbers = itertools.count(1)
    flow = Relay(model=FunctionModel(lambda request: str(next(numbers))))
    await lab.run(flow, "go")
    assert (await continued(lab, flow, "b", "mine")).output == ["1", "mine", "4"]


@pytest.mark.parametrize("flags", ["", "--dry-run"])
def test_a_reply_that_its_step_cannot_read_is_refused_before_any_spend(project, server, record, flags):
    _, steps = record(DRAFT_AND_EDIT.replace("2", "3"))
    result = project.json(f"fork continue {steps['round-2/edit']} {flags} --reply", "My edit, untagged.", code=2)
    assert "round-2/edit cannot use this reply: the reply has no closed <continuation> block" in result["error"]
    assert (len(server.requests), len(project.json("versus report")["contestants"])) == (7, 1)


def test_a_sample_that_its_step_cannot_read_is_continued_after_a_warning(project, server, record):
    _, steps = record(DRAFT_AND_EDIT)
    server.play("An edit, untagged.")
    result = project.assay("fork continue", fire(project, steps["round-2/edit"]))
    assert (result.code, "round-2/edit cannot use this reply" in result.err) == (0, True)


def test_a_reply_is_tried_on_its_step_without_running_a_tool_again(project, record_agent):
    _, steps = record_agent("sonnet")
    assert project.json("fork continue", steps["turn-3"], "--reply", "Mine.")["done"] == 1
    assert (project.root / "searches.log").read_text().split() == ["one", "two"]


def test_a_reply_is_tried_on_its_step_though_another_lane_waits_for_it(project, record):
    project.write("relay.py", WAITING_LANE)
    _, steps = record("versus complete --model lab/small --orch relay.py:Relay")
    assert project.json("fork continue", steps["write"], "--reply", "Mine.")["done"] == 1


def test_a_reply_is_tried_on_its_step_after_research_too(project, server, record):
    server.script = researcher
    _, steps = record("versus complete --model lab/small --orch two_phase")
    result = project.json("fork continue", steps["closer/continuation"], "--reply", "Too short.", code=2)
    assert "fewer than 10 words" in result["error"]
