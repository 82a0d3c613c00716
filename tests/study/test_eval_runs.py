"""Studies whose task is a user's own eval."""

import csv
import json
import re

import pytest

from support.server import Say, error

ROWS = [
    {"id": f"t{n:02}", "input": f"What follows {n}?", "target": str(n + 1), "topic": f"g{n // 3}"} for n in range(24)
]
EVAL = """
data: sums.jsonl
id: id
candidates:
  - {name: plain, model: lab/small, prompt: plain.md}
  - {name: careful, model: lab/small, prompt: careful.md}
scorers: [number]
"""
STUDY = {
    "task": "evals/sums.yaml",
    "factors": "{prompt: [plain.md, careful.md]}",
    "controls": "{}",
    "outcomes": "[number, cost_usd, total_tokens]",
    "min_replicates": 24,
}


def answer(request):
    """Always right if it is told to take care, and otherwise on one question in six."""
    if "<response" in request.text:
        shown = request.text.partition("<response_a>")[2].partition("</response_a>")[0]
        return json.dumps(
            {"reasoning": "So.", "winner": "A" if "Carefully" in shown else "B"}
            if shown
            else {"reasoning": "So.", "score": 0.25}
        )
    n = int(re.search(r"follows (\d+)", request.text)[1])
    return f"Carefully, {n + 1}" if "care" in request.text else str(n + (n % 6 == 0))


@pytest.fixture
def sums(katas, server):
    server.script = answer
    files = {"plain.md": "{{ input }}", "careful.md": "Take care. {{ input }}", "rubric.md": "Is it well put?"}
    for name, text in (files | {"evals/sums.yaml": EVAL, "sums.jsonl": "\n".join(map(json.dumps, ROWS))}).items():
        katas.project.write(name, text)
    katas.study(**STUDY)
    return katas


def edit_eval(sums, old, new):
    sums.project.write("evals/sums.yaml", (sums.project.root / "evals/sums.yaml").read_text().replace(old, new))


def test_an_eval_goes_from_plan_to_findings_and_agrees_with_its_own_report(sums, server):
    assert (sums.json("validate")["problems"], sums.json("plan")["missing"], server.requests) == ([], 48, [])
    result = sums.json("advance --yes")
    figures = [cell["outcomes"]["number"] for cell in result["aggregate"]["cells"]]
    assert [(figure["n"], figure["mean"]) for figure in figures] == [(24, pytest.approx(1 / 6)), (24, 1)]
    assert [one["title"] for one in result["findings"]["findings"]] == ["`number` is higher with careful.md"]
    assert "in pairs, on the samples or replicates that they share (n = 24)" in sums.read("findings.md")
    rows = list(csv.DictReader(sums.read("runs.csv").splitlines()))
    assert {(row["prompt"], row["number"]) for row in rows if row["sample"] == "t01"} == {
        ("plain.md", "0.0"),
        ("careful.md", "1.0"),
    }

    report = sums.project.json("eval run sums")
    assert (report["planned"], len(server.requests)) == (0, 48)
    assert [figure["ci"] for figure in figures] == [
        pytest.approx(one["scores"]["number"]["ci"]) for one in report["candidates"]
    ]
    assert sums.project.json("study status")["studies"][0]["state"] == "answered"


def test_advance_has_a_run_phase_only_while_runs_are_missing(sums, server):
    assert "run" in sums.json("advance --max-cost 5") and len(server.requests) == 48
    assert "run" not in sums.json("advance") and len(server.requests) == 48
    assert sums.json("findings --check")["stale"] == []


def test_runs_are_spread_over_the_groups_which_are_the_unit_of_evidence(sums):
    edit_eval(sums, "id: id", "id: id\ngroup: topic")
    sums.study(**STUDY | {"min_replicates": 10})
    assert "only 10 of the eval's 24 rows" in sums.assay("validate").err
    runs = sums.json("plan")["runs"]
    assert [run["sample"] for run in runs[::2]] == [run["sample"] for run in runs[1::2]]
    assert (len({run["group"] for run in runs[:16]}), len({run["sample"] for run in runs})) == (8, 10)
    sums.json("run --yes")
    assert [(cell["n"], cell["outcomes"]["number"]["n"]) for cell in sums.json("aggregate")["cells"]] == [(10, 8)] * 2


def test_factors_change_the_model_and_the_knobs_of_a_named_candidate(sums, server):
    factors = "{model: [small, stream/small], system: [Be brief., Be kind.]}"
    sums.study(**STUDY | {"factors": factors, "controls": "{candidate: careful}", "min_replicates": 1})
    sums.json("run --yes")
    sent = {
        (bool(one.body.get("stream")), one.body["messages"][0]["content"], "Take care" in one.text)
        for one in server.requests
    }
    assert sent == {(stream, system, True) for stream in (False, True) for system in ("Be brief.", "Be kind.")}


