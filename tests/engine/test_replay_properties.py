"""Workflows of any shape, cut off at any points, come to one result and pay for each step once."""

import asyncio
import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from assay import Job, Model, Workflow
from assay.testing import FunctionModel

from support.flows import ECHO

WORLD = itertools.count()
NAMES = itertools.count()


class Shaped(Workflow[str, str]):
    """Every request holds all that came before it, so anything replayed wrongly makes a new one."""

    model: Model
    stages: tuple[tuple[str, int], ...]

    async def execute(self, run, text):
        for number, (kind, width) in enumerate(self.stages):
            stage = run.scope(f"stage-{number}")
            if kind == "look":
                text += f" saw-{await stage.step('look', lambda: next(WORLD))}"
            elif kind == "child":
                text = await stage.child("child", Shaped(model=self.model, stages=[("gather", width)]), text)
            else:
                text = " ".join([text, *await self.ask_at_once(stage, text, width, as_they_come=kind == "race")])
        return text

    async def ask_at_once(self, run, text, width, *, as_they_come):
        arrived = []

        async def ask(number):
            arrived.append(reply := await run.ask(f"ask-{number}", self.model, ECHO, text=text))
            return reply

        listed = await run.gather(map(ask, range(width)))
        return arrived if as_they_come else listed


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    stages=st.lists(
        st.tuples(st.sampled_from(["gather", "race", "look", "child"]), st.integers(1, 3)), min_size=2, max_size=5
    ),
    delays=st.lists(st.integers(0, 8), min_size=1, max_size=5),
    cuts=st.sets(st.integers(1, 8), min_size=1, max_size=3),
    outages=st.sets(st.integers(1, 8), max_size=2),
)
def test_a_run_cut_off_anywhere_pays_for_each_step_once(lab, stages, delays, cuts, outages):
    replies, attempts, running = [], itertools.count(1), None

    async def respond(_):
        number = next(attempts)
        if number in cuts:
            running.cancel()
        await asyncio.sleep(delays[number % len(delays)] / 1000)
        if number in outages:
            raise ConnectionError
        replies.append(f"reply-{number}")
        return replies[-1]

    workflow = Shaped(model=FunctionModel(respond, f"model-{next(NAMES)}", price=(1, 1)), stages=stages)

    async def to_the_end():
        nonlocal running
        for _ in range(len(cuts) + len(outages) + 1):
            running = asyncio.create_task(lab.execute(lab.plan([Job(workflow, "start")])))
            await asyncio.wait([running])
        assert not lab.plan([Job(workflow, "start")]).todo
        return await lab.run(workflow, "start")

    words = asyncio.run(to_the_end()).split()
    assert len(replies) == sum(width for kind, width in stages if kind != "look")
    assert sorted(word for word in words if word.startswith("reply")) == sorted(replies)
