import asyncio
import hashlib
import json
import random
import re
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay import Lab, ToolCall, research
from assay.research.orchestration.policies import POLICIES, allowance, global_share, priority
from assay.research.state import ModelLimits
from assay.testing import Answer, FunctionModel

from support.project import wait_until
from support.researcher import (
    calling,
    claim,
    dispatch,
    finish,
    judgement,
    menu_of,
    question,
    researcher,
    tools_of,
    turn_of,
)
from support.server import Say, error


def units_in(steps):
    """Counted from the trace, and not from the run's own account: each round's first turn."""
    return sum(bool(re.search(r"round-\d+/turn-1$", step)) and "link_subquestions" not in step for step in steps)


def test_the_default_run_reaches_the_second_phase_recurses_and_ends_with_a_judgement(bench):
    result = bench.orchestrate()
    steps = bench.steps(result)
    assert result["budget"] == {"used": units_in(steps), "total": 10} == {"used": 10, "total": 10}
    assert "research/wave-2/prioritize/score-1" in steps and any("investigate/judgement" in step for step in steps)
    assert bench.show()["judgement"]["id"] == result["judgement_id"] and len(bench.pages("judgement")) == 2


def test_output_gives_the_trace_first_then_the_budget_then_next_steps(bench):
    out = bench.project.assay(f"research orchestrate {bench.id[:8]} -m lab/small --budget 4 --name Trial").out
    assert out.index("[run] http") < out.index("✓ done: budget=4/4") < out.index(f"assay research show {bench.id[:8]}")
    assert bench.project.json("runs")[0]["label"].startswith("Trial")


def test_dispatches_run_at_once(bench):
    async def slowly(request):
        for _ in range(
            200 * ("finish" in tools_of(request))
        ):  # A scout waits for the others, however busy the machine.
            await asyncio.sleep(0.01 * (bench.server.peak < 3))
        return researcher(request)

    bench.server.script = slowly
    bench.orchestrate("--budget 5")
    assert bench.server.peak == 3


def test_more_budget_later_deepens_the_same_graph(bench):
    first = bench.orchestrate("--budget 4")
    pages = {page["id"] for page in bench.pages("claim")}
    second = bench.orchestrate("--budget 4")
    assert second["runs"][0]["id"] != first["runs"][0]["id"] and pages < {page["id"] for page in bench.pages("claim")}
    assert bench.steps(second)[0].endswith("score-1")
    assert (
        bench.show(on=first["judgement_id"])["superseded_by"]
        == bench.show()["judgement"]["id"]
        == second["judgement_id"]
    )


def test_a_staged_run_asked_for_again_is_a_new_sample(bench):
    first, second = (bench.orchestrate("--staged --budget 4") for _ in range(2))
    assert first["runs"] != second["runs"] and second["requests"] == first["requests"]


def test_a_warning_raised_in_any_call_is_in_the_judgements_request(bench):
    raised = []

    def script(request):
        said, warning = researcher(request), f"Beware of number {request.number}."
        if not tools_of(request) or "dispatch" in tools_of(request):
            return said
        raised.append(warning)
        name, arguments = said.calls[-1]
        said.calls = (*said.calls[:-1], (name, json.dumps(json.loads(arguments) | {"warning": warning})))
        return said

    bench.server.script = script
    steps = bench.steps(bench.orchestrate("--budget 20 --workflow-arg enable_red_team=true"))
    assert any("investigate/judgement" in step for step in steps) and len(raised) == 20
    assert [warning for warning in raised[:-1] if warning not in bench.server.requests[-1].text] == []
    last_plan = [one.text for one in bench.server.requests if "dispatch" in tools_of(one)][1]
    assert raised[0] in last_plan and "Gap from scout_" in last_plan and "Gap from" in bench.server.requests[-1].text


def test_a_call_that_ends_in_prose_is_heard_too(bench):
    bench.play("find-considerations", [claim("Quick.")], "The only trial was paid for by a map maker.")
    bench.dispatch("assess", "--workflow-arg judgement_reader=hikers --workflow-arg judgement_words=90")
    assert all(words in bench.server.requests[-1].text for words in ("map maker", "Write for hikers", "about 90 words"))


