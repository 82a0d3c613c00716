"""An eval with `--batch`, and on workers."""

import pytest

from support.billing import BillingServer
from support.machines import ChildProcesses
from support.quiz import pupil, scores, write_quiz

JUDGED = (
    "eval run quiz.jsonl --model sonnet --prompt terse.md --prompt careful.md --score number --score rubric:fine.md"
)


@pytest.fixture
def server():
    provider = BillingServer()
    yield provider
    provider.stop()


@pytest.fixture(autouse=True)
def quiz(project, server):
    write_quiz(project, server, count=24)
    project.write("fine.md", "It is fine.")
    server.script = lambda one: '{"reasoning": "Yes.", "score": 1}' if "<task>" in one.text else pupil(one.text)


@pytest.mark.slow
def test_the_outputs_go_in_one_batch_and_the_judgments_in_another(project, server, monkeypatch):
    monkeypatch.setattr("assay.engine.dispatch.batch_queue.QUIET_SECONDS", 1)
    found = project.json(JUDGED, "--batch")
    assert [len(batch.requests) for batch in server.batches.values()] == [48, 36]
    assert [one["mean"] for one in scores(found) + scores(found, "rubric")] == [0.5, 1, 1, 1]
    assert found["cost_usd"] == pytest.approx(float(server.bill)) == found["saved_usd"]["batching"]


@pytest.mark.slow
def test_workers_run_the_candidates_and_the_judge(project, new_postgres_database, monkeypatch, tmp_path_factory):
    project.configure(f'[databases]\ndefault = "{new_postgres_database()}"')
    machines = ChildProcesses(tmp_path_factory.mktemp("workers"))
    monkeypatch.setattr("assay.cluster.ray_cluster.RayCluster", lambda address: machines)
    try:
        found = project.json(JUDGED, "--command", "echo 1000", "--executor", "ray")
    finally:
        for child in machines.started:
            child.clean_up()
    assert machines.started and [one["mean"] for one in scores(found)] == [0.5, 1, 1 / 24]
    assert project.json("eval run quiz")["planned"] == 0
