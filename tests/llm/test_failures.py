"""What happens when a provider misbehaves."""

import asyncio
import socket
from itertools import pairwise

import pytest

from assay import Lab
from assay.engine.dispatch.throttle import Throttle
from assay.llm.providers.settings import without_keys

from support.flows import Ask, run_all
from support.project import KEY
from support.server import Raw, Say, error


async def only_trace(lab, model):
    return lab.trace((await run_all(lab, Ask(model=model), ["go"])).runs[0].id)


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize("status", [408, 409, 429, 500, 503, 529])
async def test_passing_faults_are_retried_and_each_attempt_is_recorded(lab, server, model, status):
    server.play(error(status), error(status), "fine")
    trace = await only_trace(lab, model)
    assert (trace.output, len(server.requests)) == ("fine", 3)
    assert [(attempt.error, attempt.cost_usd) for attempt in trace.attempts] == [
        (f"HTTP {status}: scripted failure", 0)
    ] * 2


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize(
    "reply", [error(400), error(403), error(404), error(413), error(500, headers={"x-should-retry": "false"})]
)
async def test_lasting_faults_are_not_retried(lab, server, model, reply):
    server.play(reply)
    trace = await only_trace(lab, model)
    assert (trace.run.status, trace.exchanges[0].outcome, len(server.requests)) == ("failed", "error", 1)


async def test_retries_back_off_and_then_give_up(lab, server):
    server.play(error(503))
    trace = await only_trace(lab, "lab/small")
    assert "HTTP 503: scripted failure (5 attempts)" in trace.run.error
    gaps = [later.at - earlier.at for earlier, later in pairwise(server.requests)]
    assert all(gap >= least for gap, least in zip(gaps, [0.005, 0.01, 0.02, 0.04], strict=True))


@pytest.mark.parametrize("headers", [{"retry-after": "0.4"}, {"retry-after-ms": "400", "retry-after": "0"}])
async def test_retry_after_is_honoured(lab, server, headers):
    server.play(error(429, headers=headers), "fine")
    assert (await only_trace(lab, "sonnet")).output == "fine"
    assert server.requests[1].at - server.requests[0].at >= 0.4


@pytest.mark.parametrize("model", ["sonnet", "stream/small"])
@pytest.mark.parametrize("fault", ["ends", "drops", "error"])
async def test_a_broken_stream_is_no_reply_and_its_cost_is_unknown(lab, server, model, fault):
    server.play(Say("half of this arrives", stream_fault=fault), "whole")
    trace = await only_trace(lab, model)
    assert (trace.output, trace.spend.unknown_requests) == ("whole", 1)
    assert trace.spend.unknown_at_most > 0


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "upstream"}},
        {"choices": [{"error": {"message": "upstream"}, "message": {"content": "half"}}]},
        {"choices": [{"finish_reason": "error", "message": {"content": "half"}}]},
        {"choices": None},
        "<html>Bad gateway</html>",
    ],
)
async def test_status_200_can_carry_a_failure(lab, server, body):
    server.play(Raw(body=body), "whole")
    assert (await only_trace(lab, "lab/small")).output == "whole"


async def test_a_server_that_is_down_costs_nothing(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        project.configure(f'[providers.down]\nkind = "openai"\nbase_url = "{url}"\nmax_attempts = 1')
        with Lab() as lab:
            trace = await only_trace(lab, "down/model")
    assert (f"no reply from {url}" in trace.run.error, trace.cost_usd) == (True, 0)


async def test_a_timeout_may_have_been_billed(project, server):
    project.configure(
        f'[providers.slow]\nkind = "openai"\nbase_url = "{server.url}/v1"\nmax_attempts = 1\ntimeout_seconds = 0.2'
    )
    server.script = lambda request: asyncio.sleep(60)
    with Lab() as lab:
        trace = await only_trace(lab, "slow/model")
    assert (trace.run.status, trace.cost_usd) == ("failed", None)


async def test_rate_limits_lower_the_concurrency_until_all_get_through(lab, server):
    async def four_at_a_time(request):
        if server.active > 4:
            return error(429)
        await asyncio.sleep(0.05)
        return "fine"

    server.script = four_at_a_time
    result = await run_all(lab, Ask(model="lab/small"), map(str, range(60)), concurrency=32)
    assert result.done == 60
    assert len(server.requests) < 150


async def test_a_burst_of_rate_limits_halves_the_limit_once_and_successes_win_it_back():
    throttle = Throttle(16)
    tickets = [await throttle.acquire() for _ in range(16)]
    for ticket in tickets:
        throttle.slow_down(ticket, 0)
    assert throttle.limit == 8
    for _ in range(500):
        throttle.speed_up()
    assert throttle.limit == 16


FATAL = [
    ("sonnet", error(401, f"invalid key {KEY}"), "key was rejected"),
    ("lab/small", error(401), "LAB_API_KEY"),
    ("openai/gpt-5", error(402), "no credit"),
    ("openai/gpt-5", Raw(body={"error": {"code": 402, "message": "Insufficient credits"}}), "no credit"),
    ("sonnet", error(400, "Your credit balance is too low to access the API."), "no credit"),
    ("sonnet", error(429, details={"error_code": "enforced_spend_limit_reached"}), "reached its limit"),
    ("openai/gpt-5", error(403, "Key limit exceeded"), "reached its limit"),
    ("lab/small", error(429, code="insufficient_quota"), "no credit"),
    ("lab/small", error(429, headers={"retry-after": "7200"}), "wait 120 minutes"),
]


@pytest.mark.parametrize(
    ("model", "reply", "says"), [FATAL[0], *(pytest.param(*one, marks=pytest.mark.slow) for one in FATAL[1:])]
)
def test_a_bad_key_or_an_empty_account_stops_the_batch_at_once(project, server, model, reply, says):
    project.add_essays(20)
    server.play(reply)
    result = project.assay(f"versus complete --model {model} --concurrency 2 --yes")
    assert (result.code, says in result.err, KEY in result.text) == (1, True, False)
    assert len(server.requests) <= 2
    server.play("<continuation>Back in business.</continuation>")
    assert project.json(f"versus complete --model {model} --yes")["done"] == 20


@pytest.mark.parametrize(("model", "reply", "says"), FATAL)
async def test_a_bad_key_or_an_empty_account_stops_the_session(lab, server, model, reply, says):
    server.play(reply)
    result = await run_all(lab, Ask(model=model), "abc", concurrency=1)
    assert (says in str(result.stopped_by), len(server.requests)) == (True, 1)


async def test_a_long_error_is_not_cut_in_the_middle_of_a_key(lab, server):
    server.play(error(400, "x " * 245 + KEY + " is wrong"))
    assert (await only_trace(lab, "lab/small")).run.error.endswith("x x …")


def test_a_key_that_starts_with_another_is_blanked_out_whole():
    assert without_keys("sk-12345-and-more, x", ["sk-12345", "sk-12345-and-more", "x"]) == "[key], x"
