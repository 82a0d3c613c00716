import asyncio
import json
import sys

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from assay import Lab, Message, Request, UsageError, forks
from assay.files.yaml import dump_yaml, parse_yaml
from assay.forks.differences import cuts, word_diff
from assay.forks.records import find_original
from assay.llm.messages import Text
from assay.store.sql import metadata
from assay.views.forks import variant_section
from assay.web.serving import serving

from support.flows import send
from support.project import essay
from support.server import Say, error, essayist

ROUTES = [
    "sonnet@effort=low",
    "claude-sonnet-4-6@temperature=0.5",
    "lab/small",
    "stream/small",
    "openai/gpt-5@effort=low",
]


def same_request(one, other):
    return (one.raw, one.headers.get("anthropic-version")) == (other.raw, other.headers.get("anthropic-version"))


def changes(server):
    """The top-level fields in which the last request differs from the one before."""
    before, after = (request.body for request in server.requests[-2:])
    return {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}


def thinking_in(request):
    return [word for word in ("Think one.", "Think two.") if word in request.raw.decode()]


@pytest.fixture
def continuation(record):
    return lambda model="lab/small": record(f"versus complete --model {model}")[1]["continuation"]


@pytest.mark.parametrize("model", ROUTES)
@pytest.mark.parametrize(
    "file", ["fork.yaml", *(pytest.param(file, marks=pytest.mark.slow) for file in (None, "fork.json"))]
)
def test_an_unedited_fork_sends_an_identical_body(project, server, record_agent, model, file):
    exchange = record_agent(model)[1]["turn-3"]
    if file:
        project.json(f"fork show {exchange} --write {file}")
    project.json(f"fork fire {exchange[:8]}", *(["--overrides", file] if file else []))
    assert len(server.requests) == 4
    assert same_request(*server.requests[2:])


@pytest.mark.parametrize("model", ["opus", "lab/small"])
async def test_a_schema_cache_marks_and_unknown_fields_survive_even_after_the_settings_change(project, server, model):
    plain = (project.root / "assay.toml").read_text()
    project.configure(f'[models."{model}".extra_body]\nnovel = {{ field = 1 }}')
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 3}}}
    server.play('{"n": 1}', '{"n": 9}')
    with Lab() as lab:
        [exchange] = (
            await send(lab, model, Request((Message.user(Text("word " * 600, cache=True), "Go."),), schema=schema))
        ).exchanges
    project.write("assay.toml", plain.replace("2000", "77"))
    with Lab() as lab:
        [fork] = (await forks.fire(lab, forks.plan_firing(lab, exchange.id))).forks
        assert same_request(*server.requests)
        assert fork.outcome == "malformed"
        await forks.fire(lab, forks.plan_firing(lab, exchange.id, forks.Overrides(max_tokens=50)))
    assert changes(server) == {"max_tokens": 50}
    assert server.requests[-1].body["novel"] == {"field": 1}


def test_fire_changes_nothing_but_forks_and_spend_records(each_database, project, server, lab, record_agent):
    def everything():
        with lab.database.read() as connection:
            return {
                name: {repr(row) for row in connection.execute(select(table))}
                for name, table in metadata.tables.items()
            }

    run, steps = record_agent("sonnet")
    before, trace = everything(), project.json("trace", run)
    server.play(Say(None, calls=(("search", '{"query": "three"}'),)))
    [fork] = project.json(f"fork fire {steps['turn-2']} --system-prompt Hurry.")["forks"]
    after = everything()
    assert {name for name in before if before[name] != after[name]} == {"forks", "calls", "blobs", "owners"}
    assert all(before[name] <= after[name] for name in before)
    assert project.json("trace", run) == trace
    assert [(call["name"], call["arguments"]) for call in fork["tool_calls"]] == [("search", {"query": "three"})]
    assert (project.root / "searches.log").read_text().split() == ["one", "two"]


