"""`eval export` and `eval check`."""

import json
from xml.etree import ElementTree

import PIL.Image
import pytest

from assay import Outputs, evaluate

from support.quiz import PLAIN, write_quiz, write_rows
from support.server import error

CHECK = "eval check quiz --against before.json"


def answers(project, wrong, *, count=200, column="said", **more):
    records = [
        {"n": n, "input": f"Q{n}", "target": "1", column: "0" if n in wrong else "1"} | more for n in range(count)
    ]
    write_rows(project, records)
    project.json(f"eval run quiz.jsonl --id n --outputs {column} --score exact")


@pytest.fixture
def before(project):
    answers(project, range(40))
    project.json("eval export quiz --output before.json")


def test_a_real_drop_fails_and_is_written_for_ci(project, before):
    answers(project, range(70))
    found = project.json(CHECK, "--markdown", "check.md", "--junit", "check.xml", code=4)
    assert sorted(map(int, found["flipped"])) == list(range(40, 70))
    assert [found["comparisons"][0][key] for key in ("difference", "verdict", "n")] == [-0.15, "worse", 200]
    assert "from 80.0% to 65.0%" in (project.root / "check.md").read_text()
    suite = ElementTree.parse(project.root / "check.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "Regression" in suite.find("testcase/failure").get("message")
    assert project.json(CHECK, "--margin", "0.2")["failed"] is False
    with pytest.raises(AssertionError, match=r"Regression: said on exact went from 80\.0% to 65\.0%"):
        evaluate("quiz").check("before.json")


def test_noise_passes_and_says_what_could_have_been_missed(project, before):
    answers(project, range(10, 53))
    found = project.json(CHECK)
    assert len(found["flipped"]) == 23 and 0.03 < found["comparisons"][0]["detectable"] < 0.15
    assert "could have gone unseen" in found["verdict"]
    assert not evaluate("quiz").check("before.json").failed


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_any_export_serves(project, suffix):
    answers(project, range(40))
    project.json(f"eval export quiz --output before.{suffix}")
    answers(project, range(70))
    assert project.json(f"eval check quiz --against before.{suffix}", code=4)["comparisons"][0]["difference"] == -0.15


def test_the_one_candidate_may_change_its_name_and_rows_may_gain_a_column(project, before):
    answers(project, range(70), column="newer", topic="sums")
    assert project.json(CHECK, code=4)["comparisons"][0]["baseline"] == "said"


def test_a_candidate_that_the_export_lacks_does_not_pass(project, before):
    answers(project, range(40), other="0", third="0")
    project.json("eval run quiz --outputs said --outputs other")
    assert "Cannot check other on exact: it is not in the export" in project.json(CHECK, code=1)["verdict"]
    project.json("eval run quiz --outputs third --outputs other")
    assert "are not this eval's" in project.json(CHECK, code=2)["error"]


def test_edited_rows_are_left_out(project, before):
    answers(project, range(40), target="2")
    assert "No row of said is in the export" in project.json(CHECK, code=2)["error"]


def test_an_outage_or_a_run_not_made_does_not_pass(project, server):
    write_quiz(project, server, count=8)
    project.json(PLAIN, "--prompt", "careful.md")
    project.json("eval export quiz --output before.json")
    project.write("careful.md", "Be quick. {{ input }}")
    assert "Cannot check" in project.json(CHECK, code=1)["verdict"]
    server.play(error(400))
    project.json("eval run quiz", code=1)
    assert project.json(CHECK, code=1)["comparisons"][0]["missing"] == 8


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--against quiz.jsonl", "quiz.jsonl, line 1: Unknown field 'sample_id'"),
        ("--against none.json", "none.json"),
        ("--against before.json --margin 5", "2 points is 0.02"),
    ],
)
def test_bad_input(project, before, flags, said):
    assert said in project.json(f"eval check quiz {flags}", code=2)["error"]


