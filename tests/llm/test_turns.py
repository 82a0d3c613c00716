"""Earlier turns go back to their own provider as they came, and to no other."""

from dataclasses import replace

import pytest
from pydantic import BaseModel

from assay import Message, Model, Prompt, Request, Tool, ToolResult, Workflow

from support.flows import send
from support.server import Raw, Say

LOOK = Tool("look", "Looks.", {"type": "object", "properties": {}})
CALL = (("look", "{}"),)


class Agent(Workflow[str, None]):
    model: Model
    then: Model | None = None
    forgets_at: int = 0
    """The turn before which it drops its oldest one."""

    async def execute(self, run, task):
        turns = []
        for number in range(1, 6):
            turns = turns[1:] if number == self.forgets_at else turns
            request = Request((Message.user(task), *(one for turn in turns for one in turn)), tools=(LOOK,))
            reply = await run.send(f"turn-{number}", (turns and self.then) or self.model, replace(request, cache=True))
            turns.append((reply.message, Message.user(*(ToolResult(c.id, str(number)) for c in reply.tool_calls))))


def thoughts(request):
    blocks = (block for one in request.body["messages"] if isinstance(one["content"], list) for block in one["content"])
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


async def test_thinking_is_stripped_once_the_history_before_it_changes(lab, server):
    server.script = lambda request: Say(thinking=f"t{request.number}", calls=CALL, serial=str(request.number))
    await lab.run(Agent(model="sonnet", forgets_at=4), "word " * 600)
    assert list(map(thoughts, server.requests)) == [[], ["t1"], ["t1", "t2"], [], ["t4"]]


async def test_citations_and_separate_blocks_go_back_as_they_came(lab, server):
    cited = {"type": "text", "text": "It rains", "citations": [{"type": "web_search_result_location", "url": "u"}]}
    blocks = [{"type": "text", "text": "I found: "}, cited, {"type": "text", "text": "."}]
    call = {"type": "tool_use", "id": "one", "name": "look", "input": {}}
    server.play(Raw(body={"content": [*blocks, call], "stop_reason": "tool_use"}))
    await lab.run(Agent(model="sonnet"), "Go")
    assert server.requests[1].body["messages"][1]["content"] == [*blocks, call]


@pytest.mark.parametrize(("then", "kept"), [("lab/other", True), ("openai/elsewhere", False)])
async def test_reasoning_and_signatures_reach_only_the_provider_that_wrote_them(lab, server, then, kept):
    signed = {
        "id": "one",
        "type": "function",
        "function": {"name": "look", "arguments": "{}"},
        "extra_content": {"s": 1},
    }
    message = {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [signed]}
    server.play(Raw(body={"choices": [{"message": message, "finish_reason": "tool_calls"}]}))
    lab.project.variables["OPENROUTER_BASE_URL"] = server.url.replace("127.0.0.1", "localhost") + "/v1"
    await lab.run(Agent(model="lab/small", then=then), "Go")
    sent_back = server.requests[1].body["messages"][1]
    assert (sent_back == message, "Hm." in str(sent_back), "extra_content" in str(sent_back)) == (kept, kept, kept)


@pytest.mark.parametrize("model", ["lab/small", "sonnet"])
async def test_schemas_that_differ_only_in_order_are_two_requests(lab, server, model):
    server.play('{"reasoning": "", "answer": ""}')
    for names in (["reasoning", "answer"], ["answer", "reasoning"], ["reasoning", "answer"]):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        await send(lab, model, Request((Message.user("Go"),), schema=schema))
    assert len(server.requests) == 2


async def test_a_schema_that_cannot_be_enforced_goes_in_the_prompt_and_is_still_checked(lab, server):
    class Counts(BaseModel):
        counts: dict[str, int]

    server.play('{"counts": {"a": "many"}}')
    [exchange] = (await send(lab, "sonnet", Prompt("Count.").returning(Counts).request({}))).exchanges
    assert (
        "output_config" in exchange.request,
        '"additionalProperties": {"type": "integer"}' in exchange.request["system"],
    ) == (False, True)
    assert exchange.outcome == "malformed"
