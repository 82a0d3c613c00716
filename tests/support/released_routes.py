"""The part of a release's store that is bought through every provider's route, by workflows of a user's own."""

import json

from support.server import Raw, Say, essayist

MODELS = {
    "sonnet": ("@effort=low", "@thinking=true"),
    "haiku": ("@thinking=false",),
    "claude-sonnet-4-5": ("@thinking=true",),
    "claude-sonnet-4-6": ("@temperature=0.3",),
    "openai/gpt-5-mini": ("@effort=low", "@thinking=true"),
    "anthropic/claude-sonnet-4.5": ("@effort=low", "@thinking=true"),
    "deepseek/deepseek-chat-v3.1": ("@thinking=true",),
    "google/gemini-2.5-flash": (),
    "openai-api/gpt-5-mini": ("@effort=low", "@thinking=true"),
    "openai-api/gpt-4o-mini": ("@temperature=0.3", "@max_tokens=500"),
    "lab/large": ("@effort=low", "@thinking=true"),
    "lab/small": (),
    "messages/large": (),
}

SETTINGS = """
[providers.messages]
kind = "anthropic"
base_url = "{url}"
"""

FLOWS = """
from dataclasses import replace

from pydantic import BaseModel, Field

from assay import Message, Model, Prompt, Request, Tool, ToolResult, Workflow
from assay.versus import Opening


class Ordered(BaseModel):
    reasoning: str
    answer: str


class Place(BaseModel):
    town: str
    country: str


class Scene(BaseModel):
    place: Place
    mood: str


class Outline(BaseModel):
    scenes: list[Scene]


class Ending(BaseModel):
    last: Scene = Field(description="The closing scene.")
    grade: int = Field(ge=1, le=5)


class Shaped(Workflow[Opening, str]):
    model: Model

    async def execute(self, run, opening):
        for shape in (Ordered, Outline, Ending):
            prompt = Prompt("Give the {{ shape }} of {{ title }}.", system="Be brief.").returning(shape)
            await run.ask(shape.__name__, self.model, prompt, shape=shape.__name__, title=opening.title)
        return "shaped " * opening.target_words


WORD = {"type": "object", "properties": {"word": {"type": "string"}, "depth": {"type": "integer"}}}


class Loop(Workflow[Opening, str]):
    model: Model

    async def execute(self, run, opening):
        tools = (Tool("look_up", "Looks up a word.", WORD),)
        request = Request((Message.user(f"Look into {opening.title}."),), system="Use tools.", tools=tools, cache=True)
        for turn in (1, 2, 3):
            reply = await run.send(f"turn-{turn}", self.model, request)
            results = [ToolResult(call.id, f"Found {call.arguments['word']}.") for call in reply.tool_calls]
            request = replace(request, messages=(*request.messages, reply.message, Message.user(*results)))
        return reply.text * opening.target_words
"""

_SCENE = {"place": {"town": "Ely", "country": "England"}, "mood": "calm"}
_SHAPES = {
    "Ordered": {"reasoning": "It follows.", "answer": "Yes."},
    "Outline": {"scenes": [_SCENE]},
    "Ending": {"last": _SCENE, "grade": 4},
}
_CITATION = {
    "type": "web_search_result_location",
    "url": "https://example.org/maps",
    "title": "Maps",
    "encrypted_index": "Eo8B",
    "cited_text": "Maps help.",
}


def variables(url):
    return {"ANTHROPIC_BASE_URL": url, "OPENROUTER_BASE_URL": f"{url}/v1", "OPENAI_BASE_URL": f"{url}/v1"}


def buy(project, server, spend):
    project.configure(SETTINGS.format(url=server.url))
    project.write("flows.py", FLOWS)
    server.script = _reply
    essay = project.json("versus export texts")[0]["essay_id"]
    models = " ".join(f"--model {name}{setting}" for name, settings in MODELS.items() for setting in ("", *settings))
    spend(f"versus complete {models} --essay {essay}")
    spend(f"versus complete {models} --essay {essay} --orch flows.py:Shaped")
    loops = spend(f"versus complete {models} --essay {essay} --orch flows.py:Loop")["runs"]
    judging = f"versus judge --essay {essay} --contestants human,claude-sonnet-5-6"
    spend(f"{judging} {models}")
    spend(f"{judging} --model openai-api/gpt-4o-mini --model openai/gpt-4o-mini --model lab/large --logprobs")
    for run in (loops[0], next(run for run in loops if "deepseek" in run["source_id"])):
        last_turn = project.json("trace", run["id"])["exchanges"][-1]["id"]
        for model in ("openai/gpt-5-mini", "openai-api/gpt-5-mini", "openai-api/gpt-4o-mini", "haiku"):
            spend(f"fork fire {last_turn} --model {model}")


def _reply(request):
    if request.body.get("logprobs"):
        return Say("A", logprobs={"A": -0.4, "B": -1.2})
    if "tools" not in request.body:
        shaped = (json.dumps(answer) for name, answer in _SHAPES.items() if f"Give the {name} " in request.text)
        return next(shaped, None) or essayist(request)
    turn = 1 + sum(message["role"] == "assistant" for message in request.body["messages"])
    thinking, arguments = f"Thinking, turn {turn}.", f'{{"word": "map {turn}", "depth": 1}}'
    if request.wire == "anthropic":
        cited = ({"type": "text", "text": "It says "}, {"type": "text", "text": "maps help", "citations": [_CITATION]})
        return Say(". ", thinking=thinking, blocks=cited, calls=[("look_up", arguments)] * (turn < 3), serial=str(turn))
    message = {"role": "assistant", "content": "Looking. ", "reasoning_content": thinking}
    if "/" in request.body["model"]:
        message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": f"sealed-{turn}", "index": 0}]
    if turn < 3:
        call = {"id": f"call_{turn}", "type": "function", "function": {"name": "look_up", "arguments": arguments}}
        message["tool_calls"] = [call | {"extra_content": {"google": {"thought_signature": f"signed-{turn}"}}}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if turn < 3 else "stop"}
    return Raw(body={"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 50}})
