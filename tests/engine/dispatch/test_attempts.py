"""What the dispatcher does for a request that an outside program wrote."""

import asyncio
import time
from decimal import Decimal

from assay import Message, Model, Request
from assay.engine.journal.calls import CallSpec
from assay.llm.wire import WireRequest

from support.server import error

BODY = {"model": "small", "messages": [{"role": "user", "content": "go"}], "seed": 7}


def verbatim(lab, model, body):
    return WireRequest.verbatim(lab.catalog.resolve(Model(model)), Request((Message.user("go"),)), "openai", body, None)


async def answer(lab, request):
    async with lab.session() as session:
        return await session.call(CallSpec(request, "key", "step", None, None), None)


async def test_the_body_goes_as_it_is_and_only_the_last_try_counts_as_answering(lab, server):
    async def script(request):
        if request.number == 1:
            return error(429, headers={"retry-after": "0.1"})
        await asyncio.sleep(0.1)
        return "fine"

    server.script = script
    request = verbatim(lab, "lab/small", BODY)
    began = time.monotonic()
    assert (await answer(lab, request)).state == "answered"
    assert [received.body for received in server.requests] == [BODY, BODY]
    assert request.attempts.last_error.status == 429
    assert 0.1 <= request.attempts.seconds_answering <= time.monotonic() - began - 0.1


def test_the_worst_case_covers_a_missing_limit_and_long_lived_cache_writes(lab):
    assert verbatim(lab, "lab/small", BODY).worst_case > Decimal("0.64")  # 128,000 tokens at $5 a million.

    def marked(ttl):
        system = [{"type": "text", "text": "x" * 100_000, "cache_control": {"type": "ephemeral", "ttl": ttl}}]
        return verbatim(lab, "sonnet", BODY | {"max_tokens": 1, "system": system}).worst_case

    assert (round(marked("5m"), 2), round(marked("1h"), 2)) == (Decimal("0.25"), Decimal("0.40"))
