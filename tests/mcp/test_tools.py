import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml

from assay.cli.app import root_command
from assay.config import Project
from assay.errors import AssayError, CostGuardError, UsageError
from assay.mcp.server import Toolbox
from assay.mcp.tools import tools_of

from support.quiz import rows, write_quiz, write_rows
from support.researcher import researcher
from support.server import Say, prose

TOOLS = {tool.name: tool for tool in tools_of(root_command())}


@asynccontextmanager
async def assistant(project):
    from mcp import Client, StdioServerParameters

    command = StdioServerParameters(
        command=sys.executable, args=["-m", "assay", "mcp"], cwd=project.root, env=dict(os.environ)
    )
    async with Client(command) as client:

        async def call(tool, /, **arguments):
            answer = await client.call_tool(tool, arguments)
            return answer.content[0].text if answer.is_error else answer.structured_content

        call.names = {tool.name for tool in (await client.list_tools()).tools}
        yield call


@pytest.mark.slow
async def test_the_sdks_client_runs_a_fork_end_to_end(project, server):
    project.add_essays()
    drafted = await asyncio.to_thread(
        project.json, "versus complete -m lab/small --orch draft_and_edit --budget 2 --workflow-arg n_critics=1"
    )
    async with assistant(project) as call:
        assert call.names >= {"fork_fire", "research_orchestrate", "iterate", "study_run"} and "ui" not in call.names
        exchange = (await call("trace", run_or_exchange=drafted["runs"][0]["id"], brief=True))["result"]["exchanges"][0]
        edit = {"exchange": exchange["id"], "find": ["Write the rest"], "replace": ["--yes, write"], "samples": 2}
        assert "needs max_cost" in await call("fork_fire", **edit)
        assert "'yes' was unexpected" in await call("fork_fire", **edit, yes=True)
        assert "No run or exchange" in await call("fork_show", exchange="--help") and len(server.requests) == 3

        forks = (await call("fork_fire", **edit, max_cost=1))["result"]["forks"]
        assert len(forks) == 2 and "--yes, write of the essay" in server.requests[-1].text
        begun = await call("fork_continue", fork=forks[0]["id"], max_cost=1)
        if begun["running"]:
            await call("command_status", command_id=begun["command_id"], wait_seconds=50)
        compared = (await call("trace", run_or_exchange=begun["run_id"], diff=True))["result"]
    assert (compared["parts_at"], compared["right"]["status"]) == (exchange["step"], "done")


@pytest.mark.slow
async def test_an_eval_keeps_its_candidates_in_the_order_given(project, server):
    write_quiz(project, server)
    write_rows(project, [row | {"old": "0"} for row in rows(4)])
    async with assistant(project) as call:
        arguments = {"data": "quiz.jsonl", "outputs": ["old"], "model": ["lab/small"], "score": ["number"]}
        assert "needs max_cost" in await call("eval_run", **arguments)
        if (begun := await call("eval_run", **arguments, max_cost=1))["running"]:
            await call("command_status", command_id=begun["command_id"], wait_seconds=50)
        [comparison] = (await call("eval_report", name="quiz"))["result"]["comparisons"]
    assert (comparison["baseline"], comparison["difference"]) == ("old", 0.5)


@pytest.mark.slow
async def test_a_long_tool_gives_its_run_at_once_and_outlives_the_server(project, server):
    held = [True]

    async def waiting(request):
        while held:
            await asyncio.sleep(0.02)
        return researcher(request)

    server.script = waiting
    asked = project.json("research ask Why?")["id"]
    async with assistant(project) as call:
        begun = await call(
            "research_orchestrate", page=asked, model="lab/small", budget=10, global_prio=False, max_cost=1
        )
    assert begun["running"] and project.json(f"trace {begun['run_id']}")["origin"]["started_by"] == "mcp"
    held.clear()
    async with assistant(project) as call:
        ended = await call("command_status", command_id=begun["command_id"], wait_seconds=50)
        whole = await call("trace", run_or_exchange=begun["run_id"])
    assert whole["result"] is None and begun["run_id"] in Path(whole["result_file"]).read_text()
    assert (ended["running"], ended["result"]["budget"]) == (False, {"used": 10, "total": 10})


