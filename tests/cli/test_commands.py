import csv
import io
import json
import os
import re
import subprocess
import sys

import pytest

from assay.cli.app import root_command

from support.project import KEY, essay
from support.server import Say, error, essayist, prose

COMPLETE = "versus complete --model lab/small"
EXPENSIVE = '[models."lab/dear"]\nprice = { input = 30000, output = 30000 }'


@pytest.mark.parametrize("command", [[], ["versus", "run"]])
def test_help_imports_no_sdk_database_or_numeric_library(command):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "assay", *command, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}
    assert "typer" in imported
    heavy = {
        "anthropic",
        "openai",
        "httpx2",
        "aiohttp",
        "sqlalchemy",
        "alembic",
        "sqlite3",
        "psycopg",
        "numpy",
        "scipy",
    }
    assert imported & heavy == set()
    assert " assay.research" not in run.stderr and "assay.views.research" not in run.stderr


def test_the_whole_job_and_its_free_rerun(each_database, project, server):
    project.add_essays(2)
    command = "versus run essays --model lab/small --orch draft_and_edit --budget 2"
    assert project.json(f"{command} --dry-run")["planned"] == 4 + 6
    assert not server.requests
    out = project.assay(command).out
    assert len(server.requests) == 2 * (1 + 4 + 3 * 2)
    assert re.search(r"^\[plan\] 4 completions.*^\[run\] http://\S+/runs/\w{32}$.*^\[done 6/6\] ", out, re.M | re.S)
    assert all(part in out for part in ("paid $0.0077", "Against the original", "Head to head", "To try next"))
    again = project.json(command)
    assert (again["planned"], again["skipped"], again["cost_usd"], len(server.requests)) == (0, 10, 0, 22)


def test_one_cap_covers_writing_and_judging(project, server):
    project.add_essays(3)
    server.script = lambda request: Say(essayist(request), tokens=(5, 1999))
    assert project.json("versus run essays --model lab/small --max-cost 0.06", code=3)["cost_usd"] == pytest.approx(
        0.05
    )


def test_a_dry_run_sends_nothing_needs_no_key_and_learns_from_past_runs(project, server):
    project.add_essays(3)
    keys = (project.root / ".env").read_text()
    project.write(".env", "")
    plan = project.json(f"{COMPLETE} --dry-run")
    assert (plan["planned"], plan["estimate_usd"] > 0, project.json("runs")) == (3, True, [])
    assert "LAB_API_KEY is not set" in project.json(COMPLETE, code=2)["error"]
    project.write(".env", keys)
    assert project.json(f"{COMPLETE} --limit 1")["done"] == len(server.requests) == 1
    assert project.json(f"{COMPLETE} --dry-run")["estimate_usd"] == pytest.approx(2 * 0.00035)


def test_over_ten_dollars_with_no_terminal_it_stops(project, server):
    project.add_essays()
    project.configure(EXPENSIVE)
    assert "--yes or --max-cost" in project.json("versus complete --model lab/dear", code=3)["stopped_by"]
    assert not server.requests
    assert project.json("versus complete --model lab/dear --yes")["done"] == 1


@pytest.mark.parametrize(("answer", "code"), [("n", 3), ("y", 0)])
@pytest.mark.slow
def test_in_a_terminal_it_asks_first_and_shows_a_bar(project, server, answer, code):
    project.add_essays()
    project.configure(EXPENSIVE)
    exit_code, shown = project.in_a_terminal("versus complete --model lab/dear", typed=f"{answer}\n")
    assert (exit_code, len(server.requests), "Go ahead?" in shown) == (code, answer == "y", True)
    assert ("time left" in shown) == (answer == "y")


@pytest.mark.slow
def test_in_a_terminal_a_large_batch_shows_its_bar_and_each_error_once_but_a_pipe_gets_every_line(project, server):
    project.add_essays(2)
    server.script = lambda request: error(400) if "numbered 2" in request.text else Say(prose("text"))
    command = "versus complete --model lab/small --replicates 11"
    _, shown = project.in_a_terminal(command)
    assert ("time left" in shown, shown.count("[err ]"), "[done" in shown, "[run]" in shown) == (True, 1, False, False)
    assert (shown.count("More runs fail in the same way"), "11 failed" in shown) == (1, True)
    piped = project.assay(command.replace("lab/", "stream/")).out
    assert (piped.count("[done"), piped.count("[err ]")) == (11, 11)


