"""`--batch`, against a provider that writes its own bill."""

import asyncio
import json
import signal
from decimal import Decimal

import pytest

from assay import Job, Lab
from assay.errors import UsageError
from assay.llm.batches import AnthropicBatches

from support.billing import CANCELLED, EXPIRED, OMITTED, BillingServer
from support.flows import Ask, Chain, run_all
from support.project import KEY, wait_until
from support.server import Raw, Say, error

either_api = pytest.mark.parametrize("model", ["sonnet", "lab/large"])


@pytest.fixture
def server():
    provider = BillingServer()
    yield provider
    provider.stop()


@pytest.fixture(autouse=True)
def priced_as_the_server_bills(project, monkeypatch):
    project.configure('[models."lab/large"]\nmax_tokens = 2000\nprice = { input = 2, output = 10 }')
    monkeypatch.setattr("assay.engine.dispatch.batch_queue.QUIET_SECONDS", 0.1)


def echo(request):
    return f"{request.text}\u2028+"


def outputs(lab, result):
    return [lab.trace(run.id).output for run in result.runs]


def sizes(server):
    return [len(batch.requests) for batch in server.batches.values()]


def first_time(reply, only="b"):
    seen = set()

    def script(request):
        fresh = request.text == only and request.text not in seen
        seen.add(request.text)
        return reply if fresh else request.text

    return script


async def leave_in_a_batch(lab, server, model, inputs="ab"):
    server.holding = True
    async with lab.session(batch=True) as session:
        running = asyncio.create_task(session.run(lab.plan([Job(Ask(model=model), one) for one in inputs])))
        await asyncio.to_thread(wait_until, lambda: server.batches)
        session.interrupt()
        result = await running
    server.holding = False
    return result


@either_api
async def test_a_workflow_goes_wave_by_wave_at_half_price(project, each_database, server, model):
    server.script = echo
    with Lab() as lab:
        result = await run_all(lab, Chain(model=model), "abcde", batch=True)
        assert outputs(lab, result) == [one + "\u2028+" * 3 for one in "abcde"]
    assert sizes(server) == [5, 5, 5]
    assert all(charge.batched for charge in server.charges)
    assert result.cost_usd == result.spend.saved_by("batching") == server.bill > 0


@either_api
async def test_batched_and_live_replies_are_the_same_replies(lab, server, model):
    await run_all(lab, Chain(model=model, length=1), "a")
    await run_all(lab, Chain(model=model, length=2), "a", batch=True)
    last = await run_all(lab, Chain(model=model, length=3), "a")
    assert [charge.batched for charge in server.charges] == [False, True, False]
    assert last.cost_usd == server.charges[2].usd


async def test_a_step_that_variants_share_is_submitted_once(lab, server):
    jobs = [Job(Chain(model="sonnet", length=n), "a") for n in (1, 2, 2, 3)]
    result = await lab.execute(lab.plan(jobs), batch=True, max_cost=5)
    assert (result.done, sizes(server)) == (3, [1, 1, 1])


@either_api
@pytest.mark.parametrize("reply", [EXPIRED, error(500), error(529, type="overloaded_error")])
async def test_only_an_expired_or_failed_item_goes_again(lab, server, model, reply):
    server.script = first_time(reply)
    result = await run_all(lab, Ask(model=model), "abc", batch=True)
    assert (outputs(lab, result), sizes(server)) == (["a", "b", "c"], [3, 1])
    assert (result.cost_usd, result.spend.unknown_requests) == (server.bill, 0)


@either_api
@pytest.mark.parametrize(
    ("reply", "said"), [(CANCELLED, "cancelled"), (error(400, "too long", type="invalid_request_error"), "too long")]
)
async def test_a_cancelled_or_invalid_item_fails_its_run_alone(lab, server, model, reply, said):
    server.script = first_time(reply)
    result = await run_all(lab, Ask(model=model), "abc", batch=True)
    assert ([run.status for run in result.runs], sizes(server)) == (["done", "failed", "done"], [3])
    assert said in result.runs[1].error
    assert (await run_all(lab, Ask(model=model), "abc", batch=True)).done == 1


@either_api
async def test_an_item_that_the_results_omit_is_of_unknown_cost(lab, server, model):
    server.script = first_time(OMITTED)
    result = await run_all(lab, Ask(model=model), "abc", batch=True)
    assert (result.done, result.spend.unknown_requests) == (3, 1)


async def test_an_item_that_always_expires_is_given_up(lab, server):
    server.play(EXPIRED)
    [run] = (await run_all(lab, Ask(model="sonnet"), "a", batch=True)).runs
    assert "expired" in run.error
    assert len(server.batches) == 5


