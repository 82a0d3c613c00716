"""Each model, with each setting and each kind of request: what assay does not refuse, the provider does not reject."""

from itertools import product
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from assay import Message, Model, Request, Tool, ToolResult
from assay.config import Project
from assay.errors import UsageError
from assay.gateway.translation import ResponseHistory, request_to_send
from assay.llm.messages import Text, ToolCall
from assay.llm.models import Catalog
from assay.llm.wire import WireRequest

from support.strict import THINKING_TOKENS
from support.strict_requests import Asked
from support.strict_rules import broken_rules

MODELS = {
    "anthropic": """claude-haiku-4-5 claude-opus-4-5 claude-sonnet-4-6 claude-opus-4-6 claude-opus-4-8 claude-sonnet-5-5
        claude-haiku-5-5 claude-opus-5-6 claude-fable-5-2""",
    "openai": """gpt-4o-mini gpt-4.1 o3 o4-mini gpt-5 gpt-5-mini gpt-5.1 gpt-5.2 gpt-5.4-mini gpt-5.5 gpt-5.6-sol
        gpt-6-luna gpt-6-astra gpt-6.1-sol""",
    "azure": "azure-api/gpt-4o azure-api/gpt-5.4 azure-api/gpt-5.6-sol",
    "openrouter": "anthropic/claude-opus-5.5 openai/gpt-5.4 openai/gpt-4o-mini z-ai/glm-4.6",
    "gemini": "gemini-2.5-flash gemini-2.5-pro gemini-3.1-pro-preview gemini-3.8-flash gemini-4-hydrogen",
    "deepseek": "deepseek-flash deepseek-v4-pro",
    "xai": "grok-4.20 grok-4.20-non-reasoning grok-4.3 grok-4.5",
    "mistral": "mistral-small-latest mistral-medium-latest mistral-large-2512 ministral-8b-latest",
    "groq": "groq-api/openai/gpt-oss-120b",
    "ollama": "ollama-api/qwen3:8b",
}
EACH_MODEL = [(provider, model) for provider, models in MODELS.items() for model in models.split()]
SETTINGS = [
    *("", "@thinking=true", "@thinking=false", "@temperature=0", "@thinking=false@temperature=0", "@max_tokens=200000"),
    *(f"@effort={effort}" for effort in ("minimal", "low", "medium", "high", "xhigh", "max")),
]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]


class Described(BaseModel):
    pet: Cat = Field(description="A reference with a description.")


class Either(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]


class Open(BaseModel):
    ages: dict[str, int]


class Defaulted(BaseModel):
    name: str = ""


HI = (Message.user("Hi"),)
TOOLS = (Tool("look", "Look.", Dog.model_json_schema()),)
ANOTHER_MODELS_TURN = (
    Message("assistant", (ToolCall("functions.look:0/" + "x" * 40, "look", "{}"),)),
    Message.user(ToolResult("functions.look:0/" + "x" * 40, "A dot."), "And now?"),
)
REQUESTS = {
    "plain": Request(HI, system="Be brief."),
    "long": Request(HI, words=60_000),
    "cached": Request((Message.user(Text("word " * 2000, cache=True), "Well?"),), cache=True),
    "logprobs": Request(HI, top_logprobs=20),
    "must call": Request(HI, tools=TOOLS, must_call=True),
    "another model's turn": Request(HI + ANOTHER_MODELS_TURN, tools=TOOLS),
    "tools and schema": Request(HI, tools=TOOLS, schema=Dog.model_json_schema()),
    "list schema": Request(HI, schema={"type": "array", "items": {"type": "string"}}),
    **{shape.__name__: Request(HI, schema=shape.model_json_schema()) for shape in (Described, Either, Open, Defaulted)},
}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strict")
    (folder / ".env").write_text("AZURE_OPENAI_ENDPOINT=http://127.0.0.1\n")
    return Catalog(Project.find(folder))


def as_seen_by(provider, sent):
    return Asked(provider, sent.wire, sent.body["model"], sent.body, sent.api_version)


@pytest.mark.parametrize(("provider", "model"), EACH_MODEL)
@pytest.mark.slow
def test_what_is_not_refused_beforehand_is_accepted(catalog, provider, model):
    wrong, sent_with_no_setting = {}, set()
    for setting, (kind, request) in product(SETTINGS, REQUESTS.items()):
        try:
            sent = WireRequest.of(catalog.resolve(Model(model + setting)), request)
        except UsageError:
            continue
        if sent.obstacle():
            continue
        sent_with_no_setting |= set() if setting else {kind}
        asked = as_seen_by(provider, sent)
        faults = list(broken_rules(asked))
        if "thinking=" in setting and asked.thinks != ("true" in setting):
            faults.append("the setting has no effect")
        if asked.thinks and kind == "plain" and asked.limit < 2 * THINKING_TOKENS:
            faults.append("no room to think")
        for fault in faults:
            wrong.setdefault(fault, (setting, kind))
    assert not wrong, wrong
    assert sent_with_no_setting >= REQUESTS.keys() - {"logprobs", "long"}


@pytest.mark.parametrize(("provider", "model"), EACH_MODEL)
def test_a_recorded_programs_forced_tool_is_translated_to_what_is_accepted(catalog, provider, model):
    function = {"name": "look", "parameters": Dog.model_json_schema()}
    messages = [{"role": "user", "content": "Hi"}]
    wire, body = (
        "anthropic",
        {"tools": [{"name": "look", "input_schema": function["parameters"]}], "tool_choice": {"type": "any"}},
    )
    if provider == "anthropic":
        wire, body = "openai", {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    body |= {"model": "any", "messages": messages, "max_tokens": 2000, "stream": True}
    sent = request_to_send(catalog.resolve(Model(model)), wire, body, {}, ResponseHistory(), capped=True)
    assert not broken_rules(as_seen_by(provider, sent))
