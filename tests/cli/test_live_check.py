import pytest

from support.server import Say, error


def sound(request):
    if request.body["max_tokens"] < 100:
        return Say("1, 2", stop="length")
    if request.body.get("tools"):
        return "It is 731." if b"Room 731" in request.raw else Say("", calls=[("look_up", '{"room": "library"}')])
    if "shelf" in request.text:
        return Say("Some.", tokens=(5000, 5), cached=4900 * ("shelf 4" in request.text))
    return '{"total": 42}' if "JSON" in request.text else "Hello."


def states(result):
    return {check["name"]: check["state"] for check in result["checks"]}


@pytest.mark.parametrize("model", ["opus", "lab/small"])
def test_a_sound_provider_passes_and_is_asked_afresh_each_time(project, server, model):
    server.script = sound
    assert project.json("live-check --dry-run --model", model)["estimate_usd"] < 0.1 and server.requests == []
    for sent in (7, 14):
        result = project.json("live-check --model", model)
        assert states(result) == dict.fromkeys(["reply", "tools", "schema", "truncation", "cache"], "ok")
        assert len(server.requests) == sent
    assert (b"cache_control" in server.requests[-1].raw) == (model == "opus")


def test_it_asks_for_as_many_tokens_as_real_commands_do(project, server):
    server.script = sound
    project.json("live-check --model opus")
    assert server.requests[0].body["max_tokens"] > 20_000


def test_what_a_provider_gets_wrong_is_named(project, server):
    server.play("Hello.")
    expected = {"reply": "ok", "tools": "problem", "schema": "problem", "truncation": "problem", "cache": "note"}
    assert states(project.json("live-check --model lab/small", code=1)) == expected


def test_nothing_more_is_sent_after_a_first_failure(project, server):
    server.play(error(404, "no such model"))
    result = project.assay("live-check --model lab/small")
    assert (result.code, "no such model" in result.out, len(server.requests)) == (1, True, 1)


def test_the_reply_cut_off_on_purpose_is_not_called_bad(project, server):
    server.script = sound
    assert "--retry-failed" not in project.assay("live-check --model opus").text


def test_a_model_that_stops_before_the_limit_is_not_a_providers_problem(project, server):
    server.script = lambda request: Say("1, 200", tokens=(20, 5)) if "Count" in request.text else sound(request)
    assert states(project.json("live-check --model lab/small"))["truncation"] == "note"
