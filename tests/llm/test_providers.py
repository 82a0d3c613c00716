"""The built-in providers, what each model accepts, and a provider's own settings."""

from typing import get_args

import pytest

from assay import AssayError, Lab, Message, Model, Request, Tool, UsageError
from assay.config import Project, ProviderKind
from assay.llm.messages import Image, Text
from assay.llm.models import Catalog
from assay.llm.wire import WireRequest
from assay.services import SERVICES

from support.flows import Ask, send
from support.project import KEY
from support.server import Raw

HELLO = Request((Message.user("Hello"),))


def resolve(name):
    return Catalog(Project.find()).resolve(Model(name))


def body(name, request=HELLO):
    return WireRequest.of(resolve(name), request).body


@pytest.mark.parametrize(
    ("name", "shown_as", "address"),
    [
        ("gpt-5", "openai-api/gpt-5", "https://api.openai.com/v1"),
        ("gemini-2.5-flash", "gemini-api/gemini-2.5-flash", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("deepseek-v4-pro", "deepseek-api/deepseek-v4-pro", "https://api.deepseek.com"),
        ("grok-4.5@effort=low", "xai-api/grok-4.5@effort=low", "https://api.x.ai/v1"),
        ("mistral-small-latest", "mistral-api/mistral-small-latest", "https://api.mistral.ai/v1"),
        ("groq-api/openai/gpt-oss-120b", "groq-api/openai/gpt-oss-120b", "https://api.groq.com/openai/v1"),
        ("ollama-api/qwen3:8b", "ollama-api/qwen3:8b", "http://127.0.0.1:11434/v1"),
        ("vertex-api/claude-sonnet-4-6", "vertex-api/claude-sonnet-4-6", "https://aiplatform.googleapis.com/v1"),
    ],
)
def test_a_name_is_enough_to_reach_and_price_a_model(project, name, shown_as, address):
    target = resolve(name)
    assert (target.name, target.provider.endpoint, target.price is None) == (shown_as, address, False)


@pytest.mark.parametrize(
    "vendor", ["openai", "google", "gemini", "deepseek", "x-ai", "xai", "mistral", "groq", "ollama"]
)
def test_a_vendors_own_name_still_goes_to_openrouter(project, vendor):
    assert resolve(f"{vendor}/model").provider.name == "openrouter"


def test_without_openrouters_key_the_direct_name_is_suggested(project):
    project.write(".env", "GROQ_API_KEY=gsk-123456")
    with Lab() as lab, pytest.raises(UsageError, match="groq-api/llama goes to Groq"):
        lab.catalog.api_key(lab.catalog.resolve(Model("groq/llama")).provider)


def test_every_built_in_provider_is_a_kind():
    assert set(get_args(ProviderKind)) == {"openai", *SERVICES}


@pytest.mark.parametrize(
    ("variables", "name", "address"),
    [
        ("OLLAMA_HOST=gpu-box", "ollama-api/m", "http://gpu-box:11434/v1"),
        ("OLLAMA_HOST=0.0.0.0:9000", "ollama-api/m", "http://0.0.0.0:9000/v1"),
        ("AZURE_OPENAI_ENDPOINT=https://a.openai.azure.com/openai/v1/", "azure-api/m", "https://a.openai.azure.com"),
        ("AWS_REGION=eu-west-1", "bedrock-api/m", "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("CLOUD_ML_REGION=us-east5", "vertex-api/m", "https://us-east5-aiplatform.googleapis.com/v1"),
    ],
)
def test_addresses_come_from_the_usual_variables(project, variables, name, address):
    project.write(".env", variables)
    assert resolve(name).provider.endpoint == address


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("azure-api/mine", "AZURE_OPENAI_ENDPOINT"),
        ("claude-opus-4-6@effort=xhigh", "effort of low, medium, high or max"),
        ("gpt-4o-mini@max_tokens=17500", "at most 16,384 tokens"),
        ("gpt-4o-mini@effort=low", "does not think"),
        ("gpt-5@thinking=false", "cannot turn thinking off"),
        ("gpt-5@temperature=0", "always thinks"),
        ("gpt-6-sol@temperature=0", "only with thinking off"),
        ("gemini-2.5-pro@effort=max", "takes an effort of"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(project, name, reason):
    with pytest.raises(UsageError, match=reason):
        resolve(name)


@pytest.mark.parametrize(
    ("name", "field", "limit"),
    [
        ("gpt-4o-mini", "max_output_tokens", 16_384),
        ("openai/gpt-4o-mini", "max_tokens", 16_384),
        ("gpt-9-unheard-of", "max_output_tokens", 16_384),
        ("gemini-2.5-pro", "max_tokens", 33_702),
        ("deepseek-v4-pro", "max_tokens", 33_702),
        ("grok-4.5", "max_completion_tokens", 33_702),
        ("lab/gemini-2.5-pro", "max_tokens", 33_702),
        ("lab/unheard-of", "max_tokens", 17_702),
    ],
)
def test_the_default_limit_has_room_for_thinking_and_is_one_that_the_model_takes(project, name, field, limit):
    assert body(name, Request(HELLO.messages, words=6000))[field] == limit


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpt-5.4@thinking=true", {"reasoning": {"effort": "medium"}}),
        ("gpt-5.4@thinking=false", {"reasoning": {"effort": "none"}}),
        ("gpt-5-chat-latest@temperature=0.5", {"temperature": 0.5, "include": None}),
        ("deepseek-v4-pro@temperature=0", {"temperature": 0}),
        ("gpt-4o@thinking=false", {"reasoning": None, "include": None}),
        ("deepseek-v4-pro@thinking=false", {"thinking": {"type": "disabled"}, "reasoning_effort": None}),
        ("mistral-small-latest@thinking=true", {"reasoning_effort": "high"}),
    ],
)
def test_thinking_is_asked_for_in_each_providers_way(project, name, expected):
    assert {field: body(name).get(field) for field in expected} == expected


def test_a_reply_that_did_not_think_never_answers_a_request_to_think(project):
    plain, thinking = (WireRequest.of(resolve(name), HELLO) for name in ("gpt-5.4", "gpt-5.4@thinking=true"))
    assert plain.key_body != thinking.key_body


async def test_what_a_model_lacks_is_refused_unsent_until_assay_toml_corrects_it(project, server):
    project.configure('[providers.deepseek-api]\nbase_url = "' + server.url + '/v1"\napi_key_env = "LAB_API_KEY"')
    seeing = Request((Message.user("What is this?", Image("AAAA", "image/png")),))
    server.play("A dot.")
    with Lab() as lab:
        [exchange] = (await send(lab, "deepseek-v4-pro", seeing)).exchanges
    assert 'accepts = { images = true } under [models."deepseek-api/deepseek-v4-pro"]' in exchange.detail
    assert (server.requests, exchange.cost_usd) == ([], 0)
    project.configure('[models."deepseek-api/deepseek-v4-pro"]\naccepts = { images = true }')
    with Lab() as lab:
        assert (await send(lab, "deepseek-v4-pro", seeing)).exchanges[-1].reply.text == "A dot."


async def test_correcting_a_fact_about_a_model_buys_nothing_again(project, server):
    for settings in (
        "",
        '[models."stream/small".accepts]\nmax_output = 900\nmax_tokens_field = "max_completion_tokens"',
    ):
        project.configure(settings)
        with Lab() as lab:
            await send(lab, "stream/small", HELLO)
    assert (len(server.requests), body("stream/small")["max_completion_tokens"]) == (1, 900)


def test_a_deployment_takes_its_base_models_price_and_rules(project):
    project.write(".env", "AZURE_OPENAI_ENDPOINT=https://a.openai.azure.com")
    project.configure('[models."azure-api/prod"]\nbase_model = "gpt-5"')
    assert resolve("azure-api/prod").price == resolve("azure-api/gpt-5").price is not None
    assert (body("azure-api/prod")["model"], "input" in body("azure-api/prod")) == ("prod", True)
    assert (resolve("azure-api/other").price, "messages" in body("azure-api/other")) == (None, True)


@pytest.mark.parametrize(
    "settings", ["[providers.openai-api]\nresponses = false", '[models."openai-api/gpt-4o"]\nextra_body = { seed = 1 }']
)
def test_openai_is_still_asked_in_chat_where_the_project_needs_that(project, settings):
    assert "input" in body("gpt-4o")
    project.configure(settings)
    assert "messages" in body("gpt-4o")


def test_openais_newest_models_cache_only_what_will_be_read_again(project):
    shared = Message.user(Text("word " * 600, cache=True), "Question")
    marked, plain, talk = (
        body("gpt-6-sol", request) for request in (Request((shared,)), HELLO, Request((shared,), cache=True))
    )
    assert ["prompt_cache_breakpoint" in block for block in marked["input"][0]["content"]] == [True, False]
    assert marked["prompt_cache_options"] == plain["prompt_cache_options"] == {"mode": "explicit"}
    assert "prompt_cache_options" not in talk
    assert "prompt_cache" not in str(body("gpt-5", Request((shared,))))


async def test_a_provider_has_its_own_headers_and_fields(project, server):
    project.write(".env", "TEAM_TOKEN=team-token-99")
    project.configure(
        f'[providers.proxy]\nkind = "openai"\nbase_url = "{server.url}/v1"\nextra_body = {{ top_k = 1, user = "us" }}\n'
        'headers = { X-Team = "Token $TEAM_TOKEN", X-Title = "lab" }\n[models."proxy/m"]\nextra_body = { top_k = 2 }'
    )
    server.play("I was sent team-token-99.")
    with Lab() as lab:
        assert await lab.run(Ask(model="proxy/m"), "go") == "I was sent [key]."
    [sent] = server.requests
    assert (sent.headers["x-team"], sent.headers["x-title"]) == ("Token team-token-99", "lab")
    assert (sent.body["top_k"], sent.body["user"]) == (2, "us")


async def test_a_second_provider_of_a_kind_follows_its_rules_but_is_not_sent_its_key(project, server):
    project.write(".env", f"DEEPSEEK_API_KEY={KEY}")
    project.configure(f'[providers.mirror]\nkind = "deepseek-api"\nbase_url = "{server.url}/v1"')
    with Lab() as lab:
        await send(lab, "mirror/deepseek-v4-pro@thinking=false", HELLO)
    assert (server.requests[0].body["thinking"], KEY in str(server.requests[0].headers)) == (
        {"type": "disabled"},
        False,
    )


def test_a_server_that_moved_can_be_declared_the_same(project, server):
    project.add_essays(2)
    first = project.json("versus complete --model lab/small")
    moved = server.url.replace("127.0.0.1", "localhost")
    old = f'base_url = "{server.url}/v1"\napi_key_env'
    new = f'base_url = "{moved}/v1"\nsame_as = "{server.url}/v1"\napi_key_env'
    project.write("assay.toml", (project.root / "assay.toml").read_text().replace(old, new))
    project.add_essays(3)
    second = project.json("versus complete --model lab/small")
    assert (first["done"], second["skipped"], second["done"]) == (2, 2, 1)
    assert server.requests[-1].headers["host"].startswith("localhost")


async def test_a_socks_proxy_is_refused_by_name(project, monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    project.configure('[providers.far]\nkind = "openai"\nbase_url = "https://models.invalid/v1"')
    with Lab() as lab, pytest.raises(AssayError, match="SOCKS proxy"):
        await lab.run(Ask(model="far/small"), "go")


def test_extra_fields_leave_the_schema_and_the_effort_in_a_response(project):
    project.configure(
        '[models."gpt-5"]\nextra_body = { text = { verbosity = "low" }, reasoning = { summary = "auto" } }'
    )
    sent = body("gpt-5@effort=low", Request(HELLO.messages, schema={"type": "object", "properties": {}}))
    assert (list(sent["text"]), sent["reasoning"]) == (["format", "verbosity"], {"effort": "low", "summary": "auto"})


def test_tools_that_chat_would_reject_are_refused_with_the_way_out(project):
    project.configure('[models."gpt-6-sol"]\nextra_body = { seed = 1 }')
    request = Request(HELLO.messages, tools=(Tool("look", "Looks.", {"type": "object"}),))
    assert "only with @thinking=false" in WireRequest.of(resolve("gpt-6-sol"), request).obstacle()


def test_an_alias_can_give_settings_to_a_makers_name(project):
    project.configure('[aliases]\n"gpt-5" = "gpt-5@effort=low"')
    assert resolve("gpt-5").name == "openai-api/gpt-5@effort=low"


async def test_a_server_without_responses_behind_openais_name_is_told_the_setting(project, server):
    project.write(".env", f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL={server.url}/v1")
    server.play(Raw(404, {"detail": "Not Found"}))
    with Lab() as lab, pytest.raises(AssayError, match=r"responses = false under \[providers.openai-api\]"):
        await lab.run(Ask(model="gpt-4o"), "go")


async def test_a_key_in_a_header_of_its_own_follows_no_redirect(project, server):
    project.configure(
        f'[providers.proxy]\nkind = "openai"\nbase_url = "{server.url}/v1"\nheaders = {{ api-key = "$LAB_API_KEY" }}'
    )
    server.play(Raw(307, "", {"location": server.url.replace("127.0.0.1", "localhost") + "/v1/chat/completions"}), "Hi")
    with Lab() as lab, pytest.raises(AssayError, match="HTTP 307"):
        await lab.run(Ask(model="proxy/m"), "go")
    assert len(server.requests) == 1