def test_the_planner_knows_the_budget_the_tools_and_which_sources_are_read_in_place(bench):
    short = bench.ingest("# Short\n\n" + "Rough maps help walkers. " * 300 + "THE END.")
    long = bench.ingest("# Long\n\n" + "Walkers like rough maps. " * 3_000, "long.md")
    bench.orchestrate()
    first, second = [one for one in bench.server.requests if "dispatch" in tools_of(one)][:2]
    assert "5 more units are left" in first.text and "This is the last wave" in second.text
    assert not any("web" in name for one in (first, second) for name in menu_of(one))
    assert "find_considerations" in menu_of(first)
    whole, _, in_part = first.text.partition("every call is shown whole")[2].partition("targets for an ingest")
    assert (short in whole, long in whole, short in in_part, long in in_part) == (True, False, False, True)
    readers = [one for one in bench.server.requests if "create_claim" in tools_of(one)]
    assert readers and all(one.text.count("THE END.") == 1 for one in readers)


def test_the_last_wave_is_offered_no_scout_that_only_asks_questions(bench):
    bench.orchestrate()
    first, *later = [menu_of(one) for one in bench.server.requests if "dispatch" in tools_of(one)]
    assert "scout_subquestions" in first and later and not any("scout_subquestions" in menu for menu in later)


@pytest.mark.parametrize("cache_read", [0.1, 1])
def test_calls_start_alike_where_the_cache_is_cheaper_and_each_keeps_to_its_own_tools(bench, cache_read):
    bench.project.configure(f'[models."lab/other"]\nprice = {{ input = 1, output = 5, cache_read = {cache_read} }}')
    for n in range(3):
        bench.ingest(f"# Walk {n}\n\n" + "Rough maps help walkers. " * 100 * (n + 1), f"{n}.md")

    def script(request):
        said = researcher(request)
        oversteps = "finish" in tools_of(request) and turn_of(request) == 1
        return replace(said, calls=(*calling(judgement("Not mine.")).calls, *said.calls)) if oversteps else said

    bench.server.script = script
    bench.project.json(f"research orchestrate {bench.id} --model lab/other --budget 6")
    calls = [one for one in bench.server.requests if "## The inquiry" in one.text]
    starts = {(json.dumps(one.body["tools"]), one.text.partition("## Your scope")[0]) for one in calls}
    assert (len(starts) == 1) == (cache_read < 1) and "in full: Walk 2 (2.md)" in calls[-1].text
    assert [page["headline"] for page in bench.pages("judgement")] == [bench.show()["judgement"]["headline"]]
    assert any(b"for another kind of call" in one.raw for one in calls) == (cache_read < 1)


def test_a_planner_that_has_spent_most_of_its_units_is_not_asked_again(bench):
    def script(request):
        if "dispatch" in tools_of(request):
            return calling(dispatch("scout_estimates"), dispatch("scout_analogies"))
        return calling(claim("One."), finish()) if "finish" in tools_of(request) else researcher(request)

    bench.server.script = script
    assert not any("turn-2" in step for step in bench.steps(bench.orchestrate("--budget 5")))


def test_a_further_run_starts_from_what_is_new_and_says_what_changed(bench):
    bench.orchestrate("--budget 4")
    before, sent = bench.show()["judgement"]["headline"], len(bench.server.requests)
    source = bench.ingest("# New trial\n\nRough maps led walkers astray.")
    follow_up = bench.project.json("research ask", "Even in fog?", "--parent", bench.id)["id"][:8]
    name, arguments = judgement("Probably not.")
    again = calling((name, arguments | {"what_changed": f"A new trial [{source}].", "case_against": "It was small."}))
    bench.server.script = lambda request: again if name in tools_of(request) else researcher(request)
    bench.orchestrate("--budget 4")
    plan = next(one.text for one in bench.server.requests[sent:] if "dispatch" in tools_of(one))
    new = plan.partition("Added since the current judgement")[2].partition("##")[0]
    assert re.findall(r"\[(\w+)\]", new) == [source, follow_up] and "go wide" not in plan
    text = bench.project.assay(f"research report {bench.id}").out
    assert f"## What changed\n\nThe answer before: {before}\n\nA new trial [[1](#note-1)]." in text
    assert "## The strongest case against\n\nIt was small." in text


