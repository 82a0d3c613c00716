"""Names, settings and prices."""

from decimal import Decimal

import genai_prices
import pytest

from assay import Lab, Model, UsageError
from assay.config import Project
from assay.llm.messages import Message, Request, Usage
from assay.llm.models import Catalog
from assay.llm.wire import WireRequest


def resolve(name):
    return Catalog(Project.find()).resolve(Model(name))


@pytest.mark.parametrize(
    ("name", "provider", "model_id", "shown_as"),
    [
        ("opus", "anthropic", "claude-opus-5-6", "claude-opus-5-6"),
        ("claude-sonnet-4-6", "anthropic", "claude-sonnet-4-6", "claude-sonnet-4-6"),
        ("lab/org/model:8b", "lab", "org/model:8b", "lab/org/model:8b"),
        ("anthropic/claude-opus-5.5", "openrouter", "anthropic/claude-opus-5.5", "anthropic/claude-opus-5.5"),
        ("mine", "openrouter", "org/model", "org/model"),
        ("careful@max_tokens=99", "anthropic", "claude-opus-5-6", "claude-opus-5-6@effort=max@max_tokens=99"),
        ("haiku", "anthropic", "claude-haiku-4-5", "claude-haiku-4-5"),
        ("sonnet", "anthropic", "claude-sonnet-5-6", "claude-sonnet-5-6@effort=low"),
    ],
)
def test_routing(project, name, provider, model_id, shown_as):
    project.configure(
        '[aliases]\nmine = "org/model"\ncareful = "opus@effort=max"\n'
        'haiku = "claude-haiku-4-5"\nsonnet = "sonnet@effort=low"'
    )
    target = resolve(name)
    assert (target.provider.name, target.model_id, target.name) == (provider, model_id, shown_as)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sonet", "Did you mean 'sonnet'"),
        ("ping", "go in a circle"),
        ("opus@temperature=0", "takes no temperature"),
        ("opus@thinking=false", "cannot turn thinking off"),
        ("haiku@thinking=false@effort=max", "effort of high or less"),
        ("claude-haiku-4-5@effort=low", "takes no effort"),
        ("opus@max_tokens=200000", "at most 128,000"),
        ("local/missing.gguf", "no file missing.gguf"),
        ("local/.env", "not a GGUF file"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(project, monkeypatch, name, reason):
    monkeypatch.setenv("ASSAY_CACHE", str(project.root))
    project.configure('[aliases]\nping = "pong"\npong = "ping"')
    with pytest.raises(UsageError, match=reason):
        resolve(name)


def test_a_gguf_file_is_known_by_its_contents(project, monkeypatch):
    monkeypatch.setenv("ASSAY_CACHE", str(project.root))
    for name, weights in {"a": b"one", "b": b"one", "c": b"two"}.items():
        project.write(f"{name}.gguf", b"GGUF" + weights)
    a, b, c = (resolve(f"local/{name}.gguf").provider.endpoint for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("model", ["claude-haiku-5-5", "claude-fable-5-2", "claude-opus-4-7"])
@pytest.mark.parametrize("uncached", [1_000, 94_000, 94_001, 300_000])
def test_costs_agree_with_genai_prices(project, model, uncached):
    ours = resolve(model).price.cost(Usage(uncached, cache_read=4_000, cache_write=2_000, output=700, searches=2))
    usage = genai_prices.Usage(
        input_tokens=uncached + 6_000,
        cache_read_tokens=4_000,
        cache_write_tokens=2_000,
        output_tokens=700,
        web_searches=2,
    )
    assert ours == genai_prices.calc_price(usage, model, provider_id="anthropic").total_price


def test_prices_of_new_unknown_and_overridden_models(project):
    project.configure("[models.haiku]\nprice = { input = 3, output = 7 }")
    million_each_way = Usage(uncached=10**6, output=10**6)
    assert [resolve(name).price.cost(million_each_way) for name in ("opus", "sonnet", "haiku")] == [24, 12, 10]
    assert [resolve(name).price for name in ("claude-opus-9", "vendor/unlisted", "lab/gpt-5")] == [None] * 3


def test_hosted_search_reserves_its_allowance(project):
    project.configure(
        '[models.opus.extra_body]\ntools = [{ type = "web_search_20260318", name = "web_search", max_uses = 2 }]'
    )
    request = Request((Message.user("Look it up."),))
    worst = WireRequest.of(resolve("opus@max_tokens=1"), request).worst_case
    assert worst > resolve("opus").price.cost(Usage(cache_write=60_000, searches=2)) == Decimal("0.32")


def test_openai_has_a_provider_of_its_own_beside_its_names_at_openrouter(project):
    project.write(".env", "OPENAI_API_KEY=sk-of-the-test")
    with Lab() as lab:
        direct, routed = (lab.catalog.resolve(Model(name)) for name in ("openai-api/gpt-5", "openai/gpt-5"))
        assert (direct.model_id, direct.provider.endpoint) == ("gpt-5", "https://api.openai.com/v1")
        assert (direct.price is not None, routed.provider.name) == (True, "openrouter")
        assert [lab.catalog.api_key(direct.provider)] == lab.catalog.secrets() == ["sk-of-the-test"]