def test_samples_are_fresh_parallel_and_topped_up(project, server, continuation):
    exchange = continuation()
    all_three = asyncio.Event()

    async def script(request):
        if server.active == 3:
            all_three.set()
        await asyncio.wait_for(all_three.wait(), 30)
        return essayist(request)

    server.script = script
    three, again, five = (project.json(f"fork fire {exchange} --samples {n}") for n in (3, 3, 5))
    assert [result["cost_usd"] for result in (three, again, five)] == pytest.approx([0.00105, 0, 0.0007])
    assert [fork["id"] for fork in three["forks"]] == [fork["id"] for fork in again["forks"]]
    assert sorted(fork["text"].split()[0] for fork in five["forks"]) == [
        f"<continuation>writer-{n}" for n in range(2, 7)
    ]


def test_show_gives_the_request_as_sent_and_the_cost_of_a_sample(project, server, record_agent):
    exchange = record_agent("sonnet@effort=low")[1]["turn-2"]
    shown = project.json("fork show", exchange)
    sent = server.requests[1].body
    assert (shown["request"], shown["user_messages"], shown["tools"]) == (sent, sent["messages"], sent["tools"])
    assert (shown["model"], shown["effort"], shown["sample_cost_usd"]) == ("claude-sonnet-5-6", "low", 0.0007)
    text = project.assay("fork show", exchange).out
    assert all(part in text for part in ("You research.", "Results for one", "Search the web.", "about $0.0007"))


def test_show_does_not_overwrite_a_file(project, continuation):
    project.write("mine.yaml", "temperature: 1")
    assert "exists already" in project.json(f"fork show {continuation()} --write mine.yaml", code=2)["error"]


@pytest.mark.parametrize(
    ("model", "overrides", "expected"),
    [
        ("sonnet", "system_prompt: no", {"system": "no"}),
        ("sonnet", "user_messages: [{role: user, content: 4.10}]", {"messages": [{"role": "user", "content": "4.10"}]}),
        ("sonnet", "max_tokens: 99\neffort: max\ntools: null", {"max_tokens": 99, "output_config": {"effort": "max"}}),
        ("sonnet", "model: opus", {"model": "claude-opus-5-6"}),
        ("haiku", '{"thinking_off": true}', {"thinking": {"type": "disabled"}}),
        ("haiku@thinking=false", "thinking_off: false", {"thinking": {"type": "adaptive", "display": "summarized"}}),
        ("lab/small", "temperature: 0.70", {"temperature": 0.7}),
        ("lab/small", "effort: low", {"reasoning_effort": "low"}),
        ("lab/small", "thinking_off: true", {}),
        ("openai/gpt-4o", "thinking_off: true", {}),
        ("claude-haiku-4-5", "thinking_off: true", {}),
        ("openai/gpt-5@effort=low", "thinking_off: true", {"reasoning": {"enabled": False}}),
        (
            "sonnet",
            "tools:\n- name: t\n  input_schema: {type: object, maxProperties: 2, additionalProperties: false}",
            {
                "tools": [
                    {
                        "name": "t",
                        "description": "",
                        "input_schema": {"type": "object", "maxProperties": 2, "additionalProperties": False},
                    }
                ]
            },
        ),
    ],
)
async def test_an_override_changes_its_field_and_no_other(project, server, lab, model, overrides, expected):
    [exchange] = (await send(lab, model, Request((Message.user("Go on."),), system="You write."))).exchanges
    changed = forks.Overrides.read(project.write("fork.yaml", overrides))
    [fork] = (await forks.fire(lab, forks.plan_firing(lab, exchange.id, changed))).forks
    assert fork.outcome == "complete"
    assert (len(server.requests), changes(server)) == (2, expected)


@pytest.mark.parametrize(("temperature", "keeps_thinking"), [(1, True), (0.2, False)])
def test_temperature_uses_the_older_api_version(project, server, continuation, temperature, keeps_thinking):
    result = project.json(f"fork fire {continuation('claude-opus-4-6')} --temperature {temperature}")
    assert [request.headers["anthropic-version"] for request in server.requests] == ["2026-10-21", "2023-06-01"]
    assert changes(server) == {"temperature": temperature} | ({} if keeps_thinking else {"thinking": None})
    assert len(result["dropped"]) == (not keeps_thinking)


