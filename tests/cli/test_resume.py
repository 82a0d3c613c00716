"""Which run `assay resume` carries on, and when it leaves a finished one alone."""

from dataclasses import replace

import pytest

from assay.engine.lab import Lab
from assay.engine.planning.reruns import keeps_its_result

from support.server import Raw

FLOWS = """
from assay import Model, Prompt, Run, Workflow


class Draft(Workflow[str, str]):
    model: Model

    async def execute(self, run: Run, question: str) -> str:
        return await run.ask("draft", self.model, Prompt("Draft: {{ text }}"), text=question)


class Whole(Workflow[str, str]):
    model: Model

    async def execute(self, run: Run, question: str) -> str:
        draft = await run.child("part", Draft(model=self.model), question)
        return await run.ask("edit", self.model, Prompt("Edit: {{ text }}"), text=draft)
"""


@pytest.fixture(autouse=True)
def rows(project):
    project.write("rows.csv", "input,target\nWhy?,yes\n")


def test_the_id_of_a_child_run_resumes_the_whole_run(project, server):
    project.write("flows.py", FLOWS)
    server.script = lambda request: Raw(400, {"error": "Not now."}) if "Edit" in request.text else "yes"
    [whole] = project.json("eval run rows.csv --model lab/small --workflow flows.py:Whole --score exact", code=1)[
        "runs"
    ]
    with Lab() as lab:
        [child] = lab.trace(whole["id"]).children
    server.script, sent = lambda request: "yes", len(server.requests)

    result = project.assay("resume", child.id[:8], "--json")
    assert [(run["id"], run["status"]) for run in result.json["runs"]] == [(whole["id"], "done")]
    assert [request.text for request in server.requests[sent:]] == ["Edit: yes"]
    assert "new run" not in result.err


def test_only_a_finished_run_keeps_its_result_after_an_upgrade(project):
    [run] = project.json("eval run rows.csv --model lab/small --score exact")["runs"]
    with Lab() as lab:
        done = lab.trace(run["id"])
    upgraded = replace(done.config, hash="upgraded")
    flawed, failed = (replace(done, run=replace(done.run, **change)) for change in ({"flaws": 1}, {"status": "failed"}))

    assert keeps_its_result(done, upgraded, retry_failed=True) and keeps_its_result(
        flawed, upgraded, retry_failed=False
    )
    assert not keeps_its_result(flawed, upgraded, retry_failed=True) and not keeps_its_result(
        failed, upgraded, retry_failed=False
    )
    assert not keeps_its_result(done, replace(upgraded, settings_hash="changed"), retry_failed=False)