def test_an_assess_sees_what_the_rest_of_its_wave_found(bench):
    bench.orchestrate("--budget 4")
    follow_up = bench.project.json("research ask", "Even in fog?", "--parent", bench.id)["id"]
    plan = calling(*(dispatch(name, target=follow_up) for name in ("assess", "find_considerations")))
    bench.server.script = lambda request: plan if "dispatch" in tools_of(request) else researcher(request)
    bench.orchestrate("--budget 4")
    shown = bench.show(on=follow_up)
    assert shown["judgement"]["stale"] is None and "depends_on" in {link["type"] for link in shown["links"]}


def test_a_further_run_shows_whole_the_sources_that_were_not_ingested(bench):
    bench.project.configure('[models."lab/narrow"]\ncontext = 8000')  # Room for one of the two, and for the news.
    read = bench.ingest("# Rough maps help walkers\n\n" + "Rough maps help walkers. " * 120, "read.md")
    unread = bench.ingest("# Diary\n\n" + "Some walkers went up the hill today. " * 90, "unread.md")
    bench.dispatch("ingest", f"--source {read} --no-staged")
    bench.dispatch("assess", "--no-staged")
    news = bench.ingest("# News\n\nWalkers like maps.", "news.md")
    bench.project.json(f"research dispatch assess {bench.id} -m lab/narrow")
    assert re.findall(r"## Source \[(\w+)", bench.server.requests[-1].text) == [unread, news]


def test_a_planner_may_stop_early(bench):
    def script(request):
        return calling(("conclude", {"reason": "Settled."})) if "conclude" in tools_of(request) else researcher(request)

    bench.server.script = script
    result = bench.orchestrate("--budget 20")
    assert result["budget"]["used"] == 6 + 1 + 2 and result["judgement_id"]


def test_a_planner_that_asks_for_too_much_is_told_so(bench):
    greed = [
        dispatch(name, 50) for name in ("scout_estimates", "scout_estimates", "scout_analogies", "scout_hypotheses")
    ]
    bench.server.script = lambda request: calling(*greed) if "dispatch" in tools_of(request) else researcher(request)
    assert bench.orchestrate("--budget 4")["budget"] == {"used": 4, "total": 4}


def test_a_model_that_makes_nothing_is_not_paid_to_go_on(bench):
    bench.server.script = lambda request: "I would rather talk."
    result = bench.orchestrate("--budget 100")
    assert result["budget"]["used"] <= 7 and bench.show()["judgement"]["content"] == "I would rather talk."


def test_a_run_whose_model_will_not_judge_fails_and_keeps_its_pages(bench):
    def script(request):
        judging = "create_judgement" in tools_of(request) or "<judgement>" in request.text
        return Say("No.", stop="refusal") if judging else researcher(request)

    bench.server.script = script
    result = bench.orchestrate("--budget 4", code=1)
    assert (result["runs"][0]["outcome"], result["judgement_id"]) == ("refused", None) and bench.pages("claim")
    bench.server.script = researcher
    retried = bench.orchestrate("--budget 4 --retry-failed")
    assert retried["judgement_id"] and retried["requests"] == 1


@pytest.mark.slow
def test_a_smoke_test_uses_haiku_and_single_rounds(bench):
    result = bench.project.json(f"research orchestrate {bench.id} --smoke-test")
    assert result["budget"]["total"] == 4 and all("haiku" in one.body["model"] for one in bench.server.requests)
    steps = bench.steps(bench.orchestrate("--smoke-test --budget 30"))
    assert not any("round-2" in step or "turn-3" in step for step in steps)