@pytest.mark.parametrize(("limit", "value"), [("MOST_REQUESTS", 2), ("MOST_BYTES", 5_000)])
async def test_a_wave_is_split_at_the_size_limits(lab, server, monkeypatch, limit, value):
    monkeypatch.setattr(AnthropicBatches, limit, value)
    result = await run_all(lab, Ask(model="sonnet"), [one * 800 for one in "äöüéè"], batch=True)
    assert (result.done, sorted(sizes(server))) == (5, [1, 2, 2])


async def test_batches_shrink_and_take_turns_when_the_queue_is_full(lab, server):
    async def queue_of_two(batch):
        if sum(len(one.requests) for one in server.batches.values() if one.results is None and not one.errors) > 2:
            batch.errors = [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}]

    server.after_creating = queue_of_two
    result = await run_all(lab, Ask(model="lab/large"), "abcdefgh", batch=True)
    assert (result.done, len(server.charges), sizes(server)[0]) == (8, 8, 8)


async def test_one_invalid_line_does_not_fail_the_rest_of_its_file(lab, server):
    async def validate(batch):
        texts = [body["messages"][0]["content"] for body in batch.requests.values()]
        batch.errors = [{"line": texts.index("b") + 1, "message": "no such field"}] if "b" in texts else None

    server.after_creating = validate
    result = await run_all(lab, Ask(model="lab/large"), "abc", batch=True)
    assert [run.status for run in result.runs] == ["done", "failed", "done"]
    assert "no such field" in result.runs[1].error


async def test_the_cap_holds_and_reserves_half(lab, server):
    server.play("word " * 1590)  # Nearly 2 cents live, which is the worst case too.
    cap = Decimal("0.015")
    assert (await run_all(lab, Ask(model="lab/large"), "a", max_cost=cap)).done == 0
    result = await run_all(lab, Ask(model="lab/large"), "abcdef", batch=True, max_cost=3 * cap)
    assert (result.done, result.stopped_by.exit_code, sum(sizes(server))) == (4, 3, 4)
    assert result.cost_usd == server.bill <= 3 * cap


async def test_waves_after_an_overrun_reserve_more(lab, server):
    server.play("word " * 8000)  # Five times what the request allows.
    cap = Decimal("0.2")
    async with lab.session(max_cost=cap, batch=True) as session:
        await session.run(lab.plan([Job(Ask(model="lab/large"), "a")]))
        result = await session.run(lab.plan(Job(Ask(model="lab/large"), str(n)) for n in range(10)))
    assert result.done and server.bill <= cap
    assert "billed more than its requests allowed" in str(result.stopped_by)


@either_api
@pytest.mark.parametrize("batch", [True, False])
async def test_an_interrupted_batch_stays_and_any_later_command_collects_it(lab, server, model, batch):
    first = await leave_in_a_batch(lab, server, model)
    assert (first.cost_usd, first.spend.uncollected_requests) == (0, 2)
    for one in "ab":  # The second finds its result downloaded, and still to be paid for.
        later = await run_all(lab, Ask(model=model), one, batch=batch)
        assert (later.done, later.cost_usd) == (1, server.bill / 2)
    assert (sizes(server), len(server.requests)) == ([2], 2)
    assert server.bill <= first.spend.uncollected_at_most


async def test_cancelling_at_the_provider_lets_a_later_command_go_live(lab, server):
    await leave_in_a_batch(lab, server, "sonnet")
    server.script = lambda request: CANCELLED if "batch" in request.headers else "live"
    assert outputs(lab, await run_all(lab, Ask(model="sonnet"), "ab")) == ["live", "live"]


async def test_two_commands_that_want_one_batch_pay_for_it_once(lab, server):
    await leave_in_a_batch(lab, server, "sonnet", "a")
    jobs = [Job(Ask(model="sonnet"), "a")], [Job(type("Twin", (Ask,), {"__module__": __name__})(model="sonnet"), "a")]
    results = await asyncio.gather(*(lab.execute(lab.plan(one)) for one in jobs))
    assert ([one.done for one in results], len(server.requests)) == ([1, 1], 1)
    assert sorted(one.cost_usd for one in results) == [0, server.bill]


@either_api
@pytest.mark.parametrize("answer", [error(502), Raw(200, "<html>")])
async def test_a_submission_whose_answer_is_lost_is_found_and_not_repeated(lab, server, model, answer):
    wire, stranger = (
        "anthropic" if model == "sonnet" else "openai",
        {"model": "m", "messages": [{"role": "user", "content": "?"}]},
    )

    async def lose_the_answer(_):
        for number in range(3):
            server.add_batch(wire, {f"theirs-{number}-{n}": stranger for n in range(2)})
        return answer

    server.script, server.after_creating = lambda request: request.text, lose_the_answer
    assert outputs(lab, await run_all(lab, Ask(model=model), "ab", batch=True)) == ["a", "b"]
    assert len(server.batches) == 4


