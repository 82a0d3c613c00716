"""A committed exchange is never paid for twice, and replay changes nothing."""

import asyncio
import itertools
from decimal import Decimal

import pytest
from pydantic import BaseModel
from sqlalchemy import select

from assay import AssayError, BadReply, Job, Malformed, Message, Model, Prompt, Request, StepFailed, Workflow
from assay.engine.journal.tables import exchanges
from assay.engine.workflows.jobs import Branch
from assay.testing import Answer, FunctionModel

from support.flows import ECHO, Ask, Chain, run_all

pytestmark = [
    pytest.mark.usefixtures("each_database"),
    pytest.mark.parametrize(
        "each_database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
    ),
]


def counter(**options):
    numbers = itertools.count(1)
    return FunctionModel(lambda request: str(next(numbers)), **options)


def failing_on(*texts):
    """A model with an outage for as long as the text stays in the set that comes back with it."""
    down = set(texts)

    def respond(request):
        if request.text in down:
            raise OSError("outage")
        return f"re: {request.text}"

    return FunctionModel(respond), down


async def test_an_identical_rerun_sends_nothing(lab):
    model = counter()
    assert await lab.run(Chain(model=model), "go") == await lab.run(Chain(model=model), "go") == "3"
    assert len(model.requests) == 3


async def test_variants_share_every_step_up_to_the_first_that_differs(lab):
    model = counter(price=(1_000_000, 0))
    await lab.run(Chain(model=model, length=2), "go")
    result = await run_all(lab, Chain(model=model, length=3), ["go"])
    trace = lab.trace(result.runs[0].id)
    assert [(one.reused, one.cost_usd) for one in trace.exchanges] == [(True, 0), (True, 0), (False, 2)]
    assert (result.cost_usd, trace.cost_usd, trace.run.full_cost) == (2, 2, 6)


async def test_replicates_are_separate_samples_also_on_a_rerun(lab):
    flow = Ask(model=counter())
    for _ in range(2):
        assert [await lab.run(flow, "go", replicate=number) for number in (1, 2, 3)] == ["1", "2", "3"]


async def test_siblings_with_the_same_request_are_separate_samples(lab):
    class Twins(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, text):
            return await run.gather(run.ask(name, self.model, ECHO, text=text) for name in ("left", "right"))

    assert sorted(await lab.run(Twins(model=counter()), "go")) == ["1", "2"]


async def test_two_steps_may_not_share_a_name(lab):
    class Careless(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, text):
            return [await run.ask("same", self.model, ECHO, text=text) for _ in range(2)]

    with pytest.raises(AssayError, match="Two steps are named 'same'"):
        await lab.run(Careless(model=counter()), "go")


async def test_identical_requests_in_flight_are_sent_once(lab):
    async def slow(request):
        await asyncio.sleep(0.05)
        return "reply"

    model = FunctionModel(slow)
    result = await lab.execute(lab.plan(Job(Chain(model=model, length=n), "go") for n in range(1, 7)))
    assert (result.done, len(model.requests)) == (6, 6)


async def test_an_error_is_not_shared_with_a_run_that_was_waiting_for_it(lab):
    async def fails_once(request):
        await asyncio.sleep(0.05)
        if len(model.requests) == 1:
            raise OSError("outage")
        return "reply"

    model = FunctionModel(fails_once)
    result = await lab.execute(lab.plan(Job(Chain(model=model, length=n), "go") for n in (1, 2)))
    assert (result.done, result.failed) == (1, 1)


async def test_a_run_that_failed_on_an_error_is_retried_and_its_cost_adds_up(lab):
    down = [True]

    def respond(request):
        if len(model.requests) == 3 and down.pop():
            raise OSError("outage")
        return "word"

    model = FunctionModel(respond, price=(500_000, 0))
    first, second = [await run_all(lab, Chain(model=model), ["go"]) for _ in range(2)]
    assert (first.failed, first.cost_usd, second.done, second.cost_usd) == (1, 2, 1, 1)
    assert second.runs[0].id == first.runs[0].id
    assert lab.trace(first.runs[0].id).cost_usd == 3


class Resilient(Workflow[str, str]):
    model: Model

    async def execute(self, run, _):
        try:
            extra = await run.ask("optional", self.model, ECHO, text="optional")
        except StepFailed:
            extra = "nothing"
        middle = await run.ask("middle", self.model, ECHO, text=extra)
        return middle + await run.ask("last", self.model, ECHO, text="last")


async def test_a_failure_that_the_workflow_went_on_from_is_replayed(lab):
    model, down = failing_on("optional", "last")
    assert (await run_all(lab, Resilient(model=model), [""])).failed == 1
    down.clear()
    assert await lab.run(Resilient(model=model), "") == "re: nothingre: last"
    assert [request.text for request in model.requests] == ["optional", "nothing", "last", "last"]
    assert await lab.run(Resilient(model=model), "", retry_failed=True) == "re: re: optionalre: last"