def test_a_judge_is_the_same_for_every_cell_and_is_asked_only_if_the_study_lists_it(sums, server):
    edit_eval(sums, "[number]", '[number, "rubric:rubric.md"]')
    study = STUDY | {"factors": "{model: [small, stream/small]}", "min_replicates": 2}
    sums.study(**study)
    assert sums.json("run --yes")["done"] == 4
    sums.study(**study | {"outcomes": "[rubric]"})
    assert sums.json("plan")["missing"] == 4
    sums.json("run --yes")
    assert [figure["mean"] for figure in sums.figures("rubric")] == [0.25, 0.25]
    assert {bool(request.body.get("stream")) for request in server.requests[4:]} == {False}


def test_a_pairwise_scorer_sets_each_cell_against_the_evals_baseline(sums):
    edit_eval(sums, "[number]", '["pairwise:rubric.md"]')
    sums.study(**STUDY | {"outcomes": "[pairwise]", "min_replicates": 3})
    assert sums.json("run --yes")["done"] == 6 + 3
    assert [figure["mean"] for figure in sums.figures("pairwise")] == [0.5, 1]


@pytest.mark.parametrize(("is_fraction", "shown"), [(True, "| 0.050 ±"), (False, "| 0.0500 ±")])
def test_a_scorer_says_whether_it_gives_a_fraction(sums, is_fraction, shown):
    scorer = f"class Own(Scorer):\n    name, is_fraction = 'own', {is_fraction}\n    def score(self, _): return 0.05\n"
    sums.project.write("own.py", f"from assay.evals import Scorer\n{scorer}own = Own()")
    edit_eval(sums, "[number]", '["own.py:own"]')
    sums.study(**STUDY | {"outcomes": "[own]", "min_replicates": 2})
    sums.json("advance --yes")
    assert shown in next(sums.project.root.rglob("findings.md")).read_text()


def test_an_unreadable_answer_counts_against_its_cell_and_an_outage_is_left_out(sums, server):
    sums.project.write(
        "errors.py", "def errors(output, target, row):\n    print('scoring')\n    return 2 + len(output)"
    )
    sums.project.configure('[study.outcomes.errors]\nbetter = "lower"')
    edit_eval(sums, "[number]", '[number, "errors.py:errors"]')
    sums.study(**STUDY | {"outcomes": "[number, errors]", "min_replicates": 2})
    first = sums.json("plan")["runs"][0]["sample"]

    def script(request):
        if f"follows {int(first[1:])}?" not in request.text:
            return "1234"
        return error(400) if "care" in request.text else Say("No.", stop="refusal")

    server.script = script
    sums.json("run --yes", code=1)
    result = sums.json("aggregate")
    refused, cut_off = result["cells"]
    # A refusal has the worst count of errors that was seen, and not none.
    assert (refused["n"], refused["outcomes"]["number"]["n"], refused["outcomes"]["errors"]["mean"]) == (2, 2, 6)
    assert (cut_off["n"], [run["reason"] for run in cut_off["left_out"]]) == (1, ["error"])
    assert "number counts 1 run with no readable answer as failing." in result["warnings"]
    assert sums.json("plan")["missing"] == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outcomes": "[numbr]"}, "line 6: Unknown outcome 'numbr'. Did you mean 'number'?"),
        ({"controls": "{candidate: carful}"}, "line 5: Unknown candidate 'carful'. Did you mean 'careful'?"),
        ({"controls": "{sistem: x}"}, "line 5: ask: Unknown knob 'sistem'. Did you mean 'system'?"),
        ({"factors": "{prompt: [plain.md, gone.md]}"}, "gone.md"),
        ({"factors": "{prompt: [plain.md, rubric.md]}"}, "The prompt uses no field of the row"),
        ({"factors": "{candidate: [plain, careful]}", "controls": "{prompt: plain.md}"}, "the same configuration"),
        ({"task": "evals/sumz.yaml"}, "Unknown eval 'sumz'. Did you mean 'sums'?"),
        ({"task": "sums"}, "For an eval, give its file: evals/NAME.yaml."),
    ],
)
def test_a_mistake_is_named_before_any_spend(sums, server, keys, message):
    sums.study(**STUDY | keys)
    result = sums.assay("advance --yes")
    assert (result.code, server.requests) == (2, [])
    assert message in result.err


def test_an_edit_to_an_evals_rows_makes_the_runs_of_an_answered_study_stale(katas, project, server):
    project.write("rows.csv", "input,target\nOne?,1\n")
    project.write("evals/rows.yaml", "data: rows.csv\ncandidates: [lab/small]\nscorers: [exact]")
    katas.study(task="evals/rows.yaml", factors="{system: [a, b]}", controls="{}", outcomes="[exact]", min_replicates=1)
    katas.json("advance --yes")
    assert [katas.json("validate")[key] for key in ("state", "stale_runs")] == ["answered", 0]
    project.write("rows.csv", "input,target\nWhat is one?,1\n")
    assert [katas.json("validate")[key] for key in ("state", "stale_runs")] == ["needs runs", 2]