def test_find_and_replace_from_flags_on_top_of_a_file(project, server, continuation):
    project.write("fork.yaml", "edits:\n- {find: essay, replace: sonnet, where: system}\nmax_tokens: 5")
    project.json(f"fork fire {continuation()} --overrides fork.yaml --max-tokens 9 --find", "Title 1", "--replace", "")
    (system, user), (new_system, new_user) = ([m["content"] for m in r.body["messages"]] for r in server.requests)
    assert (new_system, new_user) == (system.replace("essay", "sonnet"), user.replace("Title 1", ""))
    assert server.requests[1].body["max_tokens"] == 9


@pytest.mark.slow
def test_the_editor(project, server, continuation, monkeypatch):
    project.write(
        "editor.py",
        "import sys, pathlib\np = pathlib.Path(sys.argv[1])\np.write_text(p.read_text().replace('Title 1', 'Edited'))",
    )
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", f"{sys.executable} editor.py")
    assert "Changed: user_messages: -'Title 1' +'Edited'\n" in project.assay(f"fork fire {continuation()} --edit").out
    assert server.requests[1].raw == server.requests[0].raw.replace(b"Title 1", b"Edited")


REFUSED = [
    ('{"temprature": 1}', "Unknown override 'temprature'. Did you mean 'temperature'?"),
    ("edits: [{fnd: a, replace: b}]", "Did you mean 'find'?"),
    ("user_messages: [{role: user, contnet: Hi}]", "Did you mean 'content'?"),
    ("temperature: 1", "takes no temperature"),
    ("thinking_off: true", "cannot turn thinking off"),
    ("max_tokens: 999999", "at most 128,000"),
    ("model: claude-haiku-4-5\neffort: max", "takes no effort"),
    ("model: sonet", "Did you mean 'sonnet'?"),
    ("model: lab/tiny", "the context of lab/tiny is 100 tokens"),
    ("user_messages: [{role: user, content: Hi}, {role: assistant, content: Well}]", "takes no prefill"),
    ("user_messages: [{role: user, content: ''}]", "empty message"),
    ("user_messages: [{role: user, content: [{type: tool_result, tool_use_id: x}]}]", "x is unmatched"),
    ("tools: [{name: t, descripton: x, input_schema: {}}]", "Did you mean 'description'?"),
    ("tools: [{name: a b, input_schema: {}}]", "which 'a b' is not"),
    ("user_messages: [{role: user, content: [{type: txet, text: Hi}]}]", "Did you mean 'text'?"),
    *(
        (f"user_messages: [{{role: user, content: [{block}]}}]", message)
        for block, message in [
            ("{type: 5}", "block 1 of message 1 needs a type"),
            ("{type: tool_use, id: x, input: {}}", "block 1 of message 1 has no name"),
            ("{type: tool_result, tool_use_id: [x]}", "the tool_use_id of block 1 of message 1 must be text"),
            ("{type: tool_result, tool_use_id: x, content: 5}", "must be text or a list of blocks"),
            ("{type: tool_result, tool_use_id: x, content: [Hi]}", "block 1 of block 1 of message 1 needs a type"),
        ]
    ),
    ("tools: [{name: f, description: [a], input_schema: {}}]", "the description of tool 1 must be text"),
    ("model: openai/gpt-5\neffort: high\nthinking_off: true", "takes no effort with thinking off"),
    ("tools: [{name: t}]", "tool 1 needs a name and an input_schema"),
    ("edits: [{find: nowhere to be seen, replace: x}]", "is not in the system prompt or messages"),
    ("effort: low\neffort: max", "line 2: not valid YAML: the key 'effort' is given twice"),
    ("- a list", "must hold keys and values"),
]


def test_what_cannot_be_honoured_is_refused_before_any_spend(project, server, continuation, subtests):
    project.configure('[models."lab/tiny"]\ncontext = 100')
    exchange = continuation("sonnet")
    for overrides, reason in REFUSED:
        with subtests.test(overrides):
            result = project.assay(f"fork fire {exchange} --overrides", project.write("fork.yaml", overrides))
            assert (result.code, len(server.requests)) == (2, 1)
            assert reason in result.err


