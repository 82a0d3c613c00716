"""A provider's requests and tokens per minute, with a minute made short."""

import asyncio
import time

import pytest

from assay import Lab
from assay.engine.dispatch import throttle
from assay.engine.dispatch.throttle import Permit, Throttle
from assay.llm.messages import Usage

from support.flows import Ask, run_all

MINUTE = 0.6


@pytest.fixture(autouse=True)
def short_minute(monkeypatch):
    monkeypatch.setattr(throttle, "MINUTE", MINUTE)


def limit(project, setting):
    settings = (project.root / "assay.toml").read_text()
    project.write("assay.toml", settings.replace("[providers.lab]", f"[providers.lab]\n{setting}"))


async def admitted_at_once(limits, *permits):
    waits = [asyncio.create_task(limits.admit(permit)) for permit in permits]
    await asyncio.sleep(0)
    admitted = sum(wait.done() for wait in waits)
    for wait in waits:
        wait.cancel()
    await asyncio.gather(*waits, return_exceptions=True)
    return admitted


async def test_requests_beyond_the_limit_wait_for_the_next_minute(project, server):
    limit(project, "requests_per_minute = 3")
    with Lab() as lab:
        await run_all(lab, Ask(model="lab/small"), ["The first opens the connection."])
        began = time.monotonic()
        assert (await run_all(lab, Ask(model="lab/small"), map(str, range(7)))).done == 7
    assert server.requests[-1].at - began >= 2 * MINUTE


async def test_no_minute_holds_more_than_the_limit():
    limits, clock, moments = Throttle(100, requests_per_minute=4), asyncio.get_running_loop().time, []

    async def send():
        limits.release(await limits.admit(Permit()))
        moments.append(clock())

    began = clock()
    await asyncio.gather(*(send() for _ in range(9)))
    assert (moments[4] - began >= MINUTE, moments[8] - began >= 2 * MINUTE) == (True, True)


async def test_tokens_are_held_at_their_most_and_then_counted_as_used():
    limits = Throttle(100, tokens_per_minute=1000)
    permits = [Permit(400) for _ in range(3)]
    assert await admitted_at_once(limits, *permits) == 2
    for permit in permits[:2]:
        permit.used(Usage(uncached=30, cache_read=20, output=50))
        limits.release(permit)
    assert await admitted_at_once(limits, Permit(800), Permit(1)) == 1


async def test_a_request_that_was_not_sent_gives_its_place_back():
    limits = Throttle(100, requests_per_minute=1)
    permit = await limits.admit(Permit())
    permit.sent = False
    limits.release(permit)
    assert await admitted_at_once(limits, Permit(), Permit()) == 1


async def test_a_request_larger_than_the_limit_gets_a_minute_to_itself():
    assert await admitted_at_once(Throttle(100, tokens_per_minute=1000), Permit(5000), Permit(1)) == 1


async def test_a_large_request_that_gives_up_lets_the_next_one_in():
    limits = Throttle(100, tokens_per_minute=1000)
    await limits.admit(Permit(500))
    large, small = (asyncio.create_task(limits.admit(Permit(size))) for size in (900, 100))
    await asyncio.sleep(0)
    assert not small.done()
    large.cancel()
    await asyncio.sleep(0.01)
    assert small.done()


async def test_a_reply_s_own_count_of_tokens_makes_room_for_the_next(project, server, monkeypatch):
    async def slowly(request):
        await asyncio.sleep(0.05)
        return "reply"

    monkeypatch.setattr(throttle, "MINUTE", 3600)
    limit(project, "tokens_per_minute = 3000")  # One request may take 2,000 and more, and does take 150.
    server.script = slowly
    with Lab() as lab:
        result = await asyncio.wait_for(run_all(lab, Ask(model="lab/small"), "abcde"), 60)
    assert (result.done, server.peak) == (5, 1)