def test_an_export_holds_any_text_and_is_what_its_name_says(project):
    said = "a\ud800\0\u2028\x1b[31m"
    write_rows(project, [{"input": "Q", "target": "1", "said": said}], "sums (1).jsonl")
    project.json("eval run --outputs said --score exact", "sums (1).jsonl")
    project.json("eval export --output rows.jsonl", "sums (1)")
    assert json.loads((project.root / "rows.jsonl").read_text())["output"] == said
    assert "should end in .json" in project.json("eval export --output rows.xlsx", "sums (1)", code=2)["error"]


def test_a_csv_export_keeps_formulas_as_text(project):
    write_rows(project, [{"input": "Q", "target": "1", "said": "=HYPERLINK(1)"}])
    project.json("eval run quiz.jsonl --outputs said --score exact")
    assert ",'=HYPERLINK(1)," in project.assay("eval export quiz --format csv").out


def test_an_export_that_a_spreadsheet_saved_with_decimal_commas_serves_as_gate_and_as_labels(project):
    write_rows(project, [{"id": id, "input": id, "target": "x y", "said": "x z"} for id in ("-1", "@two")])
    project.json("eval run quiz.jsonl --id id --outputs said --score f1")
    saved = project.assay("eval export quiz --format csv").out.replace(",", ";").replace("0.5", "0,5")
    project.write("before.csv", saved)
    project.write("labels.csv", saved.replace("scores.f1", "label"))
    [change] = project.json("eval check quiz --against before.csv")["comparisons"]
    [candidate] = project.json("eval report quiz --labels labels.csv")["candidates"]
    assert ("'-1" in saved, "0,5" in saved, change["n"], change["difference"]) == (True, True, 2, 0)
    assert candidate["scores"]["f1"]["corrected"]["n_labelled"] == 2
    project.write("before.csv", saved.replace("0,5", "1,234"))
    assert "'1,234' is not a number" in project.assay("eval check quiz --against before.csv").err


def checked(project, then, now, **fields):
    """The comparison of the rows `now` with an export of the rows `then`, and its caveats."""
    evaluate(then, Outputs("said"), "exact", **fields).export(project.root / "before.json")
    found = evaluate(now, Outputs("said"), "exact", **fields).check(project.root / "before.json")
    return found.comparisons[0], found.caveats


@pytest.mark.parametrize("shared", [{}, {"input": "What is it?"}], ids=["no input", "one input"])
def test_a_removed_rows_score_is_not_given_to_another_with_the_same_target(project, shared):
    kept = {"passage": "one", "target": "1", "said": "1"} | shared
    other = {"input": "Q", "target": "2", "said": "2"}
    change, caveats = checked(project, [kept, kept | {"passage": "two", "said": "0"}, other], [kept, other])
    assert (change.earlier_mean, change.difference) == (1, 0)
    assert "edited or removed" in caveats[0]


def test_an_edited_row_with_no_input_is_not_known_by_its_target_alone(project):
    rows = [{"passage": f"P{n}", "target": str(n), "said": str(n)} for n in range(3)]
    change, caveats = checked(project, rows, [*rows[:2], rows[2] | {"passage": "another", "said": "0"}])
    assert (change.n, change.difference, caveats) == (2, 0, ["Left out: 1 row edited or removed since the export."])


def test_rows_whose_ids_have_changed_are_found_by_their_input_and_target(project):
    then, now = ([{"n": start + n, "input": f"Q{n}", "target": "1", "said": "1"} for n in range(3)] for start in (1, 2))
    change, caveats = checked(project, then, now, id="n")
    assert (change.n, caveats) == (3, [])


def test_pictures_are_the_same_rows_in_another_checkout(project):
    def rows_in(folder):
        (project.root / folder).mkdir()
        PIL.Image.new("RGB", (2, 2)).save(picture := project.root / folder / "one.png")
        return [{"input": str(picture), "target": "1", "said": "1"}]

    change, caveats = checked(project, rows_in("mine"), rows_in("ci"), images=["input"])
    assert (change.n, caveats) == (1, [])