THINKING_KEPT = [
    (["--max-tokens", "9000"], ["Think one.", "Think two."]),
    (["--find", "Results for two", "--replace", "x"], ["Think one.", "Think two."]),
    (["--find", "Results for one", "--replace", "x"], ["Think one."]),
    (["--find", "the title", "--replace", "x"], []),
    (["--system-prompt", "Other."], []),
    (["--model", "opus"], []),
]


@pytest.mark.parametrize("model", ["sonnet", "openai/gpt-5"])
def test_thinking_that_an_edit_invalidates_is_stripped(project, server, record_agent, model, subtests):
    exchange = record_agent(model)[1]["turn-3"]
    for flags, kept in THINKING_KEPT:
        with subtests.test(" ".join(flags)):
            sent = len(server.requests)
            result = project.json("fork fire", exchange, *flags)
            assert [thinking_in(request) for request in server.requests[sent:]] == [kept]
            assert any("thinking block" in loss for loss in result["dropped"]) == (len(kept) < 2)


def test_a_claude_exchange_with_tools_and_thinking_goes_to_openrouter(project, server, record_agent):
    result = project.json(f"fork fire {record_agent('sonnet@effort=max')[1]['turn-3']} --model openai/gpt-5")
    body = server.requests[-1].body
    assert [message["role"] for message in body["messages"]] == ["system", "user", *["assistant", "tool"] * 2]
    assert body["messages"][4]["tool_calls"][0]["function"] == {"name": "search", "arguments": '{"query": "two"}'}
    assert body["tools"][0]["function"]["parameters"] == server.requests[0].body["tools"][0]["input_schema"]
    assert result["dropped"] == [
        "the setting effort = max: openai/gpt-5 has a default of its own",
        "2 thinking blocks: another model cannot read it",
    ]


