"""Each example's command works as printed, and its scorers give a right answer full marks."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from support.katas import through_its_shell
from support.reader import ROOT
from support.server import Say

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
COMMANDS = dict(re.findall(r"^## (\w+)\n.*?^assay ([^\n]*)", (EXAMPLES / "README.md").read_text(), re.M | re.S))


def run(project, name):
    shutil.copytree(EXAMPLES / name, project.root, dirs_exist_ok=True)
    report = project.json("", *shlex.split(COMMANDS[name]))
    return [{name: score["mean"] for name, score in one["scores"].items()} for one in report["candidates"]]


def test_each_folder_has_a_command():
    assert sorted(COMMANDS) == sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir())


def test_classification(project, server):
    server.play("**Billing**\n\nIt is about a charge.")
    assert run(project, "classification") == [{"choice": pytest.approx(1 / 3)}] * 2


def test_extraction(project, server):
    server.play(json.dumps({"supplier": "Alder Joinery", "total": 480.0, "currency": "EUR", "due": "2026-03-03"}))
    assert run(project, "extraction") == [pytest.approx({"json": 1 / 6, "fields_right": (4 + 1) / 24})]


def test_rubric(project, server):
    def script(request):
        if "true cause" not in request.text:
            return Say("Simple." if "child of eight" in request.text else "Technical.")
        if "Technical." in request.text and "Simple." in request.text:
            winner = "A" if request.text.index("Simple.") < request.text.index("Technical.") else "B"
            return Say(json.dumps({"reasoning": "It is plainer.", "winner": winner}))
        return Say(json.dumps({"reasoning": "By its words.", "score": int("Simple." in request.text)}))

    server.script = script
    bare, for_a_child = run(project, "rubric")
    assert (bare["rubric"], for_a_child["rubric"], for_a_child["pairwise"]) == (0, 1, 1)


def test_agent(project, server):
    def script(request):
        if len(messages := request.body["messages"]) == 1:
            return Say("", calls=(("order", '{"number": 1002}'), ("stock", '{"item": "stove"}')))
        return Say(" ".join(block["content"] for block in messages[-1]["content"]))

    server.script = script
    [scores] = run(project, "agent")
    assert scores["contains"] == pytest.approx(2 / 6) and scores["cost"] > 0


def test_program(project, server):
    server.play("7 × 24 = **168**")
    assert run(project, "program") == [{"number": 0.2}]
    assert len(server.requests) == 5


def test_coding(project, server, sandbox, monkeypatch):
    def script(request):
        mends = b"see it fail" in request.raw and b"refund" in request.raw
        return through_its_shell([f"cat > amounts.py <<'END'\n{solution}END" if mends else "ls"])(request)

    solution = (EXAMPLES / "coding/tasks/amounts/solution/amounts.py").read_text()
    server.script = script
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "a")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "a@example.com")
    shutil.copytree(EXAMPLES / "coding", project.root, dirs_exist_ok=True)
    [command] = re.findall(r"^git .*", (EXAMPLES / "README.md").read_text(), re.M)
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert [one["solved"] for one in run(project, "coding")] == [0, pytest.approx(1 / 3), 1, 0]
