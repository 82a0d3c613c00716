"""The cap holds when a server counts tokens in its own way, or does not obey `max_tokens`."""

import asyncio
import random
from decimal import Decimal

import pytest

from assay import Lab, Model, Observer, Request, WireRequest
from assay.llm.providers import prices

from support.flows import Ask, run_all
from support.server import Say, prose

CAP = Decimal(2)
SMALL_CAP = Decimal("0.2")


class Notices(Observer):
    def __init__(self):
        self.said = []

    def notice(self, message):
        self.said.append(message)


def bill(server, reply):
    """`reply` gives what the server says and the output tokens that it really charges for."""
    charges = []

    async def script(request):
        await asyncio.sleep(0.02)
        say, written = reply()
        charges.append(Decimal(20 + 5 * written) / 10**6)
        return say

    server.script = script
    return charges


async def spend(lab, cap=CAP, runs=400):
    notices = Notices()
    options = {"max_cost": cap, "concurrency": 100, "observer": notices}
    return await run_all(lab, Ask(model="lab/small"), map(str, range(runs)), **options), " ".join(notices.said)


@pytest.mark.parametrize("details", [{}, {"completion_tokens_details": {"reasoning_tokens": 1900}}])
async def test_reasoning_that_is_counted_apart_is_billed(lab, server, details):
    say = Say("Yes.", tokens=(20, 80), usage_extra={"total_tokens": 2000, **details})
    charges = bill(server, lambda: (say, 1980))
    result, _ = await spend(lab, SMALL_CAP, runs=40)
    assert SMALL_CAP * Decimal("0.9") < sum(charges) == result.cost_usd <= SMALL_CAP


@pytest.mark.parametrize("tokens", [(0, 0), (-1, -1), (20, 0), (0, 80), (1, 1)])
async def test_usage_that_cannot_be_true_is_charged_at_its_worst_case(lab, server, tokens):
    charges = bill(server, lambda: (Say(prose("Whole", 100), tokens=tokens, usage_extra={"cost": 0}), 2000))
    result, _ = await spend(lab, SMALL_CAP, runs=40)
    assert SMALL_CAP * Decimal("0.9") < sum(charges) <= result.spend.at_most <= SMALL_CAP
    assert (result.cost_usd, result.spend.unknown_requests) == (None, len(charges))


@pytest.mark.parametrize("cap", [Decimal("0.5"), CAP, pytest.param(Decimal(6), marks=pytest.mark.slow)])
async def test_a_server_that_ignores_max_tokens_stays_within_the_cap(lab, server, cap):
    chance = random.Random(3)

    def reply():
        written = chance.randint(4000, 7000)
        return Say("Long.", tokens=(20, written)), written

    charges = bill(server, reply)
    result, said = await spend(lab, cap)
    assert cap * Decimal("0.8") < sum(charges) == result.cost_usd <= cap
    assert "more tokens than it was allowed, so its server does not obey max_tokens" in said
    assert "was passed" not in said and "billed more than its requests allowed" in str(result.stopped_by)


async def test_the_rest_wait_however_long_the_first_reply_takes_and_are_told_why(lab, server, monkeypatch):
    monkeypatch.setattr("assay.engine.dispatch.dispatcher._NOTICEABLE_SECONDS", 0.1)

    async def script(request):
        await asyncio.sleep(1)
        return Say("Long.", tokens=(20, 90_000))

    server.script = script
    _, said = await spend(lab, "0.3")
    assert (len(server.requests), "starts slowly" in said) == (1, True)


async def test_requests_that_left_before_an_overrun_was_seen_are_waited_for(lab, server):
    charges = []

    async def script(request):
        await asyncio.sleep(1.5 if 1 < request.number <= 6 else 0.3 if request.number == 1 else 0)
        charges.append(Decimal(20 + 5 * 30_000) / 10**6)
        return Say("Long.", tokens=(20, 30_000))

    server.script = script
    await spend(lab, Decimal("2.1"))
    assert 1.5 < sum(charges) <= Decimal("2.1")


@pytest.mark.slow
async def test_a_server_that_ignores_max_tokens_and_counts_nothing_stays_within_the_cap(lab, server):
    charges = bill(server, lambda: (Say(prose("Long", 4000), tokens=(0, 0)), 5400))
    result, said = await spend(lab)
    assert 0 < sum(charges) <= result.spend.at_most <= CAP
    assert "does not obey max_tokens" in said


def test_a_cap_that_one_reply_passes_is_said_to_be_passed(project, server):
    project.add_essays(3)
    server.play(Say(f"<continuation>{prose('Long')}</continuation>", tokens=(20, 20_000)))
    result = project.assay("versus complete --model lab/small --concurrency 100 --max-cost 0.05")
    assert (result.code, len(server.requests)) == (3, 1)
    assert "The cap of $0.05 was passed: $0.10 is spent" in result.text
    assert "Run the same command again" not in result.text


async def test_a_passed_cap_is_reported_even_if_all_the_work_is_done(lab, server):
    server.play(Say("Long.", tokens=(20, 20_000)))
    result, said = await spend(lab, "0.05", runs=1)
    assert (result.done, "The cap of $0.05 was passed" in said) == (1, True)


async def test_a_model_declared_to_ignore_its_limit_reserves_all_that_it_can_write(project, server):
    project.configure('[models."lab/small".accepts]\nobeys_max_tokens = false\nmax_output = 30000')
    with Lab() as lab:
        result, _ = await spend(lab, "0.05", runs=1)
    assert ("worst case, $0.15" in str(result.stopped_by), server.requests) == (True, [])


def test_what_a_model_may_write_beyond_its_limit_is_reserved_for_each_choice(project):
    project.configure('[models."lab/small".accepts]\nobeys_max_tokens = false\nmax_output = 30000')
    with Lab() as lab:
        targets = [lab.catalog.resolve(Model(name)) for name in ("lab/small", "grok-4@thinking=true")]
    body = {"messages": [], "max_tokens": 100, "n": 3}
    written = [WireRequest.verbatim(target, Request(()), "openai", body, None).most_written for target in targets]
    assert written == [3 * 30_000, 3 * 16_100]


async def test_a_cap_with_room_for_long_replies_does_not_slow_the_start(lab, server):
    everyone_is_in = asyncio.Event()

    async def script(request):
        if server.active == 100:
            everyone_is_in.set()
        await asyncio.wait_for(everyone_is_in.wait(), 15)
        return "Yes."

    server.script = script
    result, _ = await spend(lab, 20, runs=100)
    assert (result.done, len(server.requests)) == (100, 100)


def test_a_price_that_doubles_at_some_hours_is_followed(project, lab, monkeypatch):
    target = lab.catalog.resolve(Model("deepseek-v4-pro"))
    monday = 1_797_811_200  # 2026-12-21, at midnight UTC.
    rates = []
    for hour in (0.5, 2):
        monkeypatch.setattr(prices.time, "time", lambda hour=hour: monday + hour * 3600)
        rates.append(target.price.tiers[0][1].output)
    assert rates[1] == 2 * rates[0]
