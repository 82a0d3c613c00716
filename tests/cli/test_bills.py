"""The last line of every command that spends."""

import re

import pytest

from support.researcher import researcher
from support.server import Say

ONE_REPLY = 0.00035  # 100 tokens in and 50 out, at lab/small's price.
WRITE = "versus complete --model lab/small"
BILL = re.compile(
    r"Sent \d+ requests?; paid \$[\d.]+\. Saved \$[\d.]+ by reuse, \$0\.00 by caching, \$0\.00 by batching\.$"
)


def last_line(project, command, code=0):
    """With `--json`, all that is said to people goes to one stream, in order."""
    result = project.assay(command, "--json")
    assert result.code == code, result.text
    assert result.json["saved_usd"].keys() == {"reuse", "caching", "batching"}
    return result.err.splitlines()[-1]


@pytest.mark.parametrize(
    "command",
    [
        "versus complete --model lab/small --replicates 2",
        "versus judge --model lab/small",
        "versus run essays --model lab/small",
        "versus fan-out variants.yaml --workflow draft_and_edit --model lab/small",
        "versus calibrate --pairs pairs.jsonl --model lab/small",
        "fork fire {exchange}",
        "fork continue {exchange} --reply <continuation>Mine.</continuation>",
        "resume {run}",
        "research orchestrate {question} --model lab/small --budget 4",
        "research dispatch assess {question} --model lab/small",
        "iterate --reuse --model lab/small",
    ],
)
@pytest.mark.parametrize("cap", ["", "--max-cost 0.000001"])
@pytest.mark.slow
def test_it_is_the_bill_even_when_the_cap_stops_the_command(project, server, command, cap):
    server.script = researcher
    project.add_essays()
    project.write("variants.yaml", "variants:\n  - name: short\n    budget: 2\n")
    project.write("pairs.jsonl", '{"input": "Start.", "output_1": "One.", "output_2": "Two.", "gold": "1"}\n')
    [run] = project.json(WRITE)["runs"]
    names = {"run": run["id"], "exchange": project.json("trace", run["id"])["exchanges"][0]["id"]}
    names["question"] = project.json("research ask", "Why?")["id"]
    result = project.assay(f"{command.format(**names)} {cap} --json")
    assert result.code == (3 if cap and not command.startswith(("resume", "fork continue")) else 0), result.text
    assert BILL.search(result.err.splitlines()[-1]), result.err
    assert result.json["saved_usd"].keys() == {"reuse", "caching", "batching"}


def test_reuse_counts_skipped_runs_shared_steps_and_replayed_ones_once_each(project, server):
    project.add_essays()
    edit = f"{WRITE} --orch draft_and_edit --budget"

    def replies(command, code=0):
        said = project.json(command, code=code)
        return round(said["cost_usd"] / ONE_REPLY, 6), round(said["saved_usd"]["reuse"] / ONE_REPLY, 6)

    assert replies(f"{edit} 2") == (4, 0)
    assert replies(f"{edit} 2") == (0, 4)
    assert replies(f"{edit} 3 --max-cost 0.001", code=3) == (0, 4)
    assert replies(f"{edit} 3") == (3, 4)


def test_samples_drawn_earlier_are_reuse(project):
    project.add_essays()
    exchange = project.json("trace", project.json(WRITE)["runs"][0]["id"])["exchanges"][0]["id"]
    project.json("fork fire", exchange, "--samples", 2)
    assert project.json("fork fire", exchange, "--samples", 3)["saved_usd"]["reuse"] == 2 * ONE_REPLY


def test_a_saving_at_an_unknown_price_is_unknown(project, server):
    project.add_essays()
    server.play(Say("<continuation>" + "word " * 30 + "</continuation>", cached=50))
    command = "versus complete --model lab/unpriced"
    assert project.json(command)["saved_usd"] == {"reuse": 0, "caching": None, "batching": 0}
    assert project.json(command)["saved_usd"] == {"reuse": None, "caching": 0, "batching": 0}
    assert "Saved an unknown amount by reuse" in last_line(project, command)


def test_an_estimate_goes_by_runs_that_were_made_before_their_model_had_a_price(project, server):
    server.script = lambda request: "yes"
    project.write("rows.csv", "input,target\nWhy?,yes\nHow?,no\n")
    project.json("eval run rows.csv --model lab/late --score exact")
    project.configure('[models."lab/late"]\nprice = { input = 2.0, output = 10.0 }')
    again = project.json("eval run rows --fresh")
    assert again["estimate_usd"] == pytest.approx(again["cost_usd"]) and again["cost_usd"] > 0


def test_a_price_that_is_given_later_prices_the_earlier_replies_but_not_what_was_paid(project, server):
    project.write("rows.csv", "input,target\nWhy?,yes\nHow?,no\n")
    project.add_essays()
    project.json("versus complete --model lab/late")
    first = project.json("eval run rows.csv --model lab/late --model lab/small --score exact --score cost")
    assert first["candidates"][0]["cost_usd"] is None
    assert project.json("versus export texts")[-1]["full_cost_usd"] is None

    project.configure('[models."lab/late"]\nprice = { input = 2.0, output = 10.0 }')
    again = project.json("eval run rows")
    late, small = again["candidates"]
    assert late["cost_usd"] == pytest.approx(2 * small["cost_usd"]) and small["cost_usd"] > 0
    assert late["scores"]["cost"]["mean"] == pytest.approx(late["cost_per_run_usd"])
    assert (again["requests"], again["saved_usd"]["reuse"]) == (0, pytest.approx(3 * small["cost_usd"]))
    assert project.json("versus export texts")[-1]["full_cost_usd"] > 0
    trace = project.json("trace", next(run["id"] for run in first["runs"] if run["source_id"] == "lab/late"))
    assert trace["cost_usd"] is None and trace["full_cost_usd"] > 0

    project.write("assay.toml", (project.root / "assay.toml").read_text().replace("/v1", "/v2"))
    assert project.json("trace", trace["id"])["full_cost_usd"] is None