async def test_every_unhandled_failure_among_concurrent_branches_is_retried(lab):
    class Branches(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, _):
            async def long_branch():
                await run.step("wait", lambda: asyncio.sleep(0.1))
                return await run.ask("c", self.model, ECHO, text="c")

            return await run.gather([*(run.ask(name, self.model, ECHO, text=name) for name in "ab"), long_branch()])

    model, down = failing_on("a", "b")
    assert (await run_all(lab, Branches(model=model), [""])).failed == 1
    down.clear()
    assert await lab.run(Branches(model=model), "") == ["re: a", "re: b", "re: c"]
    assert sorted(request.text for request in model.requests) == list("aabbc")


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [(Answer("half", outcome="truncated"), "truncated"), (Answer(outcome="refused"), "refused"), ("", "malformed")],
)
async def test_a_bad_reply_is_kept_until_retry_failed(lab, answer, outcome):
    replies = iter(["good", answer, "better", "best"])
    model = FunctionModel(lambda request: next(replies))
    first = await run_all(lab, Chain(model=model), ["go"])
    again = await run_all(lab, Chain(model=model), ["go"])
    assert (first.runs[0].outcome, len(again.skipped), len(model.requests)) == (outcome, 1, 2)

    assert await lab.run(Chain(model=model), "go", retry_failed=True) == "best"
    assert await lab.run(Chain(model=model), "go", retry_failed=True) == "best"
    assert len(model.requests) == 4
    assert [one.outcome for one in lab.trace(first.runs[0].id).exchanges] == ["complete", outcome]


async def test_retry_failed_asks_once_for_a_bad_reply_that_runs_share(lab):
    model = FunctionModel(lambda request: Answer(outcome="refused"))
    jobs = [Job(Chain(model=model, length=n), "go") for n in (1, 2, 3)]
    await lab.execute(lab.plan(jobs))
    await lab.execute(lab.plan(jobs, retry_failed=True))
    assert len(model.requests) == 2


