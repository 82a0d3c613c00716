"""Real Ray nodes and real PostgreSQL."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

import assay
from assay.engine.journal import tables

from support.katas import SOLUTION, WRITE_SOLUTION
from support.project import KEY, wait_until
from support.ray_cluster import RayCluster, free_port, is_isolated
from support.server import Say, essayist

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_store")]

COMPLETE = "versus complete --model lab/small --orch draft_and_edit --budget 3 --executor ray --json"
STEPS = 7


@pytest.fixture(autouse=True)
def isolated(unavailable):
    if not is_isolated():
        unavailable("Ray is run only where loopback is the only network: use `make test-ray`")


@pytest.fixture
def cluster(isolated, project, monkeypatch):
    started = RayCluster(hidden=project.root)
    for name, value in started.environment.items():
        monkeypatch.setenv(name, value)
    try:
        started.start()
        yield started
    finally:
        started.stop()


def finish(command, code=0):
    out, err = command.communicate(timeout=600)
    assert (command.returncode, "Traceback" in err) == (code, False), err
    return json.loads(out), err


class Gate:
    """Holds each run at its next edit, from one request on, until it is opened."""

    def __init__(self, server, after):
        self.open = False
        self.held = 0
        self._after = after
        server.script = self._answer

    async def _answer(self, request):
        if request.number > self._after and request.role == "editor":
            self.held += 1
            while not self.open:
                await asyncio.sleep(0.02)
        return Say(essayist(request), tokens=(100, 2000))


def test_a_node_is_killed_mid_batch_and_the_batch_finishes_unattended(project, server, cluster, rows):
    essays, at_once, each = 12, 4, Decimal("0.0101")
    cap = essays * STEPS * each + Decimal("0.08")  # The work, and room for the requests that die.
    _, doomed = cluster.add_node(), cluster.add_node()
    project.add_essays(essays)
    gate = Gate(server, after=18)
    command = project.spawn(f"{COMPLETE} --concurrency {at_once} --max-cost {cap}")
    wait_until(lambda: gate.held == at_once or command.poll() is not None, 180)
    committed = rows(tables.calls, state="answered")
    assert len({call.owner_id for call in rows(tables.calls, state="in_flight")}) == 2, command.communicate()
    doomed.kill()
    gate.open = True

    result, log = finish(command)
    assert (result["done"], result["failed"], result["skipped"]) == (essays, 0, 0)
    assert (log.count("[run] "), log.count("[done ")) == (essays, essays)
    assert f"A worker on {doomed.name} was lost" in log
    assert Counter((run.status, run.executions) for run in rows(tables.runs)) == {("done", 1): 10, ("done", 2): 2}
    assert len([text for text in project.json("versus export texts") if text["kind"] == "completion"]) == essays

    answered, lost = rows(tables.calls, state="answered"), rows(tables.calls, state="lost")
    assert len(committed) >= 18
    assert set(map(repr, committed)) <= set(map(repr, answered))
    assert len({call.key for call in answered}) == len(answered) == len(rows(tables.exchanges)) == essays * STEPS
    assert (len(lost), len(server.requests)) == (2, essays * STEPS + 2)
    assert not {call.key for call in lost} & {call.key for call in committed}

    at_most = sum(call.worst_case for call in lost)
    assert (result["requests"], result["cost_usd"]) == (len(server.requests), float(essays * STEPS * each))
    assert result["unknown_spend"] == {"requests": 2, "at_most_usd": float(at_most)}
    assert len(server.requests) * each <= essays * STEPS * each + at_most <= cap
    assert server.peak <= at_once

    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    files = [path for path in cluster.folder.rglob("*") if path.is_file()]
    assert any("assay-worker-" in str(path) for path in files)  # The dead node could not tidy up.
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


def test_a_frozen_node_is_replaced_and_a_tight_cap_holds(project, server, cluster, rows):
    cap = Decimal("0.6")
    _, frozen = cluster.add_node(), cluster.add_node()
    project.add_essays(12)
    gate = Gate(server, after=0)
    command = project.spawn(f"{COMPLETE} --concurrency 4 --max-cost {cap}")
    wait_until(lambda: gate.held == 4, 180)
    frozen.signal(signal.SIGSTOP)
    gate.open = True
    wait_until(lambda: any(run.executions == 2 for run in rows(tables.runs)), 120)
    frozen.signal(signal.SIGCONT)

    result, _ = finish(command, code=3)
    assert 0 < result["done"] < 12
    assert result["cost_usd"] + result["unknown_spend"]["at_most_usd"] <= cap
    assert (result["requests"], result["unknown_spend"]["requests"]) == (len(server.requests), 2)
    assert cap - Decimal("0.03") < len(server.requests) * Decimal("0.0101") <= cap

    server.script = essayist
    assert finish(project.spawn(COMPLETE))[0]["done"] == 12 - result["done"]
    assert len(server.requests) == 12 * STEPS + 2


PROGRAM = """
import asyncio, json, socket, time
from pathlib import Path
from assay import Job, Lab, Model, Prompt, Workflow
from assay.cluster import Ray
from wording import GREETING