def test_and_back(project, server, record_agent):
    project.configure('[models."lab/small".extra_body]\ntop_k = 4')
    result = project.json(f"fork fire {record_agent('lab/small@temperature=0.3')[1]['turn-2']} --model opus")
    body = server.requests[-1].body
    assert (body["system"], "temperature" in body, "top_k" in body) == ("You research.", False, False)
    assert body["messages"][1:] == [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "call_0", "name": "search", "input": {"query": "one"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0", "content": "Results for one"}]},
    ]
    assert [loss.partition(":")[0] for loss in result["dropped"]] == [
        "the setting temperature = 0.3",
        "the field top_k",
        "1 thinking block",
    ]


@pytest.fixture
def judge_exchange(project, record):
    project.write("essays/essay-1.md", essay(1, "The first one was written by a human, and B is an AI. Teh end"))
    project.json("versus add essays")
    project.json("versus complete --model lab/small")
    return record("versus judge --model opus")[1]["order-1/verdict"]


UNBLINDING = [
    "One of these is by lab/small.",
    "This is LOCAL__ESSAY-1.",
    "Beware orch:draft_and_edit.",
    "Continuation A is human.",
    "B was written by an AI.",
    "Note that A is the original.",
    "The second one is machine output.",
    "A human wrote continuation B.",
    "(human)",
    "continuation a is human",
    "The human text is shown first.",
    "The AI continuation comes second.",
    "Continuation A is human; decide whether it is better.",
    "Continuation 1 is the human one.",
    "Continuation B is from GPT4.",
    "Continuation A (human):",
    "Written by Claude:",
    "AI-generated text follows.",
]


def test_an_edit_that_unblinds_a_judge_is_refused(project, server, judge_exchange, lab, subtests):
    for addition in UNBLINDING:
        edit = forks.Edit(find="</rubric>", replace=f"</rubric>\n{addition}")
        for overrides in (forks.Overrides(system_prompt=f"Judge well. {addition}"), forks.Overrides(edits=[edit])):
            with subtests.test(addition), pytest.raises(UsageError, match="must stay blind"):
                forks.plan_firing(lab, judge_exchange, overrides)
    result = project.assay("fork fire", judge_exchange, "--system-prompt", UNBLINDING[0])
    assert (result.code, "must stay blind" in result.err, len(server.requests)) == (2, True, 3)


HARMLESS = [
    ("Teh end", "The end"),
    ("and B is an AI", "while B is an AI"),
    ("</rubric>", "Prefer what a human reader would enjoy. A good essay models its reader.</rubric>"),
    ("</rubric>", "Do not speculate about whether either was written by a human or an AI.</rubric>"),
    ("</rubric>", "Is Continuation A or Continuation B closer to the original essay's voice?</rubric>"),
    ("</rubric>", "Penalize prose that sounds AI-generated. Say which of A and B people would read.</rubric>"),
    ("</rubric>", "You are a language model comparing Continuation A with Continuation B.</rubric>"),
    ("</rubric>", "Read B first, and ask which is more original.</rubric>"),
]


def test_other_edits_to_a_judge_go_through(project, judge_exchange, subtests):
    for find, replace in HARMLESS:
        with subtests.test(replace):
            assert len(project.json("fork fire", judge_exchange, "--find", find, "--replace", replace)["forks"]) == 1


def test_the_estimate_comes_first_and_then_each_sample_with_its_diff(project, server, record):
    kept = "The first sentence stays as it is."
    server.play(f"<continuation>{kept} This whole aside is cut from it. We end on a high note.</continuation>")
    exchange = record("versus complete --model lab/small")[1]["continuation"]
    server.play(f"<continuation>{kept} We end on a low note.</continuation>")
    out = project.assay(f"fork fire {exchange} --temperature 1").out
    assert out.startswith("[plan] 1 sample to draw from lab/small; estimate $0.00035")
    assert f"{kept} [-This whole aside is cut from it.-] We end on a [-high-] {{+low+}} note." in out
    assert "── cut from the original\n- This whole aside is cut from it. (7 words)\n" in out


def test_the_spending_flags(project, server, continuation):
    fire = f"fork fire {continuation()} --samples 4"
    assert (project.json(f"{fire} --dry-run")["estimate_usd"], len(server.requests)) == (0.0014, 1)
    assert len(project.json(f"{fire} --limit 1")["forks"]) == 1
    server.play(Say("Long.", tokens=(5, 1999)))
    assert project.json(f"{fire} --max-cost 0.025", code=3)["cost_usd"] == 0.02


def test_an_error_is_no_sample_and_a_bad_reply_stands_until_retry_failed(project, server, continuation):
    fire = f"fork fire {continuation()}"
    server.play(error(400), Say("Half", stop="length"), "Whole.")
    steps = [(fire, 1), (fire, 1), (fire, 0), (f"{fire} --retry-failed", 0)]
    outcomes = [project.json(command, code=code)["forks"][0]["outcome"] for command, code in steps]
    assert (outcomes, len(server.requests)) == (["error", "truncated", "truncated", "complete"], 4)


def test_list_groups_samples_by_their_overrides(project, server, continuation):
    exchange = continuation()
    server.play("the same words", "the same words", "one two three", "four five six")
    project.json(f"fork fire {exchange} --samples 2 --temperature 0")
    project.json(f"fork fire {exchange} --samples 2 --temperature 1 --thinking-off")
    project.json(f"fork fire {exchange} --samples 2 --overrides", project.write("same.json", '{"temperature": 1}'))
    listed = project.json("fork list", exchange)
    assert [(v["overrides"]["temperature"], v["samples"], v["cost_usd"], v["spread"]) for v in listed["variants"]] == [
        (0, 2, 0.0007, 0),
        (1, 2, 0.0007, 1),
    ]
    assert "2 samples, $0.0007; 100% different from each other" in project.assay("fork list", exchange).out


def test_the_list_and_the_web_page_give_the_same_warnings(project, server, record_agent):
    exchange = record_agent("sonnet")[1]["turn-3"]
    server.play(Say("Half", stop="length"))
    project.json(f"fork fire {exchange} --system-prompt Other.", code=1)
    listed = project.assay("fork list", exchange).out
    with Lab() as lab, serving(lab, port=0) as served:
        original, [variant] = find_original(lab, exchange), forks.variants(lab, exchange)
        page = httpx2.get(f"{served.url}/exchanges/{exchange}").text
    warnings = variant_section(original, variant).warnings
    assert [warning[:7] for warning in warnings] == ["Dropped", "[err ] "]
    assert all(warning in listed and warning in page for warning in warnings)


words = st.lists(st.sampled_from(["a", "b", "c", "the", "end."]), max_size=30).map(" ".join)


@settings(derandomize=True)
@given(words, words)
def test_a_word_diff_holds_both_texts(before, after):
    spans = word_diff(before, after)
    assert " ".join(span.text for span in spans if span.kind != "added") == before
    assert " ".join(span.text for span in spans if span.kind != "removed") == after
    assert cuts(before, f"{after} {before}") == []


@pytest.mark.slow
@settings(derandomize=True)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["no", "4.10", "1e+30", "~", "007"]),
        st.lists,
    )
)
def test_an_overrides_file_reads_back_as_it_was_written(value):
    assert json.dumps(parse_yaml(dump_yaml({"key": value}), "file", typed=True)) == json.dumps({"key": value})