async def test_a_bug_in_a_parser_loses_no_paid_reply(lab):
    def flow(parse):
        class Parse(Workflow[str, int]):
            model: Model

            async def execute(self, run, text):
                return await run.ask("ask", self.model, ECHO.parsed(parse), text=text)

        return Parse(model=model)

    model = counter()
    with pytest.raises(ZeroDivisionError):
        await lab.run(flow(lambda text: 1 // 0), "go")
    assert await lab.run(flow(int), "go") == 1
    assert len(model.requests) == 1


async def test_a_parser_decides_the_outcome(lab):
    def reject(text):
        raise Malformed("no good")

    class Picky(Workflow[str, str]):
        model: Model

        async def execute(self, run, text):
            return await run.ask("ask", self.model, ECHO.parsed(reject), text=text)

    with pytest.raises(BadReply, match="malformed: no good"):
        await lab.run(Picky(model=counter()), "go")
    assert lab.trace(lab.runs()[0].run.id).exchanges[0].outcome == "malformed"


async def test_typed_answers_and_outputs_survive_the_journal(lab):
    class Score(BaseModel):
        why: str
        value: Decimal

    class Scorer(Workflow[str, Score]):
        model: Model

        async def execute(self, run, text):
            return await run.ask("score", self.model, Prompt("{{ text }}").returning(Score), text=text)

    flow = Scorer(model=FunctionModel(lambda request: '{"why": "wrote [x, ]", "value": 1.5}'))
    assert await lab.run(flow, "go") == await lab.run(flow, "go") == Score(why="wrote [x, ]", value=Decimal("1.5"))


class Clock:
    """Not part of any workflow's identity, as a real clock is not."""

    __slots__ = ("now",)

    def __init__(self):
        self.now = 0

    def tick(self):
        self.now += 1
        return self.now


def observing(clock):
    class Observing(Workflow[str, list]):
        model: Model

        async def execute(self, run, _):
            before = await run.step("before", clock.tick)
            reply = await run.ask("ask", self.model, ECHO, text=f"at {before} in {run.step_id('ask')}"[:4])
            after = await run.step("after", clock.tick)
            return [before, reply, after, await run.ask("last", self.model, ECHO, text="last")]

    return Observing


async def test_what_a_run_learned_from_outside_is_replayed(lab):
    clock = Clock()
    model, down = failing_on("last")
    await run_all(lab, observing(clock)(model=model), [""])
    down.clear()
    assert await lab.run(observing(clock)(model=model), "") == [1, "re: at 1", 2, "re: last"]
    assert clock.now == 2


async def test_a_branch_inherits_what_came_before_the_fork_and_nothing_after(lab):
    model, _ = failing_on()
    flow = observing(Clock())(model=model)
    parent = lab.trace((await run_all(lab, flow, [""])).runs[0].id)
    with lab.database.read() as connection:
        other_call = connection.execute(select(exchanges.c.call_id).where(exchanges.c.step == "last")).scalar_one()
    result = await lab.execute(lab.plan([Job(flow, "", branch=Branch(parent.exchanges[0].id, other_call))]))
    assert lab.trace(result.runs[0].id).output == [1, "re: last", 3, "re: last"]
    assert len(model.requests) == 2


async def test_an_unshared_reply_is_never_reused(lab):
    class Relay(Workflow[str, str]):
        model: Model
        variant: int

        async def execute(self, run, text):
            return (await run.send("call-1", self.model, Request((Message.user(text),)), shared=False)).text

    model = counter()
    assert [await lab.run(Relay(model=model, variant=n), "go") for n in (1, 2)] == ["1", "2"]


async def test_children_run_under_a_concurrency_of_one_and_count_toward_their_parent(lab):
    class Parent(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, text):
            return await run.gather(run.child(f"child-{n}", Chain(model=self.model, length=2), text) for n in range(3))

    result = await run_all(lab, Parent(model=counter(price=(500_000, 0))), ["go"], concurrency=1, max_cost=10**6)
    trace = lab.trace(result.runs[0].id)
    assert (len(set(trace.output)), trace.cost_usd, len(trace.exchanges)) == (3, 6, 6)
    assert [lab.trace(child.id).cost_usd for child in trace.children] == [2, 2, 2]
    assert len(lab.runs()) == 1


async def test_a_reply_is_kept_even_if_its_step_is_cancelled(lab):
    asked = asyncio.Event()

    async def slow(request):
        asked.set()
        await asyncio.sleep(0.1)
        return "late"

    model = FunctionModel(slow)
    running = asyncio.create_task(lab.run(Ask(model=model), "go"))
    await asked.wait()
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert lab.runs()[0].run.status == "interrupted"
    assert await lab.run(Ask(model=model), "go") == "late"
    assert len(model.requests) == 1


async def test_templates_in_values_arrive_literally(lab):
    text = "{# {{ 2+2 }} {candidate_b} {% raw %} {{ cache }}"
    assert await lab.run(Ask(model=FunctionModel(lambda request: request.text)), text) == text


async def test_replayed_steps_end_in_the_order_that_they_first_did(lab):
    class AsTheyCome(Workflow[str, str]):
        model: Model

        async def execute(self, run, _):
            asked = [asyncio.create_task(run.ask(name, self.model, ECHO, text=name)) for name in "abc"]
            merged = await run.ask(
                "merge", self.model, ECHO, text=" ".join([await one for one in asyncio.as_completed(asked)])
            )
            return merged + await run.ask("last", self.model, ECHO, text="!")

    async def respond(request):
        await asyncio.sleep({"a": 0.4, "b": 0.2}.get(request.text, 0))
        if len(model.requests) == 5:
            raise OSError("outage")
        return request.text

    model = FunctionModel(respond)
    assert (await run_all(lab, AsTheyCome(model=model), [""])).failed == 1
    assert (await lab.run(AsTheyCome(model=model), ""), len(model.requests)) == ("c b a!", 6)


async def test_a_failure_that_was_still_waiting_for_its_siblings_is_retried_after_an_interruption(lab):
    class Branches(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, _):
            async def long_branch():
                await run.step("wait", lambda: asyncio.sleep(0.1))
                return await run.ask("b", self.model, ECHO, text="b")

            return await run.gather([run.ask("a", self.model, ECHO, text="a"), long_branch()])

    def respond(request):
        if len(model.requests) == 1:
            raise OSError("outage")
        running.cancel()
        return request.text

    model = FunctionModel(respond)
    running = asyncio.create_task(lab.run(Branches(model=model), ""))
    await asyncio.wait([running])
    assert await lab.run(Branches(model=model), "") == ["a", "b"]


async def test_a_step_that_the_workflow_timed_out_on_is_part_of_its_cost(lab):
    class Impatient(Workflow[str, str]):
        model: Model

        async def execute(self, run, text):
            asking = asyncio.create_task(run.ask("slow", self.model, ECHO, text=text))
            await run.step("wait", lambda: asyncio.sleep(0.2))
            asking.cancel()
            return "gave up"

    model = FunctionModel(lambda request: asyncio.sleep(0.5, "late"), price=(500_000, 0))
    [run] = (await run_all(lab, Impatient(model=model), ["go"])).runs
    assert (run.status, run.full_cost, run.flaws) == ("done", 1, 1)


async def test_a_task_group_does_not_hide_a_bad_reply(lab):
    class Grouped(Workflow[str, None]):
        model: Model

        async def execute(self, run, text):
            async with asyncio.TaskGroup() as group:
                group.create_task(run.ask("ask", self.model, ECHO, text=text))

    [run] = (await run_all(lab, Grouped(model=FunctionModel(lambda _: Answer("a", outcome="truncated"))), ["go"])).runs
    assert (run.outcome, "max_tokens" in run.error) == ("truncated", True)


async def test_a_stray_cancellation_is_a_failure(lab):
    class Careless(Workflow[str, None]):
        async def execute(self, run, _):
            raise asyncio.CancelledError

    assert (await run_all(lab, Careless(), [""])).failed == 1