def test_help_lists_every_command_whole_within_80_columns_and_starts_with_a_newcomers(project):
    lines = project.assay("--help").out.splitlines()
    listed = [line.split()[0] for line in lines[lines.index("Start here:") :] if line.startswith("  ")]
    assert listed[:2] == ["init", "eval"]
    assert sorted(listed) == sorted(root_command().commands)
    assert max(map(len, lines)) <= 80
    assert "..." not in project.assay("eval --help").out.partition("Commands:")[2]


def test_with_no_estimate_an_unattended_command_stops_at_ten_dollars(project, server):
    project.add_essays(3)
    project.configure('[models."lab/dear"]\nmax_tokens = 100\nprice = { input = 0, output = 40000 }')
    project.write(
        "flow.py",
        "from assay import *\nclass Flow(Workflow):\n model: Model\n async def execute(self, run, opening):\n"
        "  return await run.ask('ask', self.model, Prompt('{{ o }}'), o=opening)",
    )
    server.play(Say(prose("text"), tokens=(1, 100)))
    assert project.json("versus complete --model lab/dear --orch flow.py:Flow", code=3)["cost_usd"] == 8


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("versus complet", "Did you mean 'complete'"),
        (f"{COMPLETE} --bugdet 2", "--budget"),
        ("versus complete", "--model"),
        ("versus complete --model opus@efort=low", "Did you mean 'effort'"),
        (f"{COMPLETE} --orch draft_and_edti", "Did you mean 'draft_and_edit'"),
        (f"{COMPLETE} --orch draft_and_edit --workflow-arg n_critic=3", "Did you mean 'n_critics'"),
        (
            f"{COMPLETE} --orch draft_and_edit --workflow-arg n_critics=many",
            "n_critics: Input should be a valid integer",
        ),
        (f"{COMPLETE} --orch draft_and_edit --workflow-arg n_critics", "KEY=VALUE"),
        (f"{COMPLETE} --orch draft_and_edit --workflow-arg critic_prompt_path=no.md", "Cannot read no.md"),
        (f"{COMPLETE} --orch draft_and_edit --budget 2 --workflow-arg budget=3", "given twice"),
        (f"{COMPLETE} --orch two_phase --workspace verses", "Did you mean 'versus'"),
        (f"{COMPLETE} --orch blind", "does not continue essays"),
        (f"{COMPLETE} --orch missing.py:Flow", "no file missing.py"),
        (f"{COMPLETE} --budget 2", "--budget needs --orch"),
        (f"{COMPLETE} --workflow-arg n_critics=3", "needs --orch"),
        (f"{COMPLETE} --essay local__esay-1", "Did you mean 'local__essay-1'"),
        (f"{COMPLETE} --essay local__essay", "more than one essay"),
        (f"{COMPLETE} --prefix-label no_header", "Did you mean 'no_headers'"),
        (f"{COMPLETE} --max-cost inf", "number of dollars"),
        ("versus complete --model lab/unpriced --max-cost 1", "price of lab/unpriced is unknown"),
        ("versus judge --model lab/small --dimension groundng", "Did you mean 'grounding'"),
        ("versus judge --model lab/small --contestants humna,x", "Did you mean 'human'"),
        ("versus judge --model lab/small --budget 4", "Unknown knob 'budget'"),
        ("versus judge --model lab/small --persist", "does not apply"),
        ("versus judge --model opus --logprobs", "gives no log-probabilities"),
        ("versus run essays --model lab/small --dimension nope", "Unknown dimension"),
        ("trace 0123456789", "No run or exchange"),
    ],
)
def test_bad_usage_is_explained_before_any_spend(project, server, command, message):
    project.add_essays(2)
    result = project.assay(command)
    assert (result.code, server.requests) == (2, [])
    assert message in result.err
    assert message in project.json(command, code=2)["error"]


def test_trace_shows_each_exchange_verbatim_with_its_cost(each_database, project, server):
    project.add_essays()
    [run] = project.json(f"{COMPLETE} --orch draft_and_edit --budget 2")["runs"]
    trace = project.json("--json trace", run["id"][:8])
    steps = ["round-1/draft", "round-2/critic-1", "round-2/critic-2", "round-2/edit"]
    assert [(e["step"], e["model"], e["outcome"], e["reused"]) for e in trace["exchanges"]] == [
        (s, "lab/small", "complete", False) for s in steps
    ]
    assert trace["cost_by_step"] == pytest.approx({"round-1": 0.00035, "round-2": 0.00105})
    edit = trace["exchanges"][-1]
    assert edit["request"] == server.requests[-1].body
    assert server.requests[-1].body["messages"][1]["content"] in project.assay("trace", run["id"]).out
    assert [one["id"] for one in project.json("trace", edit["id"][:8])["exchanges"]] == [edit["id"]]
    assert server.requests[-1].raw.decode() in project.assay("trace --raw", edit["id"]).out
    assert "too short" in project.assay("trace", run["id"][:7]).err


