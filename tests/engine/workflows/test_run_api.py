"""What a user's workflow can do besides asking: all that the built-in ones do."""

import asyncio
import json
from typing import ClassVar

import pytest
from sqlalchemy import text

from assay import AssayError, Job, Lab, Message, Model, Observer, Request, SubRuns, UsageError, WireRequest, Workflow
from assay.engine.planning import plans
from assay.testing import Answer, FunctionModel

from support.flows import Ask, run_all


def shouter(**options):
    return FunctionModel(lambda request: request.text.upper(), **options)


def wire_request(run, model):
    return WireRequest.of(Lab.of(run).catalog.resolve(model), Request((Message.user("hello"),), words=10))


class Each(Workflow[list[str], list[str | None]]):
    model: Model
    distributable: ClassVar[bool] = False

    async def execute(self, run, words):
        results = await SubRuns(run).run("each", [Job(Ask(model=self.model), word) for word in words])
        return [result.output for result in results]


async def test_a_subrun_is_the_run_that_a_command_would_make(lab):
    model = shouter()
    assert await lab.run(Ask(model=model), "a") == "A"
    assert await lab.run(Each(model=model), ["b", "a", "b"]) == ["B", "A", "B"]
    assert not lab.plan([Job(Ask(model=model), "b")]).todo
    assert len(model.requests) == 2


async def test_a_plan_of_subruns_does_not_look_for_reasons_to_rerun(lab, monkeypatch):
    asked = []
    monkeypatch.setattr(plans, "reasons_to_rerun", lambda _, todo: asked.extend(one.job.input for one in todo))
    await lab.run(Each(model=shouter()), ["a", "b"])
    assert asked == [["a", "b"]]


async def test_a_cap_that_stops_a_subrun_stops_its_caller(lab):
    workflow = Each(model=shouter(price=(1_000_000, 0)))
    result = await run_all(lab, workflow, [["a"]], max_cost="0.01")
    assert (result.runs[0].status, result.cost_usd) == ("stopped", 0)
    assert await lab.run(workflow, ["a"]) == ["A"]


async def test_a_run_sees_its_lab_its_context_and_the_cap(lab):
    class Look(Workflow[str, list]):
        async def execute(self, run, _):
            await run.budget.wait_for(1.0)
            run.notify("looked")
            seen = run.context
            return [Lab.of(run) is lab, seen.root_id == run.id, seen.origin, seen.executions, int(run.budget.cap)]

    class Listener(Observer):
        notice = (notices := []).append

    plan = lab.plan([Job(Look(), one, origin={"by": "me"}) for one in "ab"])
    await lab.execute(plan, max_cost=2, observer=Listener())
    assert [result.output for result in lab.results(plan)] == [[True, True, {"by": "me"}, 1, 2]] * 2
    assert Listener.notices == ["looked"]
    assert (await run_all(lab, Look(), ["c"], max_cost="0.5")).runs[0].status == "stopped"


@pytest.mark.parametrize("amount", [-1, "nan", "a lot"])
async def test_an_amount_that_is_no_number_of_dollars_is_refused(lab, amount):
    class Wait(Workflow[str, None]):
        async def execute(self, run, _):
            await run.budget.wait_for(amount)

    with pytest.raises(UsageError, match=f"The amount to wait for is a number of dollars from 0 up, not {amount}"):
        await lab.run(Wait(), "", max_cost=1)
    with pytest.raises(UsageError, match=f"A cost cap is a number of dollars from 0 up, not {amount}"):
        await lab.run(Wait(), "", max_cost=amount)


async def test_a_child_keeps_its_own_output(lab):
    class Inner(Workflow[str, list[int]]):
        async def execute(self, run, _):
            await run.keep([1])
            raise AssayError("gave up")

    class Outer(Workflow[str, str]):
        async def execute(self, run, text):
            return await run.child("inner", Inner(), text)

    trace = lab.trace((await run_all(lab, Outer(), [""])).runs[0].id)
    assert (trace.output, lab.trace(trace.children[0].id).output) == (None, [1])


async def test_what_a_run_kept_and_wrote_outlasts_its_failure(lab):
    class Halfway(Workflow[str, str]):
        async def execute(self, run, _):
            await run.write(lambda connection: connection.execute(text("CREATE TABLE mine AS SELECT 7 AS n")))
            await run.keep("half")
            raise AssayError("gave up")

    with pytest.raises(AssayError, match="gave up"):
        await lab.run(Halfway(), "")
    assert lab.trace(lab.runs()[0].run.id).output == "half"
    with lab.database.read() as connection:
        assert connection.scalar(text("SELECT n FROM mine")) == 7


async def test_a_relayed_reply_is_returned_however_it_ended_and_is_never_reused(lab):
    class Relay(Workflow[str, str]):
        model: Model
        replayable: ClassVar[bool] = False

        async def execute(self, run, _):
            answer = await run.relay("call", wire_request(run, self.model))
            return f"{answer.reply.outcome} {json.loads(answer.response)['choices'][0]['finish_reason']}"

    model = FunctionModel(lambda request: Answer("cut", outcome="truncated"))
    assert [await lab.run(Relay(model=model), one) for one in "ab"] == ["truncated length"] * 2
    assert len(model.requests) == 2
    assert not lab.plan([Job(Relay(model=model), "a")], retry_failed=True).todo


async def test_a_cancelled_relay_still_gives_its_reply(lab):
    asked, given_up = asyncio.Event(), asyncio.Event()

    async def slowly(request):
        asked.set()
        await given_up.wait()
        return "late"

    class Impatient(Workflow[str, str]):
        model: Model

        async def execute(self, run, _):
            relaying = asyncio.create_task(run.relay("call", wire_request(run, self.model)))
            await asked.wait()
            relaying.cancel()
            await asyncio.wait([relaying])
            given_up.set()
            return (await run.late_reply("call")).reply.text

    assert await lab.run(Impatient(model=FunctionModel(slowly)), "") == "late"
