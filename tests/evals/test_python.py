"""`evaluate`, and the scorers that are written in Python."""

import asyncio
import json
import sys
from types import ModuleType

import pytest

from assay import Ask, CostGuardError, Lab, Outputs, Sample, Score, Tool, ToolCall, UsageError, evaluate
from assay.evals import Cost, Judge, Latency, Question, Scorer, ToolCalls
from assay.testing import Answer, FunctionModel
from assay.views.evals import report_page

from support.quiz import pupil, rows, scores, write_rows

pytestmark = pytest.mark.usefixtures("project")


def two_prompts(price=(1, 5)):
    model = FunctionModel(lambda request: pupil(request.text), price=price)
    prompts = {"terse": "{{ input }}", "careful": "Think carefully. {{ input }}"}
    return model, {name: Ask(model=model, prompt=prompt) for name, prompt in prompts.items()}


@pytest.mark.slow
def test_a_verdict_and_flat_rows_from_any_iterable():
    model, candidates = two_prompts()
    report = evaluate(iter(rows(40)), candidates, "number")
    assert report.verdict.startswith("careful is better than terse on number by 50.0 points") and report.cost_usd > 0
    assert [(row["candidate"], row["output"], row["number"]) for row in report.rows[2:4]] == [
        ("terse", "It is 1002.", 0),
        ("careful", "It is 1001.", 1),
    ]
    assert not [value for row in report.rows for value in row.values() if isinstance(value, dict | list)]
    assert (evaluate(rows(40), candidates, "number").cost_usd, len(model.requests)) == (0, 80)


async def test_it_works_inside_a_running_loop():
    assert evaluate([Sample("What is 2 + 1000?", "1002")], two_prompts()[0], "number").rows[0]["number"] == 1


def test_it_does_not_spend_much_unasked():
    model, candidates = two_prompts(price=(1000, 5000))
    assert evaluate(rows(20), candidates, "number", dry_run=True).estimate_usd > 10
    with pytest.raises(CostGuardError, match="Pass max_cost"):
        evaluate(rows(20), candidates, "number")
    assert model.requests == []
    with pytest.raises(UsageError, match="Did you mean 'max_cost'"):
        evaluate(rows(20), candidates, "number", maxcost=1)


@pytest.mark.slow
def test_a_cap_gives_a_partial_report_that_says_so():
    with pytest.warns(UserWarning, match="stopped early"):
        report = evaluate(rows(200), two_prompts()[1], "number", max_cost=0.025, concurrency=1)
    assert 0 < len(report.rows) < 400 and report.cost_usd <= 0.025 and "no score yet for" in repr(report)


@pytest.mark.parametrize(("kept", "forecasts"), [(20_000, 30), (29, 60)])
def test_a_run_is_planned_once_where_memory_allows(monkeypatch, kept, forecasts):
    made, forecast = [], Ask.forecast
    monkeypatch.setattr(Ask, "forecast", lambda ask, given: made.append(given) or forecast(ask, given))
    monkeypatch.setattr("assay.evals.evaluation._RUNS_KEPT_PLANNED", kept)
    model, _ = two_prompts()
    assert (len(evaluate(rows(30), model, "number").rows), len(model.requests), len(made)) == (30, 30, forecasts)


@pytest.mark.parametrize("count", [4, 5])
def test_a_missing_interval_is_explained(count):
    report = evaluate(rows(count), Outputs("topic"), lambda output, target, row: len(output))
    has_interval = report.candidates[0].scores["lambda"].ci is not None
    assert (has_interval, "at least 5 independent rows" in repr(report)) == (count == 5, count == 4)


def test_groups_of_very_different_sizes_are_also_reported_with_each_counting_once():
    documents = ["long"] * 20 + [f"short {number}" for number in range(19)]
    data = [
        {"input": number, "target": "a", "document": one, "old": "a" if one == "long" else "b", "new": "a"}
        for number, one in enumerate(documents)
    ]
    candidates = [Outputs("old"), Outputs("new")]
    report = evaluate(data, candidates, "exact", group="document")
    over_rows, [over_groups] = report.comparisons[0], report.by_group.comparisons
    assert (over_rows.n, over_rows.difference, over_rows.verdict) == (39, 19 / 39, "undecided")
    assert (over_groups.n, over_groups.difference, over_groups.verdict) == (20, 19 / 20, "better")
    assert report.by_group.candidates["old"].ci == pytest.approx((0.0013, 0.2487), abs=0.003)  # Exact, for 1 of 20.
    assert "the 20 groups count for as much as 3.6 of equal size" in report.caveats[0]
    [section] = [one for one in report_page(report).sections if one.title == "exact, with each group counting once"]
    assert [row[:3] for row in section.rows] == [["old", "20", "5.0%"], ["new", "20", "100.0%"]]
    ungrouped = evaluate(data, candidates, "exact")
    assert (ungrouped.by_group, ungrouped.caveats) == (None, [])


