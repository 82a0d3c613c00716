"""The command and its workers, which here are child processes."""

import asyncio
import json
import os
import signal
import threading
from collections import Counter
from decimal import Decimal

import pytest

from assay import Job, Lab, StepFailed, UsageError
from assay.cluster import Ray
from assay.engine.dispatch import throttle
from assay.engine.journal import owners, tables
from assay.engine.workflows.registry import load_workflow
from assay.testing import FunctionModel

from support.project import wait_until
from support.researcher import researcher
from support.server import Say, error, essayist

pytestmark = pytest.mark.slow

COMPLETE = "versus complete --model lab/small --orch draft_and_edit --budget 2"

FLOWS = """
import os
from pathlib import Path
from assay import Lab, Model, Prompt, Workflow

ECHO = Prompt("{{ text }}", words=10)

class Read(Workflow[str, str]):
    model: Model

    async def execute(self, run, question):
        return await run.ask("read", self.model, Prompt("word " * 6000 + "{{ cache }}" + question, words=10))

class TwoParts(Workflow[str, str]):
    async def execute(self, run, name):
        folder = Lab.of(run).project.root / "experiments/runs" / name
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".env").write_text("paid for")
            await run.deliver(folder)
            os._exit(1)
        (folder / "measured").write_text("")
        await run.deliver(folder)
        return name

class Chain(Workflow[str, str]):
    model: Model
    length: int = 3

    async def execute(self, run, text):
        if text == "crash":
            os._exit(1)
        for number in range(self.length):
            text = await run.ask(f"step-{number}", self.model, ECHO, text=text)
        return text

class Build(Workflow[str, str]):
    notes: Path

    async def execute(self, run, name):
        folder = Lab.of(run).project.root / "experiments/runs" / name
        (folder / ".git/empty").mkdir(parents=True)
        (folder / "large").write_bytes(bytes(range(256)) * 40_000)
        (folder / "link").symlink_to(self.notes)
        (folder / "notes").write_text(self.notes.read_text() + Path("experiments/katas/k/.suite").read_text())
        await run.deliver(folder)
        return str(Lab.of(run).project.root)
"""


@pytest.fixture
def lab(machines, project):
    project.write("flows.py", FLOWS)
    with Lab() as opened:
        yield opened


def flow(lab, name="Chain", **knobs):
    return load_workflow(f"flows.py:{name}", lab.project)(**knobs)


def chains(lab, inputs, **knobs):
    workflow = flow(lab, model="lab/small", **knobs)
    return lab.plan([Job(workflow, one) for one in inputs])


def worker_of(machines, rows, owner_id):
    [owner] = rows(tables.owners, id=owner_id)
    return next(child for child in machines.started if child.process.pid == owner.pid)


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


def test_a_command_prints_and_stores_what_it_would_on_one_machine(project, server, machines, new_postgres_database):
    def same_every_time(request):
        return essayist(type(request)(len(request.text), request.wire, request.raw, {}))

    def run(flags):
        project.add_essays(3)
        result = project.assay(f"versus run essays --model sonnet --orch draft_and_edit --budget 2 --json {flags}")
        lines = Counter(line.split()[0] for line in result.err.splitlines() if line.strip())
        return (
            result.code,
            json.loads(result.out, parse_float=lambda n: round(float(n), 9)),
            lines,
            result.err.splitlines()[-1],
        )

    server.script = same_every_time
    on_workers, sent = run("--executor ray"), len(server.requests)
    settings = (project.root / "assay.toml").read_text().partition("[databases]")[0]
    project.write("assay.toml", f'{settings}[databases]\ndefault = "{new_postgres_database()}"')
    for there, here in zip(on_workers, run(""), strict=True):
        assert there == here
    assert len(server.requests) == 2 * sent
    assert (on_workers[0], len(machines.started), list(machines.folder.iterdir())) == (0, 2, [])


def test_research_and_forks_go_to_workers_too(project, server, machines, rows):
    machines.listed.pop()
    server.script = researcher
    question = project.json("research ask", "Why?")["id"]
    [run] = project.json("research orchestrate --model lab/small --budget 4 --executor ray", question)["runs"]
    exchange = project.json("trace", run["id"])["exchanges"][0]["id"]
    fired = project.json("fork fire --samples 2 --executor ray", exchange)
    assert (run["status"], len(fired["forks"]), fired["cost_usd"]) == ("done", 2, 0.0007)
    senders = {worker_of(machines, rows, owner_id) for owner_id in {call.owner_id for call in rows(tables.calls)}}
    assert senders == set(machines.started)