def test_a_key_reaches_no_file_log_or_export(project, server):
    project.add_essays()
    server.play(
        error(500, f"bad header: Bearer {KEY}"), f"<continuation>{prose(KEY)}</continuation>", "A slightly preferred"
    )
    outputs = [project.assay("versus run essays --model sonnet --debug").text]
    outputs += [project.assay(command).text for command in ("doctor", "versus export texts", "versus export judgments")]
    outputs += [project.assay("trace --json", run["id"]).text for run in project.json("runs")]
    stored = b"".join(path.read_bytes() for path in (project.root / ".assay").rglob("*") if path.is_file())
    assert b"bad header: Bearer [key]" in stored
    assert KEY.encode() not in stored + "".join(outputs).encode()


HOSTILE = (
    "=HYPERLINK(1) \x1b]0;title\x07 [bold]x[/bold] '); DROP TABLE texts; -- Łódź 猫\u2028 {{ 2+2 }} and more words"
)


def test_text_stays_text_in_the_terminal_and_in_exports(project, server):
    project.write("essays/a.md", essay(1).replace("Title 1", "Title [red] \x1b[2J"))
    server.play(f"<continuation>{HOSTILE}</continuation>", "A slightly preferred")
    shown = project.assay("versus run essays --model lab/small").text
    shown += "".join(project.assay("trace", run["id"]).text for run in project.json("runs"))
    assert "\x1b" not in shown
    assert r"\x1b]0;title\x07 [bold]x[/bold]" in shown
    assert HOSTILE in server.requests[-1].text

    assert project.json("versus export texts")[1]["text"] == HOSTILE
    lines = project.assay("versus export texts --format jsonl").out.splitlines()
    assert json.loads(lines[1])["text"] == HOSTILE
    project.json("versus export texts --output out/texts.csv")
    with (project.root / "out/texts.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)][1] == f"'{HOSTILE}"


def test_a_lone_surrogate_survives_judging_display_and_export(project, server):
    project.add_essays()
    server.play(f"<continuation>{prose('Half')} \ud83d</continuation>", "\udc00\nA slightly preferred")
    assert project.json("versus run essays --model lab/small")["done"] == 2
    assert [project.assay("trace", run["id"]).code for run in project.json("runs")] == [0, 0]
    project.json("versus export texts --output texts.csv")
    assert "word \ufffd" in (project.root / "texts.csv").read_text(encoding="utf-8")


@pytest.mark.slow
def test_exports_are_utf8_whatever_the_platform_prefers(project, server):
    project.add_essays()
    server.play(f"<continuation>{prose('Łódź 猫')}</continuation>")
    project.json(COMPLETE)
    out, _ = project.spawn(
        "versus export texts --format csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    ).communicate()
    assert list(csv.DictReader(io.StringIO(out)))[1]["text"].startswith("Łódź 猫")


def test_init_overwrites_nothing_and_its_samples_say_who_wrote_them(project):
    (project.root / "assay.toml").unlink()
    project.write(".gitignore", "mine")
    assert len(project.json("init --samples")["written"]) == 15
    assert project.json("init --samples")["written"] == []
    assert (project.root / ".gitignore").read_text() == "mine\n.env\n.assay/\n"
    assert {one["baseline"] for one in project.json("versus add essays")["essays"]} == {"model-written"}

    examples = re.sub(r"(?m)^# (?=\[|\w+ = )", "", (project.root / "assay.toml").read_text())
    project.write("assay.toml", examples)
    assert "model careful" in [check["name"] for check in project.json("doctor")["checks"]]


def test_doctor_finds_a_missing_key_and_a_broken_alias(project):
    project.configure('[aliases]\nmine = "opsu"')
    project.write(".env", "")
    problems = [check["name"] for check in project.json("doctor", code=1)["checks"] if check["state"] == "problem"]
    assert problems == ["provider lab", "model mine"]


def test_a_traceback_needs_debug(project, monkeypatch):
    monkeypatch.setattr("assay.engine.lab.Lab.runs", lambda *_, **__: 1 / 0)
    result = project.assay("runs")
    assert (result.code, "Traceback" in result.text, "--debug" in result.err) == (1, False, True)
    with pytest.raises(ZeroDivisionError):
        project.assay("runs --debug")