def test_an_eval_cut_short_allows_for_the_large_groups_that_it_did_not_reach():
    def lowest(large):
        data = [{"input": n, "target": "a", "old": "a", "document": n} for n in range(20)]
        data += [{"input": -n, "target": "a", "old": None, "document": "long"} for n in range(1, large + 1)]
        return evaluate(data, Outputs("old"), "exact", group="document").candidates[0].scores["exact"].ci[0]

    assert lowest(20) < 0.5 < lowest(1) == lowest(0)


def test_equal_unbounded_scores_have_no_interval_for_their_difference_and_say_so():
    report = evaluate(rows(9), {"a": Outputs("topic"), "b": Outputs("topic")}, lambda output, target, row: len(output))
    assert report.comparisons[0].ci is None and "one on which the candidates differ" in repr(report)


@pytest.mark.parametrize(
    ("judged", "opening"),
    [
        ("", "Corrected by labels, new is better than old on contains by 100.0 points"),
        ("old", "Corrected by labels, new is better than old on contains by 100.0 points"),
        ("new", "new is better than old on contains by 100.0 points"),
    ],
)
def test_labels_that_overrule_the_scorer_give_the_verdict(judged, opening):
    data = [{"id": n, "input": n, "target": judged or "neither", "old": "old", "new": "new"} for n in range(30)]
    labels = [{"sample_id": n, "candidate": one, "label": one == "new"} for n in range(20) for one in ("old", "new")]
    verdict = evaluate(data, [Outputs("old"), Outputs("new")], "contains", id="id", labels=labels).verdict
    assert verdict.startswith(opening) and "more rows" not in verdict


def test_the_gate_says_what_it_checks_against():
    with pytest.raises(UsageError, match="a file that `assay eval export` wrote"):
        evaluate(rows(3), Outputs("topic"), "exact").check(rows(3))


def test_a_function_is_a_candidate():
    def shout(text):
        return text.upper()

    async def later(text):
        return "A"

    report = evaluate([{"input": "a", "target": "A", "old": "a"}], [Outputs("old"), shout, later], "exact")
    assert [(row["candidate"], row["exact"]) for row in report.rows] == [("old", 0), ("shout", 1), ("later", 1)]