class Build(Workflow[str, str]):
    model: Model

    async def execute(self, run, name):
        root = Lab.of(run).project.root
        began = time.time()
        reply = await run.ask("ask", self.model, Prompt(GREETING + name, words=10))
        folder = root / "experiments/runs" / name
        folder.mkdir(parents=True)
        suite = (root / "experiments/katas/.hidden/suite.json").read_text()
        (folder / "facts.json").write_text(json.dumps([socket.gethostname(), began, time.time(), suite]))
        await run.deliver(folder)
        return reply

with Lab() as lab:
    jobs = [Job(Build(model="lab/small"), name, cpus=2, folders=("experiments/katas",)) for name in "abcd"]
    result = asyncio.run(lab.execute(lab.plan(jobs), executor=Ray()))
    print(json.dumps([str(result.stopped_by)] + [run.error or run.status for run in result.runs]))
"""


def test_a_program_s_own_workflow_is_scheduled_by_cores_and_its_folders_come_back(project, server, cluster):
    async def slowly(request):
        await asyncio.sleep(4)
        return "built"

    server.script = slowly
    cluster.add_node(cpus=1)
    large = cluster.add_node(cpus=3)
    project.write("program.py", PROGRAM)
    project.write("wording.py", "from pathlib import Path\nGREETING = Path('prompts/greeting.md').read_text()")
    project.write("prompts/greeting.md", "Build ")
    project.write("experiments/katas/.hidden/suite.json", "[1]")
    program = subprocess.Popen(
        [sys.executable, "program.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )

    assert finish(program)[0] == ["None"] + ["done"] * 4
    assert sorted(request.text for request in server.requests) == [f"Build {name}" for name in "abcd"]
    facts = sorted(json.loads(path.read_text()) for path in project.root.glob("experiments/runs/*/facts.json"))
    assert [(host, suite) for host, _, _, suite in facts] == [(large.name, "[1]")] * 4
    assert all(earlier[2] < later[1] for earlier, later in pairwise(facts))


def test_a_node_with_another_assay_is_refused_before_anything_is_sent(project, server, cluster, tmp_path_factory):
    other = shutil.copytree(Path(assay.__file__).parent, tmp_path_factory.mktemp("other") / "assay")
    (other / "versus/writers/prompts/writer.md").write_text("Write something else.")
    cluster.add_node()
    odd = cluster.add_node(PYTHONPATH=str(other.parent))
    project.add_essays()
    _, log = finish(project.spawn(COMPLETE), code=2)
    assert (f"The node {odd.name} has assay 0" in log, server.requests) == (True, [])


def test_without_a_cluster_the_command_says_how_to_start_one(project, monkeypatch, tmp_path):
    project.add_essays()
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    for address, where in [(f"127.0.0.1:{free_port()}", "at 127.0.0.1"), ("local", "HOST:PORT"), ("", "this machine")]:
        monkeypatch.setenv("RAY_ADDRESS", address)
        _, log = finish(project.spawn(COMPLETE), code=2)
        assert ("No Ray cluster" in log, where in log, "ray start --head" in log) == (True, True, True), log


def test_the_manual_s_program(project, server, cluster):
    [program] = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/clusters.md").read_text(), re.DOTALL
    )
    printed = subprocess.run(
        [sys.executable, project.write("program.py", program)], capture_output=True, text=True, check=False
    )
    assert (printed.stdout, len(server.requests)) == ("2\n", 2), printed.stderr


def test_a_kata_study_survives_the_loss_of_a_node_and_its_folders_come_back(project, server, cluster, kata_lab, rows):
    nodes = [cluster.add_node(), cluster.add_node()]
    project.configure("[katas]\ncpus = 1")
    kata_lab.agent(f"python3 -c 'import ask; ask.ask()'\n{WRITE_SOLUTION}")
    kata_lab.study(model="sonnet", replicates=3)
    released = []

    async def held(request):
        while not released:
            await asyncio.sleep(0.02)
        return "Go on."

    server.script = held
    command = project.spawn("study run RQ-double --max-cost 5 --executor ray --json")
    wait_until(lambda: len(server.requests) == 2 or command.poll() is not None, 300)
    assert len(rows(tables.runs)) == 2, command.communicate()  # The third has no core yet.
    nodes[1].kill()
    released.append(True)

    result, _ = finish(command)
    assert (result["done"], result["requests"], result["unknown_spend"]["requests"]) == (3, 4, 1)
    assert sorted(kata_lab.pool.iterdir()) == kata_lab.folders
    assert [(folder / "src/cli.py").read_text() for folder in kata_lab.folders] == [SOLUTION] * 3
    assert not (project.root / ".assay/replaced").exists()
    [cell] = project.json("study aggregate RQ-double")["cells"]
    assert (cell["n"], cell["outcomes"]["verification_pct"]["mean"]) == (3, 0.75)