def test_the_experimental_policy_is_another_strategy(bench):
    bench.orchestrate("--budget 4")
    sent = len(bench.server.requests)
    steps = bench.steps(bench.orchestrate("--orchestrator experimental"))
    texts = [one.text for one in bench.server.requests[sent:]]
    assert "payoff would follow effort" in texts[0] and "(claim" not in texts[0]
    assert any("calls like this one are left" in text for text in texts) and not any("update_view" in s for s in steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        "assess_call_variant=big",
        "available_moves=judge-on-assess",
        "available_calls=simple",
        "available_calls=multi-subquestion",
        "enable_red_team=true",
        "enable_global_prio=true",
        "subquestion_linker_enabled=false",
        "prioritizer_variant=experimental",
        "view_variant=freeform",
        "view_variant=judgement",
        "budget_pacing_enabled=false",
    ],
)
def test_each_setting_changes_what_is_sent_forks_the_hash_and_is_recorded(bench, setting):
    bench.project.json("research ask", "Do maps help drivers?")
    runs = (bench.orchestrate(f"--staged {flags}")["runs"][0]["id"] for flags in ("", f"--workflow-arg {setting}"))
    plain, changed = (bench.project.json(f"trace {run}") for run in runs)
    sent = [{json.dumps(one["request"]) for one in trace["exchanges"]} for trace in (plain, changed)]
    assert sent[0] != sent[1] and plain["config_hash"] != changed["config_hash"]
    name, value = setting.split("=")
    recorded = changed["origin"]["settings"][name]
    assert (changed["origin"]["started_by"], str(recorded["value"]).lower(), recorded["from"]) == (
        "cli",
        value,
        "argument",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("toml", "variable", "flag", "expected"),
    [
        ("", "", "", (False, "default")),
        ("true", "", "", (True, "assay.toml")),
        ("true", "0", "", (False, "environment")),
        ("", "True", "", (True, "environment")),
        ("", "1", "--no-global-prio", (False, "argument")),
        ("", "0", "--global-prio", (True, "argument")),
    ],
)
def test_the_global_flag_has_three_states(bench, monkeypatch, toml, variable, flag, expected):
    bench.project.research_settings(toml and f"enable_global_prio = {toml}")
    monkeypatch.setenv("ENABLE_GLOBAL_PRIO", variable)
    result = bench.orchestrate(flag)
    recorded = bench.project.json(f"trace {result['runs'][0]['id']} --brief")["origin"]["settings"][
        "enable_global_prio"
    ]
    assert (recorded["value"], recorded["from"]) == expected
    assert units_in(step for step in bench.steps(result) if "/global-" in step) == 2 * expected[0]


def test_with_too_small_a_local_share_only_the_global_loop_runs(bench):
    result = bench.orchestrate("--global-prio --budget 4")
    assert {step.split("/")[1].rstrip("-0123456789") for step in bench.steps(result)} == {"global", "judgement"}
    assert result["judgement_id"] and result["budget"]["used"] == 4


@pytest.mark.slow
def test_a_shared_question_is_researched_beside_a_wave_and_carried_up(bench):
    a, b = (bench.project.json("research ask", text, "--parent", bench.id)["id"] for text in ("By day?", "At night?"))

    def script(request):
        if "create_shared_question" not in tools_of(request):
            return researcher(request)
        if turn_of(request) == 1:
            return calling(("create_shared_question", question("Legible?", parents=[a, b])[1]))
        return calling(dispatch("find_considerations", target=re.findall(r"Recorded \[(\w+)", request.raw.decode())[0]))

    bench.server.script = script
    steps = bench.steps(bench.orchestrate("--global-prio --budget 20"))
    assert steps.index("research/global-1/prioritize/turn-1") < 3
    assert units_in(step for step in steps if "/global-1/" in step) == 4
    assert all(bench.show(on=one)["judgement"] for one in (a, b, bench.id_of("Legible?")))


def test_the_arithmetic_of_budgets():
    def paced(free, policy="two_phase"):
        return allowance(POLICIES[policy], free=free, used=0, surveying=False, paced=True)

    assert [paced(free) for free in (0, 1, 11, 20, 50, 100)] == [0, 1, 11, 20, 25, 46] and paced(1, "experimental") == 0
    assert [global_share(budget, 0.2) for budget in (4, 5, 10, 15, 100)] == [4, 1, 2, 3, 20]
    assert (priority(10, 10, 10), priority(4, 2, 5), priority(10, 10, 0)) == (96, 5, 0)


