import json
import re

import pytest

from assay import research

from support.researcher import calling, claim, finish, judgement, researcher, tools_of

COMPARE = "research compare questions.jsonl --sources notes -m lab/small --budget 4 --budget 6"


def script(request):
    """Research quotes truly, the single call misquotes once in two, and the judge prefers research."""
    if "Which answer would better serve" in request.text:
        first = re.search(r"<response_a>(.*?)</response_a>", request.text, re.DOTALL)[1]
        return json.dumps({"reasoning": "Deeper.", "winner": "A" if "Probably so" in first else "B"})
    if "## The question" in request.text:
        return "Yes [1].\n\n- “sketch maps arrived sooner” [1]\n- “everybody got lost twice” [1]"
    if "create_claim" in tools_of(request) and "finish" in tools_of(request):
        evidence = [{"source": re.search(r"## Source \[(\w+)", request.text)[1], "quote": "sketch maps arrived sooner"}]
        return calling(claim("Sketches are quick.", evidence=evidence), finish(0))
    return researcher(request)


@pytest.fixture(autouse=True)
def questions(project, server):
    server.script = script
    project.write("notes/field.md", "# Field notes\n\nWalkers with sketch maps arrived sooner than the rest.")
    rows = [{"input": f"Do maps help {who}?", "target": "Probably"} for who in ("walkers", "the rest")]
    project.write("questions.jsonl", "\n".join(map(json.dumps, rows)))


def test_budgets_are_compared_with_a_single_call_on_the_same_sources(project, server, lab):
    project.json(COMPARE)
    sent = len(server.requests)
    project.json("eval export questions --output rows.jsonl")
    rows = [json.loads(line) for line in (project.root / "rows.jsonl").read_text().splitlines()]
    scores = {(row["candidate"], *row["scores"].values()) for row in rows}
    assert scores == {("single call", 0, 0, 0.5), ("budget 4", 1, 1, 1), ("budget 6", 1, 1, 1)}
    assert not any(re.search("[0-9a-f]{8}]", row["output"]) for row in rows)
    assert research.Workspace(lab).graph().pages == {}
    assert project.json("eval run questions")["requests"] == 0 and len(server.requests) == sent

    project.write("notes/field.md", "# Field notes\n\nWalkers with sketch maps arrived sooner, and the rest later.")
    assert project.json(f"{COMPARE} --dry-run")["estimate_usd"] > 0


def test_the_prompt_of_research_is_a_knob_that_an_eval_can_vary(project, server):
    flags = "--workflow research --model lab/small --workflow-arg sources_path=notes --workflow-arg budget=4 --limit 1"
    project.json(f"eval run questions.jsonl {flags} --score contains --workflow-arg", "method_prompt=Be sceptical.")
    assert all(b"Be sceptical." in one.raw for one in server.requests if tools_of(one)) and server.requests


@pytest.mark.parametrize(("flags", "problem"), [("--budget 2", "4 or more"), ("--sources missing", "missing")])
def test_a_comparison_that_cannot_run_is_refused_before_anything_is_sent(project, server, flags, problem):
    assert problem in project.json(f"{COMPARE} {flags}", code=2)["error"] and not server.requests


@pytest.mark.slow
def test_iterate_improves_the_prompt_of_a_budget_against_the_single_call(project, server):
    advice = "Weigh the dates of the sources."

    def heeding(request):
        """The judge prefers the single call, unless the judgement was given the advice."""
        if "</response_a>" in request.text:
            first, second = re.findall(r"<response_[ab]>(.*?)</response_[ab]>", request.text, re.DOTALL)
            wins = "Dated" in first or ("Yes [1]" in first and "Dated" not in second)
            return json.dumps({"reasoning": "It minds the dates.", "winner": "A" if wins else "B"})
        if "create_judgement" in tools_of(request) and advice in request.text:
            return calling(judgement("Dated, but yes."))
        if "judgement_prompt" in request.text:
            edit = {"stage": "judgement_prompt", "add": advice}
            finding = {"row": 1, "problem": "It ignores dates.", "fix": "Ask for them.", "prompt_edit": edit}
            return json.dumps({"findings": [finding]})
        return script(request)

    server.script = heeding
    project.write("questions.jsonl", "\n".join(json.dumps({"input": f"Do maps help on walk {n}?"}) for n in range(16)))
    project.json("research compare questions.jsonl --sources notes -m lab/small --budget 4")
    command = "iterate --eval questions --rounds 1 --yes --candidate"
    assert "Did you mean 'budget 4'" in project.json(command, "budget4", code=2)["error"]
    best = project.json(command, "budget 4")["best"]
    assert advice in best["prompts"]["judgement_prompt"] and best["gain"] == 1

    project.json(f"adopt {best['id']}")
    assert project.json("eval run questions --yes")["comparisons"][0]["verdict"] == "worse"  # The single call, now.