async def test_the_cap_holds_across_workers_when_a_server_ignores_max_tokens(project, server, lab, machines):
    async def long(request):
        await asyncio.sleep(0.5)
        return Say(f"reply {request.number}", tokens=(20, 25_000))

    project.write("flows.py", FLOWS)
    server.script = long
    result = await lab.execute(chains(lab, map(str, range(60))), max_cost=2, concurrency=60, executor=Ray())
    assert 1.5 < result.cost_usd == len(server.requests) * Decimal("0.12502") <= 2


async def test_the_cap_and_a_provider_s_limits_hold_across_workers(project, server, machines, monkeypatch, rows):
    async def costly(request):
        await asyncio.sleep(0.05)
        return Say(f"reply {request.number}", tokens=(100, 2000))

    monkeypatch.setattr(throttle, "MINUTE", 1)
    settings = (project.root / "assay.toml").read_text()
    project.write("assay.toml", settings.replace("concurrency = 100", "concurrency = 2\nrequests_per_minute = 5"))
    project.write("flows.py", FLOWS)
    server.script = costly
    with Lab() as lab:
        # Three runs to a worker, so that the quicker cannot take all four that the cap covers.
        result = await lab.execute(chains(lab, "abcdefgh"), max_cost="0.125", concurrency=6, executor=Ray())
    assert (result.done, len(server.requests), result.cost_usd) == (4, 12, Decimal("0.1212"))
    assert ("cap is spent" in str(result.stopped_by), server.peak <= 2) == (True, True)
    assert len({call.owner_id for call in rows(tables.calls)}) == 2
    assert server.requests[10].at - server.requests[0].at > 1


async def test_a_worker_that_was_only_frozen_writes_and_sends_nothing_more(lab, server, machines, monkeypatch, rows):
    monkeypatch.setattr(owners, "PRESUMED_DEAD_SECONDS", 5)
    machines.can_kill = False
    frozen = threading.Event()

    async def late_second_reply(request):
        while request.number == 2 and not frozen.is_set():
            await asyncio.sleep(0.01)
        return f"reply {request.number}"

    server.script = late_second_reply
    batch = asyncio.create_task(lab.execute(chains(lab, ["go"]), max_cost=1, executor=Ray()))
    await until(lambda: len(server.requests) == 2)
    sleeper = worker_of(machines, rows, rows(tables.runs)[0].owner_id)
    sleeper.freeze()
    frozen.set()
    result = await batch
    assert (result.done, result.spend.requests, result.spend.unknown_requests) == (1, 4, 1)
    assert result.spend.reuse_saved == 0  # Reply 1 is replayed, but this command paid for it.

    journal = [rows(table) for table in (tables.runs, tables.calls, tables.exchanges, tables.owners)]
    sleeper.thaw()
    spools = "*/.assay/unsaved/*"
    await until(lambda: any(path.read_bytes()[:1] == b"{" for path in machines.folder.glob(spools)))  # Reply 2.
    await asyncio.sleep(0.5)
    assert [rows(table) for table in (tables.runs, tables.calls, tables.exchanges, tables.owners)] == journal
    replies = [exchange.reply.text for exchange in lab.trace(result.runs[0].id).exchanges]
    assert (replies, len(server.requests)) == (["reply 1", "reply 3", "reply 4"], 4)


async def test_a_dead_worker_s_requests_count_against_the_cap_and_its_idle_money_is_freed(lab, server, machines, rows):
    async def first_hangs(request):
        await asyncio.sleep(600 * (request.number == 1))
        return Say("reply", tokens=(100, 2000))

    machines.listed.pop()
    server.script = first_hangs
    async with lab.session(max_cost="0.035", concurrency=3, executor=Ray()) as session:
        session.throttles._by_provider["lab"] = throttle.Throttle(1)  # Two more hold money and wait for the slot.
        batch = asyncio.create_task(session.run(chains(lab, "abc", length=1)))
        await until(lambda: server.requests)
        machines.started[0].kill()
        result = await batch
    [lost] = [call for call in rows(tables.calls) if call.state != "answered"]
    assert (result.done, len(server.requests)) == (2, 3)
    assert session.budget.spent == lost.worst_case + 2 * Decimal("0.0101")