def greedy(request, chance):
    """Asks for everything, without end, and always sees more fruit."""
    tools, mark = {tool.name: tool for tool in request.tools}, chance.random()
    if not tools:
        scores = [{"item": n, "impact": 10, "broader_impact": 10, "fruit": 10, "curve": "Up."} for n in range(1, 11)]
        review = {"gaps": "", "context_was_adequate": False, "confidence": 5, "fruit": 10}
        return json.dumps(review | {"scores": scores, "same": [1]})
    seen = re.findall(r"\[([0-9a-f]{8})\] \(", request.text)
    moves = [claim(f"Claim {mark}"), question(f"Question {mark}?"), judgement(f"Judgement {mark}")]
    if "dispatch" in tools:
        menu = tools["dispatch"].input_schema["properties"]["call"]["enum"]
        moves = [dispatch(call, chance.choice([4, 999]), target=to) for call in menu for to in ["", *seen[-3:]]]
        chance.shuffle(moves)
        moves.insert(0, ("create_shared_question", question(f"Shared {mark}?", parents=seen[-2:])[1]))
    return Answer(tool_calls=[ToolCall(str(n), name, json.dumps(given)) for n, (name, given) in enumerate(moves)])


def malformed(request, chance):
    """Greedy half the time, so that the run goes on, and otherwise wrong in every way."""
    name = chance.choice(request.tools).name if request.tools else "nothing"
    arguments = chance.choice(["{", "[]", "{}", '{"call": "investigate", "units": -5}', '{"call": 7, "units": 1e99}'])
    wrong = ["", "Prose.", '{"fruit": 99}', Answer(tool_calls=[ToolCall("1", name, arguments)])]
    wrong += [Answer("Cut", outcome="truncated"), Answer("No", outcome="refused")]
    if request.tag:
        return "A plain answer."
    return greedy(request, chance) if chance.random() < 0.5 else chance.choice(wrong)


@pytest.mark.slow
@pytest.mark.parametrize("model", [greedy, malformed])
@pytest.mark.parametrize("policy", ["two_phase", "experimental"])
@pytest.mark.parametrize("with_global", [False, True])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(
    budget=st.integers(4, 20),
    seed=st.integers(),
    red_team=st.booleans(),
    paced=st.booleans(),
    share=st.floats(0.05, 0.95),
)
def test_no_model_can_pass_the_budget(model, policy, with_global, budget, seed, red_team, paced, share):
    check_the_budget(model, policy, with_global, budget, seed, red_team, paced, share)


@pytest.mark.parametrize(("model", "policy"), [(greedy, "two_phase"), (malformed, "experimental")])
def test_a_greedy_or_broken_model_keeps_to_the_budget(model, policy):
    check_the_budget(model, policy, with_global=True, budget=10, seed=0, red_team=True, paced=True, share=0.2)


def check_the_budget(model, policy, with_global, budget, seed, red_team, paced, share):
    def respond(request):
        return model(request, random.Random(hashlib.sha256(f"{seed}{request}".encode()).digest()))

    knobs = {"prioritizer_variant": policy, "enable_global_prio": with_global, "global_prio_budget_fraction": share}
    knobs |= {"enable_red_team": red_team, "budget_pacing_enabled": paced, "budget": budget}
    with TemporaryDirectory() as folder:
        Path(folder, "assay.toml").write_text("[research]\nembeddings = false")
        with Lab(folder) as lab:
            asked = research.Workspace(lab).ask("Is there an end to it?")
            job = research.orchestration_job(lab, asked.id, model=FunctionModel(respond), **knobs)
            [run] = asyncio.run(lab.execute(lab.plan([job]))).runs
            trace = lab.trace(run.id)
            assert run.error is None and research.Workspace(lab).graph().judgement(asked.id)
    assert 0 < units_in(one.step for one in trace.exchanges) == trace.output["used"] <= budget