@either_api
@pytest.mark.parametrize("status", [429, 500])
async def test_a_submission_that_never_arrived_is_made_again(lab, server, model, status):
    faults = [error(status)]
    server.intercept = lambda http: faults.pop() if faults and http.path.endswith("batches") else None
    result = await run_all(lab, Ask(model=model), "ab", batch=True)
    assert (result.done, sizes(server), result.cost_usd, result.spend.unknown_requests) == (2, [2], server.bill, 0)


@either_api
async def test_an_outage_while_waiting_loses_nothing(lab, server, model):
    faults = [error(503), Raw(200, '{"cut'), error(429)] * 2
    server.intercept = lambda http: faults.pop() if faults and http.method == "GET" else None
    assert (await run_all(lab, Ask(model=model), "ab", batch=True)).done == 2
    assert sizes(server) == [2]


@pytest.mark.parametrize("status", [401, 404])
async def test_a_batch_that_cannot_be_reached_is_kept(lab, server, status):
    await leave_in_a_batch(lab, server, "sonnet")
    server.intercept = lambda http: error(status, f"not with {KEY}")
    stopped = await run_all(lab, Ask(model="sonnet"), "ab")
    assert "batch batch_1 cannot be collected" in str(stopped.stopped_by)
    assert KEY not in str(stopped.stopped_by)
    server.intercept = lambda http: None
    assert ((await run_all(lab, Ask(model="sonnet"), "ab")).done, len(server.requests)) == (2, 2)


async def test_a_batch_that_is_gone_is_given_up_only_when_asked(lab, server):
    await leave_in_a_batch(lab, server, "sonnet")
    server.batches.clear()
    assert "--retry-failed" in str((await run_all(lab, Ask(model="sonnet"), "ab")).stopped_by)
    result = await run_all(lab, Ask(model="sonnet"), "ab", retry_failed=True)
    assert (result.done, result.spend.unknown_requests) == (2, 2)


async def test_an_earlier_retry_does_not_allow_a_batch_to_be_given_up(lab, server):
    server.play(Say("Cut", stop="length"))
    await run_all(lab, Ask(model="sonnet"), "a")
    server.holding = True
    async with lab.session(batch=True) as session:
        running = asyncio.create_task(session.run(lab.plan([Job(Ask(model="sonnet"), "a")], retry_failed=True)))
        await asyncio.to_thread(wait_until, lambda: server.batches)
        session.interrupt()
        await running
    server.batches.clear()
    sent = len(server.requests)
    assert "--retry-failed" in str((await run_all(lab, Ask(model="sonnet"), "a")).stopped_by)
    assert len(server.requests) == sent


async def test_a_batch_that_the_cap_cannot_collect_is_still_owed(lab, server):
    await leave_in_a_batch(lab, server, "sonnet", "a")
    result = await lab.execute(lab.plan([Job(Ask(model="sonnet"), "a")]), max_cost="0.0001")
    assert (result.done, result.spend.uncollected_requests) == (0, 1)


def test_concurrency_does_not_apply_to_a_batch(project):
    result = project.assay("versus complete --model sonnet --batch --concurrency 3")
    assert (result.code, "--concurrency does not apply" in result.err) == (2, True)


@pytest.mark.slow
def test_a_study_knows_no_duration_for_a_batched_run(project, server):
    project.add_essays(1)
    fields = "task: completion\nfactors: {model: [sonnet]}\ncontrols: {}\noutcomes: [duration_seconds, requests]"
    project.write("research/rq/README.md", f"---\nid: q\nquestion: Q\n{fields}\nmin_replicates: 1\n---\n")
    assert project.json("study run q --batch --yes")["done"] == 1
    [cell] = project.json("study aggregate q")["cells"]
    assert [cell["outcomes"][name]["n"] for name in ("duration_seconds", "requests")] == [0, 1]


@pytest.mark.parametrize("answer", [error(500, "no file store"), Raw(200, "<html>")])
@pytest.mark.slow
async def test_a_failed_upload_leaves_no_batch_in_doubt(lab, server, answer):
    server.intercept = lambda http: answer
    result = await asyncio.wait_for(run_all(lab, Ask(model="lab/large"), "ab", batch=True), 30)
    assert (result.failed, result.cost_usd, result.spend.at_most) == (2, 0, 0)
    assert (await run_all(lab, Ask(model="lab/large"), "ab")).done == 2