def test_functions_typed_in_a_notebook_are_told_apart_by_their_code(monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", ModuleType("notebook"))
    for method, output in (("upper", "AB"), ("title", "Ab")):
        function = eval(f"lambda text: text.{method}()", {"__name__": "notebook"})
        assert evaluate([Sample("ab", "AB")], function, "exact").rows[0]["output"] == output


def test_what_a_scorer_may_return_and_what_happens_when_it_raises():
    returned = [True, 0.25, Score(0.5, "half"), Score.unreadable("no answer"), float("nan"), None, "1"]

    def mine(output, target, row):
        return returned[int(output)]

    report = evaluate([{"input": str(n), "said": str(n)} for n in range(8)], Outputs("said"), mine)
    assert [(row["status"], row["mine"]) for row in report.rows] == [
        *[("scored", value) for value in (1, 0.25, 0.5)],
        ("unreadable", 0),
        *[("unmeasured", None)] * 4,
    ]
    assert report.rows[7]["output"] == "7" and "IndexError" in report.rows[7]["mine_reason"]


def test_an_unreadable_answer_is_never_the_best_on_a_negative_scale():
    def closeness(output, target, row):
        return -abs(int(output)) if output else Score.unreadable("empty")

    report = evaluate([{"input": said or "?", "said": said} for said in ("1", "5", "")], Outputs("said"), closeness)
    assert [row["closeness"] for row in report.rows] == [-1, -5, -5]


def test_rows_that_a_scorer_raises_on_qualify_the_verdict_and_fail_the_check():
    def parsed(output, target, row):
        return json.loads(output)

    def run(**candidates):
        data = [{"input": f"Q{n}"} | {name: say(n) for name, say in candidates.items()} for n in range(200)]
        return evaluate(data, [Outputs(name) for name in candidates], parsed)

    report = run(old=lambda n: str(int(n >= 40)), new=lambda n: "{" if n >= 150 else "1")
    assert "new is better" in report.verdict and "50 rows that could not be measured could reverse" in report.verdict
    run(new=lambda n: "1").export("before.json")
    with pytest.raises(AssertionError, match="The scorer raised"):
        run(new=lambda n: "1" if n else "{").check("before.json")


def test_a_scorer_in_a_file_may_print_and_raise(project):
    write_rows(project, [{"input": f"Q{n}", "said": "x" * n} for n in range(3)])
    project.write("mine.py", "def brief(output, target, row):\n    print('noise')\n    return 1 / len(output)\n")
    found = project.json("eval run quiz.jsonl --outputs said --score mine.py:brief", code=1)
    assert [scores(found, "brief")[0][key] for key in ("n", "mean", "unmeasured")] == [2, 0.75, 1]
    assert "ZeroDivisionError: division by zero (mine.py, line 3)" in found["caveats"][0]
    assert len(json.loads(project.assay("eval export quiz").out)) == 3
    assert "Did you mean 'brief'?" in project.json("eval run quiz --score mine.py:breif", code=2)["error"]


def test_a_judge_of_ones_own_is_a_workflow():
    model = FunctionModel(lambda request: request.text)

    class Echoed(Judge):
        name, workflow = "echoed", Ask(model=model)

        def score(self, result):
            return Question(result.output, int)

    data = [{"input": said, "said": said} for said in ("1", "0", "perhaps")]
    for _ in range(2):
        assert [row["echoed"] for row in evaluate(data, Outputs("said"), Echoed()).rows] == [1, 0, None]
    assert len(model.requests) == 3


def test_rows_can_be_read_after_the_lab_has_closed():
    with Lab() as lab:
        report = evaluate(rows(1), two_prompts()[0], "number", lab=lab)
    assert report.rows[0]["output"] == "It is 1000."


@pytest.mark.slow
def test_less_cost_and_latency_are_better():
    async def slowly(request):
        await asyncio.sleep(0.5)
        return "word " * 100

    models = [FunctionModel(slowly, "slow", price=(1, 5)), FunctionModel(lambda request: "word", "quick", price=(1, 5))]
    report = evaluate(rows(40), models, [Cost(), Latency()], concurrency=80)
    assert [(one.difference < 0, one.verdict, len(one.gained)) for one in report.comparisons[:1]] == [
        (True, "better", 40)
    ]
    assert report.rows[0]["cost"] == report.rows[0]["cost_usd"] and report.rows[0]["latency"] >= 0.5


@pytest.mark.parametrize(
    ("target", "in_order", "value"),
    [
        (["find", "book"], True, 1),
        (["book", "find"], True, 0),
        (["book", "find"], False, 1),
        (["find"], True, 0),
        ([], True, 0),
        ('[{"name": "find", "arguments": {"city": "Oslo"}}, "book"]', True, 1),
        ([{"name": "find", "arguments": {"city": "Rome"}}, "book"], True, 0),
    ],
)
def test_tool_calls(target, in_order, value):
    calls = [ToolCall("1", "find", '{"city": "Oslo", "days": [1]}'), ToolCall("2", "book", "{}")]
    tools = [Tool(name, name, {"type": "object"}) for name in ("find", "book")]
    agent = Ask(model=FunctionModel(lambda request: Answer(tool_calls=calls)), tools=tools)
    assert evaluate([Sample("Go", target)], agent, ToolCalls(in_order=in_order)).rows[0]["tool_calls"] == value


@pytest.mark.parametrize(("called", "wanted"), [("é", "e\u0301"), ("e\u0301", "é")])
def test_a_tools_argument_matches_however_its_accent_was_saved(called, wanted):
    model = FunctionModel(lambda request: Answer(tool_calls=[ToolCall("1", "find", f'{{"city": "{called}"}}')]))
    agent = Ask(model=model, tools=[Tool("find", "find", {"type": "object"})])
    sample = Sample("Go", [{"name": "find", "arguments": {"city": wanted}}])
    assert evaluate([sample], agent, ToolCalls()).rows[0]["tool_calls"] == 1


def test_a_scorer_that_exits_leaves_its_row_unmeasured():
    def runs(output, target, row):
        exec(output)
        return True

    report = evaluate([{"code": "pass"}, {"code": "raise SystemExit(0)"}], Outputs("code"), runs)
    assert [row["status"] for row in report.rows] == ["scored", "unmeasured"]


def test_a_field_to_slice_by_is_checked_before_any_spend():
    sent = []
    with pytest.raises(UsageError, match="Did you mean 'topic'"):
        evaluate(rows(3), FunctionModel(lambda request: sent.append(request) or "1"), "number", by="topc")
    assert sent == []


def test_a_report_is_not_exported_over_its_data(project):
    write_rows(project, rows(3))
    with pytest.raises(UsageError, match="is the eval's data"):
        evaluate("quiz.jsonl", Outputs("topic"), "exact").export("quiz.jsonl")


def test_the_report_says_when_no_field_is_the_target():
    def same(output, target, row):
        return output == target

    data = [{"input": "a", "answer": "a"}]
    assert "name it with --target" in evaluate(data, str.lower, same).caveats[0]
    assert evaluate(data, str.lower, same, target="answer").caveats == []
    assert evaluate([{"input": "a"}], str.lower, same).caveats == []


def test_an_unreadable_answer_is_the_worst_of_a_share_where_lower_is_better():
    class Toxic(Scorer):
        name, lower_is_better = "toxic", True

        def score(self, result):
            return Score(0) if result.output else Score.unreadable("it is empty")

    data = [{"input": number, "said": said} for number, said in enumerate(["kind", "kind", "kind", ""])]
    assert evaluate(data, Outputs("said"), Toxic()).candidates[0].scores["toxic"].mean == 0.25


def test_a_scorer_named_after_a_column_does_not_replace_it():
    def input(output, target, row):
        return 1

    [row] = evaluate([{"input": "Q", "said": "A"}], Outputs("said"), input).rows
    assert (row["input"], row["input_score"]) == ("Q", 1)
