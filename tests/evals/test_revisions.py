"""Flags that are given to a saved eval."""

import pytest

FLOWS = """
from assay import Model, Prompt, Workflow

class Asks(Workflow[str, str]):
    model: Model
    ending: str = ""

    async def execute(self, run, text):
        return await run.ask("ask", self.model, Prompt("{{ text }}"), text=text + self.ending)

class Echo(Workflow[str, str]):
    async def execute(self, run, text):
        return text
"""
A, B = "lab/small", "stream/small"


@pytest.fixture(autouse=True)
def files(project):
    project.write("rows.csv", "input,target,said\nWhy?,yes,yes\n")
    project.write("flows.py", FLOWS)
    for name in ("old", "new", "more/new"):
        project.write(f"{name}.md", name + " {{ input }}")


@pytest.mark.parametrize(
    ("first", "then", "names"),
    [
        (f"--model {A} --model {B} --prompt old.md", "--prompt new.md", [f"{A}:new", f"{B}:new"]),
        (f"--model {A}", "--prompt new.md --prompt more/new.md", [f"{A}:new.md", f"{A}:more/new.md"]),
        (f"--model {A} --prompt old.md --prompt new.md", f"--model {B}", [f"{B}:old", f"{B}:new"]),
        (f"--model {A} --model {B} --prompt old.md", f"--model {B}", [f"{B}:old"]),
        (f"--model {A} --prompt old.md", f"--model {B} --prompt new.md", [f"{B}:new"]),
        (f"--model {A}", "--workflow flows.py:Asks --workflow flows.py:Echo", [f"{A}:asks", "echo"]),
        (f"--outputs said --model {A} --prompt old.md", "--prompt new.md", ["said", f"{A}:new"]),
        (f"--model {A}", "--outputs said", [A, "said"]),
        ("--outputs said", f"--model {A}", ["said", A]),
        ("--workflow flows.py:Echo", f"--model {A}", [A]),
    ],
)
def test_each_flag_replaces_its_own_part_of_the_candidates(project, first, then, names):
    project.json(f"eval run rows.csv --score exact {first}")
    assert [one["name"] for one in project.json(f"eval run rows {then}")["candidates"]] == names


def test_a_knob_goes_to_the_saved_workflow_and_stays_with_another_model(project, server):
    project.json(f"eval run rows.csv --score exact --model {A} --workflow flows.py:Asks")
    project.json("eval run rows --workflow-arg ending=!")
    project.json(f"eval run rows --model {B}")
    assert [request.text for request in server.requests] == ["Why?", "Why?!", "Why?!"]


def test_a_name_that_may_stand_for_the_former_model_gets_the_new_one_in_front(project):
    entries = f"[{{name: cheap, model: {A}}}, {{name: brief, model: {A}, prompt: old.md}}]"
    project.write("evals/rows.yaml", f"data: rows.csv\nscorers: [exact]\ncandidates: {entries}")
    assert [one["name"] for one in project.json(f"eval run rows --model {B}")["candidates"]] == [B, f"{B}:brief"]


def test_the_plan_says_which_candidates_are_taken_out(project):
    project.json(f"eval run rows.csv --score exact --model {A} --prompt old.md")
    assert f"takes {A} old.md out of the eval" in project.assay("eval run rows --prompt new.md --dry-run").out
    assert "takes" not in project.assay("eval run rows --prompt old.md --prompt new.md --dry-run").out


def test_a_prompt_needs_a_model_if_none_is_saved(project):
    project.json("eval run rows.csv --score exact --outputs said")
    assert project.json("eval run rows --prompt new.md", code=2)["error"] == "--prompt needs --model."