PINNED = '[models."v/pinned"]\nextra_body = { provider = { data_collection = "deny" }, temperature = 0.2 }'


def test_extra_fields_stay_with_their_model_and_give_way_to_an_override(project, server, continuation):
    project.configure(PINNED)
    pinned, other = continuation("v/pinned"), continuation("v/other")
    for exchange, flags in ((pinned, ""), (other, "--model v/pinned")):
        project.json(f"fork fire {exchange} --temperature 1 {flags}")
        assert (server.requests[-1].body["temperature"], server.requests[-1].body["provider"]["data_collection"]) == (
            1,
            "deny",
        )
    assert (
        "the field provider: it was set for v/pinned" in project.json(f"fork fire {pinned} --model v/other")["dropped"]
    )
    assert "deny" not in server.requests[-1].raw.decode()


def test_another_model_works_out_its_own_max_tokens_unless_one_was_chosen(project, server, continuation):
    continuation("opus")
    for model in ("stream/small", "lab/small"):
        project.json(f"fork fire {continuation(model)} --model opus")
    native, _, by_default, _, chosen = (request.body["max_tokens"] for request in server.requests)
    assert (by_default, chosen) == (native, 2000)


def test_edits_reach_tool_calls_and_a_tool_keeps_its_extra_fields(project, server, record_agent):
    exchange = record_agent("sonnet")[1]["turn-2"]
    tool = {"name": "search", "input_schema": {"type": "object"}, "strict": True}
    project.write("fork.json", json.dumps({"tools": [tool], "edits": [{"find": "one", "replace": 'the "other"'}]}))
    project.json(f"fork fire {exchange} --overrides fork.json")
    body = server.requests[-1].body
    assert (body["tools"], body["messages"][1]["content"][0]["input"]) == ([tool], {"query": 'the "other"'})


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize(("old", "new"), [("Judge", "Weigh"), ("First", "Opening"), ("last. Judge", "end. Weigh")])
async def test_an_edited_message_leaves_the_role_where_it_was(server, lab, model, old, new):
    material = Text("First " + "word " * 600 + "last. ", cache=True, before_role=True)
    [exchange] = (
        await send(lab, model, Request((Message.user(material, "Judge it."),), system="You judge."))
    ).exchanges
    [message] = forks.Overrides.restating(find_original(lab, exchange.id)).user_messages
    overrides = forks.Overrides(user_messages=[message | {"content": message["content"].replace(old, new)}])
    await forks.fire(lab, forks.plan_firing(lab, exchange.id, overrides))
    expected = server.requests[0].raw
    for was, now in zip(old.split(), new.split(), strict=True):
        expected = expected.replace(was.encode(), now.encode())
    assert server.requests[1].raw == expected


def test_a_diff_keeps_paragraph_breaks():
    spans = word_diff("One two three.\n\nFour five six. Old", "One two three.\n\nFour five six.\n\nNew words")
    assert spans[0].text.startswith("One two three.\n\nFour")
