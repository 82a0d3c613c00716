"""Real processes: killed, interrupted, and sharing one database."""

import asyncio
import json
import random
import signal
import time
from collections import Counter

import pytest
from sqlalchemy import select, update

from assay import Lab
from assay.engine.journal import owners, tables
from assay.testing import FunctionModel

from support.flows import Ask, Chain, run_all
from support.project import wait_until
from support.server import essayist

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("each_database")]

COMPLETE = "versus complete --model lab/small --orch draft_and_edit --budget 3 --json"
STEPS = 7


def with_delay(server, seconds):
    async def script(request):
        await asyncio.sleep(seconds(request))
        return essayist(request)

    server.script = script


def calls_by_state(state):
    with Lab() as lab, lab.database.read() as connection:
        return connection.execute(select(tables.calls).where(tables.calls.c.state == state)).all()


@pytest.mark.parametrize("seed", [1, 2])
def test_kill_9_at_random_points_twice_over_repeats_no_committed_exchange(project, server, seed):
    chance = random.Random(seed)
    project.add_essays(8)
    with_delay(server, lambda request: chance.uniform(0, 0.04))
    committed = {}
    for _ in range(2):
        command, moment = project.spawn(f"{COMPLETE} --concurrency 3"), len(server.requests) + chance.randint(3, 18)
        wait_until(lambda moment=moment: len(server.requests) >= moment)
        time.sleep(chance.uniform(0, 0.02))
        command.kill()
        command.communicate()
        committed |= {call.key: call.id for call in calls_by_state("answered")}
        assert "running" not in {run["status"] for run in project.json("runs")}
    assert 0 < len(committed) < 8 * STEPS

    answered, sent = len(calls_by_state("answered")), len(server.requests)
    project.json(COMPLETE)
    assert len(server.requests) - sent == 8 * STEPS - answered
    final = calls_by_state("answered")
    assert len(final) == 8 * STEPS
    assert committed.items() <= {call.key: call.id for call in final}.items()
    assert len(server.requests) <= len(final) + len(calls_by_state("lost"))
    for run in project.json("runs"):
        assert (run["status"], len(project.json("trace", run["id"])["exchanges"])) == ("done", STEPS)


def test_a_request_in_flight_at_a_kill_shows_as_spend_of_unknown_outcome(project, server):
    project.add_essays()
    with_delay(server, lambda request: 60 if request.number == 4 else 0)
    command = project.spawn(COMPLETE)
    wait_until(lambda: len(server.requests) == 4)
    assert project.json("runs")[0]["status"] == "running"
    command.kill()
    command.communicate()

    [run] = project.json("runs --status interrupted")
    assert run["unknown_spend"]["requests"] == 1
    assert run["unknown_spend"]["at_most_usd"] > 0.01
    assert "its outcome is unknown" in project.assay("trace", run["id"][:8]).out
    assert project.json("resume", run["id"][:8])["done"] == 1
    assert len(server.requests) == STEPS + 1
    assert [row["outcome"] for row in project.json("versus export texts")] == ["complete", "complete"]


def test_two_commands_share_the_work_and_neither_repeats_it(project, server):
    project.add_essays(12)
    with_delay(server, lambda request: 0.1)
    commands = [project.spawn(f"{COMPLETE} --concurrency 2") for _ in range(2)]
    results = [json.loads(command.communicate()[0]) for command in commands]
    assert [command.returncode for command in commands] == [0, 0]
    assert len(server.requests) == 12 * STEPS
    assert sum(result["done"] for result in results) == 12
    assert all(result["done"] + result["skipped"] == 12 for result in results)


def test_two_commands_pay_once_for_the_steps_that_their_runs_share(project, server):
    project.add_essays(2)
    with_delay(server, lambda request: 0.5)
    commands = [project.spawn(COMPLETE.replace("3", budget)) for budget in "23"]
    assert [json.loads(command.communicate()[0])["done"] for command in commands] == [2, 2]
    assert len(server.requests) == 2 * STEPS