async def test_a_run_that_kills_its_workers_fails_alone(lab, machines):
    machines.listed.pop()
    result = await lab.execute(chains(lab, ["one", "crash", "two"]), executor=Ray())
    assert [run.status for run in result.runs] == ["done", "failed", "done"]
    assert "3 workers in turn were lost" in result.runs[1].error


async def test_a_shared_bad_reply_is_asked_for_again_once_and_not_by_each_worker(lab, server):
    server.play(Say("cut", stop="length"))
    jobs = [Job(flow(lab, model="lab/small", length=length), "go") for length in (1, 2, 3, 4)]
    await lab.execute(lab.plan(jobs))
    result = await lab.execute(lab.plan(jobs, retry_failed=True), executor=Ray())
    assert (result.failed, len(server.requests)) == (4, 2)


async def test_failures_come_back_as_themselves_and_a_rejected_key_stops_everyone(lab, server):
    server.play(error(400, "no such thing"))
    with pytest.raises(StepFailed, match="no such thing") as raised:
        await lab.run(flow(lab, model="lab/small"), "go", executor=Ray())
    assert raised.value.step == "step-0"

    server.play(error(401, "bad key"))
    result = await lab.execute(chains(lab, map(str, range(20))), concurrency=2, executor=Ray())
    assert ("LAB_API_KEY" in str(result.stopped_by), len(server.requests) <= 3) == (True, True)


async def test_a_model_that_is_a_function_travels_whole(lab, machines):
    machines.listed.pop()
    model = FunctionModel(lambda request: f"{os.getpid()}")
    assert await lab.run(flow(lab, model=model), "go", executor=Ray()) == str(machines.started[0].process.pid)


def test_ctrl_c_lets_the_workers_paid_requests_land(project, server, machines, rows):
    async def interrupts(request):
        if request.number == 2:
            os.kill(os.getpid(), signal.SIGINT)
        while len(server.requests) < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(2)
        return essayist(request)

    project.add_essays(4)
    server.script = interrupts
    result = project.assay(f"{COMPLETE} --concurrency 2 --executor ray --json")
    assert (result.code, "Waiting for 2 paid requests" in result.err, result.json["cost_usd"]) == (130, True, 0.0007)
    assert [call.state for call in rows(tables.calls)] == ["answered"] * 2
    assert [run.status for run in rows(tables.runs)] == ["interrupted"] * 2


async def test_a_run_that_needs_cores_gets_a_worker_and_its_folder_comes_back(lab, project, machines):
    machines.listed.pop()
    project.write("experiments/katas/k/.suite", "suite")
    build = flow(lab, "Build", notes=project.write("notes.csv", "notes, "))
    plan = lab.plan([Job(build, "first", cpus=2, folders=("experiments/katas/k",))])
    [run] = (await lab.execute(plan, executor=Ray())).runs
    [folder] = (project.root / "experiments/runs").iterdir()
    assert (run.error, folder.name, (folder / "notes").read_text()) == (None, "first", "notes, suite")
    assert (folder / "large").read_bytes() == bytes(range(256)) * 40_000
    assert ((folder / "link").is_symlink(), (folder / ".git/empty").is_dir()) == (True, True)
    assert lab.trace(run.id).output != str(project.root)
    assert [child.cpus for child in machines.started] == [0, 2]

    with pytest.raises(UsageError, match="needs 3 cores, and the cluster's largest node has 2"):
        await lab.execute(lab.plan([Job(build, "second", cpus=3)]), executor=Ray())


async def test_a_successor_gets_the_folder_that_its_run_had_delivered(lab, project, machines):
    machines.listed.pop()
    await lab.run(flow(lab, "TwoParts"), "one", executor=Ray())
    delivered = {path.name: path.read_text() for path in (project.root / "experiments/runs/one").iterdir()}
    assert (delivered, (project.root / ".assay/replaced").exists()) == ({".env": "paid for", "measured": ""}, False)


