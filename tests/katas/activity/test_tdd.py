"""The TDD outcomes of stories that are told a word an event.

`T2` is an edit that adds two tests, `T?` one whose text is unknown, `P` an edit of production code, `N` a new
production file, and `3/1` a run in which three tests pass and one fails. Events are ten seconds apart.
"""

import pytest

from assay.katas.activity.events import End, FileEdit, Subagent, SuiteRun
from assay.katas.activity.tdd import measure_events
from assay.katas.study.glossary import OUTCOMES

RUNS = {"unloaded": "fail", "empty": "empty", "unknown": "unknown"}


def event(word):
    if word in RUNS:
        return SuiteRun(verdict=RUNS[word])
    if "/" in word:
        passed, failed = map(int, word.split("/"))
        return SuiteRun(verdict="fail" if failed else "pass", passed=passed, failed=failed)
    if word in {"P", "N"}:
        return FileEdit(path=f"src/{word}.ts", role="production", created=word == "N")
    if word.startswith("T"):
        return FileEdit(path="src/a.spec.ts", role="test", tests_added=None if word == "T?" else int(word[1:]))
    return Subagent(name=word, seen=False)


def outcomes(story):
    sections = measure_events([*(event(word).timed(10 * n) for n, word in enumerate(story.split())), End()])
    return sections["tdd"] | sections["summary_metrics"]


def test_strict_tdd_scores_one():
    assert outcomes("T1 0/1 P 1/0 P 1/0 T1 1/1 P 1/1 P 2/0 2/0") == {
        "cycles_total": 2,
        "skip_events": 0,
        "red_batch_max": 1,
        "chain_deviations": 0,
        "test_first_rate": 1,
        **dict.fromkeys(["tdd_discipline", *(f"tdd_discipline_{p}" for p in ("test_first", "step", "closure"))], 1),
        "cycle_count": 2,
        "refactorings_applied": 1,
        "tests_passed_immediately": 0,
        "avg_cycle_seconds": 55,
        "avg_red_seconds": 15,
        "avg_green_seconds": 30,
        "avg_refactor_seconds": 20,
        "predictions_correct": None,
        "predictions_total": None,
        "subagent_token_total": None,
    }


def test_the_score_is_the_geometric_mean_of_its_parts():
    found = outcomes("T1 0/1 P 1/0 T4 5/0")
    parts = [found[f"tdd_discipline_{part}"] for part in ("test_first", "step", "closure")]
    assert (parts, found["tdd_discipline"], found["test_first_rate"]) == ([0.2, 0.625, 0.5], 0.3969, 0.5)
    assert (found["skip_events"], found["tests_passed_immediately"]) == (1, 4)
    assert set(found) <= {outcome.name for outcome in OUTCOMES}


@pytest.mark.parametrize(
    ("story", "cycles", "test_first", "skips", "batch", "deviations", "refactorings"),
    [
        pytest.param("T0 P empty T1 0/1 P 1/0", 1, 1, 0, 1, 0, 0, id="a test list and a stub"),
        pytest.param("T0 unloaded P empty T1 0/1 P 1/0", 1, 1, 0, 1, 0, 0, id="a test list that does not load"),
        pytest.param("T1 empty unloaded P 0/1 P 1/0", 1, 1, 0, 1, 0, 0, id="red in two steps"),
        pytest.param("T8 unloaded P 8/0", 1, 1, 0, 8, 0, 0, id="all tests first"),
        pytest.param("P T8 8/0", 1, 0, 0, 8, 1, 0, id="tests after"),
        pytest.param("T8 P 7/1 P 8/0", 1, 0, 0, 8, 1, 0, id="a bug is not a red"),
        pytest.param("T8 P", 1, 0, 0, 8, 1, 0, id="never run"),
        pytest.param("P P", 1, 0, 0, None, 1, 0, id="no tests"),
        pytest.param("T1 0/1 P 1/0 T0 0/1 P 1/0", 2, 1, 0, 1, 0, 0, id="a stricter assertion"),
        pytest.param("T1 P 0/1 T0 1/0", 1, 1, 0, 1, 0, 0, id="a stub, then a corrected test"),
        pytest.param("T1 0/1 P 1/0 T1 1/1 T0 2/0", 2, 1, 0, 1, 1, 0, id="green by changing the test"),
        pytest.param("T1 0/1 T1 0/2 P 2/0", 2, 1, 0, 1, 1, 0, id="a second test while red"),
        pytest.param("T1 0/1 T1 1/1 P 2/0", 2, 0.5, 1, 1, 2, 0, id="a passing test while red"),
        pytest.param("T1 0/1 P 0/1", 1, 1, 0, 1, 1, 0, id="left red"),
        pytest.param("T1 0/1 P 1/0 P 0/1 P 1/0", 1, 1, 0, 1, 1, 1, id="a refactoring that breaks"),
        pytest.param("T1 0/1 P 1/0 P", 1, 1, 0, 1, 1, 0, id="a last edit that is not tested"),
        pytest.param("T1 0/1 P 1/0 T0 1/0", 1, 1, 0, 1, 0, 0, id="tidying tests"),
        pytest.param("T1 0/1 P 1/0 N P 1/0", 1, 1, 0, 1, 0, 1, id="extracting a file"),
        pytest.param("T1 0/1 P 1/0 N 1/0", 2, 0.5, 0, 1, 1, 0, id="a new file without a test"),
        pytest.param("T? 0/2 P 2/0 T? 5/0", 2, 0.5, 1, 3, 1, 0, id="counted by the runner"),
        pytest.param("T1 0/1 P 1/0 refactor explore", 1, 1, 0, 1, 0, 1, id="subagents out of sight"),
    ],
)
def test_story(story, cycles, test_first, skips, batch, deviations, refactorings):
    names = "cycles_total test_first_rate skip_events red_batch_max chain_deviations refactorings_applied"
    found = outcomes(story)
    assert [found[name] for name in names.split()] == [cycles, test_first, skips, batch, deviations, refactorings]


@pytest.mark.parametrize("story", ["", "1/0", "T1 unknown P unknown P 1/0", "T1 0/1 green 1/0"])
def test_what_cannot_be_seen_is_null(story):
    assert set(outcomes(story).values()) == {None}