def test_ctrl_c_keeps_the_replies_in_flight_and_sends_no_more(project, server):
    project.add_essays(4)
    stopping = []

    async def once_stopping(request):
        while not stopping:
            await asyncio.sleep(0.01)
        return essayist(request)

    server.script = once_stopping
    command = project.spawn(f"{COMPLETE} --concurrency 2")
    wait_until(lambda: len(server.requests) == 2)
    command.send_signal(signal.SIGINT)
    stopping.append(next(line for line in command.stderr if line.startswith("Stopping")))
    out, err = command.communicate()
    assert (command.returncode, "Traceback" in err, len(server.requests)) == (130, False, 2)
    assert json.loads(out)["cost_usd"] == pytest.approx(0.0007)
    assert Counter(run["status"] for run in project.json("runs")) == {"interrupted": 2}
    assert project.json(COMPLETE)["done"] == 4
    assert len(server.requests) == 4 * STEPS


def test_closing_the_terminal_keeps_the_replies_in_flight(project, server):
    project.add_essays(2)
    with_delay(server, lambda request: 1)
    command = project.spawn(COMPLETE.removesuffix("--json"))
    wait_until(lambda: len(server.requests) == 2)
    command.stdout.close()
    command.send_signal(signal.SIGHUP)
    assert ("Unexpected" in command.stderr.read(), command.wait()) == (False, 130)
    assert len(calls_by_state("answered")) == len(server.requests)


def test_a_second_ctrl_c_abandons_them(project, server):
    project.add_essays()
    with_delay(server, lambda request: 600)
    command = project.spawn(COMPLETE)
    wait_until(lambda: server.requests)
    command.send_signal(signal.SIGINT)
    next(line for line in command.stderr if line.startswith("Stopping"))
    command.send_signal(signal.SIGINT)
    out, _ = command.communicate()
    assert (command.returncode, json.loads(out)["unknown_spend"]["requests"]) == (130, 1)
    assert len(calls_by_state("lost")) == 1


async def test_a_run_on_another_machine_is_taken_over_once_its_heartbeat_stops(lab, monkeypatch):
    assert owners.PRESUMED_DEAD_SECONDS + owners.HEARTBEAT_SECONDS < 30
    monkeypatch.setattr(owners, "HEARTBEAT_SECONDS", 600)
    asked, released = asyncio.Event(), asyncio.Event()

    async def hangs_once(request):
        if len(model.requests) == 2:
            asked.set()
            await released.wait()
            return "from the machine that was thought dead"
        return f"reply {len(model.requests)}"

    def change_owner(**values):
        with lab.database.transaction() as connection:
            connection.execute(update(tables.owners).where(tables.owners.c.id == owner_id).values(values))

    model = FunctionModel(hangs_once, price=(1, 1))
    elsewhere = asyncio.create_task(run_all(lab, Chain(model=model), ["go"]))
    await asked.wait()
    owner_id = calls_by_state("in_flight")[0].owner_id
    change_owner(machine="another")
    here = asyncio.create_task(lab.run(Chain(model=model), "go"))
    await asyncio.sleep(0.3)
    assert not here.done()

    change_owner(heartbeat=tables.owners.c.heartbeat - owners.PRESUMED_DEAD_SECONDS)
    assert await here == "reply 4"
    released.set()
    assert len((await elsewhere).skipped) == 1
    trace = lab.trace(lab.runs()[0].run.id)
    assert [exchange.reply.text for exchange in trace.exchanges] == ["reply 1", "reply 3", "reply 4"]
    assert [attempt.cost_usd > 0 for attempt in trace.attempts] == [True]


async def test_a_living_owner_keeps_beating(lab, monkeypatch):
    monkeypatch.setattr(owners, "HEARTBEAT_SECONDS", 0.01)

    def heartbeat():
        with lab.database.read() as connection:
            return connection.execute(select(tables.owners.c.heartbeat)).scalar_one()

    def blocks_the_event_loop(request):
        before = heartbeat()
        wait_until(lambda: heartbeat() > before)
        return "beating"

    assert await lab.run(Ask(model=FunctionModel(blocks_the_event_loop)), "go") == "beating"