@pytest.mark.parametrize("listing", [error(403), error(500), Raw(200, "<html>")])
@pytest.mark.slow
async def test_a_batch_in_doubt_that_cannot_be_looked_for_is_given_up_when_asked(lab, server, listing):
    asked = []
    server.intercept = lambda http: error(502) if http.method == "POST" else asked.append(http) or listing
    async with lab.session(batch=True) as session:
        running = asyncio.create_task(session.run(lab.plan([Job(Ask(model="sonnet"), "a")])))
        await asyncio.to_thread(wait_until, lambda: asked)
        session.interrupt()
        assert (await running).spend.uncollected_requests == 1
    result = await asyncio.wait_for(run_all(lab, Ask(model="sonnet"), "a", retry_failed=True), 30)
    assert (result.done, result.spend.unknown_requests, len(server.requests)) == (1, 1, 1)


@either_api
async def test_a_server_with_no_batch_api_stops_the_command(lab, server, model):
    server.intercept = lambda http: error(404)
    result = await run_all(lab, Ask(model=model), "ab", batch=True)
    assert "has no batch API" in str(result.stopped_by)
    assert (result.cost_usd, result.spend.uncollected_requests, server.requests) == (0, 0, [])
    assert (await run_all(lab, Ask(model=model), "ab")).done == 2


@pytest.mark.parametrize("model", ["local/own.gguf", "anthropic/claude-opus-5.5"])
async def test_a_model_with_no_batch_api_is_refused_before_any_spend(project, lab, server, model):
    project.write("own.gguf", b"GGUF")
    with pytest.raises(UsageError, match=r"batch API.*Drop --batch"):
        await lab.execute(lab.plan([Job(Ask(model=one), "a") for one in ("sonnet", model)]), batch=True)
    assert not server.batches


@either_api
@pytest.mark.parametrize("moment", ["before the id", "while polling"])
@pytest.mark.slow
def test_a_kill_never_submits_twice(project, server, model, moment):
    project.add_essays(3)
    command = f"versus complete --model {model} --orch draft_and_edit --budget 2 --batch"
    polls = []
    server.holding, server.intercept = True, lambda http: polls.append(http) if http.method == "GET" else None
    if moment == "before the id":
        server.after_creating = lambda batch: asyncio.sleep(60)
    process = project.spawn(command)
    wait_until(lambda: server.batches if server.after_creating else polls)
    process.kill()
    process.communicate()
    server.holding, server.after_creating = False, None

    result = project.json(command)
    assert (result["done"], sizes(server)) == (3, [3, 6, 3])
    assert result["cost_usd"] == result["saved_usd"]["batching"] == float(server.bill)


@pytest.mark.slow
def test_ctrl_c_says_what_is_left_in_the_batch(project, server):
    project.add_essays(2)
    server.holding = True
    process = project.spawn("versus complete --model sonnet --batch --json")
    wait_until(lambda: server.batches)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, json.loads(out)["left_in_batches"]["requests"]) == (130, 2)
    assert "Waiting for batch batch_1 at anthropic: 2 requests to claude-sonnet-5-6 (continuation)" in err
    assert "is to come for 2 requests left in a batch" in err.splitlines()[-1]


def test_estimates_are_halved_for_a_batch_and_not_by_one(project, server):
    project.add_essays(2)
    command = "versus complete --model lab/large"
    assert project.json(command, "--batch", "--limit", 1)["done"] == 1
    live, batched = (project.json(command, "--dry-run", *flag)["estimate_usd"] for flag in ([], ["--batch"]))
    assert live == pytest.approx(2 * float(server.bill)) == pytest.approx(2 * batched)


@pytest.fixture
def openai(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    project.configure('[models."openai-api/gpt-5"]\nprice = { input = 2, output = 10 }')
    project.configure("[providers.openai-api]\nbackoff_seconds = 0.01")
    server.script = echo


@pytest.mark.usefixtures("openai")
async def test_openais_batches_go_through_the_responses_api(server):
    with Lab() as lab:
        result = await run_all(lab, Chain(model="gpt-5", length=2), "ab", batch=True)
        assert outputs(lab, result) == [one + "\u2028+" * 2 for one in "ab"]
    assert (sizes(server), {request.wire for request in server.requests}) == ([2, 2], {"responses"})
    assert result.cost_usd == server.bill


@pytest.mark.usefixtures("openai")
async def test_a_batch_that_was_submitted_in_chat_is_collected_after_the_move_to_responses(project, server):
    settings = (project.root / "assay.toml").read_text()
    project.configure("responses = false")
    with Lab() as lab:
        await leave_in_a_batch(lab, server, "gpt-5")
    project.write("assay.toml", settings)
    with Lab() as lab:
        assert outputs(lab, await run_all(lab, Ask(model="gpt-5"), "ab")) == ["a\u2028+", "b\u2028+"]
    assert [request.wire for request in server.requests] == ["openai", "openai"]
