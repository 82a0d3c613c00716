"""Ratings, comparisons and diagnostics in reports, and judging until settled."""

import base64
import math
import re

import lxml.html
import pytest

from support.server import Say, prose

JUDGE = "versus judge --model lab/small"
MERIT = {"opus": 3, "sonnet": 2, "ORIGINAL": 1, "haiku": 0}
WORDS = {"opus": 20, "sonnet": 40, "haiku": 35}


def sides(request):
    texts = request.text.split("Continuation A")[1].split("Continuation B")
    return [next(name for name in MERIT if name in text) for text in texts]


def playing(judge):
    def script(request):
        if request.role == "judge":
            a, b = (judge(request, side) for side in sides(request))
            return (
                "Approximately indifferent between A and B" if a == b else f"{'A' if a > b else 'B'} slightly preferred"
            )
        name = request.body["model"].split("-")[1]
        return Say(f"<continuation>{prose(name, WORDS[name])}</continuation>")

    return script


@pytest.fixture
def three_writers(project, server):
    project.add_essays(12)
    server.script = playing(lambda request, side: MERIT[side])
    project.json("versus complete --model opus --model sonnet --model haiku")


def short(rows, *keys):
    return [
        (row["source_id"].split("-")[1] if "-" in row["source_id"] else row["source_id"], *(row[k] for k in keys))
        for row in rows
    ]


def test_ratings_rank_everyone_on_one_scale_with_the_pareto_front(project, three_writers):
    project.json(JUDGE)
    ratings = project.json("versus report")["ratings"]
    assert short(ratings, "anchor", "on_pareto_front") == [
        ("opus", "human", True),
        ("sonnet", "human", True),
        ("human", "human", None),
        ("haiku", "human", True),
    ]
    assert all(
        math.isfinite(row["ci"][0]) and row["ci"][0] < row["rating"] < row["ci"][1] for row in ratings if row["rating"]
    )


def test_the_verdict_on_head_to_head_pairs_is_about_the_side_that_leads(project, server):
    project.add_essays(2)
    server.script = playing(lambda request, side: MERIT[side])
    project.json("versus complete --model haiku --model opus")
    project.json(f"{JUDGE} --contestants haiku,opus")
    shown = " ".join(" ".join(project.on_screen("versus report")).split())
    [row] = project.json("versus report")["head_to_head"]
    assert (row["source_id"], row["win_rate"]) == ("claude-haiku-5-5", 0)
    interval = f"95% interval {1 - row['ci'][1]:.0%} to 100%"
    assert f"claude-opus-5-6 wins 100% against claude-haiku-5-5 on general_quality ({interval}" in shown


@pytest.mark.slow
def test_a_dearer_and_worse_contestant_is_off_the_front(project, server, three_writers):
    server.script = playing(lambda request, side: -MERIT[side])
    project.json(f"{JUDGE} --vs-human")
    assert [row["source_id"] for row in project.json("versus report")["ratings"] if row["on_pareto_front"]] == [
        "claude-haiku-5-5"
    ]


@pytest.mark.slow
def test_a_disconnected_graph_says_so(project, three_writers):
    project.json(f"{JUDGE} --contestants opus,sonnet")
    project.json(f"{JUDGE} --contestants haiku,human")
    assert {row["anchor"] for row in project.json("versus report")["ratings"]} == {"human", "claude-opus-5-6"}
    assert "do not compare" in project.assay("versus report").out


@pytest.mark.slow
def test_differences_from_a_baseline_are_paired_and_corrected(project, server, three_writers):
    server.script = playing(
        lambda request, side: 0 if side == "sonnet" and re.search(r"Title [12]\n", request.text) else MERIT[side]
    )
    project.json(f"{JUDGE} --vs-human")
    haiku, sonnet = project.json("versus report --baseline opus")["vs_baseline"]
    assert (haiku["difference"], haiku["winner"], haiku["basis"], haiku["n_comparisons"]) == (
        -1,
        "claude-opus-5-6",
        "original",
        2,
    )
    assert (sonnet["difference"], sonnet["winner"], sonnet["more_essays_needed"] > 12) == (
        pytest.approx(-2 / 12),
        None,
        True,
    )
    assert sonnet["more_essays_for"] > 2 / 12
    assert f"for a difference of {sonnet['more_essays_for']:.0%}" in project.assay("versus report --baseline opus").out

    project.json(f"{JUDGE} --contestants opus,sonnet")
    both = short(project.json("versus report --baseline opus")["vs_baseline"], "basis", "winner", "n_comparisons")[1:]
    assert both == [("sonnet", "original", None, 3), ("sonnet", "head_to_head", "claude-opus-5-6", 3)]