def test_a_workflow_that_lacks_a_file_on_its_worker_says_how_to_ship_it(project, server, machines):
    machines.listed.pop()
    project.add_essays()
    project.write("data/style.json", '"Be brief."')
    project.write(
        "mine.py",
        "from pathlib import Path\nfrom assay.versus import SingleShot\n"
        "STYLE = Path('data/style.json').read_text()\nclass Mine(SingleShot): ...",
    )
    command = "versus complete --model lab/small --orch mine.py:Mine --executor ray"
    result = project.assay(command)
    assert (result.code, "style.json" in result.err, "[cluster]" in result.err, server.requests) == (2, True, True, [])
    project.configure('[cluster]\nship = ["data/*.json"]')
    assert project.json(command)["done"] == 1

    project.write(
        "mine.py",
        "import os\nfrom assay.versus import SingleShot\nHERE = os.getcwd()\n"
        "class Mine(SingleShot):\n    def where(self): return HERE",
    )
    result = project.assay(command)
    assert (result.code, "another identity" in result.err, len(server.requests)) == (2, True, 1)


SAYS = """
from assay import Workflow

class Says(Workflow[str, str]):
    async def execute(self, run, _):
        return "{}"
"""

SAYS_WITH_NO_FUNCTION = """
from typing import ClassVar
from speaker import Speaker

class Says(Speaker):
    word: ClassVar[str] = "{}"
"""


async def new_and_old(lab, project, source):
    """Runs two workflows from files of one name."""
    files = [project.write(f"{word}/flow.py", source.format(word)) for word in ("old", "new")]
    old, new = (load_workflow(f"{file}:Says", lab.project)() for file in files)
    result = await lab.execute(lab.plan([Job(new, ""), Job(old, "")]), concurrency=1, executor=Ray())
    return [lab.trace(run.id).output for run in result.runs if run.status == "done"], str(result.stopped_by)


async def test_workflows_in_files_of_one_name_each_run_their_own_code(lab, project, machines):
    machines.listed.pop()
    assert await new_and_old(lab, project, SAYS) == (["new", "old"], "None")


async def test_a_class_with_no_function_of_its_own_is_not_run_as_its_namesake(lab, project, machines):
    machines.listed.pop()
    project.write("old/speaker.py", SAYS.replace("Says", "Speaker").replace('"{}"', "self.word"))
    assert await new_and_old(lab, project, SAYS_WITH_NO_FUNCTION) == (["new", "old"], "None")


def test_a_run_that_misses_a_file_says_how_to_ship_it(project, machines):
    machines.listed.pop()
    project.add_essays()
    project.write("style.json", "{}")
    project.write(
        "mine.py",
        "from assay.versus import SingleShot\nclass Mine(SingleShot):\n"
        "    async def execute(self, run, opening): return open('style.json').read()",
    )
    result = project.assay("versus complete --model lab/small --orch mine.py:Mine --executor ray")
    assert (result.code, "style.json is not on the workers" in result.text, "[cluster]" in result.text) == (
        1,
        True,
        True,
    )


def test_an_iterate_stays_with_its_command_and_its_subruns_go_to_workers(project, server, machines, rows):
    project.add_essays(2)
    project.json("iterate --model lab/small --scope completion --max-forks 0 --max-cost 5 --executor ray")
    pids = {owner.id: owner.pid for owner in rows(tables.owners)}
    workflows = {config.hash: config.workflow for config in rows(tables.configs)}
    places = {(workflows[run.config_hash], pids[run.owner_id] == os.getpid()) for run in rows(tables.runs)}
    assert {("iterate", True), ("draft_and_edit", False), ("blind", False)} <= places
    assert not {("draft_and_edit", True), ("blind", True)} & places


async def test_one_request_writes_a_prefix_to_the_cache_for_readers_on_every_worker(lab, server, rows):
    async def slowly(request):
        await asyncio.sleep(1)
        return "read"

    server.script = slowly
    reader = flow(lab, "Read", model="sonnet")
    await lab.execute(lab.plan(Job(reader, question) for question in "abcd"), executor=Ray())
    first, *rest = server.requests
    assert len({call.owner_id for call in rows(tables.calls)}) == 2
    assert [(b"cache_control" in one.raw, one.at - first.at >= 1) for one in rest] == [(True, True)] * 3


@pytest.mark.model
async def test_a_worker_runs_the_embedded_model_itself(lab, machines):
    machines.listed.pop()
    tiny = flow(lab, model="local/HuggingFaceTB/SmolLM2-135M-Instruct@max_tokens=4", length=1)
    [run] = (await lab.execute(lab.plan([Job(tiny, "Count from one to fifty.")]), executor=Ray())).runs
    [exchange] = lab.trace(run.id).exchanges
    assert exchange.reply.text.strip()