def test_a_tool_checks_its_arguments_and_gives_its_commands_result(project):
    toolbox = Toolbox(root_command(), Project.find(), prod=False)
    with pytest.raises(UsageError, match="needs max_cost"):
        toolbox.call("fork_fire", {"exchange": "12345678"})
    with pytest.raises(UsageError, match="'yes' was unexpected"):
        toolbox.call("runs", {"yes": True})
    assert toolbox.call("runs", {})["result"] == project.json("runs")


@pytest.mark.slow
def test_one_cap_holds_for_a_whole_conversation(project, server):
    project.add_essays(3)
    project.configure('[models."lab/dear"]\nmax_tokens = 100\nprice = { input = 0, output = 10000 }')
    server.play(Say(prose("text"), tokens=(1, 100)))  # Each request costs $1.
    toolbox = Toolbox(root_command(), Project.find(), prod=False, max_cost=2)

    def complete(**arguments):
        answer = toolbox.call("versus_complete", {"model": ["lab/dear"], "max_cost": 5} | arguments)
        if answer["running"]:
            answer = toolbox.call("command_status", {"command_id": answer["command_id"], "wait_seconds": 50})
        return answer["result"]["done"], answer["conversation_usd_left"]

    with pytest.raises(AssayError, match="Unknown"):
        complete(essay=["misspelt"])
    assert complete(limit=1) == (1, 1)
    assert complete() == (1, 0)
    with pytest.raises(CostGuardError, match=r"cap of \$2 is used up"):
        complete()
    assert len(server.requests) == 2


@pytest.mark.slow
def test_a_result_that_is_too_long_still_gives_its_verdict_and_cost(project, server, monkeypatch):
    monkeypatch.setattr("assay.mcp.server._LONGEST_RESULT", 5_000)
    project.write("many.csv", "input,target\n" + "".join(f"Question {n},yes\n" for n in range(40)))
    server.script = lambda request: "yes"
    toolbox = Toolbox(root_command(), Project.find(), prod=False)
    given = {"data": "many.csv", "model": ["lab/small"], "score": ["exact"], "max_cost": 50}
    answer = toolbox.call("eval_run", given)
    while answer["running"]:
        answer = toolbox.call("command_status", {"command_id": answer["command_id"], "wait_seconds": 50})
    assert answer["result"] is None and "runs" not in answer["summary"]
    assert "scores 100.0%" in answer["summary"]["verdict"] and answer["summary"]["cost_usd"] > 0


def test_arguments_become_flags():
    given = {"page": "-x", "global_prio": False, "staged": False, "workflow_arg": ["a=1", "b=2"], "max_cost": 0}
    expected = "research orchestrate --json --no-global-prio --workflow-arg=a=1 --workflow-arg=b=2 --max-cost=0 -- -x"
    assert TOOLS["research_orchestrate"].command_line(given) == expected.split()


def test_every_command_and_flag_that_a_skill_names_exists(project):
    paths = [project.root / one["path"] for one in project.json("skills install")["skills"]]
    assert len(paths) == 6
    for path in paths:
        _, frontmatter, body = path.read_text().split("---\n", 2)
        assert yaml.safe_load(frontmatter)["name"] == path.parent.name and yaml.safe_load(frontmatter)["description"]
        usage = ""
        for code in re.findall(r"`([^`]+)`", body):
            if command := re.match(r"assay((?: [a-z][a-z-]*)+)", code):
                assert "_".join(command[1].split()).replace("-", "_") in {*TOOLS, "record"}, code
                usage += (own := project.assay(command[1], "--help").out)
            assert all(flag in (own if command else usage) for flag in re.findall(r"--[a-z][a-z-]*", code)), code


def test_the_skills_cover_evals_and_each_way_to_improve_one(project):
    text = "".join((project.root / one["path"]).read_text() for one in project.json("skills install")["skills"])
    commands = [name.replace("_", " ") for name in TOOLS if name.startswith(("eval_", "fork_"))]
    commands += ["iterate --eval", "adopt", "research compare", "record", "live-check"]
    assert [command for command in commands if f"`assay {command}" not in text] == []


def test_an_edited_skill_is_kept_unless_forced(project):
    edited = project.write(project.json("skills install --to mine")["skills"][0]["path"], "Mine.")
    assert [one["state"] for one in project.json("skills install --to mine")["skills"]] == ["kept"] + ["unchanged"] * 5
    assert edited.read_text() == "Mine."
    assert project.json("skills install --to mine --force")["skills"][0]["state"] == "written"