@pytest.mark.slow
def test_diagnostics_find_length_bias_self_preference_and_disagreement(project, server, three_writers):
    def judge(request, side):
        return side != "ORIGINAL" if "claude" in request.body["model"] else WORDS.get(side, 30)

    server.script = playing(judge)
    project.add_essays(14)
    project.json("versus complete --model opus --model sonnet --model haiku")
    project.json(f"{JUDGE} --model opus --vs-human")
    report = project.json("versus report")
    partial, wordy = report["judges"]
    assert [one["chose_longer"]["value"] for one in (partial, wordy)] == pytest.approx([2 / 3, 1])
    assert (partial["own_family_excess"]["value"], wordy["own_family_excess"]) == (pytest.approx(1 / 3), None)
    assert partial["own_family_excess"]["ci"][0] > 0
    assert (partial["chose_first"]["value"], partial["chose_first"]["n_essays"]) == (0.5, 14)
    [agreement] = report["agreement"]
    assert (agreement["agreement"]["value"], agreement["kappa"], agreement["n_pairs"]) == (pytest.approx(2 / 3), 0, 42)


def test_until_settled_stops_a_clear_comparison_early_and_an_unclear_one_never(project, server, three_writers):
    command = f"{JUDGE} --until-settled --contestants opus --vs-human"
    assert project.json(f"{command} --dry-run")["planned"] == 12
    assert project.json(f"{command} --limit 3")["done"] == 3
    result = project.json(command)
    assert short(result["comparisons"], "winner", "n_essays", "n_essays_left") == [("opus", "claude-opus-5-6", 7, 5)]
    assert (result["done"], project.json(command)["requests"]) == (4, 0)
    assert short(project.json("versus report")["vs_human"], "sequential_winner")[1] == ("opus", "claude-opus-5-6")

    server.script = playing(lambda request, side: MERIT[side] if "haiku" in sides(request) else 0)
    result = project.json(f"{JUDGE} --until-settled --vs-human")
    assert short(result["comparisons"], "winner", "n_essays") == [
        ("haiku", "human", 9),
        ("opus", None, 12),
        ("sonnet", None, 12),
    ]


def test_until_settled_counts_a_judge_that_is_named_twice_once(project):
    project.add_essays()
    project.json("versus complete --model opus")
    [comparison] = project.json(f"{JUDGE} --model lab/small --until-settled --dry-run")["comparisons"]
    assert comparison["alpha"] == 0.05


@pytest.mark.slow
def test_until_settled_passes_over_pairs_that_get_no_verdict(project, server, three_writers):
    server.play("I cannot tell.")
    result = project.json(f"{JUDGE} --until-settled --contestants opus,human", code=1)
    assert (result["failed"], result["comparisons"][0]["win_rate"]) == (12, None)


@pytest.mark.slow
def test_the_report_as_markdown_and_as_one_html_file(project, server, three_writers):
    hostile = "<script>$x$|*a*"
    project.write(f"rubrics/{hostile}.md", "Which?")
    project.json(f"{JUDGE} --dimension", hostile)
    for name in ("report.md", "report.html", "again.html"):
        project.json(f"versus report --baseline opus --output {name}")
    markdown = (project.root / "report.md").read_text(encoding="utf-8")
    assert "| claude-opus-5-6 | human | 100% | 74% to 100% | 12 of 12 |" in markdown
    assert r"\<script\>\$x\$\|\*a\*" in markdown

    html = (project.root / "report.html").read_bytes()
    page = lxml.html.fromstring(html)
    assert (page.xpath("//script|//link"), hostile in page.text_content()) == ([], True)
    charts = [base64.b64decode(src.removeprefix("data:image/svg+xml;base64,")) for src in page.xpath("//@src")]
    assert (len(charts), all(b"<svg" in chart for chart in charts)) == (4, True)
    assert html == (project.root / "again.html").read_bytes()
    assert "must end in .md or .html" in project.json("versus report --output report.pdf", code=2)["error"]
