"""The dollar cap is a ceiling, and what it allows is well spent."""

import asyncio
import random
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay import CostGuardError, Job, Lab, Model, UsageError, Workflow
from assay.engine.failures import CapReached
from assay.engine.spending.budget import Account, Budget

from support.flows import ECHO, Ask, Chain, run_all
from support.server import Say


def bill(server, written, first_seconds=0.3):
    """Answer slowly, and keep the server's own account of what it charged."""
    charges = []

    async def script(request):
        await asyncio.sleep(first_seconds if request.number <= 100 else 0.01)
        tokens = (20, written())
        charges.append(Decimal(tokens[0] + 5 * tokens[1]) / 10**6)
        return Say(f"reply {request.number}", tokens=tokens)

    server.script = script
    return charges


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("each_database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.parametrize("least_written", [2000, 200])
async def test_100_concurrent_requests_never_pass_the_cap_and_use_most_of_it(project, server, least_written):
    project.configure('[models."lab/small".accepts]\nobeys_max_tokens = true')  # It answers none until all are in.

    class Wide(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, _):
            return await run.gather(run.ask(f"ask-{n}", self.model, ECHO, text="go") for n in range(400))

    chance = random.Random(7)
    charges = bill(server, lambda: chance.randint(least_written, 2000))
    everyone_is_in = asyncio.Event()
    answer = server.script

    async def once_100_are_in_flight(request):
        if server.active == 100:
            everyone_is_in.set()
        await asyncio.wait_for(everyone_is_in.wait(), 30)
        return await answer(request)

    server.script = once_100_are_in_flight
    with Lab() as lab:
        result = await run_all(lab, Wide(model="lab/small"), [""], max_cost="1.20", concurrency=100)
    assert server.peak == 100
    assert Decimal("0.96") <= sum(charges) == result.cost_usd <= Decimal("1.20")
    assert isinstance(result.stopped_by, CostGuardError)


def test_the_command_stops_at_the_cap_and_the_same_command_carries_on(project, server):
    project.add_essays(120)
    server.script = lambda request: Say(f"<continuation>Reply {request.number}</continuation>", tokens=(400, 2000))
    command = "versus complete --model lab/small --concurrency 100 --max-cost 0.5"
    results = [project.json(command, code=code) for code in (3, 3, 0)]
    assert all(0.4 <= result["cost_usd"] <= 0.5 for result in results[:2])
    assert sum(result["done"] for result in results) == len(server.requests) == 120


async def test_a_tight_cap_buys_finished_runs(lab, server):
    charges = bill(server, lambda: 2000, first_seconds=0.02)
    result = await run_all(
        lab, Chain(model="lab/small", length=4), map(str, range(50)), max_cost="0.25", concurrency=50
    )
    assert len(charges) == 24
    assert result.done == 6


async def test_a_cap_below_one_request_is_refused_with_both_figures(lab, server):
    with pytest.raises(CostGuardError, match=r"cap of \$0\.005 is below one request's worst case, \$0\.0102"):
        await lab.run(Ask(model="lab/small"), "go", max_cost=0.005)
    assert not server.requests
    assert lab.runs()[0].run.status == "stopped"


def test_a_cap_that_rounds_to_the_worst_case_is_shown_in_full(project):
    project.configure('[models."lab/dear"]\nmax_tokens = 100\nprice = { input = 0, output = 10070 }')
    project.write("rows.csv", "input,target\nGo,yes\n")
    said = project.assay("eval run rows.csv --model lab/dear --score exact --max-cost 1.006")
    assert "cap of $1.006 is below one request's worst case, $1.007." in said.out + said.err


async def test_an_unknown_price_is_null_and_cannot_run_under_a_cap(lab, server):
    with pytest.raises(UsageError, match="price of lab/other is unknown"):
        await lab.run(Ask(model="lab/other"), "go", max_cost=100)
    assert not server.requests
    result = await run_all(lab, Ask(model="lab/other"), ["go"])
    assert (result.done, result.cost_usd, lab.trace(result.runs[0].id).exchanges[0].cost_usd) == (1, None, None)


async def test_a_reply_without_usage_counts_its_worst_case_against_the_cap(lab, server):
    server.play(Say("reply", tokens=None))
    result = await run_all(lab, Ask(model="lab/small"), map(str, range(10)), max_cost="0.035")
    assert (len(server.requests), result.cost_usd, result.spend.unknown_requests) == (3, None, 3)


async def test_a_workflow_cannot_finish_by_swallowing_the_cap(lab, server):
    class Greedy(Workflow[str, str]):
        model: Model

        async def execute(self, run, text):
            await asyncio.gather(run.ask("ask", self.model, ECHO, text=text), return_exceptions=True)
            return "made up"

    result = await run_all(lab, Greedy(model="lab/small"), ["go"], max_cost=0)
    assert result.runs[0].status == "stopped"


async def test_what_is_in_the_journal_needs_no_money(lab, server):
    await lab.run(Chain(model="lab/small", length=3), "go")
    assert (await run_all(lab, Chain(model="lab/small", length=2), ["go"], max_cost=0)).done == 1


async def test_estimates_come_from_past_runs(lab, server):
    flow = Chain(model="lab/small")
    assert lab.plan([Job(flow, "a")]).estimate_usd is None
    await lab.run(flow, "a")
    assert lab.plan([Job(flow, text) for text in "abc"]).estimate_usd == 2 * 3 * Decimal("0.00035")


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 60), st.lists(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9), st.integers(0, 3)))))
def test_no_order_of_requests_overdraws_or_deadlocks_the_budget(cap, runs):
    budget, exposure = Budget(Decimal(cap)), []

    async def run(requests):
        account = Account(len(requests))
        try:
            for worst, cost, delay in requests:
                reservation = await budget.reserve(account, Decimal(worst))
                exposure.append(worst)
                assert budget.spent + sum(exposure) <= cap
                for _ in range(delay):
                    await asyncio.sleep(0)
                exposure.remove(worst)
                reservation.cost = Decimal(min(cost, worst))
                budget.settle(reservation)
        except CapReached:
            assert budget.spent + worst > cap
        finally:
            budget.close(account)

    async def all_runs():
        await asyncio.wait_for(asyncio.gather(*map(run, runs)), 10)

    asyncio.run(all_runs())


async def test_a_run_that_has_begun_is_not_kept_behind_an_older_one_that_waits_for_it():
    budget, older, first, begun = Budget(Decimal(10)), Account(9), Account(1), Account(2)
    held = await budget.reserve(first, Decimal(6))
    one, two = (asyncio.create_task(budget.reserve(begun, Decimal(6))) for _ in range(2))
    await asyncio.sleep(0)
    budget.settle(held)
    budget.close(first)
    waiting = asyncio.create_task(budget.reserve(older, Decimal(1)))
    await asyncio.sleep(0)
    budget.settle(await one)
    budget.settle(await asyncio.wait_for(two, 10))
    assert not waiting.done()
    budget.close(begun)
    assert (await asyncio.wait_for(waiting, 10)).account is older


async def test_a_request_that_gives_up_waiting_lets_the_next_one_in():
    budget = Budget(Decimal(10))
    await budget.reserve(Account(1), Decimal(6))
    large, small = (asyncio.create_task(budget.reserve(Account(1), Decimal(amount))) for amount in (6, 1))
    await asyncio.sleep(0)
    assert not small.done()
    large.cancel()
    assert (await asyncio.wait_for(small, 10)).amount == 1
