"""Runs of one call wait their turn for a provider's slots, so that none stands idle."""

from sqlalchemy import func, select

from assay import Ask, Job
from assay.engine.dispatch.throttle import DEFAULT_CONCURRENCY
from assay.engine.journal.calls import CallState
from assay.engine.journal.tables import calls
from assay.engine.lab import Observer
from assay.testing import FunctionModel


class Running(Observer):
    now = most = 0

    def run_started(self, run_id, label):
        self.now += 1
        self.most = max(self.most, self.now)

    def run_ended(self, run, failure):
        self.now -= 1


async def test_no_more_replies_are_uncommitted_than_there_are_slots(lab):
    uncommitted = []

    def respond(request):
        with lab.database.read() as connection:
            uncommitted.append(connection.scalar(select(func.count()).where(calls.c.state == CallState.IN_FLIGHT)))
        return "reply"

    ask = Ask(model=FunctionModel(respond))
    result = await lab.execute(lab.plan(Job(ask, f"row {number}") for number in range(60)))
    assert result.done == len(uncommitted) == 60
    assert max(uncommitted) <= DEFAULT_CONCURRENCY


async def test_a_concurrency_that_the_user_gives_limits_the_runs_too(lab):
    ask, running = Ask(model=FunctionModel(lambda request: "reply")), Running()
    await lab.execute(lab.plan(Job(ask, f"row {number}") for number in range(12)), concurrency=4, observer=running)
    assert running.most <= 4