@pytest.mark.slow
def test_a_run_stopped_by_the_cap_or_an_outage_is_picked_up_with_its_budget(bench):
    stopped = bench.orchestrate("--max-cost 0.023", code=3)
    assert 0 < stopped["budget"]["used"] < 10
    bench.server.script = lambda r: error(400) if "create_judgement" in tools_of(r) else researcher(r)
    failed = bench.orchestrate(code=1)
    bench.server.script = researcher
    assert bench.orchestrate("--dry-run --fresh")["runs"][0]["id"] != stopped["runs"][0]["id"]
    done = bench.orchestrate("--retry-failed")
    assert len({one["runs"][0]["id"] for one in (stopped, failed, done)}) == 1 and done["budget"]["used"] == 10
    assert len(bench.server.answered) == len(bench.steps(done)) - sum(
        one["outcome"] == "error" for one in bench.project.json(f"trace {done['runs'][0]['id']}")["exchanges"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("kill_at", [3, 7])
def test_kill_9_among_concurrent_calls_repeats_no_exchange_and_doubles_no_page(each_database, bench, kill_at):
    project, server = bench.project, bench.server

    async def unevenly(request):
        await asyncio.sleep(600 if request.number >= kill_at else random.random() / 20)
        return researcher(request)

    server.script = unevenly
    process = project.spawn(f"research orchestrate {bench.id} --model lab/small")
    wait_until(lambda: len(server.requests) > kill_at)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    [run] = project.json("runs")
    committed = [json.dumps(one["request"]) for one in project.json(f"trace {run['id']}")["exchanges"]]
    sent, server.script = len(server.requests), researcher

    assert bench.orchestrate()["runs"][0]["id"] == run["id"] and committed
    assert not {json.dumps(one.body) for one in server.requests[sent:]} & set(committed)
    kinds = Counter(page["type"] for page in project.json(f"research diff {run['id']}")["pages"])
    assert kinds == Counter(page["type"] for page in bench.show()["pages"][1:])
    assert kinds == {"claim": 7, "question": 5, "judgement": 2, "view": 1}


@pytest.mark.slow
def test_a_branch_sees_the_graph_as_it_was_at_the_fork_and_leaves_the_baseline_alone(each_database, bench):
    project, server = bench.project, bench.server
    parent = bench.orchestrate()
    before = bench.show()
    exchanges = project.json(f"trace {parent['runs'][0]['id']}")["exchanges"]
    forked = next(one for one in exchanges if one["step"] == "research/wave-1/2-scout_estimates/round-1/turn-1")
    server.script = lambda request: calling(claim("What if."))
    [fork] = project.json(f"fork fire {forked['id']}")["forks"]
    sent, server.script = len(server.requests), researcher

    branch = project.json(f"fork continue {fork['id']}")["runs"][0]["id"]
    assert bench.show() == before
    theirs, ours = ({page["headline"] for page in shown["pages"]} for shown in (before, bench.show(branch)))
    assert "What if." in ours and len(ours & theirs) == 4  # The question, and the 3 pages of the other scouts.
    assert not any(headline in one.text for headline in theirs - ours for one in server.requests[sent:])
    reused = {one["step"] for one in project.json(f"trace {branch} --brief")["exchanges"] if one["reused"]}
    assert reused >= {one["step"] for one in exchanges if re.match("research/wave-1/(prioritize|1-|3-)", one["step"])}

    project.json(f"research commit {branch}")
    headlines = [page["headline"] for page in bench.pages("claim")]
    assert "What if." in headlines and len(headlines) == len(set(headlines))


def test_a_tiny_model_gets_one_tool_and_reads_sources_by_ingest(bench, monkeypatch):
    async def tiny(run, model):
        return ModelLimits("tiny", 20_000, tiny=True)

    monkeypatch.setattr(ModelLimits, "of", tiny)
    bench.ingest("# Notes\n\nRough maps help walkers on most days.")
    result = bench.orchestrate("--budget 4")
    assert result["judgement_id"] and any("ingest" in step for step in bench.steps(result))
    assert all(len(tools_of(one)) <= 1 and "`finish`" not in one.text for one in bench.server.requests)
