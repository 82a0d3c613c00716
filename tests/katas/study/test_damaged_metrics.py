"""A damaged metrics.json is named or its values count as unmeasured. It is never changed, and no figure is wrong."""

import json

import pytest


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: bytes(len(data)),
        lambda data: data + data,
        lambda data: b"<<<<<<< HEAD\n" + data,
        lambda data: b"[" + data + b"]",
        lambda data: b"[" * 100_000,
        lambda data: data.replace(b"9000", b"9" * 5000),
    ],
    ids=["empty", "cut short", "zeroed", "written twice", "merge conflict", "a list", "nested", "endless number"],
)
def test_one_that_cannot_be_read_is_named_and_left_as_it_is(katas, damage):
    katas.run(code_mass=100)
    path = katas.run(code_mass=9000) / "metrics.json"
    path.write_bytes(damaged := damage(path.read_bytes()))
    result = katas.json("aggregate")
    assert [warning for warning in result["warnings"] if "run-002/metrics.json" in warning]
    assert (result["cells"][0]["n"], result["cells"][0]["outcomes"]["code_mass"]["mean"]) == (1, 100)
    assert "run-002/metrics.json" in katas.assay("plan", "--dry-run").text
    assert "Not counted: 1 damaged run" in katas.project.assay("study status").text
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "many", [1], {"a": 1}, 10**400])
def test_a_value_that_is_no_number_is_unmeasured(katas, value):
    katas.run(code_mass=100)
    katas.run(code_mass=value, total_tokens=value, duration_seconds=value)
    figure = katas.figures("code_mass")[0]
    assert (figure["n"], figure["mean"]) == (1, 100)


@pytest.mark.parametrize("wrong", [None, "text", [1], 5])
def test_no_section_of_the_wrong_type_stops_the_study(katas, wrong):
    katas.run(code_mass=100)
    for key in ("final_metrics", "summary_metrics", "run_status", "ended_at", "assay", "analyze_status", "cli_model"):
        path = katas.run(code_mass=100) / "metrics.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {key: wrong}))
    assert katas.figures("code_mass")[0]["mean"] == 100
