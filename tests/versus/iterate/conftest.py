import pytest
from cast import Cast, write_essays

from assay.testing import Answer

from support.server import Say

_STOPS = {"complete": "end", "truncated": "length", "refused": "refusal"}


@pytest.fixture
def cast(server):
    """Plays every role, through the scripted server."""
    cast = Cast()

    def script(request):
        reply = cast.reply(request.text)
        if isinstance(reply, Answer):
            calls = tuple((call.name, call.raw_arguments) for call in reply.tool_calls)
            return Say(reply.text, _STOPS[reply.outcome], calls=calls)
        return reply

    server.script = script
    return cast


@pytest.fixture
def essays(project):
    """Adds essays up to so many. The first is where ideas are found."""

    def up_to(count):
        write_essays(project.root / "essays", range(count))
        project.json("versus add essays")

    return up_to


@pytest.fixture
def iterate(project, cast):
    """One short iterate on the baselines alone."""

    def run(flags="", *more, code=0):
        shaping = "" if "--run" in flags or "--reuse" in flags else "--variant baseline --budget 2"
        shaping = shaping.removesuffix("--budget 2") if "--scope judge" in flags else shaping
        return project.json(f"iterate --model lab/small {shaping} {flags}", *more, code=code)

    return run
